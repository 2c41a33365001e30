"""`piton library sync`: collections of graphs that are kept in git repositories."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import msgspec

from piton.control import library
from piton.errors import NotFound, PitonError, Refused, Unavailable, did_you_mean
from piton.workspace.git import locked

_TIMEOUT = 300
# Set inside a git hook, where they would aim our commands at the user's repository.
_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


class Collection(msgspec.Struct, frozen=True):
    name: str
    commit: str
    graphs: tuple[str, ...]
    # Those of its graphs that now stand in for a built-in one.
    shadows: tuple[str, ...]


def sync(
    url: str | None = None, *, name: str | None = None, ref: str | None = None
) -> list[Collection]:
    """Fetch a repository's graphs, or with no `url` fetch each known one again.

    A collection is replaced only by a whole new clone, so a failure leaves the old one in place.
    """
    home = library.synced_home()
    try:
        with locked(home / ".lock"):
            if url is None:
                clones = [_known(name)] if name else library.clones()
                if not clones:
                    raise NotFound("nothing has been synced yet. Give the URL of a git repository.")
                return [_fetch(_origin(clone), clone, ref) for clone in clones]
            url = os.path.abspath(url) if os.path.isdir(url) else url
            clone = home / _checked(name or re.split(r"[/:]", url.rstrip("/"))[-1])
            if clone.exists() and _origin(clone) != url and not name:
                raise Refused(
                    f'the collection "{clone.name}" comes from another repository. '
                    "Give this one a --name."
                )
            return [_fetch(url, clone, ref)]
    except OSError as error:
        raise Unavailable(f"{error.filename or home} cannot be used: {error.strerror}.") from None


def unsync(name: str) -> None:
    """Remove a collection from the library."""
    shutil.rmtree(_known(name))


def _fetch(url: str, clone: Path, ref: str | None) -> Collection:
    if clone.exists():
        if _git(clone, "status", "--porcelain"):
            raise Refused(
                f"{clone} has local edits, which a sync would lose. Keep them with "
                "`piton library save NAME --user`, then drop the collection with `--remove`."
            )
        ref = ref or _git(clone, "config", "--default=", "piton.ref")
    with tempfile.TemporaryDirectory(prefix=".", dir=clone.parent) as scratch:
        fresh = Path(scratch, "new")
        chosen = [f"--branch={ref}", f"--config=piton.ref={ref}"] if ref else []
        _git(clone.parent, "clone", "--quiet", "--depth=1", *chosen, "--", url, str(fresh))
        graphs = [file.stem for file in library.files_in(library.synced_folder(fresh))]
        if not graphs:
            raise NotFound(
                "that repository has no YAML or JSON file in .piton/graphs, graphs, workflows "
                "or at its top, so there is nothing to sync."
            )
        if clone.exists():
            clone.rename(Path(scratch, "old"))
        fresh.rename(clone)
    shadows = [name for name in graphs if any(library.BUILT_IN.glob(f"*/{name}.yaml"))]
    commit = _git(clone, "rev-parse", "HEAD")
    return Collection(clone.name, commit, tuple(graphs), tuple(shadows))


def _known(name: str) -> Path:
    clones = {clone.name: clone for clone in library.clones()}
    if name not in clones:
        raise NotFound(f"no synced collection is called {name!r}.{did_you_mean(name, clones)}")
    return clones[name]


def _checked(name: str) -> str:
    name = name.removesuffix(".git")
    if not library.is_name(name):
        raise PitonError(f"{name!r} cannot name a collection. Give it a --name of plain words.")
    return name


def _origin(clone: Path) -> str:
    return _git(clone, "config", "remote.origin.url")


def _git(folder: Path, *args: str) -> str:
    """Unlike the git of snapshots, this one has the user's own means to log in."""
    try:
        done = subprocess.run(
            ["git", *args],
            cwd=folder,
            env={name: value for name, value in os.environ.items() if name not in _REDIRECTS},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(f"git {args[0]} took over {_TIMEOUT} seconds. Try again.") from None
    if done.returncode:
        raise Unavailable(f"git {args[0]} failed, and nothing was changed: {done.stderr.strip()}")
    return done.stdout.strip()
