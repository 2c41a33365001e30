"""The folders in which GraphAgent keeps its settings and prompts."""

import os
from pathlib import Path

PROJECT = ".opencode"


def config_home() -> Path:
    if given := os.environ.get("OPENCODE_CONFIG_DIR"):
        return Path(given)
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"


def prompt_folders(spec: Path) -> list[Path]:
    """The workspace's, that of the project which holds the file, then the user's."""
    around = [up / PROJECT for up in spec.absolute().parents if (up / PROJECT).is_dir()]
    homes = (Path.cwd() / PROJECT, *around[:1], config_home())
    return [home / "dag-prompts" for home in dict.fromkeys(homes)]
