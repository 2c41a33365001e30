"""The folders in which GraphAgent keeps its settings and prompts."""

from pathlib import Path

from piton.compat.graphagent import FORMAT
from piton.other_systems import systems

PROJECT = ".opencode"


def config_home() -> Path:
    """OpenCode's folder for the user's settings: the one above `user_graphs` in system.toml."""
    folders = (one.user_graph_folder() for one in systems() if one.name == FORMAT)
    return next(filter(None, folders)).parent


def prompt_folders(spec: Path) -> list[Path]:
    """The workspace's, that of the project which holds the file, then the user's."""
    around = [up / PROJECT for up in spec.absolute().parents if (up / PROJECT).is_dir()]
    homes = (Path.cwd() / PROJECT, *around[:1], config_home())
    return [home / "dag-prompts" for home in dict.fromkeys(homes)]
