"""A real `piton serve` on loopback, and a bare HTTP client for it."""

import http.client
import json
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit


class Answer(NamedTuple):
    status: int
    headers: Any
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Served:
    def __init__(self, project, *flags, env=None, token=None):
        self.project = project
        self.process = project.start("serve", "--port", "0", "--json", *flags, env=env)
        self.told = json.loads(self.process.stdout.readline())
        self.url, self.token = self.told["url"], token or self.told["token"]
        self.port = urlsplit(self.url).port

    def open(self, method, path, body=None, headers=None):
        """A header whose value is None is left out."""
        headers = {"Authorization": f"Bearer {self.token}"} | (headers or {})
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, body, {k: v for k, v in headers.items() if v is not None})
        return connection.getresponse()

    def send(self, method, path, body=None, headers=None):
        with self.open(method, path, body, headers) as response:
            return Answer(response.status, response.headers, response.read())

    def get(self, route, /, code=200, **query):
        return _expect(self.send("GET", f"/api/{route}?{urlencode(query)}"), code)

    def post(self, route, /, code=200, **body):
        return _expect(self.send("POST", f"/api/{route}", json.dumps(body)), code)

    def start(self, graph, **options):
        """Start a graph in hand, and give the path of its run."""
        return f"runs/{self.post('runs', graph=graph, fresh=True, **options)['run']}"

    def reaches(self, run, state):
        """Wait until the run is in this state and its runner has left, and give its status."""
        with self.open("GET", f"/api/{run}/stream?stay=true") as stream:
            for message in messages(stream):
                arrived = message.get("event") == "summary" and message["data"]["state"] == state
                if arrived and not self.get(f"{run}/picture")["live"]:
                    return self.get(run)
        raise AssertionError(f"the stream closed before {run} was {state}")

    def stop(self):
        """What it printed after its first line."""
        self.process.terminate()
        said = self.process.communicate()[0]
        assert self.process.returncode == 0, said
        return said


def _expect(answer, code):
    assert answer.status == code, answer.body
    return answer.json if answer.headers.get_content_type() == "application/json" else answer.body


def messages(response):
    """Each server-sent event, as its fields."""
    fields = {}
    for line in response:
        name, _, value = line.decode().rstrip("\n").partition(": ")
        if value:
            fields[name] = json.loads(value) if name in ("data", "id") else value
        elif fields:
            yield fields
            fields = {}
