"""`workspace` and `fan_out`: the folder in which a node runs, and how many agents share it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from piton.compat.checks import quote
from piton.compat.graphagent.nodes import READERS
from piton.compat.graphagent.tasks import Problems, Task
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import NoRepository, Repo


def placed(tasks: list[Task], workspace: str | None, problems: Problems) -> Iterator[Task]:
    """Each task with its workspace, and after the node for its packages if it fans out."""
    fault_of = cache(_workspace_fault)
    for task in tasks:
        task = replace(task, workspace=task.workspace or workspace)
        if task.workspace and (fault := fault_of(task.workspace)):
            message = f"{task.subject} cannot run in {quote(task.workspace)}: {fault}"
            problems.error(message, *task.where, "workspace")
        yield from _fanned_out(task, problems) if task.fan_out else [task]
    problems.stop_on_errors()


def _fanned_out(task: Task, problems: Problems) -> list[Task]:
    where = (*task.where, "fan_out")
    if task.fan_out not in task.depends_on or task.worker in READERS:
        message = f'{task.subject} has "fan_out", so it must write and depend on that node.'
        problems.error(message, *where)
    if task.workspace:
        message = (
            f"{task.subject} does all its packages itself, since Piton cannot keep parallel "
            'writers apart in another "workspace".'
        )
        problems.warn(message, *where)
        return [replace(task, fan_out=None)]
    packages = replace(task, id=f"{task.id}--packages", packages_of=task.fan_out, reports=False)
    packages = replace(packages, name="", restart=False, review=None)
    return [packages, replace(task, depends_on=(*task.depends_on, packages.id))]


def _workspace_fault(folder: str) -> str | None:
    try:
        if Path(folder).is_dir():
            theirs, ours = Repo.find(Path(folder)), Repo.find(Path.cwd())
            if theirs.common_dir == ours.common_dir and not theirs.prefix:
                return None
    except (NoRepository, WorkspaceError, OSError) as error:
        return f"{str(error).rstrip('.')}."
    return "it is not a worktree of this repository. `git worktree list` shows those that are."
