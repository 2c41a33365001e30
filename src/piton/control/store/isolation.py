"""Where an isolated run keeps its worktrees, and which branch it works on."""

from pathlib import Path

from msgspec.structs import replace

from piton.errors import Refused
from piton.folder import RunFolder
from piton.graph.expressions import ExpressionError, render
from piton.kernel.events import Created
from piton.kernel.state import State
from piton.runner.orders import has_work
from piton.workspace import files
from piton.workspace.refs import RunRefs
from piton.workspace.worktrees import RunWorktrees, recorded_folder


def with_worktrees(created: Created) -> Created:
    """A new isolated run, with the folder of its worktrees, its branch and its base chosen."""
    graph, branch = created.graph, created.graph.workspace.branch
    if branch:
        try:
            branch = render(branch, {"inputs": created.inputs, "run": {"id": created.run}})
        except ExpressionError as error:
            raise Refused(f"`workspace.branch` cannot be filled in: {error}") from None
    refs, place = RunRefs(created.run, created.token), created.config.worktrees
    run = files.plan_worktrees(graph, Path(created.workspace), refs, place, branch)
    return replace(created, worktrees=str(run.folder), branch=run.branch, base=run.base)


def worktrees_of(folder: RunFolder, state: State) -> RunWorktrees:
    created = state.created
    return RunWorktrees(
        RunRefs(created.run, created.token),
        recorded_folder(created.worktrees, folder.path),
        created.branch,
        created.base,
        has_work(state),
    )
