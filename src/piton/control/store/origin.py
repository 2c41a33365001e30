"""A run is driven only against the workspace and on the machine where it began."""

import os
from pathlib import Path

from piton.errors import Refused
from piton.folder import RunFolder
from piton.kernel.state import State


def machine() -> str:
    return os.uname().nodename


def require_in_place(state: State, folder: RunFolder, here: Path) -> None:
    if why := displaced(state, folder, here):
        run = folder.run
        there = " Drive it from there." if os.path.isdir(state.workspace) else ""
        raise Refused(
            f"run {run} {why}.{there} If it has moved here for good, "
            f"say so: `piton resume {run} --moved`."
        )


def displaced(state: State, folder: RunFolder, here: Path) -> str | None:
    """Why the run cannot be driven from here, if it cannot."""
    workspace = Path(state.workspace)
    if not workspace.is_dir():
        return f"began in {workspace}, which no longer exists"
    if here != workspace and _is_another(here, workspace, state.created.source):
        return f"belongs to {workspace}, and this is {here}"
    if state.home != str(folder.path) and os.path.exists(state.home):
        return f"is kept in {state.home}, and {folder.path} is a copy"
    if state.machine != machine():
        return f'began on the machine "{state.machine}", and this is "{machine()}"'
    return None


def _is_another(here: Path, workspace: Path, source: str) -> bool:
    """Whether `here` is a workspace of its own, and not just the place where a verb was typed."""
    checkout = _checkout(here)
    if checkout is not None and checkout != _checkout(workspace):
        return True
    if here.is_relative_to(workspace):
        return False
    has_twin = bool(source) and not os.path.isabs(source) and (here / source).exists()
    return has_twin or (here / ".piton" / "runs").is_dir()


def _checkout(folder: Path) -> Path | None:
    return next((one for one in (folder, *folder.parents) if (one / ".git").exists()), None)
