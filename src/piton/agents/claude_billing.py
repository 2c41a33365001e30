"""Which account Claude Code will bill, in the order in which it chooses one."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from piton.agents import claude_setup, keys
from piton.agents.protocol import Agent, Payer

BEDROCK = "CLAUDE_CODE_USE_BEDROCK"
CLOUDS = {
    "CLAUDE_CODE_USE_VERTEX": "your Google Cloud account",
    "CLAUDE_CODE_USE_FOUNDRY": "your Microsoft Foundry account",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": "your AWS account",
    "CLAUDE_CODE_USE_MANTLE": "your AWS account",
}
AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


class _Settings(msgspec.Struct, rename="camel"):
    env: dict[str, Any] = {}
    api_key_helper: str | None = None


def payer(agent: Agent, root: Path, exported: Mapping[str, str]) -> Payer:
    files = dict(_settings_files(agent, root, exported))
    # The `env` of a settings file wins over the environment.
    set_in = {name: path for path, file in files.items() for name in file.env}
    env = {**exported, **{name: str(files[path].env[name]) for name, path in set_in.items()}}
    if _is_on(env.get(BEDROCK)):
        return _bedrock(agent, env)
    for switch, account in CLOUDS.items():
        if _is_on(env.get(switch)):
            return Payer(f"{account}, since {switch} is set")
    if agent.api_key_env:
        return keys.configured_payer(agent)
    elsewhere = ", at ANTHROPIC_BASE_URL" if env.get("ANTHROPIC_BASE_URL") else ""
    where = keys.at_endpoint(agent) or elsewhere
    for name in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"):
        if env.get(name) and name in set_in:
            return Payer(f"the key {name} in {set_in[name]}{where}")
        if env.get(name):
            deliberate = where or name in agent.env
            warning = None if deliberate else keys.subscription_warning(name, "Claude Code")
            return Payer(f"the key in {name}{where}", warning)
    for path, file in files.items():
        if file.api_key_helper:
            return Payer(f"the key from apiKeyHelper in {path}{where}")
    if env.get("CLAUDE_CODE_OAUTH_TOKEN"):
        return Payer(f"the subscription of CLAUDE_CODE_OAUTH_TOKEN{where}")
    return Payer(f"your Claude Code login{where}")


def _bedrock(agent: Agent, env: Mapping[str, str]) -> Payer:
    if env.get("AWS_BEARER_TOKEN_BEDROCK"):
        return Payer("Amazon Bedrock, with the key in AWS_BEARER_TOKEN_BEDROCK")
    if env.get("AWS_PROFILE"):
        return Payer("Amazon Bedrock, with the profile in AWS_PROFILE")
    if AWS_KEYS[0] in (*agent.secrets, *agent.env):
        return Payer(f"Amazon Bedrock, with the key in {AWS_KEYS[0]}")
    warning = None
    if names := [name for name in AWS_KEYS if env.get(name)]:
        warning = (
            "your exported AWS keys are not passed to Claude Code, so another AWS account may "
            f"pay. To pass them, list {', '.join(names)} in the agent's `secrets`."
        )
    return Payer("Amazon Bedrock, with your default AWS credentials", warning)


def _settings_files(
    agent: Agent, root: Path, env: Mapping[str, str]
) -> Iterator[tuple[Path, _Settings]]:
    paths = {
        "user": claude_setup.config_folder(env) / "settings.json",
        "project": root / ".claude/settings.json",
        "local": root / ".claude/settings.local.json",
    }
    for path in map(paths.__getitem__, claude_setup.setting_sources(agent)):
        # Claude Code also ignores a file that it cannot read.
        with suppress(OSError, ValueError):
            yield path, msgspec.json.decode(path.read_text("utf-8-sig"), type=_Settings)


def _is_on(value: str | None) -> bool:
    return str(value).strip().lower() in ("1", "true", "yes", "on")
