"""Manifests of the files that a node reads: path -> SHA-256."""

import hashlib
import os
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path

from piton.folder import digest_of
from piton.graph.scopes import covers
from piton.workspace.git import NoRepository, Repo, printable
from piton.workspace.snapshots import listing
from piton.workspace.writing import files_under

_NEVER_READ = ("/.git/", "/.piton/runs/")


def manifest(root: Path, globs: Sequence[str]) -> dict[str, str]:
    """A glob sees the files that git does not ignore; if there are none, it sees ignored ones."""
    try:
        Repo.find(root)
        visible = listing(root)
    except NoRepository:
        visible = []
    paths: set[str] = set()
    for glob in globs:
        base = fixed_part(glob)
        found = [path for path in visible if path.startswith(base) and covers((glob,), path)]
        paths.update(found or on_disk(root, glob))
    digests = {printable(path): _digest(root / path) for path in sorted(paths)}
    return {path: digest for path, digest in digests.items() if digest}


def stale(root: Path, globs: Sequence[str], recorded: Mapping[str, str]) -> list[str]:
    """The files that were changed, added or deleted since a manifest was made."""
    now = manifest(root, globs)
    return sorted(path for path in {*now, *recorded} if now.get(path) != recorded.get(path))


def on_disk(root: Path, glob: str) -> list[str]:
    """Every file that a glob covers, ignored or not."""
    base = fixed_part(glob)
    if not (root / base).is_dir():
        return [base] if os.path.lexists(root / base) else []
    return [
        path
        for path in files_under(root, base)
        if not any(part in f"/{path}/" for part in _NEVER_READ) and covers((glob,), path)
    ]


def fixed_part(glob: str) -> str:
    """The leading folders of a glob that hold no wildcard, or all of it if it has none."""
    parts = []
    for part in posixpath.normpath(glob).split("/"):
        if part == "." or any(char in part for char in "*?[{\\"):
            break
        parts.append(part)
    return "/".join(parts)


def _digest(path: Path) -> str | None:
    if path.is_file():
        try:
            return digest_of(path)
        except OSError:
            return None
    if path.is_symlink():
        return hashlib.sha256(os.fsencode(os.readlink(path))).hexdigest()
    return None
