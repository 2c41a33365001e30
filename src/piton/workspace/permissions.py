"""Carry through a merge what a git tree cannot hold: permissions, and links into the worktree."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from piton.workspace.git import Change, Repo
from piton.workspace.snapshots import is_file

_TRAILER = "Piton-Permissions: "


def trailer(top: Path, changes: Mapping[str, Change]) -> str:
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


def recorded(repo: Repo, work: str) -> dict[str, int]:
    """What `trailer` recorded in a commit."""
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
