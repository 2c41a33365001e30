"""Give a worktree the ignored paths in `workspace.link`, such as installed dependencies.

Two things must hold: a check in the worktree runs the worktree's code, and an install in the
worktree leaves the user's dependencies alone. So only plain data is shared by a symlink.
"""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from piton.workspace import node_modules, venvs
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import Repo

# How deep in a shared folder an installer puts its links to local packages, as in vendor/acme/lib.
_PACKAGE_DEPTH = 2
# Libraries often ignore it. Without it, Cargo would choose other versions than the user's.
_CARGO_LOCK = "Cargo.lock"
_COPIED = (node_modules.NAME, _CARGO_LOCK)


def with_nested(paths: Sequence[str], repo: Repo) -> list[str]:
    """`paths`, and for each node_modules among them, those of the packages below its folder."""
    roots = [Path(path).parent for path in paths if Path(path).name == node_modules.NAME]
    nested = [
        str(package / node_modules.NAME)
        for package in (node_modules.packages(repo.top) if roots else ())
        if any(map(package.is_relative_to, roots))
    ]
    installed = [path for path in nested if path not in paths and (repo.top / path).exists()]
    return [*paths, *sorted(repo.ignored(installed) if installed else ())]


def share(paths: Iterable[str], main: Path, worktree: Path) -> None:
    """Share ignored paths of the checkout `main`. One that does not exist yet is left out."""
    paths = [
        path for path in paths if (main / path).exists() and not os.path.lexists(worktree / path)
    ]
    for path in paths:
        if not is_layered(main / path):
            _refuse_link_to_checkout(path, main, worktree)
    for path in paths:
        source, target = main / path, worktree / path
        if os.path.lexists(target):  # It came with a folder that is named before it.
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if venvs.is_venv(source):
            venvs.layer(source, target, main, worktree)
        elif source.name == node_modules.NAME:
            _copy(source, target, but=node_modules.CACHE)
            node_modules.redirect(source, target, main, worktree)
        elif _is_cargo_target(source):
            _copy(source, target)
        elif source.name == _CARGO_LOCK:
            shutil.copy2(source, target)
        else:
            target.symlink_to(os.path.relpath(source, target.parent))
    if any(Path(path).name == node_modules.NAME for path in paths):
        node_modules.refuse_copied_packages(worktree)


def is_layered(path: Path) -> bool:
    """Whether a worktree gets its own version of this path, and so never writes to the original."""
    return venvs.is_venv(path) or path.name in _COPIED or _is_cargo_target(path)


def environment(
    env: Mapping[str, str], main: Path, worktree: Path, scratch: Path
) -> dict[str, str]:
    """`env`, such that programs find the worktree's code and not the checkout's."""
    moved = venvs.for_worktree(env, main, worktree, scratch)
    folders = moved.get("PATH", "").split(os.pathsep)
    outside = (folder for folder in folders if not Path(folder).is_relative_to(worktree))
    node_modules.refuse_programs(outside, main)
    return moved


def _is_cargo_target(path: Path) -> bool:
    """Cargo judges a build by file times, so in a shared folder it would run another's build."""
    return (path / ".rustc_info.json").is_file()


def _copy(source: Path, target: Path, but: str = "") -> None:
    """`cp` is faster than shutil, and GNU's shares the data where the file system can."""
    target.mkdir()
    if entries := [name for name in os.listdir(source) if name != but]:
        argv = ("/bin/cp", "-RPp", "--", *entries, str(target))
        done = subprocess.run(argv, cwd=source, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            said = done.stderr.decode(errors="replace").partition("\n")[0]
            raise WorkspaceError(
                f"{source} could not be copied into the worktree ({said}). Mend that and retry, "
                "or take it out of `workspace.link` and install in `workspace.setup`."
            )


def _refuse_link_to_checkout(path: str, main: Path, worktree: Path) -> None:
    """Refuse to symlink a path through which programs would load the checkout's code."""
    source = main / path
    mend = "Take it out of `workspace.link`, and put your install command in `workspace.setup`."
    if source.name.startswith(".pnp."):
        raise WorkspaceError(
            f'`workspace.link` names "{path}", with which Yarn would load the code in your '
            f"checkout and not the worktree's. {mend}"
        )
    for marker in source.glob("*/pyvenv.cfg"):  # As in .tox
        if venvs.imports_checkout(marker.parent, main):
            raise WorkspaceError(
                f'`workspace.link` names "{path}", in which the environment {marker.parent.name} '
                f"imports the code in your checkout. Name {marker.parent.relative_to(main)} in "
                "its place, and its editable install will lead into the worktree."
            )
    for link in _symlinks(source, _PACKAGE_DEPTH):
        goal = Path(os.path.realpath(link))
        if goal.is_relative_to(main) and (worktree / goal.relative_to(main)).is_dir():
            raise WorkspaceError(
                f'`workspace.link` names "{path}", in which {link.relative_to(source)} is a link '
                f"to {goal}, so checks would use your checkout's files and not the worktree's. "
                f"{mend}"
            )


def _symlinks(folder: str | Path, depth: int) -> Iterator[Path]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                yield Path(entry)
            elif depth > 1 and entry.is_dir():
                yield from _symlinks(entry.path, depth - 1)
