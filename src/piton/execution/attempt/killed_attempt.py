"""Find what an attempt had changed in a shared folder, if it was killed before it could say.

This may run long after the kill, and the user may have edited files in between. So only files that
changed before the attempt's last heartbeat count as its own.
"""

import contextlib
import os
from pathlib import Path

from msgspec.structs import replace

from piton.execution.attempt import launch_files
from piton.execution.attempt.isolation import (
    NodeWorktree,
    RunWorktree,
    WatchedFolder,
    folder_class,
    worktrees_of,
)
from piton.execution.attempt.launch_files import Progress, read_record, record_path, write_record
from piton.execution.order import Order
from piton.folder import RunFolder
from piton.graph.results import Changes, Result
from piton.workspace import worktrees
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import NoRepository, Repo
from piton.workspace.snapshots import own_paths, parents

# How long the work may have gone on after the last heartbeat, which a busy machine delays.
SLACK = 4 * launch_files.HEARTBEAT_SECONDS


def with_killed_changes(folder: RunFolder, launch: int, result: Result) -> Result:
    """`result` with the changes that its launch left. Nothing of that launch may still run."""
    order, progress = read_record(folder, launch, Order), read_record(folder, launch, Progress)
    if not (order and progress and progress.changes) or order.purpose != "work":
        return result
    # After a move, the order's workspace is gone, or is somebody else's.
    moved = Path(order.env.get("PITON_RUNS_ROOT", "")).resolve() != folder.path.resolve().parent
    if moved or folder_class(order) is NodeWorktree:
        return result
    # The attempt that follows will meet the same trouble, and report it.
    with contextlib.suppress(OSError, NoRepository, WorkspaceError):
        changes = _find_changes(order, folder, progress.changes.before)
        result = replace(result, changes=changes)
        # For a runner that dies before it has recorded this, and for later rounds.
        write_record(folder, launch, replace(progress, changes=changes))
    return result


def _find_changes(order: Order, folder: RunFolder, before: str) -> Changes:
    died = record_path(folder, order.launch, Progress).stat().st_mtime + SLACK
    repo = Repo.find(Path(order.workspace))
    hidden = own_paths(repo, folder.path)
    if folder_class(order) is RunWorktree:
        hidden = worktrees.link_paths(repo, order.worktrees.link)
        repo = worktrees.Worktree(repo, worktrees_of(order, folder).run_path).repo
    with contextlib.ExitStack() as undo:
        watched = WatchedFolder(order, folder, undo)
        watch = watched.watcher(repo, hidden)
        watch.resume(before, any_merge=True)
        after, changed = watch.look()
    repo.set_refs(watched.refs.trees(after))
    scope = watched.scope(repo, Result("lost"))
    later = {path for path in changed if _changed_at(repo.top, path) > died}
    own = changed.keys() - later
    return Changes(
        before=before,
        after=after,
        files=tuple(repo.shown(path) for path in changed if scope.holds(path)),
        outside=scope.outside(own, after, order.strays),
        unattributed=scope.outside(later, after, {}),
    )


def _changed_at(top: Path, path: str) -> float:
    """When a path last changed. For one that is gone, that is when its folder did."""
    for name in (path, *parents(path)):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return os.lstat(top / name).st_ctime
    return top.stat().st_ctime
