"""Give a worktree the ignored paths in `workspace.link`, such as installed dependencies."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from piton.workspace import venvs


def share(paths: Iterable[str], main: Path, worktree: Path) -> None:
    """Share ignored paths of the checkout `main`. One that does not exist yet is left out."""
    for path in paths:
        source, target = main / path, worktree / path
        if not source.exists() or os.path.lexists(target):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if venvs.is_venv(source):
            venvs.layer(source, target, main, worktree)
        else:
            target.symlink_to(os.path.relpath(source, target.parent))


def is_layered(path: Path) -> bool:
    """Whether a worktree gets its own version of this path, and so never writes to the original."""
    return venvs.is_venv(path) or path.name == "node_modules"


def environment(
    env: Mapping[str, str], main: Path, worktree: Path, scratch: Path
) -> dict[str, str]:
    """`env`, such that programs find the worktree's code and not the checkout's."""
    return venvs.for_worktree(env, main, worktree, scratch)
