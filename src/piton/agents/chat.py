"""One plain call to an OpenAI-compatible endpoint. The model has no tools and sees no files."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from piton.agents import failures, settings
from piton.agents.protocol import Agent, AgentError, Answer, Backend, Caller, Progress, Request
from piton.agents.transcript import Transcript
from piton.graph.results import Usage

OPENAI = "https://api.openai.com/v1"
LOGIN = "Name a variable that holds a valid key in the agent's api_key_env."
ERROR_BYTES = 2000


class Price(msgspec.Struct, forbid_unknown_fields=True):
    """US dollars for a million tokens."""

    input: float
    output: float


class Options(msgspec.Struct):
    # More fields of the request, such as temperature or max_tokens.
    body: dict[str, Any] = {}
    price: Price | None = None
    # Whether the endpoint takes a JSON schema as `response_format`.
    json_schema: bool = True


class Chat(Backend):
    variables = ("OPENAI_BASE_URL",)
    secrets = ("OPENAI_API_KEY",)

    def problems(self, agent: Agent) -> Sequence[str]:
        return settings.option_problems(agent, Options)

    def missing(self, agent: Agent, root: Path, env: Mapping[str, str]) -> str | None:
        if not (agent.base_url or agent.api_key_env or any(map(env.get, _OPENAI_VARIABLES))):
            return "it has no endpoint. Set the agent's base_url, or export OPENAI_API_KEY."
        return settings.unset_key(agent, env)

    def run(self, request: Request, caller: Caller) -> Answer:
        if request.writable:
            raise AgentError(
                "start",
                "the chat backend has no tools, so it cannot change files. "
                "Give this node another agent with `use`, or remove its `writes`.",
            )
        if problem := self.missing(request.agent, request.root, request.env):
            raise AgentError("auth", problem)
        conversation = _Conversation(request, caller)
        answer = conversation.ask(request.prompt)
        while (follow_up := caller.follow_up(answer)) is not None:
            answer = conversation.ask(follow_up)
        return answer


_OPENAI_VARIABLES = (*Chat.variables, *Chat.secrets)


class _Conversation:
    def __init__(self, request: Request, caller: Caller) -> None:
        self.request = request
        self.caller = caller
        self.options = msgspec.convert(request.agent.options, Options)
        base = request.agent.base_url or request.env.get("OPENAI_BASE_URL") or OPENAI
        self.url = f"{base.rstrip('/').removesuffix('/chat/completions')}/chat/completions"
        found = settings.instructions(request)
        self.messages = [{"role": "system", "content": found}] if found else []
        self.usage = Usage()

    def ask(self, prompt: str) -> Answer:
        self.messages.append({"role": "user", "content": prompt})
        transcript = Transcript(self.caller)
        pieces, ending, usage, model = [], None, None, None
        for chunk in self._chunks():
            if chunk.get("error"):
                raise failures.classify(_message(chunk))
            usage, model = chunk.get("usage") or usage, chunk.get("model") or model
            for choice in (chunk.get("choices") or ())[:1]:
                piece = (choice.get("delta") or choice.get("message") or {}).get("content") or ""
                pieces.append(piece)
                transcript.stream(piece)
                ending = choice.get("finish_reason") or ending
        transcript.end_line()
        self._count(usage or {})
        self.caller.report(Progress(usage=self.usage, model=model))
        if ending is None:
            raise AgentError("agent", f"{self.url} stopped before the answer was complete.")
        if ending in ("length", "content_filter"):
            advice = " Raise options.body.max_tokens or the server's context size."
            cut = f"the answer was cut short ({ending})."
            raise AgentError("agent", cut + advice if ending == "length" else cut)
        text = "".join(pieces)
        failures.refuse_notice(text)
        self.messages.append({"role": "assistant", "content": text})
        return Answer(text)

    def _count(self, usage: Mapping[str, Any]) -> None:
        read, written = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
        cost = usage.get("cost")
        if usage and (price := self.options.price):
            cost = (read * price.input + written * price.output) / 1e6
        before = self.usage.cost_usd
        total = cost + (before or 0) if isinstance(cost, int | float) else before
        self.usage = Usage(self.usage.tokens + read + written, total)

    def _body(self) -> dict[str, Any]:
        body: dict[str, Any] = {"messages": self.messages, "stream": True}
        if self.options.body.get("stream", True):
            body["stream_options"] = {"include_usage": True}
        if self.request.agent.model:
            body["model"] = self.request.agent.model
        if (schema := self.request.schema) and self.options.json_schema:
            wanted = {"name": "answer", "schema": schema, "strict": settings.is_strict(schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": wanted}
        return body | self.options.body

    def _chunks(self) -> Iterator[dict[str, Any]]:
        """The events of a streamed reply, or the whole of one that is not streamed."""
        import http.client
        import urllib.error
        import urllib.request

        headers = {"Content-Type": "application/json", "User-Agent": "piton"}
        post = urllib.request.Request(self.url, json.dumps(self._body()).encode(), headers)
        # The user's OpenAI key goes to an endpoint in the config only if the config names it.
        usual = None if self.request.agent.base_url else self.request.env.get("OPENAI_API_KEY")
        if key := settings.api_key(self.request) or usual:
            post.add_unredirected_header("Authorization", f"Bearer {key}")
        try:
            with urllib.request.urlopen(post) as reply:
                if reply.headers.get_content_type() != "text/event-stream":
                    yield msgspec.json.decode(reply.read(), type=dict[str, Any])
                    return
                for line in reply:
                    if line.startswith(b"data:") and line[5:].strip() not in (b"", b"[DONE]"):
                        yield msgspec.json.decode(line[5:], type=dict[str, Any])
        except urllib.error.HTTPError as error:
            said = error.read(ERROR_BYTES).decode(errors="replace")
            raise self._refusal(error.code, said, error.headers.get("Retry-After", "")) from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            advice = "Check that the server is up, and the agent's base_url."
            message = f"{self.url} cannot be reached: {cause}. {advice}"
            unsent = isinstance(error, urllib.error.URLError)
            raise AgentError("start" if unsent else "agent", message) from None
        except msgspec.DecodeError:
            advice = "Check the agent's base_url: it usually ends in /v1."
            raise AgentError("agent", f"{self.url} sent no chat completion. {advice}") from None

    def _refusal(self, status: int, said: str, retry_after: str) -> AgentError:
        try:
            said = _message(msgspec.json.decode(said, type=dict[str, Any]))
        except msgspec.DecodeError:
            said = " ".join(said.split())
        if status == 404:
            said += " Check the agent's model and its base_url, which usually ends in /v1."
        elif status == 400 and "response_format" in said:
            said += " Set options.json_schema = false if this endpoint takes no schema."
        return failures.classify(
            f"{self.url} answered {status}: {said}",
            status,
            retry_at=time.time() + int(retry_after) if retry_after.isdecimal() else None,
            login=settings.login(self.request.agent, LOGIN),
        )


def _message(body: Mapping[str, Any]) -> str:
    error = body.get("error", body)
    return str(error.get("message", error) if isinstance(error, dict) else error)
