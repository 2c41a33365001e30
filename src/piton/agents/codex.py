"""Codex, driven through `codex app-server`.

`codex exec` would be simpler, but it cannot be steered, does not say which model ran, and reports
tokens only when a turn ends well.
"""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from piton.agents import codex_setup, failures, program, settings
from piton.agents.program import Event, Program
from piton.agents.protocol import Agent, AgentError, Answer, Backend, Caller, Progress, Request
from piton.agents.transcript import Transcript
from piton.graph.results import Usage

LOGIN = "Run `codex login`, or name a valid key in the agent's api_key_env."
INSTRUCTIONS = ("AGENTS.override.md", *settings.INSTRUCTIONS)
# The program's names for a failure, as the status that means the same.
STATUSES = {
    "unauthorized": 401,
    "usageLimitExceeded": 429,
    "rateLimitExceeded": 429,
    "serverOverloaded": 503,
}


class Codex(Backend):
    steers = True
    resumes = True
    variables = ("CODEX_HOME", "CODEX_CA_CERTIFICATE", "OPENAI_*", *settings.CLOUD_SELECTORS)
    secrets = ("CODEX_API_KEY", *settings.secret_globs("OPENAI"))

    def problems(self, agent: Agent) -> Sequence[str]:
        return settings.option_problems(agent, codex_setup.Options)

    def missing(self, agent: Agent, root: Path, env: Mapping[str, str]) -> str | None:
        name = (agent.command or ("codex",))[0]
        absent = program.not_found(name, root, env, codex_setup.INSTALL)
        return absent or settings.unset_key(agent, env)

    def payer(self, agent: Agent, root: Path, env: Mapping[str, str]) -> str | None:
        if key := codex_setup.key_variable(agent, env):
            return f"the key in {key}{settings.at_endpoint(agent)}"
        if agent.base_url:
            return settings.configured_payer(agent)
        return "your Codex login, or the provider that Codex's config names"

    def billing_warning(self, agent: Agent, root: Path, env: Mapping[str, str]) -> str | None:
        key = codex_setup.key_variable(agent, env)
        if key and not (agent.api_key_env or agent.base_url or key in agent.env):
            return settings.key_over_login(key, "Codex")
        return None

    def run(self, request: Request, caller: Caller) -> Answer:
        settings.api_key(request)
        with Program(codex_setup.command_line(request), request.cwd, request.env) as child:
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
        self.login = settings.login(request.agent, LOGIN)
        self.caller = caller
        self.child = child
        self.transcript = Transcript(caller)
        self.ids = count(1)
        self.thread: str | None = None
        self.model: str | None = None
        self.tokens = 0
        self.totals: dict[str, int] = {}
        self.running = self.saved = False
        self.text = ""
        # The turn's prompt, until the first count of tokens shows how much of it was read.
        self.unread = ""
        self.ended: Event | None = None
        self.resets_at: float | None = None

    def open(self) -> str:
        """Start or resume a thread. Returns what to say first."""
        request = self.request
        self._call("initialize", clientInfo={"name": "piton", "version": "1"})
        self.child.send({"method": "initialized"})
        if codex_setup.own_sandbox(request):
            self._try_sandbox()
        thread = {
            "cwd": str(request.cwd),
            "model": request.agent.model,
            "approvalPolicy": "never",
            # Each turn sets the real policy. A writable one here would also make the program
            # record the project as trusted in the user's config.
            "sandbox": "read-only",
            "developerInstructions": settings.instructions(request, INSTRUCTIONS) or None,
            "config": self._thread_config(),
        }
        if request.resume:
            try:
                earlier = request.resume.conversation
                self._opened(self._call("thread/resume", threadId=earlier, **thread), saved=True)
                return request.resume.message
            except _Refusal:
                self.transcript.note("the earlier conversation is gone; starting a new one")
        self._opened(self._call("thread/start", **thread), saved=False)
        return request.prompt

    def _try_sandbox(self) -> None:
        """If it cannot start, every command fails unseen, and the turn still ends well."""
        policy, nothing = codex_setup.policy(self.request), ["/bin/sh", "-c", ":"]
        try:
            tried = self._call("command/exec", command=nothing, sandboxPolicy=policy)
        except _Refusal as refusal:
            tried = {"exitCode": 1, "stderr": refusal.message}
        if tried["exitCode"]:
            raise AgentError(
                "start",
                f"Codex's sandbox does not work here ({tried['stderr'].strip()}). Allow user "
                "namespaces or, if this machine is itself a sandbox, set the agent's "
                "options.sandbox = false.",
            )

    def turn(self, prompt: str) -> Answer:
        late = [prompt]
        while late:
            late = self._turn("\n\n".join(late))
        failures.refuse_notice(self.text, self.resets_at)
        return Answer(self.text)

    def _turn(self, prompt: str) -> list[str]:
        """Run one turn. Returns the messages that came too late to join it."""
        self.text, self.unread, self.ended = "", prompt, None
        schema = self.request.schema
        started = self._call(
            "turn/start",
            threadId=self.thread,
            input=[{"type": "text", "text": prompt}],
            sandboxPolicy=codex_setup.policy(self.request),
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
        """Turn off MCP servers, which no sandbox holds, and hooks that were not asked for."""
        agent, cwd = self.request.agent, str(self.request.cwd)
        options = codex_setup.options(self.request)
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

    def _opened(self, result: Event, *, saved: bool) -> None:
        self.thread, self.model, self.saved = result["thread"]["id"], result.get("model"), saved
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
                self.transcript.note(f"retrying: {error.message}")
            case "turn/completed" if own:
                self.ended = params["turn"]

    def _started(self, item: Event) -> None:
        if not self.saved and item.get("type") != "userMessage":
            self.saved = True
            self._report()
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
        self.totals[thread], self.saved = total, True
        self._report()
        if thread == self.thread:
            prompt, self.unread = self.unread, ""
            failures.refuse_cut_prompt(prompt, usage["last"].get("inputTokens", 0))

    def _report(self) -> None:
        self.caller.report(
            Progress(self.thread if self.saved else None, Usage(self.tokens), self.model)
        )

    def _failure(self, error: Event) -> AgentError:
        status = None
        match error.get("codexErrorInfo"):
            case str(name):
                status = STATUSES.get(name)
            case dict(detail):
                status = next((one.get("httpStatusCode") for one in detail.values()), None)
        said = (error.get("message"), error.get("additionalDetails"))
        message = ": ".join(part for part in said if part and not part.startswith("Reconnecting"))
        # With credits, work goes on in a full window. Its reset then says nothing of other errors.
        limited = error.get("codexErrorInfo") == "usageLimitExceeded"
        again = self.resets_at if limited else None
        return failures.classify(message, status, retry_at=again, login=self.login)
