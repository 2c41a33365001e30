"""Who is let in, what is never served, and what comes of bad requests."""

import json
import os
import shlex
import subprocess
import sys

import psutil
import pytest
from support.served import Served

from piton.web.app import BODY_BYTES, ENDPOINTS


@pytest.fixture(scope="module")
def parked(served):
    run = served.start("nodes: {a: echo a, ask: {needs: [a], approve: Go}, t: {turn: Write}}")
    served.reaches(run, "BLOCKED")
    return run


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": None}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Authorization": "Bearer "}, 401),
        ({"Authorization": "Bearer é"}, 401),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "other.example@localhost"}, 403),
        ({"Host": "192.0.2.1"}, 403),
    ],
)
def test_a_stranger_reads_and_changes_nothing(served, parked, headers, status):
    before = served.get(parked)
    routes = [(one.method, one.path.replace("runs/{run}", parked)) for one in ENDPOINTS]
    for method, path in [*routes, ("GET", "/api/openapi.json"), ("OPTIONS", "/api/runs")]:
        answer = served.send(method, path, b'{"node": "ask"}' * (method == "POST"), headers)
        assert (answer.status, sorted(answer.json)) == (status, ["error", "kind", "problems"]), path
        assert "access-control-allow-origin" not in answer.headers
    assert served.get(parked) == before


def test_the_token_counts_only_as_a_bearer_header(served):
    without = {"Authorization": None, "Cookie": f"token={served.token}"}
    assert served.send("GET", f"/api/runs?token={served.token}", None, without).status == 401
    own = {"Origin": f"http://localhost:{served.port}", "Host": f"localhost:{served.port}"}
    assert served.send("GET", "/api/runs", None, own).status == 200


def test_it_listens_on_loopback_and_its_page_is_under_a_strict_policy(served):
    sockets = psutil.Process(served.process.pid).net_connections()
    assert [one.laddr.ip for one in sockets if one.status == "LISTEN"] == ["127.0.0.1"]
    assert served.told["link"] == f"{served.url}/#token={served.token}"
    page = served.send("GET", "/", None, {"Authorization": None})
    policy = page.headers["content-security-policy"]
    assert page.status == 200
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert served.token.encode() not in page.body


def test_a_given_token_and_host_name_are_accepted(project):
    flags = ("--token", "mine", "--allow-host", "Box.example")
    server = Served(project, *flags, env={"PITON_TOKEN": "other"}, token="mine")
    assert server.send("GET", "/api/runs", None, {"Host": "box.example:443"}).json == []
    assert server.send("GET", "/api/runs", None, {"Authorization": "Bearer other"}).status == 401
    assert "Choose another --port" in project.piton("serve", "--port", server.port, code=2).text
    assert "the token must be" in project.piton("serve", "--token", "", code=2).text


def test_no_file_comes_from_outside_a_runs_folder(served):
    run = served.start("nodes: {t: {turn: Write}}")
    served.reaches(run, "BLOCKED")
    folder = served.project.path / ".piton" / run
    private = served.project.write("private/notes", "PRIVATE")
    (folder / "logs").mkdir(exist_ok=True)
    (folder / "logs/link.out").symlink_to(private)
    (folder / "logs/folder").symlink_to(private.parent)
    os.mkfifo(folder / "logs/pipe")
    prompt = served.get(f"{run}/detail", node="t")["launches"][0]["prompt"]["path"]
    assert "Write" in served.get(f"{run}/window", path=prompt)["text"]
    (folder / prompt).unlink()
    (folder / prompt).symlink_to(private)

    paths = ["logs/link.out", "logs/folder/notes", "logs/pipe", "logs/.", "journal.db", prompt]
    for path in [*paths, str(private), "logs/../../../../private/notes", "logs/" + "x" * 999]:
        served.get(f"{run}/window", 404, path=path)
        served.get(f"{run}/file", 404, path=path)
    assert "PRIVATE" not in json.dumps(served.get(f"{run}/pending"))
    for path in ("/../app.py", "/%2e%2e/app.py", "/vendor/../../app.py", "/api/runs/../summary"):
        assert served.send("GET", path).status == 404


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "why"),
    [
        ("POST", "RUN/approve", b"{", 400, "truncated"),
        ("POST", "RUN/approve", b"[]", 400, "Expected `object`"),
        ("POST", "RUN/approve", b"", 400, "missing required field `node`"),
        ("POST", "RUN/approve", b'{"node": 1}', 400, "$.node"),
        ("POST", "RUN/approve", b'{"node": "ask", "digets": "x"}', 400, "unknown field `digets`"),
        ("POST", "RUN/approve", b'{"node": "\xff"}', 400, "not fit"),
        ("POST", "RUN/approve", rb'{"node": "\ud800"}', 400, "does not fit"),
        ("POST", "RUN/approve", b'{"node": "a"}', 409, '"a"'),
        ("POST", "RUN/pause?reason=x", b"", 400, "JSON body"),
        ("POST", "RUN/limit", b'{"limits": {"time": -1}}', 409, "cannot be -1"),
        ("POST", "RUN/brief", b'{"brief": {"gaol": 1}}', 400, "gaol"),
        ("POST", "runs", b"{}", 400, "either `file`"),
        ("POST", "runs", rb'{"file": "a\u0000.yaml"}', 400, "$.file"),
        ("POST", "runs", b'{"file": "%b"}' % (b"x" * 999), 422, "too long"),
        ("POST", "runs", b'{"graph": {"x": %b}}' % (b"[" * 99999), 400, "recursion"),
        ("POST", "runs", b'{"graph": {"x": %b}}' % (b"[" * 500 + b"]" * 500), 422, "64"),
        ("POST", "runs", b'{"graph": "nodes: {a: x}", "run_id": "../x"}', 409, "cannot be a run"),
        ("GET", "runs?limit=-1", None, 400, ">= 0"),
        ("GET", "runs?limit=1&limit=2", None, 400, "twice"),
        ("GET", "RUN/events?after=" + "9" * 30, None, 400, "$.after"),
        ("GET", "RUN/wait?timeout=nan", None, 400, "$.timeout"),
        ("GET", "RUN/export?format=nope", None, 409, "hyper-mass"),
        ("GET", "runs/%00%ff", None, 404, "there is no run"),
        ("GET", "nothing", None, 404, "openapi.json"),
        ("DELETE", "RUN", None, 405, "DELETE"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_malformed_request_gets_a_reason(served, parked, method, path, body, status, why):
    answer = served.send(method, "/api/" + path.replace("RUN", parked), body)
    assert (answer.status, why in answer.json["error"]) == (status, True), answer.body


def test_a_bad_cursor_header_gets_a_reason(served, parked):
    answer = served.send("GET", f"/api/{parked}/stream", None, {"Last-Event-ID": "x"})
    assert (answer.status, "Last-Event-ID" in answer.json["error"]) == (400, True)


def test_a_large_body_is_refused_whether_or_not_it_says_its_size(served):
    assert served.send("POST", "/api/runs", None, {"Content-Length": "9" * 12}).status == 413
    assert served.send("POST", "/api/runs", iter([b" " * BODY_BYTES, b" "])).status == 413


def test_without_the_extra_serve_names_it_and_the_html_report_works(served, parked):
    def piton(*words):
        absent = "import sys; sys.modules.update(starlette=None, uvicorn=None, anyio=None)"
        command = [sys.executable, "-c", f"{absent}; from piton.cli import main; main()", *words]
        project = served.project
        return subprocess.run(
            command, cwd=project.path, env=project.env, capture_output=True, text=True
        )

    install = shlex.split(piton("serve").stderr.partition("Run: ")[2])
    assert install == [sys.executable, "-m", "pip", "install", "piton-graph[web]"]
    assert piton("report", parked.removeprefix("runs/"), "--html").stdout.startswith("<!doctype")
