"""How paths are really spelled on a disk that ignores case, as a Mac's does.

There `widget.cs` still opens after it was renamed to `Widget.cs`, so git sees no change.
"""

import functools
import os
from collections.abc import Iterable
from pathlib import Path


def ignores_case(top: Path) -> bool:
    """Whether the disk of a checkout does."""
    return os.path.lexists(top / ".GIT")


def respelled(top: Path, paths: Iterable[str]) -> dict[str, str]:
    """Path -> its spelling on the disk, for those of the paths that exist in another case."""
    if not ignores_case(top):
        return {}

    @functools.cache
    def names_in(folder: str) -> dict[str, str]:
        names = os.listdir(top / folder)
        return {name.casefold(): name for name in names} | {name: name for name in names}

    @functools.cache
    def on_disk(path: str) -> str:
        folder, _, name = path.rpartition("/")
        names = names_in(folder)
        name = names.get(name) or names.get(name.casefold(), name)
        return f"{on_disk(folder)}/{name}" if folder else name

    found = (path for path in paths if os.path.lexists(top / path))
    return {path: on_disk(path) for path in found if on_disk(path) != path}
