"""Write a tree's entries into the user's folder, one whole file at a time."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from piton.workspace.git import Entry, pack
from piton.workspace.index import STAGING, Index, parents

Entries = Mapping[str, Entry | None]


def obstacles(top: Path, entries: Entries) -> list[str]:
    """Files that stay, yet stand where the entries need a folder, or inside what becomes a file."""
    found: set[str] = set()
    for path in filter(entries.get, entries):
        if blocking := [up for up in parents(path) if _is_no_folder(top / up)]:
            found.add(blocking[-1])
        elif (top / path).is_dir() and not (top / path).is_symlink():
            found.update(files_under(top, path))
    return sorted(path for path in found if entries.get(path, True))


def closed_folder(top: Path, entries: Entries) -> Path | None:
    """A folder that would refuse one of the entries, or their staging."""
    nearest = {top}
    for path in entries:
        nearest.add(next((top / up for up in parents(path) if (top / up).is_dir()), top))
    return min((at for at in nearest if not os.access(at, os.W_OK | os.X_OK)), default=None)


def write(index: Index, entries: Entries) -> None:
    """Make these paths as given. The caller holds the `files` lock and has found no obstacles.

    If this is killed, each path is either as it was or as it should be.
    """
    top = index.repo.top
    staging = top / STAGING
    wanted = [path for path in entries if entries[path]]
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        (staging / ".gitignore").write_text("*\n")
        index.put(entries)
        prefix = f"--prefix={STAGING}/files/"
        index.run("checkout-index", prefix, "-z", "--stdin", stdin=pack(wanted))
        for path in entries:
            if not entries[path]:
                _delete(top, path, keep=index.repo.workspace)
        for path in wanted:
            _move(staging / "files" / path, top / path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def files_under(top: Path, path: str) -> Iterator[str]:
    """Everything below a folder but folders. Symlinks are not followed."""
    with os.scandir(top / path) as found:
        for item in found:
            inner = f"{path}/{item.name}" if path else item.name
            if item.is_dir(follow_symlinks=False):
                yield from files_under(top, inner)
            else:
                yield inner


def _is_no_folder(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_dir())


def _delete(top: Path, path: str, keep: Path) -> None:
    (top / path).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        for folder in parents(path):
            if top / folder == keep:
                break
            (top / folder).rmdir()


def _move(staged: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if not target.is_symlink():
        if target.is_dir():
            shutil.rmtree(target)  # It holds only empty folders: anything else is an obstacle.
        elif target.exists() and not staged.is_symlink():
            # Git knows only the executable bit. A private file must stay private.
            mode = stat.S_IMODE(target.stat().st_mode) & ~0o111
            executable = staged.stat().st_mode & stat.S_IXUSR
            staged.chmod(mode | (mode & 0o444) >> 2 if executable else mode)
    staged.replace(target)
