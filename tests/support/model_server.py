"""A scripted model on loopback, for the real agent programs to talk to.

It speaks Anthropic's messages, OpenAI's responses and OpenAI's chat completions. A script is
written once, in steps that each wire format turns into the tool calls of its own program:

    def test_it(project, model):                  # `from support.model_server import model`
        use_agent(project, model, "claude")       # from support.agent_programs
        model.script(Write("a.txt", "hi"), Say("done"))
        project.run()
        assert "the prompt" in model.requests[0].text

Each request takes the next step: Say, Give (a structured answer), Write, Read, Shell, Call (any
tool), Fail, Reply, or Hold(step), which answers only after `.release()`. A step may also be a
function from the request to a step; `model.always(step)` answers whatever comes after the script.
A request that finds no step gets a 400. Every answer costs INPUT_TOKENS + OUTPUT_TOKENS.
"""

import contextlib
import json
import threading
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.model_server_wire import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    WIRES,
    Call,
    Fail,
    Give,
    Read,
    Reply,
    Say,
    Shell,
    Write,
)

__all__ = [
    "INPUT_TOKENS",
    "OUTPUT_TOKENS",
    "Call",
    "Fail",
    "Give",
    "Hold",
    "ModelServer",
    "Read",
    "Reply",
    "Say",
    "Shell",
    "Write",
    "model",
]


class Hold:
    """Keep a request waiting. `reached` is true once it has arrived."""

    def __init__(self, step):
        self.step = step
        self.reached = False
        self.released = threading.Event()

    def release(self):
        self.released.set()


@dataclass
class Seen:
    """One request, as it arrived."""

    headers: dict
    body: dict

    @property
    def text(self):
        """Every string in the request: prompts, earlier answers and tool results."""
        return "\n".join(_strings(self.body))

    @property
    def tools(self):
        offered = (tool.get("function", tool) for tool in self.body.get("tools", ()))
        return {tool.get("name", tool.get("type")) for tool in offered}

    @property
    def key(self):
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return self.headers.get("x-api-key", bearer)


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self._steps = deque()
        self._last = Fail(400, "the script has no step for this request")
        self._held = []
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def script(self, *steps):
        self._steps.extend(steps)

    def always(self, step):
        self._last = step

    def step_for(self, seen):
        with self._lock:
            self.requests.append(seen)
            step = self._steps.popleft() if self._steps else self._last
        if callable(step):
            step = step(seen)
        if isinstance(step, Hold):
            self._held.append(step)
            step.reached = True
            step.released.wait()
            step = step.step
        return step

    def close(self):
        for hold in self._held:
            hold.release()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        wire = WIRES.get(self.path.partition("?")[0])
        if wire is None:
            return self.send_error(404)
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(headers, json.loads(body))
        step = self.server.step_for(seen)
        if isinstance(step, Fail):
            return self._send(step.status, step.body(), step.headers)
        step, extra = (step.step, step.headers) if isinstance(step, Reply) else (step, {})
        return self._send(200, step if isinstance(step, bytes) else wire(step, seen), extra)

    def _send(self, status, content, headers):
        """A mapping is sent as JSON, and anything else as a stream of events."""
        if isinstance(content, dict):
            kind, text = "application/json", json.dumps(content)
        elif isinstance(content, bytes):
            kind, text = "text/event-stream", content.decode()
        else:
            kind, text = "text/event-stream", "".join(map(_event, content))
        data = text.encode()
        # The program may have been killed while its request was held.
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in {
                "content-type": kind,
                "content-length": len(data),
                **headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


@pytest.fixture
def model():
    server = ModelServer()
    yield server
    server.close()
