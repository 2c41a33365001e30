"""Codex, driven through `codex app-server`.

`codex exec` would be simpler, but it cannot be steered, does not say which model ran, and reports
tokens only when a turn ends well.
"""

from collections.abc import Collection, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from piton.agents import codex_setup, failures, instructions, keys, mcp_servers
from piton.agents.base import RESTARTING, BuiltIn, Conversation
from piton.agents.program import Event, Program
from piton.agents.protocol import Agent, AgentError, Answer, Caller, Payer, Progress, Request
from piton.agents.strict_schema import is_strict
from piton.graph.results import Usage

INSTRUCTIONS = ("AGENTS.override.md", *instructions.FILES)
# Codex's name for a failure -> the HTTP status that means the same.
STATUSES = {
    "unauthorized": 401,
    "usageLimitExceeded": 429,
    "rateLimitExceeded": 429,
    "serverOverloaded": 503,
}


class Codex(BuiltIn):
    options = codex_setup.Options
    steers = True
    resumes = True
    variables = ("CODEX_HOME", "CODEX_CA_CERTIFICATE", "OPENAI_*", *keys.CLOUD_SELECTORS)
    secrets = ("CODEX_API_KEY", *keys.secret_globs("OPENAI"))

    def payer(self, agent: Agent, root: Path, env: Mapping[str, str]) -> Payer:
        if key := codex_setup.key_variable(agent, env):
            deliberate = agent.api_key_env or agent.base_url or key in agent.env
            warning = None if deliberate else keys.subscription_warning(key, "Codex")
            return Payer(f"the key in {key}{keys.at_endpoint(agent)}", warning)
        if agent.base_url:
            return keys.configured_payer(agent)
        return Payer("your Codex login, or the provider that Codex's config names")

    def extras(self, agent: Agent) -> Collection[str]:
        return ("mcp", "skills")

    def interactive(self, request: Request) -> tuple[list[str], Mapping[str, str]]:
        return codex_setup.interactive_command(request), request.env

    def run(self, request: Request, caller: Caller) -> Answer:
        keys.api_key(request)
        with Program(codex_setup.command_line(request), request.cwd, request.env) as child:
            conversation = _Conversation(request, caller, child)
            answer = conversation.until_accepted(conversation.ask, conversation.open())
            child.finish()
            return answer


class _Refusal(AgentError):
    """The server answered a call with an error."""


class _Conversation(Conversation):
    login_advice = "Run `codex login`, or name a valid key in the agent's api_key_env."

    def __init__(self, request: Request, caller: Caller, child: Program) -> None:
        super().__init__(request, caller)
        self.child = child
        self.ids = count(1)
        self.thread: str | None = None
        self.spent = {"totalTokens": 0, "outputTokens": 0}
        self.totals: dict[tuple[str, str], int] = {}
        self.running = False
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
        if request.skills:
            self._call("skills/extraRoots/set", extraRoots=list(map(str, request.skills)))
        thread = {
            "cwd": str(request.cwd),
            "model": request.agent.model,
            "approvalPolicy": "never",
            # Each turn sets the real policy. A writable one here would also make the program
            # record the project as trusted in the user's config.
            "sandbox": "read-only",
            "developerInstructions": instructions.read(request, INSTRUCTIONS) or None,
            "config": self._thread_config(),
        }
        if earlier := request.resume or request.fork:
            method = "thread/resume" if request.resume else "thread/fork"
            try:
                opened = self._call(method, threadId=earlier.conversation, **thread)
            except _Refusal:
                self.transcript.note(RESTARTING)
            else:
                self.forked = not request.resume
                self._opened(opened, saved=not self.forked)
                return earlier.message
        self._opened(self._call("thread/start", **thread), saved=False)
        return request.prompt

    def _try_sandbox(self) -> None:
        """If Codex's sandbox cannot start, every command fails, yet the turn reports success."""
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

    def ask(self, prompt: str) -> Answer:
        late = [prompt]
        while late:
            late = self._turn("\n\n".join(late))
        failures.refuse_notice(self.text, self.resets_at)
        return Answer(self.text)

    def _turn(self, prompt: str) -> list[str]:
        """Run one turn. Returns the messages that came too late to join it."""
        self.text, self.unread, self.ended = "", prompt, None
        schema = self.request.schema
        started = self._say(
            "turn/start",
            prompt,
            sandboxPolicy=codex_setup.policy(self.request),
            outputSchema=schema if is_strict(schema) else None,
        )
        late = []
        while (ended := self._ended()) is None:
            for message in self.caller.messages():
                try:
                    self._say("turn/steer", message, expectedTurnId=started["turn"]["id"])
                except _Refusal:
                    late.append(message)
        if ended.get("status") != "completed":
            raise self._failure(ended.get("error") or {"message": "the turn was interrupted"})
        return [*late, *self.caller.messages()]

    def _say(self, method: str, text: str, **params: Any) -> Event:
        content = [{"type": "text", "text": text}]
        return self._call(method, threadId=self.thread, input=content, **params)

    def _ended(self) -> Event | None:
        if self.ended is None:
            self._observe(self._next())
        return self.ended

    def _thread_config(self) -> dict[str, Any]:
        """Turn off the MCP servers and hooks that nobody asked for."""
        agent, cwd = self.request.agent, str(self.request.cwd)
        options = codex_setup.options(self.request)
        servers = self._call("config/read", cwd=cwd)["config"].get("mcp_servers") or {}
        # This table replaces the one on the command line, so it names the wanted servers again.
        given = options.config.get("mcp_servers", {}) | mcp_servers.for_codex(self.request)
        off = {name: {"enabled": False} for name in servers}
        config: dict[str, Any] = {"mcp_servers": off | given}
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
            said = str(event["error"].get("message"))
            for name in self.request.servers if "MCP server" in said else ():
                if f" {name}:" in said:
                    raise mcp_servers.not_started(name, said.rpartition(f" {name}:")[2].strip())
            raise _Refusal("agent", f"Codex refused {method}: {event['error'].get('message')}")
        return dict(event["result"])

    def _next(self) -> Event:
        if (event := next(self.child.events(), None)) is None:
            raise AgentError("agent" if self.thread else "start", self.child.exit_message("Codex"))
        return event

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
                arguments = item.get("arguments") or item.get("prompt") or ""
                self.transcript.tool(item["tool"], arguments)

    def _completed(self, item: Event, own: bool) -> None:
        if item.get("type") == "agentMessage":
            self.transcript.prose(item["text"])
            self.text = item["text"] if own else self.text
        elif item.get("type") in ("commandExecution", "fileChange"):
            failed = item.get("status") != "completed"
            self.transcript.result(item.get("aggregatedOutput") or "", failed=failed)

    def _count(self, thread: str, usage: Event) -> None:
        """Totals cover a thread's whole life, so what came before this launch is taken off."""
        for kind in self.spent:
            total = usage["total"][kind]
            self.spent[kind] += total - self.totals.get((thread, kind), total - usage["last"][kind])
            self.totals[thread, kind] = total
        self.saved = True
        self._report()
        if thread == self.thread:
            prompt, self.unread = self.unread, ""
            failures.refuse_cut_prompt(prompt, usage["last"].get("inputTokens", 0))

    def _report(self) -> None:
        conversation = self.thread if self.saved else None
        usage = Usage(self.spent["totalTokens"], None, self.spent["outputTokens"] or None)
        self.caller.report(Progress(conversation, usage, self.model, self.forked))

    def _failure(self, error: Event) -> AgentError:
        status = None
        match error.get("codexErrorInfo"):
            case str(name):
                status = STATUSES.get(name)
            case dict(detail):
                status = next((one.get("httpStatusCode") for one in detail.values()), None)
        said = (error.get("message"), error.get("additionalDetails"))
        message = ": ".join(part for part in said if part and not part.startswith("Reconnecting"))
        # With credits, work goes on past a usage limit, whose reset time fits no other error.
        limited = error.get("codexErrorInfo") == "usageLimitExceeded"
        again = self.resets_at if limited else None
        return self.error(message, status, again)
