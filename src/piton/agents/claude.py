"""Claude Code, driven through its JSON stream: one process for the whole conversation."""

import json
import re
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET

from piton.agents import failures, program, settings
from piton.agents.program import Event, Program
from piton.agents.protocol import Agent, AgentError, Answer, Backend, Caller, Progress, Request
from piton.agents.transcript import Transcript
from piton.graph.results import Usage

INSTALL = "npm install -g @anthropic-ai/claude-code"
LOGIN = "Run `claude auth login`, or export a valid ANTHROPIC_API_KEY."
READ_TOOLS = ("Read", "Glob", "Grep")
WRITE_TOOLS = ("Edit", "Write", "NotebookEdit")
TOOLS = {"shell": ("Bash",), "web": ("WebFetch", "WebSearch"), "subagents": ("Agent",)}
CREDENTIALS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
# Linux refuses a longer argument than 128 KiB.
SCHEMA_CHARS = 100_000


class Options(msgspec.Struct):
    hooks: dict[str, list[dict[str, Any]]] = {}
    max_turns: int | None = None
    args: tuple[str, ...] = ()


class Claude(Backend):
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
        "NODE_EXTRA_CA_CERTS",
    )
    secrets = (
        *CREDENTIALS,
        "ANTHROPIC_*_API_KEY",
        "ANTHROPIC_CUSTOM_HEADERS",
        "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE",
        "AWS_BEARER_TOKEN_BEDROCK",
    )

    def problems(self, agent: Agent) -> Sequence[str]:
        return settings.option_problems(agent, Options)

    def missing(self, agent: Agent, root: Path, env: Mapping[str, str]) -> str | None:
        name = (agent.command or ("claude",))[0]
        return program.not_found(name, root, env, INSTALL) or settings.unset_key(agent, env)

    def run(self, request: Request, caller: Caller) -> Answer:
        if request.resume:
            session, _, cost = request.resume.conversation.partition(" ")
            try:
                talk = _Conversation(request, caller, session, float(cost or 0))
                return talk.hold("--resume", request.resume.message)
            except _Gone:
                Transcript(caller).note("the earlier conversation is gone; starting a new one")
        return _Conversation(request, caller, str(uuid.uuid4())).hold(
            "--session-id", request.prompt
        )


class _Gone(Exception):
    """The conversation to resume no longer exists."""


class _Conversation:
    def __init__(self, request: Request, caller: Caller, session: str, before: float = 0) -> None:
        self.request = request
        self.caller = caller
        self.transcript = Transcript(caller)
        self.session = session
        # The program counts cost over the whole session, so earlier launches are taken off.
        self.cost_before = self.cost_total = before
        self.priced = False
        self.tokens = 0
        self.turn_tokens: dict[str, int] = {}
        self.model: str | None = None
        self.untaken: set[str] = set()
        self.offered: Any = UNSET
        self.resets_at: float | None = None
        self.started = self.failed = False

    def hold(self, how: str, prompt: str) -> Answer:
        request = self.request
        state = request.env.get("CLAUDE_CONFIG_DIR") or program.home(request.env) / ".claude"
        argv = [*_arguments(request), how, self.session]
        argv = program.command_line(request, argv, [Path(state)], INSTALL)
        with Program(argv, request.cwd, _environment(request)) as child:
            answer = self._turn(child, prompt)
            while (follow_up := self.caller.follow_up(answer)) is not None:
                answer = self._turn(child, follow_up)
            if child.finish() and not self.failed:
                raise AgentError("agent", child.ended("Claude Code"))
            return answer

    def _turn(self, child: Program, prompt: str) -> Answer:
        self._send(child, prompt)
        for event in child.events():
            for message in self.caller.messages():
                self._send(child, message)
            if event.get("type") != "result":
                self._observe(event)
                continue
            answer = self._answer(event)
            # A message that came too late for this turn starts another, with its own result.
            if not self.untaken:
                return answer
        message = child.ended("Claude Code")
        raise (
            failures.classify(message, login=LOGIN)
            if self.started
            else AgentError("start", message)
        )

    def _send(self, child: Program, text: str) -> None:
        self.untaken.add(name := str(uuid.uuid4()))
        message = {"role": "user", "content": text}
        # Without client_composed, "@path" would inline any file and "/word" would be a command.
        child.send({"type": "user", "message": message, "uuid": name, "client_composed": True})

    def _observe(self, event: Event) -> None:
        match event:
            case {"type": "system", "subtype": "init"}:
                self.started = True
                self._report()
            case {"type": "system", "subtype": "api_retry"}:
                self._retrying(event)
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"} as limit}:
                self.resets_at = limit.get("resetsAt")
            case {"type": "assistant", "message": dict(message)}:
                self._assistant(message, main=not event.get("parent_tool_use_id"))
            case {"type": "user", "message": {"content": content}}:
                self.untaken.discard(event.get("uuid", ""))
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
        if main and message.get("model") != "<synthetic>":
            self.model = message.get("model")
        self.turn_tokens[message.get("id", "")] = _tokens(message)
        self._report()

    def _retrying(self, event: Event) -> None:
        """The program may retry a broken connection, but waiting for a provider is Piton's job."""
        status = event.get("error_status")
        message = f"the provider answered {status} ({event.get('error')})"
        again = self.resets_at or time.time() + event.get("retry_delay_ms", 0) / 1000
        error = failures.classify(message, status, retry_at=again, login=LOGIN)
        # With a login instead of a key, the first retry is how an expired token is renewed.
        renewing = event.get("attempt") == 1 and not _has_key(self.request)
        if error.kind == "quota" or (error.kind == "auth" and not renewing):
            raise error
        self.transcript.note(f"retrying: {message if status else 'no connection'}")

    def _answer(self, result: Event) -> Answer:
        problem = " ".join(map(str, result.get("errors") or ()))
        if not self.started and "No conversation found" in problem:
            raise _Gone
        self._count(result)
        text = result.get("result") or ""
        self.failed = bool(result.get("is_error"))
        if result.get("subtype") == "error_max_structured_output_retries":
            return Answer(text, self.offered)
        if self.failed:
            message = text or problem or str(result.get("subtype"))
            status = result.get("api_error_status")
            raise failures.classify(message, status, retry_at=self.resets_at, login=LOGIN)
        failures.refuse_notice(text, self.resets_at)
        value = result.get("structured_output")
        return Answer(text, UNSET if value is None else value)

    def _count(self, result: Event) -> None:
        # The result has the exact count for the main agent; only the messages include subagents.
        self.tokens += max(_tokens(result), sum(self.turn_tokens.values()))
        self.turn_tokens.clear()
        if (total := result.get("total_cost_usd")) is not None:
            if total < self.cost_before:
                self.cost_before = 0
            self.cost_total = total
            # The program makes up a price for a model that it does not know.
            models = (result.get("modelUsage") or {}).values()
            self.priced = all(model.get("costBasis") != "unknown" for model in models)
        self._report()

    def _report(self) -> None:
        cost = self.cost_total - self.cost_before if self.priced else None
        usage = Usage(self.tokens + sum(self.turn_tokens.values()), cost)
        self.caller.report(Progress(f"{self.session} {self.cost_total}", usage, self.model))


def _arguments(request: Request) -> list[str]:
    agent = request.agent
    options = msgspec.convert(agent.options, Options)
    granted = [name for tool in request.tools for name in TOOLS[tool]]
    tools = [*READ_TOOLS, *(WRITE_TOOLS if request.writable else ()), *granted]
    # The user's settings hold their login, and could also redirect an endpoint named here.
    sources = [] if agent.base_url or agent.api_key_env else ["user"]
    sources += ["project", "local"] if agent.hooks else []
    readable = [f"Read(/{_escaped(path)}/**)" for path in (request.root, *request.readable)]
    own_settings = {
        "permissions": {"allow": [*granted, *readable]},
        "hooks": options.hooks,
        "disableAllHooks": not (agent.hooks or options.hooks),
    }
    (request.scratch / "settings.json").write_text(json.dumps(own_settings))
    flags: dict[str, object] = {
        "--input-format": "stream-json",
        "--output-format": "stream-json",
        "--setting-sources": ",".join(sources),
        "--settings": request.scratch / "settings.json",
        "--tools": ",".join(tools),
        "--permission-mode": "acceptEdits" if request.writable else "dontAsk",
        "--model": agent.model,
        "--max-turns": options.max_turns,
        "--max-budget-usd": request.budget_usd,
    }
    # The program reads CLAUDE.md only along with the repository's settings, hooks included.
    native = "CLAUDE.md" if agent.hooks else ""
    if found := settings.instructions(request, ("CLAUDE.md", "AGENTS.md"), native):
        (request.scratch / "instructions.md").write_text(found, encoding="utf-8")
        flags["--append-system-prompt-file"] = request.scratch / "instructions.md"
    # The schema becomes the input of a tool, which has to be an object.
    schema = json.dumps(request.schema)
    if request.schema and request.schema.get("type") == "object" and len(schema) < SCHEMA_CHARS:
        flags["--json-schema"] = schema
    return [
        *(agent.command or ("claude",)),
        *("-p", "--verbose", "--replay-user-messages", "--strict-mcp-config"),
        *(
            word
            for flag, value in flags.items()
            if value is not None
            for word in (flag, str(value))
        ),
        *(f"--add-dir={path}" for path in request.writable if path != request.cwd),
        *options.args,
    ]


def _environment(request: Request) -> dict[str, str]:
    env = {"CLAUDE_CODE_MAX_RETRIES": "3", "DISABLE_AUTOUPDATER": "1", **request.env}
    # Memories would carry one attempt's beliefs into the next, and into gates.
    env["CLAUDE_CODE_DISABLE_AUTO_MEMORY"] = "1"
    if request.agent.base_url:
        # The program adds /v1 itself, though most endpoints are advertised with it.
        env["ANTHROPIC_BASE_URL"] = request.agent.base_url.rstrip("/").removesuffix("/v1")
    if key := settings.api_key(request):
        named = str(request.agent.api_key_env)
        env = {name: value for name, value in env.items() if name not in CREDENTIALS}
        env[named if named in CREDENTIALS else "ANTHROPIC_API_KEY"] = key
    return env


def _has_key(request: Request) -> bool:
    return bool(request.agent.api_key_env or any(map(request.env.get, CREDENTIALS)))


def _escaped(path: Path) -> str:
    return re.sub(r"([\\*?\[\]()])", r"\\\1", str(path))


def _tokens(holder: Event) -> int:
    usage = holder.get("usage") or {}
    kinds = ("input", "output", "cache_creation_input", "cache_read_input")
    return sum(usage.get(f"{kind}_tokens") or 0 for kind in kinds)


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(block.get("text", "") for block in content)
    return str(content or "")
