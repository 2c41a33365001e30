"""One conversation over the Agent Client Protocol. Importing this needs the `acp` extra."""

import asyncio
import logging
import os
import re
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import acp
import msgspec
from acp import schema

from piton.agents import failures, instructions, mcp_servers, opencode
from piton.agents.acp_options import Options
from piton.agents.base import RESTARTING, Conversation
from piton.agents.program import POLL, Event, Program
from piton.agents.protocol import AgentError, Answer, Caller, Progress, Request
from piton.graph.results import Usage

AUTH_REQUIRED = -32000
# Seconds between checks of an idle pipe, and of OpenCode's server.
PIPE_POLL = 0.01
SERVER_POLL = 0.5
RETRIES = 3
# Seconds for `authenticate`. An agent that takes longer is waiting for a person in a browser.
LOGIN_WAIT = 60

T = TypeVar("T")


def converse(
    request: Request, caller: Caller, child: Program, server: opencode.Server | None
) -> Answer:
    # The library logs a traceback for each kind of update that it does not know.
    logging.getLogger("acp").setLevel(logging.CRITICAL)
    return asyncio.run(_Conversation(request, caller, child, server).run())


class _Pipes:
    """Lets the ACP library talk through `Program`, which starts and stops every agent."""

    def __init__(self, child: Program) -> None:
        self.child = child

    async def send(self, message: Event) -> None:
        self.child.send(message)

    async def receive(self) -> Event | None:
        # Yielding first lets each update be handled before the response that follows it.
        await asyncio.sleep(0)
        for event in self.child.events(wait=0):
            if event:
                return event
            await asyncio.sleep(PIPE_POLL)
        return None

    async def close(self) -> None:
        pass


class _Conversation(Conversation):
    def __init__(
        self, request: Request, caller: Caller, child: Program, server: opencode.Server | None
    ) -> None:
        self.child, self.server = child, server
        self.options = msgspec.convert(request.agent.options, Options)
        self.name = Path(request.agent.command[0]).name
        self.login_advice = opencode.LOGIN if server else f"Log in with {self.name} itself."
        super().__init__(request, caller)
        self.session = ""
        # A loaded session replays its history as updates, which are not this launch's.
        self.live = False
        self.before = self.spent = Usage()
        self.reported = Progress()
        self.text: list[str] = []
        self.message_id: str | None = None
        self.calls: dict[str, Event] = {}
        self.retried: opencode.Retry | None = None

    async def run(self) -> Answer:
        self.link = acp.connect_to_agent(cast(acp.Client, self), _Pipes(self.child))
        try:
            answer = await self._ask(await self._open())
            while (follow_up := self.caller.follow_up(answer)) is not None:
                answer = await self._ask(follow_up)
            return answer
        except acp.RequestError as error:
            raise self._failure(error) from None
        except ConnectionError:
            ended = self.child.exit_message(self.name)
            raise AgentError("agent" if self.session else "start", ended) from None
        except ValueError as error:
            raise AgentError("agent", f"{self.name} broke the protocol: {error}") from None
        finally:
            self.transcript.end_line()
            await self.link.close()

    async def _open(self) -> str:
        """Start or load a session. Returns what to say first."""
        request, link, cwd = self.request, self.link, str(self.request.cwd)
        hello = await link.initialize(acp.PROTOCOL_VERSION)
        can = hello.agent_capabilities or schema.AgentCapabilities()
        servers = self._servers(can)
        forks = can.session_capabilities and can.session_capabilities.fork is not None
        resume = request.resume if can.load_session else None
        if given := resume or (request.fork if forks else None):
            earlier, spent = _parse_stored(given.conversation)
            call: Any = link.load_session if resume else link.fork_session
            try:
                loaded = await self._logged_in(
                    hello, partial(call, cwd=cwd, session_id=earlier, mcp_servers=servers)
                )
            except acp.RequestError as error:
                if error.code == AUTH_REQUIRED:
                    raise
                self.transcript.note(RESTARTING)
            else:
                session = earlier if resume else loaded.session_id
                if resume or not self.server or self.server.move_here(session):
                    self.saved, self.forked = bool(resume), not resume
                    self.spent = spent or self.spent
                    await self._opened(session, loaded.config_options)
                    return given.message
        made = await self._logged_in(hello, partial(link.new_session, cwd, mcp_servers=servers))
        await self._opened(made.session_id, made.config_options)
        return request.prompt if self.server else instructions.before_prompt(request)

    def _servers(self, can: schema.AgentCapabilities) -> list[Any]:
        """The MCP servers to name in the protocol. OpenCode has them in its config."""
        servers: list[Any] = []
        for one in () if self.server else mcp_servers.for_acp(self.request):
            if "url" in one and not (can.mcp_capabilities and can.mcp_capabilities.http):
                raise mcp_servers.not_started(one["name"], f"{self.name} takes no server by url")
            kind = schema.HttpMcpServer if "url" in one else schema.McpServerStdio
            servers.append(kind.model_validate(one))
        return servers

    async def _logged_in(
        self, hello: schema.InitializeResponse, call: Callable[[], Awaitable[T]]
    ) -> T:
        """Some agents open no session before `authenticate`, even with a saved login."""
        try:
            return await call()
        except acp.RequestError as error:
            if error.code != AUTH_REQUIRED or self.server or not (method := self._login_id(hello)):
                raise
        try:
            await asyncio.wait_for(self.link.authenticate(method), LOGIN_WAIT)
        except (TimeoutError, acp.RequestError) as error:
            why = str(error) or f"no answer in {LOGIN_WAIT} seconds"
            message = f'{self.name} could not log in with "{method}": {why}. {self.login_advice}'
            raise AgentError("auth", message) from None
        return await call()

    def _login_id(self, hello: schema.InitializeResponse) -> str | None:
        """Piton never picks one of several ways to log in, since they may bill other accounts."""
        offered = [one.id for one in hello.auth_methods or ()]
        default = (hello.field_meta or {}).get("defaultAuthMethodId")
        if chosen := self.options.auth_method or default:
            return str(chosen)
        if len(offered) > 1:
            advice = f"Set the agent's options.auth_method to one of: {', '.join(offered)}."
            raise AgentError("auth", f"{self.name} asks how to log in. {advice}")
        return offered[0] if offered else None

    async def _opened(self, session: str, options: list[Any] | None) -> None:
        self.session = session
        if self.server:
            self.server.require_servers(self.request)
        wanted = opencode.model_name(self.request.agent)
        chooser = next((one for one in options or () if "model" in (one.category, one.id)), None)
        if wanted and chooser is None:
            advice = "Remove the agent's model, and name it in its `command` or `env`."
            raise AgentError("start", f"{self.name} offers no choice of model. {advice}")
        if chooser is not None:
            if wanted and wanted != chooser.current_value:
                await self.link.set_config_option(chooser.id, session, wanted)
            self.model = (wanted or chooser.current_value).removeprefix(f"{opencode.PITON}/")
        self.before = self.spent = (self.server and self.server.spent(session)) or self.spent
        self.live = True
        self._report()

    async def _ask(self, prompt: str) -> Answer:
        waiting = [prompt]
        while waiting:
            waiting = await self._turn("\n\n".join(waiting))
        text = "".join(self.text).strip()
        failures.refuse_notice(text)
        return Answer(text)

    async def _turn(self, prompt: str) -> list[str]:
        """Run one turn. Returns the messages that must wait for the next."""
        self.text.clear()
        prompts, waiting = [self._prompt(prompt)], []
        try:
            while (await asyncio.wait(prompts, timeout=SERVER_POLL if self.server else POLL))[1]:
                self._check_progress()
                # The protocol has one prompt at a time; only OpenCode is known to take another.
                for message in self.caller.messages():
                    if self.server:
                        prompts.append(self._prompt(message))
                    else:
                        waiting.append(message)
            reply = (await asyncio.gather(*prompts))[-1]
        finally:
            for task in prompts:
                task.cancel()
        if reply.usage:
            earlier = Usage() if self.options.usage == "session" else self.spent
            written = (earlier.output_tokens or 0) + reply.usage.output_tokens
            tokens = earlier.tokens + reply.usage.total_tokens
            self.spent = Usage(tokens, self.spent.cost_usd, written)
        self._check_progress()
        self.transcript.end_line()
        if reply.stop_reason != "end_turn":
            raise AgentError("agent", f"{self.name} stopped early: {reply.stop_reason}.")
        if self.server:
            self.text = [self.server.answer(self.session)]
        # After a tool call the count may be that of a later request, with the prompt summarised.
        if self.server and reply.usage and not self.calls:
            failures.refuse_cut_prompt(prompt, reply.usage.total_tokens)
        return [*waiting, *self.caller.messages()]

    def _prompt(self, text: str) -> asyncio.Task[schema.PromptResponse]:
        # Agents take a leading slash for one of their own commands.
        text = f"Message:\n{text}" if text.lstrip().startswith("/") else text
        block = schema.TextContentBlock(type="text", text=text)
        return asyncio.create_task(self.link.prompt(self.session, [block]))

    def _check_progress(self) -> None:
        retry = None
        if self.server:
            # Read the spending last, so that it includes all that was spent before the error.
            retry = self.server.retry()
            self.spent = self.server.spent(self.session) or self.spent
        self._report()
        if retry and retry != self.retried:
            # A broken connection may be retried, but waiting for a provider is Piton's job.
            again = failures.providers_retry_time(retry.at - time.time(), opencode.OWN_BACKOFF)
            error = self.error(retry.message, None, again)
            if error.kind != "agent" or retry.attempt > RETRIES:
                raise error
            self.retried = retry
            self.transcript.note(f"retrying: {retry.message}")

    def _report(self) -> None:
        cost = self.spent.cost_usd
        usage = Usage(
            max(0, self.spent.tokens - self.before.tokens),
            None if cost is None else max(0.0, cost - (self.before.cost_usd or 0)),
            max(0, (self.spent.output_tokens or 0) - (self.before.output_tokens or 0)) or None,
        )
        conversation = self.session
        if self.options.usage == "session":
            conversation = msgspec.json.encode((self.session, self.spent)).decode()
        progress = Progress(conversation if self.saved else None, usage, self.model, self.forked)
        # Each report is a write to disk, and this is asked several times a second.
        if progress != self.reported:
            self.caller.report(progress)
            self.reported = progress

    def _failure(self, error: acp.RequestError) -> AgentError:
        status = 401 if error.code == AUTH_REQUIRED else None
        if self.server and self.session:
            status = status or self.server.status(self.session)
            self.spent = self.server.spent(self.session) or self.spent
            self._report()
        details = error.data.get("details") if isinstance(error.data, dict) else error.data
        message = ": ".join(str(part) for part in (self.name, error, details) if part)
        return self.error(message.replace("Internal error: ", ""), status)

    # The ACP library calls the two public methods below when the agent sends a message.

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        match update:
            case schema.UsageUpdate(cost=schema.Cost(currency="USD", amount=amount)) if amount:
                self.spent = msgspec.structs.replace(self.spent, cost_usd=amount)
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)) if self.live:
                if update.message_id != self.message_id:
                    self.message_id = update.message_id
                    self.text.clear()
                    self.transcript.end_line()
                self.text.append(text)
                self._mark_saved()
                self.transcript.stream(text)
            case schema.ToolCallStart() | schema.ToolCallProgress() if self.live:
                self._mark_saved()
                self._tool(update)

    def _mark_saved(self) -> None:
        if not self.saved:
            self.saved = True
            self._report()

    def _tool(self, update: schema.ToolCallStart | schema.ToolCallProgress) -> None:
        if update.tool_call_id not in self.calls:
            # What was said before a tool call is not the final answer.
            self.text.clear()
        call = self.calls.setdefault(update.tool_call_id, {"name": update.title})
        call |= {name: value for name, value in update if value is not None}
        if call.get("status", "pending") != "pending" and not call.get("shown"):
            call["shown"] = True
            self.transcript.tool(call["name"] or "tool", call.get("raw_input") or "")
        if update.status in ("completed", "failed"):
            parts = (getattr(part, "content", None) for part in call.get("content", ()))
            text = "\n".join(getattr(part, "text", "") for part in parts)
            self.transcript.result(text, failed=update.status == "failed")
            self.calls[update.tool_call_id] = {"name": call["name"], "shown": True}

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        known = self.calls.get(tool_call.tool_call_id, {})
        call = known | {name: value for name, value in tool_call if value is not None}
        allowed = _permitted(self.request, call.get("kind"), _paths_in(call))
        allowed |= _is_of_server(self.request, call)
        if not allowed:
            self.transcript.note(f"refused: {tool_call.title or known.get('name')}")
        # Never "always": that would outlast this node, in the user's own settings.
        kind = "allow_once" if allowed else "reject_once"
        for option in options:
            if option.kind == kind:
                chosen = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=chosen)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))


def _parse_stored(stored: str) -> tuple[str, Usage | None]:
    """A session's id and, if its agent counts over the whole session, what it has spent."""
    try:
        return msgspec.json.decode(stored, type=tuple[str, Usage])
    except msgspec.DecodeError:
        return stored, None


def _paths_in(call: Event) -> list[str]:
    """Every path that a tool call names. `locations` is optional, so it may not hold them all."""
    named = [getattr(one, "path", None) for one in call.get("locations", ())]
    named += [getattr(one, "path", None) for one in call.get("content", ())]
    if isinstance(arguments := call.get("raw_input"), dict):
        named += [value for name, value in arguments.items() if name.lower().endswith("path")]
    return [path for path in named if isinstance(path, str) and path]


def _is_of_server(request: Request, call: Event) -> bool:
    """Whether an MCP server's tool is called. ACP does not say, but the title names the server."""
    title = str(call.get("title") or "").removeprefix("mcp__")
    named = any(re.match(rf"{re.escape(name)}[_/.:]", title) for name in request.servers)
    return named and call.get("kind") in (None, "other")


def _permitted(request: Request, kind: str | None, places: list[str]) -> bool:
    def within(folders: tuple[Path, ...]) -> bool:
        paths = [(request.cwd / os.path.expanduser(place)).resolve() for place in places]
        # A call that names no path could touch any.
        return bool(paths) and all(
            any(path.is_relative_to(one.resolve()) for one in folders) for path in paths
        )

    match kind:
        case "think":
            return True
        case "read" | "search":
            return within((request.root, *request.readable, *request.writable))
        case "edit" | "delete" | "move":
            return within(request.writable + request.run_files)
        case "execute":
            return "shell" in request.tools
        case "fetch":
            return "web" in request.tools
    return False
