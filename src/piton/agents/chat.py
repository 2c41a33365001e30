"""One plain call to an OpenAI-compatible endpoint. The model has no tools and sees no files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from piton.agents import failures, instructions, keys
from piton.agents.base import BuiltIn, Conversation
from piton.agents.protocol import Agent, AgentError, Answer, Caller, Payer, Progress, Request
from piton.agents.strict_schema import is_strict
from piton.graph.results import Usage

OPENAI = "https://api.openai.com/v1"
OPENAI_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_KEY")


class Price(msgspec.Struct, forbid_unknown_fields=True):
    """US dollars for a million tokens."""

    input: float
    output: float


class Options(msgspec.Struct):
    # More fields of the request, such as temperature.
    body: dict[str, Any] = {}
    price: Price | None = None
    # Whether the endpoint takes a JSON schema as `response_format`.
    json_schema: bool = True


class Chat(BuiltIn):
    options = Options
    variables = ("OPENAI_BASE_URL",)
    secrets = ("OPENAI_API_KEY",)

    def missing(self, agent: Agent, root: Path, env: Mapping[str, str]) -> str | None:
        if not (agent.base_url or agent.api_key_env or any(map(env.get, OPENAI_VARIABLES))):
            return "it has no endpoint. Set the agent's base_url, or export OPENAI_API_KEY."
        return keys.unset_key(agent, env)

    def payer(self, agent: Agent, root: Path, env: Mapping[str, str]) -> Payer:
        if agent.base_url or agent.api_key_env:
            return keys.configured_payer(agent)
        key = "the key in OPENAI_API_KEY" if env.get("OPENAI_API_KEY") else "no key"
        return Payer(key + (", at OPENAI_BASE_URL" if env.get("OPENAI_BASE_URL") else ""))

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
        return conversation.until_accepted(conversation.ask, request.prompt)


class _Conversation(Conversation):
    login_advice = "Name a variable that holds a valid key in the agent's api_key_env."

    def __init__(self, request: Request, caller: Caller) -> None:
        super().__init__(request, caller)
        self.options = msgspec.convert(request.agent.options, Options)
        base = request.agent.base_url or request.env.get("OPENAI_BASE_URL") or OPENAI
        self.url = f"{base.rstrip('/').removesuffix('/chat/completions')}/chat/completions"
        found = instructions.read(request)
        self.messages = [{"role": "system", "content": found}] if found else []
        self.usage = Usage()

    def ask(self, prompt: str) -> Answer:
        # The HTTP client is slow to import, and every run that has a chat agent loads this module.
        from piton.agents.chat_client import completion

        self.messages.append({"role": "user", "content": prompt})
        pieces, endings, counts, model = [], [], None, None
        try:
            for chunk in completion(self.url, self._key(), self._body(), self.login_advice):
                counts, model = chunk.usage or counts, chunk.model or model
                for choice in (chunk.choices or ())[:1]:
                    pieces.append(choice.text)
                    self.transcript.stream(pieces[-1])
                    endings += [choice.ending] if choice.ending else []
        finally:
            self.transcript.end_line()
            if counts:
                self._count(counts.prompt_tokens or 0, counts.completion_tokens or 0, counts.cost)
            if counts or pieces:
                self.caller.report(Progress(usage=self.usage, model=model))
        if not endings:
            raise AgentError("agent", f"{self.url} stopped before the answer was complete.")
        for ending in endings:
            if not failures.is_complete(ending):
                raise failures.cut_short(ending, self._limit_advice() if "length" in ending else "")
        if counts and "messages" not in self.options.body:
            sent = "\n".join(message["content"] for message in self.messages)
            failures.refuse_cut_prompt(sent, counts.prompt_tokens or 0)
        text = "".join(pieces)
        failures.refuse_notice(text)
        self.messages.append({"role": "assistant", "content": text})
        return Answer(text)

    def _key(self) -> str | None:
        # The user's OpenAI key goes to an endpoint in the config only if the config names it.
        usual = "" if self.request.agent.base_url else self.request.env.get("OPENAI_API_KEY", "")
        return keys.api_key(self.request) or usual.strip()

    def _limit_advice(self) -> str:
        """OpenAI's newer models refuse max_tokens, and some other servers know nothing else."""
        names = ("max_completion_tokens", "max_tokens")
        either = "max_completion_tokens (max_tokens on some servers)"
        limit = next((name for name in names if name in self.options.body), either)
        return f"Raise options.body.{limit} or the server's context size."

    def _count(self, read: int, written: int, cost: object) -> None:
        if price := self.options.price:
            cost = (read * price.input + written * price.output) / 1e6
        before = self.usage.cost_usd
        total = cost + (before or 0) if isinstance(cost, int | float) else before
        all_written = (self.usage.output_tokens or 0) + written
        self.usage = Usage(self.usage.tokens + read + written, total, all_written or None)

    def _body(self) -> dict[str, Any]:
        body: dict[str, Any] = {"messages": self.messages, "stream": True}
        if self.options.body.get("stream", True):
            body["stream_options"] = {"include_usage": True}
        if self.request.agent.model:
            body["model"] = self.request.agent.model
        if (schema := self.request.schema) and self.options.json_schema:
            wanted = {"name": "answer", "schema": schema, "strict": is_strict(schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": wanted}
        return body | self.options.body
