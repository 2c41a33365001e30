"""One request to an OpenAI-compatible `/chat/completions`, and the shape of its reply."""

import time
from collections.abc import Iterator
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import httpx2
import msgspec

from piton.agents import failures
from piton.agents.program import MAX_LINE_BYTES
from piton.agents.protocol import AgentError

ERROR_CHARS = 2000
# Words in the message of an HTTP 400 -> what the user can do about it.
ADVICE = {
    "response_format": "Set options.json_schema = false if this endpoint takes no schema.",
    "'max_completion_tokens' instead": "Rename max_tokens in the agent's options.body.",
}


class Part(msgspec.Struct):
    type: str = "text"
    text: str | None = None


class Message(msgspec.Struct):
    # Mistral's reasoning models send a list, in which their thinking is a part of its own.
    content: str | list[Part] | None = None
    refusal: str | None = None


class Choice(msgspec.Struct):
    delta: Message | None = None
    message: Message | None = None
    finish_reason: str | None = None

    @property
    def text(self) -> str:
        said = self.delta or self.message or Message()
        if isinstance(said.content, list):
            return "".join(part.text or "" for part in said.content if part.type == "text")
        return said.content or said.refusal or ""

    @property
    def ending(self) -> str | None:
        """OpenAI ends a refusal with "stop", as it does an answer."""
        said = self.delta or self.message or Message()
        return "refusal" if said.refusal else self.finish_reason


class Counts(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cost: Any = None


class Chunk(msgspec.Struct):
    choices: list[Choice] | None = None
    usage: Counts | None = None
    model: str | None = None
    error: Any = None


def completion(url: str, key: str | None, body: dict[str, Any], login: str) -> Iterator[Chunk]:
    """The events of a streamed reply, or the whole of one that is not streamed."""
    headers = {"User-Agent": "piton"} | ({"Authorization": f"Bearer {key}"} if key else {})
    try:
        # The attempt has a timeout of its own.
        with httpx2.stream("POST", url, json=body, headers=headers, timeout=None) as reply:
            if not reply.is_success:
                raise _http_error(url, reply, login)
            for data in _payloads(reply):
                chunk = msgspec.json.decode(data, type=Chunk, strict=False)
                if chunk.error:
                    said, status = _read_error(chunk.error)
                    raise failures.classify(f"{url} answered: {said}", status, login=login)
                yield chunk
    except msgspec.DecodeError as error:
        advice = "Check the agent's base_url: it usually ends in /v1."
        raise AgentError("agent", f"{url} sent no chat completion ({error}). {advice}") from None
    except (httpx2.ReadError, httpx2.RemoteProtocolError, httpx2.DecodingError) as error:
        raise AgentError("agent", f"{url} broke off its answer: {error}") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        advice = "Check that the server is up, the agent's base_url and key, and any proxy."
        raise AgentError("start", f"{url} cannot be reached: {error}. {advice}") from None


def _payloads(reply: httpx2.Response) -> Iterator[str | bytes]:
    if not reply.headers.get("content-type", "").lower().startswith("text/event-stream"):
        yield reply.read()
        return
    for event in httpx2.EventSource(reply, max_event_size=MAX_LINE_BYTES):
        if event.data.strip() not in ("", "[DONE]"):
            yield event.data


def _http_error(url: str, reply: httpx2.Response, login: str) -> AgentError:
    try:
        body = msgspec.json.decode(reply.read(), type=dict[str, Any])
        said = _read_error(body.get("error", body))[0][:ERROR_CHARS]
    except msgspec.DecodeError:
        said = " ".join(reply.text[:ERROR_CHARS].split())
    if reply.status_code == 404 or reply.is_redirect:
        said += " Check the agent's model and its base_url, which usually ends in /v1."
    elif reply.status_code == 400:
        said += "".join(f" {advice}" for word, advice in ADVICE.items() if word in said)
    return failures.classify(
        f"{url} answered {reply.status_code}: {said}",
        reply.status_code,
        retry_at=_retry_at(reply.headers.get("retry-after", "")),
        login=login,
    )


def _read_error(error: Any) -> tuple[str, int | None]:
    """An error's text and, since a stream has already answered 200, the status that it names."""
    if not isinstance(error, dict):
        return str(error), None
    said, code = str(error.get("message", error)), str(error.get("code") or error.get("type") or "")
    if code.isdecimal():
        return said, int(code)
    return f"{said} ({code})" if code else said, None


def _retry_at(header: str) -> float | None:
    """Retry-After holds either seconds or a date."""
    if header.isdecimal():
        return time.time() + int(header)
    date = parsedate_tz(header)
    return mktime_tz(date) if date else None
