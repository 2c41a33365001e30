"""How Codex is started for a request: its settings, and the policy of its own sandbox."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from piton.agents import keys, mcp_servers, program
from piton.agents.protocol import Agent, Request


class Options(msgspec.Struct):
    hooks: dict[str, list[dict[str, Any]]] = {}
    # Settings of Codex's own config.toml.
    config: dict[str, Any] = {}
    # Set to false where Codex's sandbox cannot start, as in many containers.
    sandbox: bool = True


def options(request: Request) -> Options:
    return msgspec.convert(request.agent.options, Options)


def command_line(request: Request) -> list[str]:
    state = Path(request.env.get("CODEX_HOME") or program.home(request.env) / ".codex")
    args = ["app-server", *_overrides(request)]
    return program.command_line(request, args, None if own_sandbox(request) else [state])


def interactive_command(request: Request) -> list[str]:
    args = ["resume", request.resume.conversation] if request.resume else []
    args += [f"--model={request.agent.model}"] if request.agent.model else []
    args += [f"--cd={request.cwd}", *_overrides(request)]
    return program.command_line(request, args, None)


def _overrides(request: Request) -> list[str]:
    return [f"--config={name}={_toml(value)}" for name, value in _config(request).items()]


def own_sandbox(request: Request) -> bool:
    """Codex's sandbox cannot start inside Piton's. For a read-only agent, Codex's is stricter."""
    return options(request).sandbox and not (request.sandbox and request.writable)


def policy(request: Request) -> dict[str, Any]:
    web = "web" in request.tools
    if not own_sandbox(request):
        return {"type": "externalSandbox", "networkAccess": "enabled" if web else "restricted"}
    if not request.writable:
        return {"type": "readOnly", "networkAccess": web}
    return {
        "type": "workspaceWrite",
        "writableRoots": list(map(str, (*request.writable, *request.run_files, request.scratch))),
        "networkAccess": web,
        # /tmp may hold other people's work. Commands get the scratch folder as TMPDIR instead.
        "excludeSlashTmp": True,
        "excludeTmpdirEnvVar": True,
    }


def key_variable(agent: Agent, env: Mapping[str, str]) -> str | None:
    """Users expect CODEX_API_KEY to work as in `codex exec`, but `app-server` ignores it."""
    return agent.api_key_env or ("CODEX_API_KEY" if env.get("CODEX_API_KEY") else None)


def _config(request: Request) -> dict[str, Any]:
    agent, chosen = request.agent, options(request)
    config: dict[str, Any] = {
        "analytics.enabled": False,
        "features.plugins": False,
        "features.apps": False,
        "features.memories": False,
        # A goal starts turns by itself; an instant interrupt drops an answer that was paid for.
        "features.goals": False,
        "features.instant_interrupt": False,
        "features.unbounded_connection_retries": False,
        "features.multi_agent": "subagents" in request.tools,
        # Newer models get subagents whatever that feature says.
        "agents.enabled": "subagents" in request.tools,
        "features.hooks": bool(agent.hooks or chosen.hooks),
        "web_search": "live" if "web" in request.tools else "disabled",
        "notify": [],
        # Piton passes the instruction files itself, since Codex finds only some of them.
        "project_doc_max_bytes": 0,
        "shell_environment_policy.exclude": keys.private_keys(request),
        "shell_environment_policy.set.TMPDIR": str(request.scratch),
        **{f"hooks.{event}": groups for event, groups in chosen.hooks.items()},
        **{f"mcp_servers.{name}": one for name, one in mcp_servers.for_codex(request).items()},
    }
    if agent.hooks:
        config["projects"] = {str(request.root): {"trust_level": "trusted"}}
    key = key_variable(agent, request.env)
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
    return config | chosen.config


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{_toml(name)}={_toml(item)}" for name, item in value.items())
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
