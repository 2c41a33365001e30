"""`piton gc`: remove ended runs, with their worktrees and refs."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from piton.control.project import Project, project_handle
from piton.control.store.handles import ProjectHandle, RunHandle
from piton.control.store.isolation import worktrees_of
from piton.control.store.run_list import Catalog, IndexEntry
from piton.errors import JournalDamaged, RunBusy
from piton.execution.cache.entries import Cache
from piton.graph.model import Frozen
from piton.kernel.state import State
from piton.runner import lock
from piton.workspace import cleanup
from piton.workspace.errors import WorkspaceError
from piton.workspace.refs import REMOTE, RunRefs
from piton.workspace.worktrees import recorded_folder, remove_folder

OLD = 14 * 24 * 3600.0
# A run's folder gets this name first, so that no kill can leave half of a run to be found.
_REMOVING = ".removing-"


class Removed(Frozen, frozen=True, omit_defaults=False):
    run: str
    worktrees: int
    refs: int
    branch: str | None
    # The work that was nowhere else.
    unmerged: tuple[str, ...]


class Kept(Frozen, frozen=True, omit_defaults=False):
    run: str
    why: str
    # The refs and worktrees that hold work which is nowhere else.
    unmerged: tuple[str, ...] = ()


class Cleaning(Frozen, frozen=True, omit_defaults=False):
    dry_run: bool
    removed: tuple[Removed, ...]
    kept: tuple[Kept, ...]
    # How many runs were left because they are not old enough.
    recent: int
    checkpoints: tuple[str, ...]
    # How many results were dropped from the cache.
    cached: int = 0


def gc(
    project: Project,
    runs: Sequence[str] = (),
    *,
    older_than: float = OLD,
    unmerged: bool = False,
    dry_run: bool = False,
) -> Cleaning:
    """Remove these runs, or all in which nothing has happened for `older_than` seconds.

    A run that has not ended always stays. One that holds work which is nowhere else stays unless
    `unmerged` is given, and so do checkpoints.
    """
    handle = project_handle(project)
    catalog, cutoff = handle.nearest(), time.time() - older_than
    named = {run.id: run for run in map(handle.find, runs)}
    results: list[Removed | Kept | None] = []
    if named:
        results += (_remove_run(run, project, unmerged, dry_run) for run in named.values())
    else:
        for run, old, needed in _ages(handle, catalog, cutoff):
            if old and not needed:
                results.append(_remove_run(run, project, unmerged, dry_run))
            else:
                results.append(Kept(run.id, needed) if old else None)

    saved = cleanup.checkpoints(project.workspace, cutoff) if unmerged and not named else []
    if not dry_run:
        cleanup.remove_checkpoints(project.workspace, saved)
        for path in catalog.root.glob(f"{_REMOVING}*"):
            remove_folder(path)
    return Cleaning(
        dry_run,
        tuple(result for result in results if isinstance(result, Removed)),
        tuple(result for result in results if isinstance(result, Kept)),
        results.count(None),
        tuple(saved),
        0 if named else Cache(catalog.root).prune(cutoff, dry_run=dry_run),
    )


def _ages(
    project: ProjectHandle, catalog: Catalog, cutoff: float
) -> Iterator[tuple[RunHandle, bool, str]]:
    """Each run, whether it is old, and why the next run of its graph needs it, if it does."""
    started: set[tuple[str, ...]] = set()
    completed: set[tuple[str, ...]] = set()
    for entry in catalog.entries():
        if not catalog.holds(entry.run):
            continue
        run, graph, needed = project.open(entry.run, catalog), _graph_of(entry), ""
        try:
            summary = run.summary()
            if summary.state == "COMPLETE" and not summary.only and graph not in completed:
                completed.add(graph)
                if summary.outputs:
                    needed = "the next run of its graph reads its outputs. Name it to remove it"
            elif summary.state == "FAILED" and (*graph, entry.inputs, *entry.only) not in started:
                with run.journal() as journal:
                    if once := next(iter(journal.state.effects.started), None):
                        needed = (
                            f'without it, a new run would repeat "{once}". Name it to remove it'
                        )
            old = summary.updated_at <= cutoff
        except JournalDamaged:
            old = entry.at <= cutoff
        started.add((*graph, entry.inputs, *entry.only))
        yield run, old, needed


def _graph_of(entry: IndexEntry) -> tuple[str, ...]:
    return entry.workspace, entry.source or entry.name


def _refs_of_losers(state: State) -> set[str]:
    """The work of the candidates of each `best_of` that passed. Its winner has been merged."""
    refs, everyone = RunRefs(state.created.run, state.created.token), [*state.history]
    everyone += state.nodes.values()
    merged_at = {one.address: one.finished for one in everyone if one.status == "passed"}
    return {
        refs.work(one.address, launch) + suffix
        for one in everyone
        if one.role == "candidate"
        for launch in one.launches
        if launch < merged_at.get(str(one.parent), 0)
        for suffix in ("", REMOTE)
    }


def _remove_run(run: RunHandle, project: Project, unmerged: bool, dry_run: bool) -> Removed | Kept:
    try:
        with ExitStack() as stack:
            if run.live:
                raise RunBusy.of(run.id)
            journal = stack.enter_context(run.journal())
            stack.callback(journal.close)
            # Only an ended run is locked, so that no runner is ever turned away by `gc`.
            if journal.state.ended and not dry_run:
                stack.callback(os.close, lock.acquire(run.folder))
                journal.catch_up()
            state = journal.state
            if not state.ended:
                return Kept(run.id, f"it has not ended. `piton cancel {run.id}` ends it")
            workspace = _workspace_of(state, run.path, project.workspace)
            own = worktrees_of(run.folder, state)
            if workspace is None:
                # A copy of a run records the original's folder, which is not its to remove.
                own = own._replace(folder=recorded_folder("", run.path))
            left = cleanup.Leftovers(workspace, own)
            losers = _refs_of_losers(state)
            work = tuple(name for name in left.unmerged() if name not in losers)
            if work and not unmerged:
                return Kept(run.id, "it holds unmerged work. --unmerged removes that too", work)
            if not dry_run:
                left.remove()
                _remove_folder(run)
            return Removed(run.id, len(left.worktrees), len(left.refs), left.branch, work)
    except RunBusy:
        return Kept(run.id, "it is running")
    except JournalDamaged:
        return Kept(run.id, f"its journal is damaged. See `piton audit {run.id}`")
    except WorkspaceError as error:
        return Kept(run.id, str(error))


def _workspace_of(state: State, folder: Path, here: Path) -> Path | None:
    """Where a run's refs are. A copy of a run has none: they are the original's."""
    if state.home != str(folder) and os.path.exists(state.home):
        return None
    return Path(state.workspace) if os.path.isdir(state.workspace) else here


def _remove_folder(run: RunHandle) -> None:
    channels = run.folder.channel("*")
    for channel in channels.parent.glob(channels.name):
        # Whoever watches the run keeps a folder of pipes here, and removes it on leaving.
        if not channel.is_dir():
            channel.unlink(missing_ok=True)
    remove_folder(run.path.rename(run.path.with_name(_REMOVING + os.urandom(8).hex())))
