"""How Claude Code is started for a request: its flags, settings and environment."""

import json
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from piton.agents import instructions, keys, mcp_servers, program
from piton.agents.protocol import Agent, Request

SWITCHES = ("-p", "--verbose", "--replay-user-messages", "--strict-mcp-config")
READ_TOOLS = ("Read", "Glob", "Grep")
WRITE_TOOLS = ("Edit", "Write", "NotebookEdit")
TOOLS = {"shell": ("Bash",), "web": ("WebFetch", "WebSearch"), "subagents": ("Agent",)}
INSTRUCTIONS = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md")
CREDENTIALS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
# The plugin that holds an agent's skills, which Claude Code then calls "piton:NAME".
PLUGIN = "piton"
# Linux refuses a longer argument than 128 KiB.
SCHEMA_CHARS = 100_000


class Options(msgspec.Struct):
    hooks: dict[str, list[dict[str, Any]]] = {}
    max_turns: int | None = None
    args: tuple[str, ...] = ()


def arguments(request: Request) -> list[str]:
    agent = request.agent
    options = msgspec.convert(agent.options, Options)
    granted = [name for tool in request.tools for name in TOOLS[tool]]
    granted += ["Skill"] if request.skills else []
    servers = [f"mcp__{name}" for name in request.servers]
    tools = [*READ_TOOLS, *(WRITE_TOOLS if request.writable or request.run_files else ()), *granted]
    readable = [f"Read(/{_escaped(path)}/**)" for path in (request.root, *request.readable)]
    readable += [f"Read(/{_escaped(request.scratch / PLUGIN)}/**)"] if request.skills else []
    editable = [f"Edit(/{_escaped(path)}/**)" for path in request.run_files]
    own_settings = {
        "permissions": {"allow": [*granted, *servers, *readable, *editable]},
        "hooks": options.hooks,
        "disableAllHooks": not (agent.hooks or options.hooks),
        # A skill's text may hold commands, which would run as it is loaded.
        "disableSkillShellExecution": "shell" not in request.tools,
    }
    (request.scratch / "settings.json").write_text(json.dumps(own_settings))
    flags: dict[str, object] = {
        "--input-format": "stream-json",
        "--output-format": "stream-json",
        **_common_flags(request),
        "--settings": request.scratch / "settings.json",
        "--tools": ",".join(tools),
        "--permission-mode": "acceptEdits" if request.writable else "dontAsk",
        "--max-turns": options.max_turns,
        "--max-budget-usd": request.budget_usd,
    }
    flags["--json-schema"] = _tool_input(request.schema or {})
    folders = (f"--add-dir={path}" for path in request.writable if path != request.cwd)
    return [*SWITCHES, *_spelled(flags), *folders, *options.args]


def interactive_arguments(request: Request) -> list[str]:
    """With a person at the keyboard, Claude Code asks them before it uses a tool."""
    resume = request.resume and request.resume.conversation.split()[0]
    return ["--strict-mcp-config", *_spelled(_common_flags(request) | {"--resume": resume})]


def _common_flags(request: Request) -> dict[str, object]:
    agent, scratch = request.agent, request.scratch
    flags: dict[str, object] = {
        "--setting-sources": ",".join(setting_sources(agent)),
        "--model": agent.model,
    }
    # Claude Code reads CLAUDE.md only along with the repository's settings, hooks included.
    native = INSTRUCTIONS[:2] if agent.hooks else ()
    if found := instructions.read(request, INSTRUCTIONS, native):
        (scratch / "instructions.md").write_text(found, encoding="utf-8")
        flags["--append-system-prompt-file"] = scratch / "instructions.md"
    if request.servers:
        servers = {"mcpServers": mcp_servers.for_claude(request)}
        (scratch / "mcp.json").write_text(json.dumps(servers))
        flags["--mcp-config"] = scratch / "mcp.json"
    if request.skills:
        flags["--plugin-dir"] = _plugin_of(request.skills, scratch / PLUGIN)
    return flags


def _plugin_of(skills: tuple[Path, ...], folder: Path) -> Path:
    """Claude Code takes skills from outside its own folders only as a plugin."""
    (folder / "skills").mkdir(parents=True, exist_ok=True)
    for skill in skills:
        with suppress(FileExistsError):
            (folder / "skills" / skill.name).symlink_to(skill)
    return folder


def _spelled(flags: dict[str, object]) -> list[str]:
    return [f"{flag}={value}" for flag, value in flags.items() if value is not None]


def setting_sources(agent: Agent) -> list[str]:
    # The user's settings hold their login, and could also redirect an endpoint named here.
    user = [] if agent.base_url or agent.api_key_env else ["user"]
    return user + (["project", "local"] if agent.hooks else [])


def config_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or program.home(env) / ".claude")


def _tool_input(schema: dict[str, Any]) -> str | None:
    """The schema becomes the input of a tool, which has to be one plain object."""
    plain = schema.get("type") == "object" and not schema.keys() & {"oneOf", "anyOf", "allOf"}
    text = json.dumps(schema)
    return text if plain and len(text) < SCHEMA_CHARS else None


def environment(request: Request) -> dict[str, str]:
    env = {"CLAUDE_CODE_MAX_RETRIES": "3", "DISABLE_AUTOUPDATER": "1", **request.env}
    # Memories would carry one attempt's beliefs into the next, and into gates.
    env["CLAUDE_CODE_DISABLE_AUTO_MEMORY"] = "1"
    # With a background task, "I have started it" could end the turn and pass for the answer.
    env["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "1"
    # With this, Claude Code reports how long the provider told it to wait.
    env["CLAUDE_CODE_RETRY_WATCHDOG"] = "1"
    private = keys.private_keys(request)
    if request.agent.base_url:
        # Claude Code adds /v1 itself, though most endpoints are advertised with it.
        env["ANTHROPIC_BASE_URL"] = request.agent.base_url.rstrip("/").removesuffix("/v1")
    if key := keys.api_key(request):
        named = str(request.agent.api_key_env)
        env = {name: value for name, value in env.items() if name not in CREDENTIALS}
        private.append(named if named in CREDENTIALS else "ANTHROPIC_API_KEY")
        env[private[-1]] = key
    if private:
        # Claude Code reads this script before each command.
        (script := request.scratch / "hide-keys.sh").write_text(shlex.join(["unset", *private]))
        env["CLAUDE_ENV_FILE"] = str(script)
    return env


def _escaped(path: Path) -> str:
    return re.sub(r"([\\*?\[\]()])", r"\\\1", str(path))
