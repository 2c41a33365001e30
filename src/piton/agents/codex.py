"""Codex, driven through `codex app-server`.

`codex exec` would be simpler, but it cannot be steered, does not say which model ran, and reports
tokens only when a turn ends well.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from piton.agents import failures, program, settings
from piton.agents.program import Event, Program
from piton.agents.protocol import Agent, AgentError, Answer, Backend, Caller, Progress, Request
from piton.agents.transcript import Transcript
from piton.graph.results import Usage

INSTALL = "npm install -g @openai/codex"
LOGIN = "Run `codex login`, or name a valid key in the agent's api_key_env."
KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")
# The program's names for a failure, as the status that means the same.
STATUSES = {
    "unauthorized": 401,
    "usageLimitExceeded": 429,
    "rateLimitExceeded": 429,
    "serverOverloaded": 503,
}


class Options(msgspec.Struct):
    hooks: dict[str, list[dict[str, Any]]] = {}
    # Settings of Codex's own config.toml.
    config: dict[str, Any] = {}


class Codex(Backend):
    steers = True
    resumes = True
    variables = ("CODEX_HOME", "CODEX_CA_CERTIFICATE", "OPENAI_*")
    secrets = (*KEYS, "OPENAI_*_KEY")

    def problems(self, agent: Agent) -> Sequence[str]:
        return settings.option_problems(agent, Options)

    def missing(self, agent: Agent, root: Path, env: Mapping[str, str]) -> str | None:
        name = (agent.command or ("codex",))[0]
        return program.not_found(name, root, env, INSTALL) or settings.unset_key(agent, env)

    def run(self, request: Request, caller: Caller) -> Answer:
        settings.api_key(request)
        argv = [*(request.agent.command or ("codex",)), "app-server"]
        for name, value in _config(request).items():
            argv += ["-c", f"{name}={_toml(value)}"]
        state = Path(request.env.get("CODEX_HOME") or program.home(request.env) / ".codex")
        argv = program.command_line(request, argv, [state] if _wrapped(request) else None, INSTALL)
        with Program(argv, request.cwd, request.env) as child:
            conversation = _Conversation(request, caller, child)
            answer = conversation.turn(conversation.open())
            while (follow_up := caller.follow_up(answer)) is not None:
                answer = conversation.turn(follow_up)
            child.finish()
            return answer


class _Refusal(AgentError):
    """The server answered a call with an error."""


class _Conversation:
    def __init__(self, request: Request, caller: Caller, child: Program) -> None:
        self.request = request
        self.caller = caller
        self.child = child
        self.transcript = Transcript(caller)
        self.ids = count(1)
        self.thread: str | None = None
        self.model: str | None = None
        self.tokens = 0
        self.totals: dict[str, int] = {}
        self.running = False
        self.text = ""
        self.ended: Event | None = None
        self.resets_at: float | None = None

    def open(self) -> str:
        """Start or resume a thread. Returns what to say first."""
        request = self.request
        self._call("initialize", clientInfo={"name": "piton", "version": "1"})
        self.child.send({"method": "initialized"})
        thread = {
            "cwd": str(request.cwd),
            "model": request.agent.model,
            "approvalPolicy": "never",
            # Each turn sets the real policy. A writable one here would also make the program
            # record the project as trusted in the user's config.
            "sandbox": "read-only",
            "developerInstructions": settings.instructions(request, native="AGENTS.md") or None,
            "config": self._thread_config(),
        }
        if request.resume:
            try:
                earlier = request.resume.conversation
                self._opened(self._call("thread/resume", threadId=earlier, **thread))
                return request.resume.message
            except _Refusal:
                self.transcript.note("the earlier conversation is gone; starting a new one")
        self._opened(self._call("thread/start", **thread))
        return request.prompt

    def turn(self, prompt: str) -> Answer:
        late = [prompt]
        while late:
            late = self._turn("\n\n".join(late))
        failures.refuse_notice(self.text, self.resets_at)
        return Answer(self.text)

    def _turn(self, prompt: str) -> list[str]:
        """Run one turn. Returns the messages that came too late to join it."""
        self.text, self.ended = "", None
        schema = self.request.schema
        started = self._call(
            "turn/start",
            threadId=self.thread,
            input=[{"type": "text", "text": prompt}],
            sandboxPolicy=_policy(self.request),
            outputSchema=schema if settings.is_strict(schema) else None,
        )
        late = []
        while (ended := self._ended()) is None:
            for message in self.caller.messages():
                try:
                    self._call(
                        "turn/steer",
                        threadId=self.thread,
                        expectedTurnId=started["turn"]["id"],
                        input=[{"type": "text", "text": message}],
                    )
                except _Refusal:
                    late.append(message)
        if ended.get("status") != "completed":
            raise self._failure(ended.get("error") or {"message": "the turn was interrupted"})
        return [*late, *self.caller.messages()]

    def _ended(self) -> Event | None:
        if self.ended is None:
            self._observe(self._next())
        return self.ended

    def _thread_config(self) -> dict[str, Any]:
        """Turn off the MCP servers, which no sandbox holds, and the hooks that were not asked for."""
        agent, cwd = self.request.agent, str(self.request.cwd)
        options = msgspec.convert(agent.options, Options)
        servers = self._call("config/read", cwd=cwd)["config"].get("mcp_servers") or {}
        unwanted = servers.keys() - options.config.get("mcp_servers", {}).keys()
        config: dict[str, Any] = {"mcp_servers": {name: {"enabled": False} for name in unwanted}}
        if agent.hooks or options.hooks:
            wanted = {"sessionFlags", "project"} if agent.hooks else {"sessionFlags"}
            config["hooks.state"] = {
                hook["key"]: {"enabled": True, "trusted_hash": hook["currentHash"]}
                if hook["source"] in wanted
                else {"enabled": False}
                for place in self._call("hooks/list", cwds=[cwd])["data"]
                for hook in place["hooks"]
                if hook["source"] in ("sessionFlags", "project")
            }
        return config

    def _opened(self, result: Event) -> None:
        self.thread, self.model = result["thread"]["id"], result.get("model")
        self._report()

    def _call(self, method: str, **params: Any) -> Event:
        number = next(self.ids)
        self.child.send({"id": number, "method": method, "params": params})
        while (event := self._next()).get("id") != number or "method" in event:
            self._observe(event)
        if "error" in event:
            raise _Refusal("agent", f"Codex refused {method}: {event['error'].get('message')}")
        return dict(event["result"])

    def _next(self) -> Event:
        for event in self.child.events():
            return event
        raise AgentError("agent" if self.thread else "start", self.child.ended("Codex"))

    def _observe(self, event: Event) -> None:
        params = event.get("params") or {}
        own = params.get("threadId") == self.thread
        match event.get("method"):
            case str() if "id" in event:
                refusal = {"code": -32601, "message": "nobody is here to answer"}
                self.child.send({"id": event["id"], "error": refusal})
            case "item/started":
                self._started(params["item"])
            case "item/completed":
                self._completed(params["item"], own)
            case "thread/tokenUsage/updated" if self.running:
                self._count(params["threadId"], params["tokenUsage"])
            case "turn/started":
                self.running = True
            case "model/rerouted" if own:
                self.model = params["toModel"]
                self._report()
            case "account/rateLimits/updated":
                windows = [params["rateLimits"].get(name) for name in ("primary", "secondary")]
                full = [w.get("resetsAt") or 0 for w in windows if w and w["usedPercent"] >= 100]
                self.resets_at = max(full, default=None)
            case "error" if params.get("willRetry"):
                # A broken connection may be retried, but waiting for a provider is Piton's job.
                if (error := self._failure(params["error"])).kind != "agent":
                    raise error
                self.transcript.note(error.message)
            case "turn/completed" if own:
                self.ended = params["turn"]

    def _started(self, item: Event) -> None:
        match item.get("type"):
            case "commandExecution":
                self.transcript.tool("shell", item)
            case "fileChange":
                self.transcript.tool("edit", " ".join(one["path"] for one in item["changes"]))
            case "webSearch":
                self.transcript.tool("search", item)
            case "mcpToolCall" | "collabAgentToolCall":
                self.transcript.tool(
                    item["tool"], item.get("arguments") or item.get("prompt") or ""
                )

    def _completed(self, item: Event, own: bool) -> None:
        if item.get("type") == "agentMessage":
            self.transcript.prose(item["text"])
            self.text = item["text"] if own else self.text
        elif item.get("type") in ("commandExecution", "fileChange"):
            failed = item.get("status") != "completed"
            self.transcript.result(item.get("aggregatedOutput") or "", failed=failed)

    def _count(self, thread: str, usage: Event) -> None:
        """Totals cover a thread's whole life, so what came before this launch is taken off."""
        total = usage["total"]["totalTokens"]
        self.tokens += total - self.totals.get(thread, total - usage["last"]["totalTokens"])
        self.totals[thread] = total
        self._report()

    def _report(self) -> None:
        self.caller.report(Progress(self.thread, Usage(self.tokens), self.model))

    def _failure(self, error: Event) -> AgentError:
        status = None
        match error.get("codexErrorInfo"):
            case str(name):
                status = STATUSES.get(name)
            case dict(detail):
                status = next((one.get("httpStatusCode") for one in detail.values()), None)
        message = ": ".join(filter(None, (error.get("message"), error.get("additionalDetails"))))
        return failures.classify(message, status, retry_at=self.resets_at, login=LOGIN)


def _wrapped(request: Request) -> bool:
    """Codex's sandbox cannot start inside Piton's. A reader keeps its own, which is stricter."""
    return request.sandbox is not None and bool(request.writable)


def _policy(request: Request) -> Event:
    web = "web" in request.tools
    if _wrapped(request):
        return {"type": "externalSandbox", "networkAccess": "enabled" if web else "restricted"}
    if not request.writable:
        return {"type": "readOnly", "networkAccess": web}
    roots = [str(path) for path in (*request.writable, request.scratch)]
    return {"type": "workspaceWrite", "writableRoots": roots, "networkAccess": web}


def _config(request: Request) -> dict[str, Any]:
    agent = request.agent
    options = msgspec.convert(agent.options, Options)
    config: dict[str, Any] = {
        "analytics.enabled": False,
        "features.plugins": False,
        "features.apps": False,
        "features.memories": False,
        "features.unbounded_connection_retries": False,
        "features.multi_agent": "subagents" in request.tools,
        "features.hooks": bool(agent.hooks or options.hooks),
        "web_search": "live" if "web" in request.tools else "disabled",
        "notify": [],
        **{f"hooks.{event}": groups for event, groups in options.hooks.items()},
    }
    if agent.hooks:
        config["projects"] = {str(request.root): {"trust_level": "trusted"}}
    # `codex exec` takes CODEX_API_KEY in place of a login, and the server does not.
    key = agent.api_key_env or ("CODEX_API_KEY" if request.env.get("CODEX_API_KEY") else None)
    if agent.base_url or key:
        config["model_provider"] = "piton"
        config["model_providers.piton"] = {
            "name": "piton",
            "base_url": agent.base_url or "https://api.openai.com/v1",
            "wire_api": "responses",
            "request_max_retries": 0,
            "stream_max_retries": 2,
            **({"env_key": key} if key else {}),
        }
    config["shell_environment_policy.exclude"] = [*KEYS, *filter(None, [key])]
    return config | options.config


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{_toml(name)}={_toml(item)}" for name, item in value.items())
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
