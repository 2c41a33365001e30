"""Find the skills that an agent's config names."""

import os
from pathlib import Path

from piton.errors import NotFound
from piton.graph.config import Agent

SKILL_FILE = "SKILL.md"


def skill_folders(agent: Agent, workspace: Path) -> tuple[Path, ...]:
    """One folder for each skill. Each of `agent.skills` is a skill, or a folder of skills."""
    found: list[Path] = []
    for name in agent.skills:
        folder = (workspace / os.path.expanduser(name)).resolve()
        own = folder / SKILL_FILE
        files = [own] if own.is_file() else sorted(folder.glob(f"*/{SKILL_FILE}"))
        if not files:
            raise NotFound(
                f"there is no {SKILL_FILE} in {folder}, nor in a folder directly under it. "
                "Correct `skills` in the config."
            )
        found += (file.parent.resolve() for file in files)
    return tuple(dict.fromkeys(found))
