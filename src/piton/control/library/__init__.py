"""Graphs by name: the project's, over the user's, over synced ones, over the built-in ones."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from piton.compat.graphagent.places import config_home
from piton.control.library.trust import PROJECT_GRAPHS, require_trust
from piton.formats.config import user_home

__all__ = ["find", "names", "require_trust"]

Scope = Literal["project", "user", "synced", "built-in"]

SUFFIXES = (".yaml", ".yml", ".json")
BUILT_IN = Path(__file__).parents[2] / "library"
GROUPS = ("patterns", "routes", "panels", "parts")
PANELS = ("debate", "brainstorm", "review", "reframe", "add-skill", "skill-intake")
# What may follow `piton panel`, and so cannot be the name of a skill that it starts.
PANEL_WORDS = (*PANELS, "skill-dag", "resume", "status", "rewind", "chain", "room", "lenses")
# Where a synced repository may keep its graphs. The first that exists is the one.
_SYNCED_GRAPHS = (*PROJECT_GRAPHS, "graphs", "workflows", ".")


class Shelf(NamedTuple):
    scope: Scope
    folder: Path


def find(name: str, workspace: Path) -> Path | None:
    """The file of a library name. A path is no name, so it finds nothing."""
    if not is_name(name):
        return None
    files = (shelf.folder / (name + suffix) for shelf in shelves(workspace) for suffix in SUFFIXES)
    return next((file for file in files if file.is_file()), None)


def names(workspace: Path) -> list[str]:
    return sorted({file.stem for shelf in shelves(workspace) for file in files_on(shelf)})


def is_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]{0,63}", name)) and not name.endswith(SUFFIXES)


def shelves(workspace: Path) -> list[Shelf]:
    """Every folder that holds graphs, the one that wins first."""
    return [
        *(Shelf("project", workspace / folder) for folder in PROJECT_GRAPHS),
        Shelf("user", user_home() / "graphs"),
        Shelf("user", config_home() / "workflows"),
        *map(synced_shelf, clones()),
        *(Shelf("built-in", BUILT_IN / group) for group in GROUPS),
    ]


def clones() -> list[Path]:
    return sorted(path for path in synced_home().glob("*") if is_name(path.name))


def synced_shelf(clone: Path) -> Shelf:
    folders = (clone / name for name in _SYNCED_GRAPHS)
    return Shelf("synced", next((folder for folder in folders if folder.is_dir()), clone))


def files_on(shelf: Shelf) -> list[Path]:
    files = (file for suffix in SUFFIXES for file in sorted(shelf.folder.glob(f"*{suffix}")))
    return [file for file in files if is_name(file.stem) and file.is_file()]


def synced_home() -> Path:
    from platformdirs import user_data_path

    return user_data_path("piton") / "synced"
