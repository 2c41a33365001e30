"""Finding a graph by name: in the project, then the user's, synced and built-in folders."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

from platformdirs import user_data_path

from piton import other_systems
from piton.control.library.trust import project_graphs, require_trust
from piton.formats.config import user_home

__all__ = ["find", "names", "require_trust"]

Scope = Literal["project", "user", "synced", "built-in"]

SUFFIXES = (".yaml", ".yml", ".json")
BUILT_IN = Path(__file__).parents[2] / "library"
GROUPS = ("patterns", "routes", "panels", "parts")
PANELS = ("debate", "brainstorm", "review", "reframe", "add-skill", "skill-intake")


class GraphFolder(NamedTuple):
    scope: Scope
    folder: Path


def find(name: str, workspace: Path) -> Path | None:
    """The file of a library name. A path is no name, so it finds nothing."""
    if not is_name(name):
        return None
    files = (
        place.folder / (name + suffix) for place in graph_folders(workspace) for suffix in SUFFIXES
    )
    return next((file for file in files if file.is_file()), None)


def names(workspace: Path) -> list[str]:
    return sorted({file.stem for place in graph_folders(workspace) for file in files_in(place)})


def is_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]{0,63}", name)) and not name.endswith(SUFFIXES)


def panel_aliases() -> dict[str, str]:
    return {a: b for system in other_systems.systems() for a, b in system.panel_aliases.items()}


def panel_words() -> tuple[str, ...]:
    """What may follow `piton panel`, and so cannot be the name of a skill that it starts."""
    return (*PANELS, *panel_aliases(), "resume", "status", "rewind", "chain", "room", "lenses")


def graph_folders(workspace: Path) -> list[GraphFolder]:
    """Every folder that holds graphs, the one that wins first."""
    others = (system.user_graph_folder() for system in other_systems.systems())
    return [
        *(GraphFolder("project", workspace / folder) for folder in project_graphs()),
        GraphFolder("user", user_home() / "graphs"),
        *(GraphFolder("user", folder) for folder in others if folder),
        *map(synced_folder, clones()),
        *(GraphFolder("built-in", BUILT_IN / group) for group in GROUPS),
    ]


def clones() -> list[Path]:
    return sorted(path for path in synced_home().glob("*") if is_name(path.name))


def synced_folder(clone: Path) -> GraphFolder:
    """The first folder that exists, of those in which a synced repository may keep graphs."""
    folders = (clone / name for name in (*project_graphs(), "graphs", "workflows", "."))
    return GraphFolder("synced", next((folder for folder in folders if folder.is_dir()), clone))


def files_in(place: GraphFolder) -> list[Path]:
    files = (file for suffix in SUFFIXES for file in sorted(place.folder.glob(f"*{suffix}")))
    return [file for file in files if is_name(file.stem) and file.is_file()]


def synced_home() -> Path:
    return user_data_path("piton") / "synced"
