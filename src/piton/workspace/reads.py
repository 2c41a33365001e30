"""Manifests of the files that a node reads: path -> SHA-256."""

import hashlib
import os
import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from piton.folder import digest_of
from piton.graph.scopes import covers
from piton.workspace.git import NoRepository, Repo, printable
from piton.workspace.snapshots import listing
from piton.workspace.writing import files_under

_NEVER_READ = ("/.git/", "/.piton/runs/")


def manifest(root: Path, globs: Sequence[str]) -> dict[str, str]:
    visible = visible_files(root)
    paths = {path for glob in globs for path in matches(root, glob, visible)}
    digests = {printable(path): _digest(root / path) for path in sorted(paths)}
    return {path: digest for path, digest in digests.items() if digest}


def visible_files(root: Path) -> list[str]:
    """The files that git does not ignore, sorted. Outside git there are none."""
    try:
        Repo.find(root)
        return sorted(listing(root))
    except NoRepository:
        return []


def matches(root: Path, glob: str, visible: Sequence[str]) -> list[str]:
    """A glob sees the files that git does not ignore; if there are none, it sees ignored ones."""
    base = fixed_part(glob)
    near = visible[bisect_left(visible, base) : bisect_left(visible, f"{base}\U0010ffff")]
    return _covered(glob, base, near) or on_disk(root, glob)


def _covered(glob: str, base: str, paths: Iterable[str]) -> list[str]:
    """The paths that a glob covers. `base` is its fixed part.

    Compiling a glob takes a millisecond, so only the part after `base` is, which many share.
    """
    if not base or not f"{glob}/".startswith(folder := f"{base}/"):
        return [path for path in paths if covers((glob,), path)]
    rest, start = glob[len(folder) :], len(folder)
    if rest in ("", "**"):
        return [path for path in paths if path.startswith(folder) or path == glob.rstrip("/")]
    inside = [path for path in paths if path.startswith(folder)]
    if re.fullmatch(r"\*[\w.-]*", rest):
        return [path for path in inside if path.endswith(rest[1:]) and "/" not in path[start:]]
    return [path for path in inside if covers((rest,), path[start:])]


def stale(root: Path, globs: Sequence[str], recorded: Mapping[str, str]) -> list[str]:
    """The files that were changed, added or deleted since a manifest was made."""
    now = manifest(root, globs)
    return sorted(path for path in {*now, *recorded} if now.get(path) != recorded.get(path))


def on_disk(root: Path, glob: str) -> list[str]:
    """Every file that a glob covers, ignored or not."""
    base = fixed_part(glob)
    if not (root / base).is_dir():
        return [base] if os.path.lexists(root / base) else []
    found = _covered(glob, base, files_under(root, base))
    return [path for path in found if not any(part in f"/{path}/" for part in _NEVER_READ)]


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
