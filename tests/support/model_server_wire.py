"""The steps of a script, and how each of three wire formats spells them."""

import json
import shlex
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

INPUT_TOKENS = 100
OUTPUT_TOKENS = 20


@dataclass
class Say:
    """`stop` is a reason for stopping short, and `read` the count of the prompt's tokens."""

    text: Any
    stop: str | None = None
    read: int = INPUT_TOKENS


@dataclass
class Give:
    """A structured answer: through the program's own tool if it offers one, else as JSON text."""

    value: Any


@dataclass
class Write:
    path: Any
    content: str


@dataclass
class Read:
    path: Any


@dataclass
class Shell:
    command: str


@dataclass
class Call:
    name: str
    arguments: dict
    # Codex groups the tools of an MCP server under one.
    namespace: str | None = None


@dataclass
class Fail:
    status: int
    message: str = ""
    headers: dict = field(default_factory=dict)
    kind: str = ""

    def body(self):
        kind, message = {
            401: ("authentication_error", "invalid x-api-key"),
            429: ("rate_limit_error", "Rate limit reached"),
            529: ("overloaded_error", "Overloaded"),
        }.get(self.status, ("invalid_request_error", "bad request"))
        error = {"type": self.kind or kind, "message": self.message or message}
        return {"type": "error", "error": error}


@dataclass
class Reply:
    """Another step with these headers added, or the exact bytes of a stream of events."""

    step: Any
    headers: dict = field(default_factory=dict)


def _read(step):
    return step.read if isinstance(step, Say) else INPUT_TOKENS


def _id(prefix):
    return f"{prefix}_{uuid4().hex}"


def messages(step, seen):
    """Anthropic's format, with Claude Code's tools."""
    match step:
        case Give(value) if "StructuredOutput" in seen.tools:
            step = Call("StructuredOutput", value)
        case Give(value):
            step = Say(json.dumps(value))
        case Write(path, content):
            step = Call("Write", {"file_path": str(path), "content": content})
        case Read(path):
            step = Call("Read", {"file_path": str(path)})
        case Shell(command):
            step = Call("Bash", {"command": command})
    if isinstance(step, Say):
        block, stop = {"type": "text", "text": ""}, step.stop or "end_turn"
        delta = {"type": "text_delta", "text": step.text}
    else:
        block = {"type": "tool_use", "id": _id("toolu"), "name": step.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
        stop = "tool_use"
    message = {
        "id": _id("msg"),
        "type": "message",
        "role": "assistant",
        "model": seen.body["model"],
        "content": [],
        "usage": {"input_tokens": _read(step), "output_tokens": 1},
    }
    spent = {"output_tokens": OUTPUT_TOKENS}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": spent},
        {"type": "message_stop"},
    ]


def responses(step, seen):
    """OpenAI's newer format, with the one tool that Codex gives a model it does not know."""
    match step:
        case Give(value):
            step = Say(json.dumps(value))
        case Write(path, content):
            step = Shell(f"printf %s {shlex.quote(content)} > {shlex.quote(str(path))}")
        case Read(path):
            step = Shell(f"cat {shlex.quote(str(path))}")
    if isinstance(step, Shell):
        step = Call("exec_command", {"cmd": step.command, "login": False})
    if isinstance(step, Say):
        content = [{"type": "output_text", "text": step.text}]
        item = {"type": "message", "id": _id("msg"), "role": "assistant", "content": content}
    else:
        item = {"type": "function_call", "call_id": _id("call"), "name": step.name}
        item["arguments"] = json.dumps(step.arguments)
        item |= {"namespace": step.namespace} if step.namespace else {}
    usage = {"input_tokens": _read(step), "output_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = sum(usage.values())
    response = {"id": _id("resp")}
    end = {"type": "response.completed", "response": response | {"usage": usage}}
    if isinstance(step, Say) and step.stop:
        end["type"] = "response.incomplete"
        end["response"] |= {"status": "incomplete", "incomplete_details": {"reason": step.stop}}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        end,
    ]


def completions(step, seen):
    """OpenAI's chat format, streamed or not, with OpenCode's tools."""
    match step:
        case Give(value):
            step = Say(json.dumps(value))
        case Write(path, content):
            step = Call("write", {"filePath": str(path), "content": content})
        case Read(path):
            step = Call("read", {"filePath": str(path)})
        case Shell(command):
            step = Call("bash", {"command": command, "description": "a command"})
    if isinstance(step, Say):
        message, stop = {"role": "assistant", "content": step.text}, step.stop or "stop"
    else:
        function = {"name": step.name, "arguments": json.dumps(step.arguments)}
        call = {"index": 0, "id": _id("call"), "type": "function", "function": function}
        message, stop = {"role": "assistant", "tool_calls": [call]}, "tool_calls"
    head = {"id": _id("chat"), "created": 0, "model": seen.body.get("model", "served")}
    usage = {"prompt_tokens": _read(step), "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = sum(usage.values())
    end = {"index": 0, "finish_reason": stop}
    if not seen.body.get("stream"):
        return head | {"choices": [end | {"message": message}], "usage": usage}
    return [
        head | {"choices": [{"index": 0, "delta": message}]},
        head | {"choices": [end | {"delta": {}}], "usage": usage},
        "[DONE]",
    ]


WIRES = {
    "/v1/messages": messages,
    "/v1/responses": responses,
    "/v1/chat/completions": completions,
}
