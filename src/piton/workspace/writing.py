"""Write a tree's entries into the user's folder, one whole file at a time.

The user may save a file at any moment. So the caller takes `stamps` before it reads the files, and
`write` compares each file's stamp just before it replaces or deletes that file.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from piton.workspace.git import Change, Entry, pack
from piton.workspace.path_case import respelled
from piton.workspace.snapshots import STAGING, Index, parents

Entries = Mapping[str, Entry | None]


class Stamp(NamedTuple):
    """What `lstat` says of a file. Any write to the file changes it."""

    inode: int
    mode: int
    size: int
    mtime: int
    ctime: int


class FileChanged(Exception):
    """Someone changed a file after it was stamped. What had been written was taken back."""

    def __init__(self, path: str) -> None:
        self.path = path


class _Step(NamedTuple):
    """One path that `write` has changed. None stands for no file."""

    path: str
    old: Stamp | None
    new: Stamp | None
    # Where the old file is until the end of `write`.
    backup: Path


def stamps(top: Path, paths: Iterable[str]) -> dict[str, Stamp | None]:
    return {path: _stamp(top / path) for path in paths}


def obstacles(top: Path, entries: Entries) -> list[str]:
    """Files that stay, yet stand where the entries need a folder or a new file."""
    wanted = [path for path in entries if entries[path]]
    found: set[str] = set()
    for path in wanted:
        if blocking := [up for up in parents(path) if _is_no_folder(top / up)]:
            found.add(blocking[-1])
        elif (top / path).is_dir() and not (top / path).is_symlink():
            found.update(files_under(top, path))
    found.update(path for path in respelled(top, wanted) if _is_no_folder(top / path))
    spelled = respelled(top, found)
    return sorted(at for at in {spelled.get(at, at) for at in found} if entries.get(at, True))


def closed_folder(top: Path, entries: Entries) -> Path | None:
    """A folder that would refuse one of the entries, or their staging."""
    nearest = {top}
    for path in entries:
        nearest.add(next((top / up for up in parents(path) if (top / up).is_dir()), top))
    return min((at for at in nearest if not os.access(at, os.W_OK | os.X_OK)), default=None)


def write(
    index: Index,
    changes: Mapping[str, Change],
    seen: Mapping[str, Stamp | None],
    permissions: Mapping[str, int] = {},
) -> None:
    """Make these changes, unless a file no longer has the stamp in `seen`. Raises FileChanged.

    The caller holds the `files` lock, has found no obstacles, and has saved the old files in git.
    `permissions` are for files that need other bits than git would give them.
    If this is killed, each path is either as it was or as it should be.
    """
    top = index.repo.top
    staging = top / STAGING
    wanted = [path for path in changes if changes[path].new]
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    done: list[_Step] = []
    try:
        (staging / ".gitignore").write_text("*\n")
        index.put({path: change.new for path, change in changes.items()})
        prefix = f"--prefix={STAGING}/files/"
        index.run("checkout-index", prefix, "-z", "--stdin", stdin=pack(wanted))
        # Deletions come first: they make room where a file becomes a folder or changes case.
        for path in sorted(changes, key=lambda path: bool(changes[path].new)):
            change, staged = changes[path], staging / "files" / path
            old, backup = seen.get(path) if change.old else None, staging / str(len(done))
            if change.new:
                _set_permissions(staged, change, old, permissions.get(path))
            new = _stamp(staged) if change.new else None
            if _stamp(top / path) != old:
                raise FileChanged(path)
            if old:
                _back_up(top / path, backup)
            if new:
                _move(staged, top / path)
            else:
                _delete(top, path, keep=index.repo.workspace)
            done.append(_Step(path, old, new, backup))
        # A program that had a file open has gone on writing to what is now the backup.
        for step in done:
            if step.old and not _is_same(step.backup, step.old):
                raise FileChanged(step.path)
    except FileChanged:
        for step in reversed(done):
            _undo(top, step, keep=index.repo.workspace)
        raise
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


def _stamp(path: Path) -> Stamp | None:
    try:
        found = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISDIR(found.st_mode):
        return None
    return Stamp(found.st_ino, found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def _is_same(path: Path, stamp: Stamp | None) -> bool:
    """Whether a file that we have moved or copied, which changes its ctime, is as it was."""
    now = _stamp(path)
    if now and stamp:
        return (now.size, now.mtime) == (stamp.size, stamp.mtime)
    return now == stamp


def _is_no_folder(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_dir())


def _set_permissions(staged: Path, change: Change, old: Stamp | None, asked: int | None) -> None:
    """Git knows only the executable bit. A private file must stay private."""
    if staged.is_symlink():
        return
    if not (old and stat.S_ISREG(old.mode)):
        if asked is not None:
            staged.chmod(asked)
        return
    mode = stat.S_IMODE(old.mode)
    executable = mode | (mode & 0o444) >> 2
    if asked is not None:
        mode = executable & asked
    elif change.old and change.new and change.old.mode != change.new.mode:
        mode = executable if change.new.mode == "100755" else mode & ~0o111
    staged.chmod(mode)


def _back_up(file: Path, backup: Path) -> None:
    try:
        os.link(file, backup, follow_symlinks=False)
    except OSError:  # Not every disk has hard links.
        shutil.copy2(file, backup, follow_symlinks=False)


def _undo(top: Path, step: _Step, keep: Path) -> None:
    # A file that someone has edited since we wrote it stays.
    if not _is_same(top / step.path, step.new):
        return
    if step.old:
        _move(step.backup, top / step.path)
    else:
        _delete(top, step.path, keep)


def _delete(top: Path, path: str, keep: Path) -> None:
    (top / path).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        for folder in parents(path):
            if top / folder == keep:
                break
            (top / folder).rmdir()


def _move(staged: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_dir() and not target.is_symlink():
        # It held only empty folders. If a file has come since, this fails and deletes none.
        for folder, _, _ in os.walk(target, topdown=False):
            os.rmdir(folder)
    staged.replace(target)
