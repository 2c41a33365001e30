"""What a worktree holds that a git tree cannot: permissions, ignored files and empty folders.

Permissions travel in the message of the work's commit. The rest is left behind, and is named.
"""

import json
import os
import stat
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path

from piton.workspace.git import Change, Repo, unpack
from piton.workspace.scope import Scope
from piton.workspace.snapshots import Index, is_file
from piton.workspace.writing import files_under

_TRAILER = "Piton-Permissions: "
_MOST_NAMED = 100


def permissions_trailer(top: Path, changes: Mapping[str, Change]) -> str:
    """The end of a commit message, for the files whose permissions a checkout would not give."""
    os.umask(umask := os.umask(0o077))
    usual = {"100644": 0o666 & ~umask, "100755": 0o777 & ~umask}
    unusual = {}
    for path, (_, new) in changes.items():
        if new and new.mode in usual and is_file(top, path):
            mode = (top / path).lstat().st_mode & 0o777
            if mode != usual[new.mode]:
                unusual[path] = f"{mode:o}"
    return f"\n\n{_TRAILER}{json.dumps(unusual)}" if unusual else ""


def permissions(repo: Repo, work: str) -> dict[str, int]:
    """What `permissions_trailer` recorded in a commit."""
    last = os.fsdecode(repo.run("cat-file", "commit", work)).rstrip("\n").rpartition("\n")[2]
    if not last.startswith(_TRAILER):
        return {}
    return {path: int(mode, 8) for path, mode in json.loads(last.removeprefix(_TRAILER)).items()}


def make_links_relative(top: Path, paths: Iterable[str]) -> list[str]:
    """Mend the symlinks that name the worktree, as `ln -s $PWD/a b` does, and return them.

    They would lead nowhere once the worktree is gone.
    """
    mended = []
    for path in paths:
        link = top / path
        if link.is_symlink() and (target := link.readlink()).is_relative_to(top):
            link.unlink()
            link.symlink_to(os.path.relpath(target, link.parent))
            mended.append(path)
    return mended


def untracked(index: Index) -> set[str]:
    """What is on the disk and not in the last snapshot. A whole folder ends in a slash."""
    listed = unpack(index.run("ls-files", "-z", "--others", "--directory"))
    top = index.repo.top
    return {path for path in listed if index.visible(path) and not _is_cache(top / path)}


def in_scope(top: Path, paths: Iterable[str], scope: Scope) -> list[str]:
    """The first of the `untracked` paths that are in scope, or that hold a file which is."""

    def counts(path: str) -> bool:
        name = path.rstrip("/")
        inside = files_under(top, name) if name != path else ()
        return scope.holds(name) or any(map(scope.holds, inside))

    return list(islice(filter(counts, sorted(paths)), _MOST_NAMED))


def _is_cache(path: Path) -> bool:
    """Nobody misses these. Tools such as pytest and Cargo tag their caches with this file."""
    if not stat.S_ISDIR(path.lstat().st_mode):
        return False
    return path.name == "__pycache__" or (path / "CACHEDIR.TAG").exists()
