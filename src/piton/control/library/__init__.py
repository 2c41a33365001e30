"""Graphs by name: the project's, over the user's, over synced ones, over the built-in ones."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from piton import other_systems
from piton.control.library.trust import project_graphs, require_trust
from piton.formats.config import user_home

__all__ = ["find", "names", "require_trust"]

Scope = Literal["project", "user", "synced", "built-in"]

SUFFIXES = (".yaml", ".yml", ".json")
BUILT_IN = Path(__file__).parents[2] / "library"
GROUPS = ("patterns", "routes", "panels", "parts")
PANELS = ("debate", "brainstorm", "review", "reframe", "add-skill", "skill-intake")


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


def panel_aliases() -> dict[str, str]:
    return {a: b for system in other_systems.systems() for a, b in system.panel_aliases.items()}


def panel_words() -> tuple[str, ...]:
    """What may follow `piton panel`, and so cannot be the name of a skill that it starts."""
    return (*PANELS, *panel_aliases(), "resume", "status", "rewind", "chain", "room", "lenses")


def shelves(workspace: Path) -> list[Shelf]:
    """Every folder that holds graphs, the one that wins first."""
    others = (system.user_graph_folder() for system in other_systems.systems())
    return [
        *(Shelf("project", workspace / folder) for folder in project_graphs()),
        Shelf("user", user_home() / "graphs"),
        *(Shelf("user", folder) for folder in others if folder),
        *map(synced_shelf, clones()),
        *(Shelf("built-in", BUILT_IN / group) for group in GROUPS),
    ]


def clones() -> list[Path]:
    return sorted(path for path in synced_home().glob("*") if is_name(path.name))


def synced_shelf(clone: Path) -> Shelf:
    """The first folder that exists, of those in which a synced repository may keep graphs."""
    folders = (clone / name for name in (*project_graphs(), "graphs", "workflows", "."))
    return Shelf("synced", next((folder for folder in folders if folder.is_dir()), clone))


def files_on(shelf: Shelf) -> list[Path]:
    files = (file for suffix in SUFFIXES for file in sorted(shelf.folder.glob(f"*{suffix}")))
    return [file for file in files if is_name(file.stem) and file.is_file()]


def synced_home() -> Path:
    from platformdirs import user_data_path

    return user_data_path("piton") / "synced"
