"""Claude Code, driven through its JSON stream: one process for the whole conversation."""

import uuid
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from piton.agents import claude_billing, claude_setup, failures, keys, mcp_servers, program
from piton.agents.base import RESTARTING, BuiltIn, Conversation
from piton.agents.program import Event, Program
from piton.agents.protocol import (
    Agent,
    AgentError,
    Answer,
    Caller,
    Payer,
    Progress,
    Request,
)
from piton.graph.results import Usage

TOTALS = ("inputTokens", "outputTokens", "cacheCreationInputTokens", "cacheReadInputTokens")
NOT_CONNECTED = ("failed", "needs-auth")
# The most that Claude Code waits by itself before its first retry, in seconds.
OWN_BACKOFF = 0.9


class Claude(BuiltIn):
    options = claude_setup.Options
    steers = True
    resumes = True
    # Not CLAUDE_*: inside a Claude Code session those describe that session, not the user's setup.
    variables = (
        "ANTHROPIC_*",
        "CLAUDE_CONFIG_DIR",
        "CLAUDE_CODE_USE_*",
        "CLAUDE_CODE_SKIP_*_AUTH",
        "CLAUDE_CODE_DISABLE_*",
        "CLAUDE_CODE_MAX_*",
        "CLAUDE_CODE_CLIENT_*",
        "DISABLE_TELEMETRY",
        "DISABLE_ERROR_REPORTING",
        "CLOUD_ML_REGION",
        "VERTEX_REGION_*",
        *keys.CLOUD_SELECTORS,
        "NODE_EXTRA_CA_CERTS",
    )
    secrets = (
        *claude_setup.CREDENTIALS,
        *keys.secret_globs("ANTHROPIC"),
        "ANTHROPIC_CUSTOM_HEADERS",
        "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE",
        "AWS_BEARER_TOKEN_BEDROCK",
    )

    def payer(self, agent: Agent, root: Path, env: Mapping[str, str]) -> Payer:
        return claude_billing.payer(agent, root, env)

    def extras(self, agent: Agent) -> Collection[str]:
        return ("mcp", "skills")

    def interactive(self, request: Request) -> tuple[list[str], dict[str, str]]:
        args = claude_setup.interactive_arguments(request)
        return program.command_line(request, args, None), claude_setup.environment(request)

    def run(self, request: Request, caller: Caller) -> Answer:
        try:
            return self._run(request, caller)
        except AgentError as error:
            if error.kind != "start" or "--json-schema" not in error.message:
                raise
        # Claude Code knows only an older draft of JSON Schema. Piton still checks the answer.
        return self._run(replace(request, schema=None), caller)

    def _run(self, request: Request, caller: Caller) -> Answer:
        new_session = str(uuid.uuid4())
        if given := request.resume or request.fork:
            session, tokens, cost, *written = given.conversation.split()
            meter = _Meter(int(tokens), float(cost), *map(int, written))
            flags = ["--resume", session]
            if not request.resume:
                session = new_session
                flags += ["--fork-session", "--session-id", session]
            earlier = _Conversation(request, caller, session, meter)
            earlier.saved, earlier.forked = bool(request.resume), not request.resume
            with suppress(_Gone):
                return earlier.run(given.message, flags)
            earlier.transcript.note(RESTARTING)
        new = _Conversation(request, caller, new_session, _Meter(0, 0, 0))
        return new.run(request.prompt, ["--session-id", new_session])


class _Meter:
    """What this launch spent.

    Exact figures come only with a result, and cover the whole session: subagents and earlier
    launches too, unless one of those was killed before it could save its count.
    """

    def __init__(self, tokens: int, cost: float, written: int | None = None) -> None:
        self._tokens_before = tokens
        # The session's output tokens. They are unknown once a launch has ended without a result.
        self._written_before = self._written = written
        self._cost_before = self._cost = cost
        self._priced = False
        self._counted = 0
        self._messages: dict[str, int] = {}

    def message(self, message: Event) -> None:
        self._messages[message.get("id", "")] = _tokens(message)

    def result(self, result: Event) -> None:
        if not (models := (result.get("modelUsage") or {}).values()):
            return
        total = sum(model.get(kind) or 0 for model in models for kind in TOTALS)
        self._counted = max(total - self._tokens_before, self._counted + _tokens(result))
        self._written = sum(model.get("outputTokens") or 0 for model in models)
        self._messages.clear()
        self._cost = result.get("total_cost_usd") or 0
        if self._cost < self._cost_before:
            self._cost_before = 0
        # Claude Code makes up a price for a model that it does not know.
        self._priced = all(model.get("costBasis") != "unknown" for model in models)

    @property
    def usage(self) -> Usage:
        unpriced = sum(self._messages.values())
        cost = self._cost - self._cost_before if self._priced and not unpriced else None
        before, after = self._written_before, self._written
        written = None if unpriced or before is None or not after else max(after - before, 0)
        return Usage(self._counted + unpriced, cost, written)

    @property
    def totals(self) -> str:
        """The session's tokens and cost so far, which the next launch subtracts."""
        written = "" if self._messages or self._written is None else f" {self._written}"
        return f"{self._tokens_before + self.usage.tokens} {self._cost}{written}"


class _Gone(Exception):
    """The conversation to resume no longer exists."""


class _Conversation(Conversation):
    login_advice = "Run `claude auth login`, or export a valid ANTHROPIC_API_KEY."

    def __init__(self, request: Request, caller: Caller, session: str, meter: _Meter) -> None:
        super().__init__(request, caller)
        self.session, self.meter = session, meter
        # The ids of the messages that were sent, and that Claude Code has not yet echoed.
        self.pending: set[str] = set()
        # The model's last structured answer, even if Claude Code rejected it.
        self.offered: Any = UNSET
        self.resets_at: float | None = None
        # The last message sent, until the model's first reply shows how much of it was read.
        self.unread = ""
        self.started = self.failed = False

    def run(self, prompt: str, session_flags: list[str]) -> Answer:
        request = self.request
        args = [*claude_setup.arguments(request), *session_flags]
        state = claude_setup.config_folder(request.env)
        argv = program.command_line(request, args, [state])
        with Program(argv, request.cwd, claude_setup.environment(request)) as child:
            answer = self.until_accepted(lambda text: self._turn(child, text), prompt)
            if child.finish() and not self.failed:
                raise AgentError("agent", child.exit_message("Claude Code"))
            return answer

    def _turn(self, child: Program, prompt: str) -> Answer:
        self._send(child, prompt)
        self.unread = prompt
        for event in child.events():
            for message in self.caller.messages():
                self._send(child, message)
            if event.get("type") != "result":
                self._observe(event)
                continue
            answer = self._answer(event)
            # A message that came too late for this turn starts another, with its own result.
            if not self.pending:
                return answer
        message = child.exit_message("Claude Code")
        raise self.error(message) if self.started else AgentError("start", message)

    def _send(self, child: Program, text: str) -> None:
        self.pending.add(name := str(uuid.uuid4()))
        message = {"role": "user", "content": text}
        # Without client_composed, "@path" would inline any file and "/word" would be a command.
        child.send({"type": "user", "message": message, "uuid": name, "client_composed": True})

    def _observe(self, event: Event) -> None:
        match event:
            case {"type": "system", "subtype": "init"}:
                self.started = True
                for server in event.get("mcp_servers") or ():
                    status = server.get("status")
                    if server["name"] in self.request.servers and status in NOT_CONNECTED:
                        raise mcp_servers.not_started(server["name"], f'its status is "{status}"')
            case {"type": "system", "subtype": "api_retry"}:
                self._retrying(event)
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                self.resets_at = limit.get("resetsAt") if _blocks_work(limit) else None
            case {"type": "assistant", "message": dict(message)}:
                self._assistant(message, main=not event.get("parent_tool_use_id"))
            case {"type": "user", "message": {"content": content}}:
                self.pending.discard(event.get("uuid", ""))
                for block in content if isinstance(content, list) else ():
                    if block.get("type") == "tool_result":
                        text = _text(block.get("content"))
                        self.transcript.result(text, failed=bool(block.get("is_error")))

    def _assistant(self, message: Event, *, main: bool) -> None:
        for block in message.get("content", ()):
            if block.get("type") == "text":
                self.transcript.prose(block["text"])
            elif block.get("type") == "tool_use":
                self.transcript.tool(block["name"], block.get("input"))
                if block["name"] == "StructuredOutput":
                    self.offered = block.get("input")
        if replied := main and message.get("model") != "<synthetic>":
            self.model, self.saved = message.get("model"), True
        self.meter.message(message)
        self._report()
        if replied:
            prompt, self.unread = self.unread, ""
            failures.refuse_cut_prompt(prompt, _tokens(message))

    def _retrying(self, event: Event) -> None:
        """The program may retry a broken connection, but waiting for a provider is Piton's job."""
        status = event.get("error_status")
        message = f"the provider answered {status} ({event.get('error')})"
        wait = event.get("retry_delay_ms", 0) / 1000
        again = self._reset_time(status) or failures.providers_retry_time(wait, OWN_BACKOFF)
        error = self.error(message, status, again)
        # With a login instead of a key, the first retry is how an expired token is renewed.
        names = (self.request.agent.api_key_env or "", *claude_setup.CREDENTIALS)
        renewing = event.get("attempt") == 1 and not any(map(self.request.env.get, names))
        if error.kind == "quota" or (error.kind == "auth" and not renewing):
            raise error
        self.transcript.note(f"retrying: {message if status else 'no connection'}")

    def _reset_time(self, status: int | None) -> float | None:
        """A usage limit's reset says nothing of when an overloaded server will answer again."""
        return self.resets_at if status in (None, 429) else None

    def _answer(self, result: Event) -> Answer:
        problem = " ".join(map(str, result.get("errors") or ()))
        if not self.started and "No conversation found" in problem:
            raise _Gone
        self.meter.result(result)
        self._report()
        text = result.get("result") or ""
        self.failed = bool(result.get("is_error"))
        if result.get("subtype") == "error_max_structured_output_retries":
            return Answer(text, self.offered)
        if result.get("subtype") == "error_max_budget_usd" and self.meter.usage.cost_usd:
            # Like a quota, this is no fault of the work: it goes on once the limit is raised.
            raise AgentError("quota", "the run's cost limit is reached.")
        if self.failed:
            message = text or problem or str(result.get("subtype"))
            status = result.get("api_error_status")
            raise self.error(message, status, self._reset_time(status))
        failures.refuse_notice(text, self.resets_at)
        value = result.get("structured_output")
        # Claude Code reports success for any reason for stopping that it does not know.
        if (ending := result.get("terminal_reason") or "completed") != "completed":
            raise failures.cut_short(ending)
        if value is None and not failures.is_complete(result.get("stop_reason")):
            raise failures.cut_short(result.get("stop_reason"))
        return Answer(text, UNSET if value is None else value)

    def _report(self) -> None:
        conversation = f"{self.session} {self.meter.totals}" if self.saved else None
        self.caller.report(Progress(conversation, self.meter.usage, self.model, self.forked))


def _blocks_work(limit: Event) -> bool:
    """Past a subscription's limit the status is "rejected", even while extra usage pays."""
    extra = limit.get("isUsingOverage") or str(limit.get("overageStatus")).startswith("allowed")
    return limit.get("status") == "rejected" and not extra


def _tokens(holder: Event) -> int:
    usage = holder.get("usage") or {}
    kinds = ("input", "output", "cache_creation_input", "cache_read_input")
    return sum(usage.get(f"{kind}_tokens") or 0 for kind in kinds)


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(block.get("text", "") for block in content)
    return str(content or "")
