"""What OpenCode needs beyond the Agent Client Protocol.

By default OpenCode asks no permission, so Piton sets rules in its config. Over the protocol it
reports no retries, and only the tokens of a turn's last model call. Piton reads both from the HTTP
server that OpenCode always starts on loopback.
"""

import json
import os
import re
import shlex
import socket
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

from piton.agents import failures, instructions, keys, mcp_servers, program
from piton.agents.protocol import Agent, AgentError, Request
from piton.graph.results import Usage

if TYPE_CHECKING:
    import httpx2

LOGIN = "Run `opencode auth login`, or name a valid key in the agent's api_key_env."
# The name of the provider and of the agent that Piton adds to the config.
PITON = "piton"
MAX_STARTS = 4
XDG = {"DATA": ".local/share", "STATE": ".local/state", "CACHE": ".cache", "CONFIG": ".config"}
CONFIG_FILES = ("opencode.json", "opencode.jsonc")
# The most that OpenCode waits by itself before its first retry, in seconds.
OWN_BACKOFF = 3.0


def state_folders(env: Mapping[str, str]) -> list[Path]:
    return [
        Path(env.get(f"XDG_{kind}_HOME") or program.home(env) / folder) / "opencode"
        for kind, folder in XDG.items()
    ]


def model_name(agent: Agent) -> str | None:
    return f"{PITON}/{agent.model}" if agent.base_url else agent.model


def clashed_with_another_copy(error: AgentError) -> bool:
    """Copies that start together, new or just upgraded, all try to set up the one database."""
    clash = r"Failed query|database is locked|port \d+"
    return error.kind == "start" and bool(re.search(clash, error.message))


def untrusted_plugin(agent: Agent, root: Path, cwd: Path) -> str | None:
    """Why OpenCode must not start here. No flag, even --pure, stops a repository's plugins."""
    if agent.hooks:
        return None
    for folder in instructions.folders_down_to(root, cwd):
        own = folder / ".opencode"
        scripts = (path for name in ("plugin", "plugins") for path in own.glob(f"{name}/*.[jt]s"))
        configs = (place / name for place in (folder, own) for name in CONFIG_FILES)
        for path in (*scripts, *filter(_names_plugins, configs)):
            return (
                f"{path} may load a plugin, which OpenCode would run unasked. If you trust it, "
                "set hooks = true for this agent. Otherwise remove it, or use another agent."
            )
    return None


def _names_plugins(config: Path) -> bool:
    if not config.is_file():
        return False
    import json5

    try:
        table = json5.loads(config.read_text("utf-8-sig"))
    except (OSError, ValueError):
        # OpenCode may be able to parse it, so assume the worst.
        return True
    return isinstance(table, dict) and bool(table.get("plugin") or table.get("plugins"))


def environment(request: Request, extra: dict[str, Any], server: "Server") -> dict[str, str]:
    try:
        given = dict(json.loads(request.env.get("OPENCODE_CONFIG_CONTENT") or "{}"))
    except (ValueError, TypeError):
        raise AgentError("start", "OPENCODE_CONFIG_CONTENT is not a JSON object.") from None
    env = {
        **request.env,
        "OPENCODE_CONFIG_CONTENT": json.dumps(_merged(_merged(given, extra), _config(request))),
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_SERVER_USERNAME": PITON,
        "OPENCODE_SERVER_PASSWORD": server.password,
    }
    if not request.agent.hooks:
        # The repository's config could start MCP servers, formatters and tools of its own.
        env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
    return env


def _config(request: Request) -> dict[str, Any]:
    agent = request.agent
    granted = {
        "edit": bool(request.writable),
        "bash": "shell" in request.tools,
        "webfetch": "web" in request.tools,
        "websearch": "web" in request.tools,
        "task": "subagents" in request.tools,
    }
    # Never "ask": a subagent's question does not reach the client, and the turn hangs.
    rules: dict[str, Any] = {name: "allow" if yes else "deny" for name, yes in granted.items()}
    if request.run_files and not request.writable:
        # OpenCode matches paths relative to the repository, so only the path's end is certain.
        ends = ("/".join(path.parts[-3:]) for path in request.run_files)
        rules["edit"] = {"*": "deny"} | {f"*{end}/*": "allow" for end in ends}
    outside = (request.root, *request.readable, *request.writable)
    rules["external_directory"] = {"*": "deny"} | {f"{path}/*": "allow" for path in outside}
    rules |= {"read": "allow", "glob": "allow", "grep": "allow", "doom_loop": "deny"}
    # First, since a later rule wins: a server named "external" must not open `external_directory`.
    rules = {f"{name}_*": "allow" for name in request.servers} | rules
    if request.skills:
        rules["skill"] = "allow"
    config: dict[str, Any] = {
        "share": "disabled",
        "snapshot": False,
        # For subagents. An agent's own rules come after the user's, so for it they always win.
        "permission": rules,
        "default_agent": PITON,
        "agent": {
            PITON: {"mode": "primary", "permission": {"*": "deny", **rules}},
            "title": {"disable": True},
        },
        "experimental": {"continue_loop_on_deny": True},
    }
    if request.servers:
        config["mcp"] = mcp_servers.for_opencode(request)
    if request.skills:
        config["skills"] = {"paths": list(map(str, request.skills))}
    if granted["bash"]:
        config["shell"] = str(_shell(request))
    # OpenCode reads AGENTS.md only along with the repository's config, plugins included.
    if not agent.hooks and (found := instructions.read(request)):
        (request.scratch / "instructions.md").write_text(found, encoding="utf-8")
        config["instructions"] = [str(request.scratch / "instructions.md")]
    key = {"apiKey": f"{{env:{agent.api_key_env}}}"} if agent.api_key_env else {}
    if agent.base_url:
        if not agent.model:
            raise AgentError("start", "with base_url, OpenCode needs a model. Set `model`.")
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": agent.base_url, **key},
            "models": {agent.model: {}},
        }
        config |= {"provider": {PITON: provider}, "enabled_providers": [PITON]}
    elif agent.model and key:
        config["provider"] = {agent.model.partition("/")[0]: {"options": key}}
    if agent.model:
        config["model"] = model_name(agent)
    return config


def _shell(request: Request) -> Path:
    """A shell without the provider's keys. OpenCode tells shells apart by their names."""
    real = program.find("bash", request.root, request.env) or "/bin/sh"
    private = ["OPENCODE_SERVER_PASSWORD", *keys.private_keys(request)]
    script = request.scratch / Path(real).name
    script.write_text(f'#!/bin/sh\nunset {shlex.join(private)}\nexec {shlex.quote(real)} "$@"\n')
    script.chmod(0o700)
    return script


def _merged(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    merged = dict(below)
    for name, value in above.items():
        both = isinstance(value, dict) and isinstance(merged.get(name), dict)
        merged[name] = _merged(merged[name], value) if both else value
    return merged


class Retry(NamedTuple):
    attempt: int
    message: str
    at: float


class Server:
    """OpenCode's HTTP server. A route that this version lacks gives None."""

    def __init__(self, cwd: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        # Without a password, any local user could run commands through it.
        self.password = os.urandom(16).hex()
        self._cwd = cwd

    def retry(self) -> Retry | None:
        """The retry that the session, or a subagent of it, is waiting for."""
        for status in (self._get("session/status") or {}).values():
            if status.get("type") == "retry":
                return Retry(status["attempt"], status["message"], status["next"] / 1000)
        return None

    def require_servers(self, request: Request) -> None:
        """OpenCode would go on without an MCP server that failed to start."""
        for name, found in (self._get("mcp") or {}).items() if request.servers else ():
            if name in request.servers and found.get("status") != "connected":
                raise mcp_servers.not_started(name, found.get("error") or found.get("status"))

    def move_here(self, session: str) -> bool:
        """Until it is moved, a fork works in the folder of its original, such as a worktree."""
        import httpx2

        move = {"sessionID": session, "destination": {"directory": str(self._cwd)}}
        with suppress(httpx2.HTTPError):
            self._client.post("experimental/control-plane/move-session", json=move)
        return (self._get(f"session/{session}") or {}).get("directory") == str(self._cwd)

    def spent(self, session: str) -> Usage | None:
        """The session's total so far. OpenCode gives a cost of 0 for a model with no price."""
        own = self._get(f"session/{session}")
        if not own or "tokens" not in own:
            return None
        sessions = [own, *(self._get(f"session/{session}/children") or ())]
        counts = [one.get("tokens", {}) for one in sessions]
        written = sum(one.get("output", 0) + one.get("reasoning", 0) for one in counts)
        cost = sum(one.get("cost", 0) for one in sessions)
        return Usage(sum(map(_sum, counts)), cost or None, written or None)

    def status(self, session: str) -> int | None:
        """The HTTP status with which the provider ended the last turn."""
        match self._last_message(session).get("info"):
            case {"error": {"name": "ProviderAuthError"}}:
                return 401
            case {"error": {"data": {"statusCode": int(status)}}}:
                return status
        return None

    def answer(self, session: str) -> str:
        """The last message's text. Over the protocol, its end may come after the turn has ended.

        Raises if the model stopped short, which the protocol reports as a plain `end_turn`.
        """
        message = self._last_message(session)
        if not failures.is_complete(reason := message.get("info", {}).get("finish")):
            raise failures.cut_short(reason)
        return "".join(part["text"] for part in message["parts"] if part["type"] == "text")

    def _last_message(self, session: str) -> dict[str, Any]:
        return dict((self._get(f"session/{session}/message?limit=1") or [{}])[-1])

    def _get(self, route: str) -> Any:
        import httpx2

        try:
            return self._client.get(route).raise_for_status().json()
        except (httpx2.HTTPError, ValueError):
            return None

    @cached_property
    def _client(self) -> "httpx2.Client":
        import httpx2

        return httpx2.Client(
            base_url=f"http://127.0.0.1:{self.port}",
            auth=(PITON, self.password),
            headers={"x-opencode-directory": quote(str(self._cwd)), "Connection": "close"},
            timeout=10,
            # No proxy may see the password.
            trust_env=False,
        )


def _sum(counts: Any) -> int:
    return sum(map(_sum, counts.values())) if isinstance(counts, dict) else int(counts)
