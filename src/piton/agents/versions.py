"""The oldest release of each outside program that works. `.ci/try-release` tries one."""

import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from piton.agents.protocol import Agent


class Oldest(NamedTuple):
    program: str
    version: str
    # What goes wrong with the release before it.
    before: str
    install: str

    def too_old(self, version: str | None) -> str | None:
        """What to tell the user, or None if this version works or is unknown."""
        if version is None or _numbers(version) >= _numbers(self.version):
            return None
        return (
            f"{self.program} {version} is too old: before {self.version} it {self.before}. "
            f"Upgrade it, for example with `{self.install}`."
        )


_NPM = "npm install -g"
CLAUDE = Oldest("claude", "2.1.248", "runs /word as a command", f"{_NPM} @anthropic-ai/claude-code")
CODEX = Oldest("codex", "0.145.0", "refuses Piton's settings", f"{_NPM} @openai/codex")
OPENCODE = Oldest("opencode", "1.15.0", "loses count of tokens", f"{_NPM} opencode-ai")
GIT = Oldest("git", "2.27.0", "cannot make Piton's worktrees", "brew install git")


def is_opencode(agent: Agent) -> bool:
    names = (Path(word).name for word in agent.command)
    return agent.backend == "acp" and any(name.startswith("opencode") for name in names)


def oldest(agent: Agent) -> Oldest | None:
    by_backend = {"claude": CLAUDE, "codex": CODEX}
    return OPENCODE if is_opencode(agent) else by_backend.get(str(agent.backend))


def installed(path: str, env: Mapping[str, str]) -> str | None:
    """The version that a program prints, if it prints one."""
    try:
        done = subprocess.run(
            [path, "--version"], input=b"", capture_output=True, env=env, timeout=30, cwd="/"
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(rb"\d+\.\d+\.\d+", done.stdout)
    return found[0].decode() if found else None


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
