"""Skill DAG's rules for a folder of skills, which are looser than the Agent Skills format."""

import re
from pathlib import Path

from piton.control.library.skills import SHAPES, SKILL, front_matter


def check_store(store: Path) -> list[str]:
    """One line for each skill that breaks a rule."""
    folders = (path for path in sorted(store.iterdir()) if path.is_dir())
    found = ((path, _store_problem(path)) for path in folders if path.name[0] not in "_.")
    return [f"{path}: {problem}" for path, problem in found if problem]


def _store_problem(folder: Path) -> str | None:
    if not (folder / SKILL).is_file():
        return f"it has no {SKILL}. Write one, or begin the folder's name with _."
    lines = re.findall(r"(?m)^[ \t]*(\w+):(.*)", front_matter(folder / SKILL) or "")
    fields = {key: value.strip().strip("\"'") for key, value in lines}
    if fields.get("name") != folder.name or not fields.get("description"):
        return f"its front matter needs `name: {folder.name}` and a description."
    if fields.get("shape", "prose") not in SHAPES:
        return f"its shape must be one of {', '.join(SHAPES)}."
    return id_problem(folder.name)


def id_problem(name: str) -> str | None:
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name):
        return None
    return f"bad skill id {name!r}: use a to z, digits, - and _, and begin with a letter or digit."
