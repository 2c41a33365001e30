"""Which of a workspace's own config files and graphs this user has agreed to run.

A library name can resolve to a file that came with a clone, and a config can name any program.
So the user's state folder keeps a digest of each such file, by the workspace's real path. Nothing
inside the workspace can grant trust.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import msgspec
from platformdirs import user_state_path

from piton import other_systems
from piton.control.user_files import write_whole
from piton.errors import Refused, Unavailable
from piton.folder import digest_of

OWN_GRAPHS = ".piton/graphs"
_NAMED = 3


class Trust(msgspec.Struct, frozen=True):
    """A workspace's own files, by path from its top."""

    workspace: str
    trusted: tuple[str, ...]
    untrusted: tuple[str, ...]


class _Record(msgspec.Struct):
    workspace: str
    files: dict[str, str]


def project_graphs() -> list[str]:
    """The folders in which a library name is looked up, in order, relative to the workspace."""
    return [OWN_GRAPHS, *(path for one in other_systems.systems() for path in one.project_graphs)]


def require_trust(workspace: Path) -> None:
    """Raise Refused unless the workspace's config and graphs are as this user trusted them."""
    known = _recorded(workspace)
    untrusted = (name for name, digest in _digests(workspace) if known.get(name) != digest)
    if found := list(islice(untrusted, _NAMED + 1)):
        listed = [f"{name!r} ({'changed' if name in known else 'new'})" for name in found[:_NAMED]]
        more = " and more" if len(found) > _NAMED else ""
        raise Refused(
            f"this workspace has config or graphs that you have not trusted: {', '.join(listed)}"
            f"{more}. They can run any command. Read them, then run `piton trust`."
        )


def is_trusted(config: Path) -> bool:
    """Whether a config file is as this user trusted it, in the workspace that holds it."""
    workspace = config.parent.parent
    return str(config.relative_to(workspace)) in trust_status(workspace).trusted


def trust_status(workspace: Path) -> Trust:
    known, present = _recorded(workspace), dict(_digests(workspace))
    trusted = {name for name, digest in present.items() if known.get(name) == digest}
    return Trust(
        str(workspace.resolve()), tuple(sorted(trusted)), tuple(sorted(present.keys() - trusted))
    )


def trust(workspace: Path) -> Trust:
    """Trust all of the workspace's config and graphs as they now stand."""
    if "PITON_NODE" in os.environ:
        raise Refused("a node cannot grant trust. Ask the user to run `piton trust` themselves.")
    _record(workspace, dict(_digests(workspace)))
    return trust_status(workspace)


def distrust(workspace: Path) -> Trust:
    _record(workspace, {})
    return trust_status(workspace)


@contextmanager
def own_edit(workspace: Path, replacing: Path | None = None) -> Iterator[None]:
    """Trust what the block writes, and nothing that was there untrusted before it.

    Changing one key of a stranger's config does not make the rest of that file the user's own.
    `replacing` is a file that the block writes whole.
    """
    untrusted = {
        name for name in trust_status(workspace).untrusted if workspace / name != replacing
    }
    yield
    own = {name: digest for name, digest in _digests(workspace) if name not in untrusted}
    if own:
        _record(workspace, _recorded(workspace) | own)


def _digests(workspace: Path) -> Iterator[tuple[str, str]]:
    for path in _files(workspace):
        name = os.fsencode(path.relative_to(workspace)).decode(errors="backslashreplace")
        try:
            yield name, digest_of(path)
        except OSError as error:
            raise Unavailable(f"{path} cannot be read: {error.strerror}.") from None


def _files(workspace: Path) -> Iterator[Path]:
    others = (path for system in other_systems.systems() for path in system.project_configs)
    yield from filter(Path.is_file, (workspace / name for name in (".piton/config.toml", *others)))
    for top in project_graphs():
        for folder, _, names in os.walk(workspace / top):
            # Hidden files cannot be run by name, and editors leave them beside an open graph.
            paths = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
            yield from filter(Path.is_file, paths)


def _record_file(workspace: Path) -> Path:
    key = hashlib.sha256(os.fsencode(workspace.resolve())).hexdigest()
    return user_state_path("piton") / "trust" / f"{key}.json"


def _recorded(workspace: Path) -> dict[str, str]:
    try:
        return msgspec.json.decode(_record_file(workspace).read_bytes(), type=_Record).files
    except (OSError, ValueError):
        return {}


def _record(workspace: Path, files: dict[str, str]) -> None:
    target = _record_file(workspace)
    shown = os.fsencode(workspace.resolve()).decode(errors="backslashreplace")
    try:
        write_whole(target, msgspec.json.encode(_Record(shown, files)))
    except OSError as error:
        raise Unavailable(
            f"trust cannot be recorded in {target.parent}: {error.strerror}. "
            "Set XDG_STATE_HOME to a folder that you can write."
        ) from None
