"""The oldest agent programs that work. Each was found by running the tests on older releases."""

import re
import subprocess
from collections.abc import Mapping
from typing import NamedTuple

from piton.agents import claude, codex_setup, opencode
from piton.agents.protocol import Agent

# Seconds for `--version`.
TIMEOUT = 30


class Oldest(NamedTuple):
    program: str
    version: str
    # What goes wrong with the release before it.
    before: str
    install: str


CLAUDE = Oldest("claude", "2.1.248", "runs a prompt's /word as a command", claude.INSTALL)
CODEX = Oldest("codex", "0.145.0", "refuses Piton's settings", codex_setup.INSTALL)
OPENCODE = Oldest("opencode", "1.15.0", "loses count of tokens", opencode.INSTALL)


def oldest(agent: Agent) -> Oldest | None:
    if agent.backend == "acp":
        return OPENCODE if opencode.is_opencode(agent) else None
    return {"claude": CLAUDE, "codex": CODEX}.get(str(agent.backend))


def installed(path: str, env: Mapping[str, str]) -> str | None:
    """The version that a program prints, if it prints one."""
    try:
        done = subprocess.run(
            [path, "--version"], input=b"", capture_output=True, env=env, timeout=TIMEOUT, cwd="/"
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(rb"\d+\.\d+\.\d+", done.stdout)
    return found[0].decode() if found else None


def too_old(version: str, needed: Oldest) -> str | None:
    """What to tell the user, or None if this version works."""
    if _numbers(version) >= _numbers(needed.version):
        return None
    return (
        f"{needed.program} {version} is too old: before {needed.version} it {needed.before}. "
        f"Upgrade it, for example with `{needed.install}`."
    )


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
