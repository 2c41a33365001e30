"""The launch that brings an isolated node's work into the workspace, or onto the run's branch."""

import signal
from pathlib import Path

from msgspec.structs import replace

from piton.errors import first_few
from piton.execution.attempt.isolation import worktrees_of
from piton.execution.order import Order
from piton.folder import RunFolder
from piton.graph.results import Failure, Result, failed
from piton.workspace import commit_messages, merging, refs, worktrees
from piton.workspace.errors import WorkspaceError
from piton.workspace.run_branch import RunBranch


def merge(order: Order, folder: RunFolder) -> Result:
    """The whole of a launch whose purpose is `merge`. A failure is in the result."""
    assert order.changes and order.changes.unmerged
    changes, work = order.changes, order.changes.unmerged
    combined: list[str] = []
    # A merge is short, and a cancel should not leave half of one. Git inherits the mask.
    was = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGINT))
    try:
        repo = worktrees.repo_for_worktrees(Path(order.workspace), order.isolation)
        if order.isolation == "run":
            branch = RunBranch(repo, worktrees_of(order, folder))
            links = worktrees.link_paths(repo, order.worktrees.link)
            branch.recover(links)
            repo, landed = branch.worktree.repo, work.removesuffix(refs.REMOTE)
            landed += refs.WINNER if order.node.best_of else ""
            # Work from another machine, or a candidate's, has to reach the worktree's files first.
            if landed != work:
                combined = merging.merge(repo, work, settled=changes.conflicts)
                repo.set_refs({landed: refs.merged(work)})
                branch.record(links)
            _commit(branch, order, landed)
        else:
            lost = merging.overwritten(repo, work, refs.RunRefs(order.run, order.token))
            combined = merging.merge(repo, work, settled=changes.conflicts)
            changes = replace(changes, overwritten=lost)
    except merging.Conflict as conflict:
        paths = tuple(map(repo.shown, conflict.paths))
        failure = Failure("conflict", _advice(order, work, paths, repo.workspace, conflict.begun))
        conflicts = tuple(sorted({*changes.conflicts, *paths}))
        return Result("failed", failure, changes=replace(changes, conflicts=conflicts))
    except merging.MergeBlocked as blocked:
        # As a conflict, it parks the run. A retry would do the work again, on top of part of it.
        so_far = "Some of its files may have arrived" if blocked.begun else "None of it was merged"
        message = (
            f"its work cannot be merged: {blocked}.\n{so_far}; `git show {work}` shows the work.\n"
            "Mend that and resolve it with --done, which finishes the merge."
        )
        return Result("failed", Failure("conflict", message), changes=changes)
    except (WorkspaceError, OSError) as error:
        return failed("start", f"its work could not be merged from {work}: {error}")
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, was)
    unchecked = tuple(sorted({*changes.combined, *map(repo.shown, combined)}))
    changes = replace(changes, unmerged=None, conflicts=(), combined=unchecked)
    return Result("passed", changes=changes)


def _commit(branch: RunBranch, order: Order, work: str) -> None:
    repo = branch.main

    def files(ref: str) -> list[str]:
        return [repo.shown(path) for path in repo.diff(f"{ref}^", ref)]

    if repo.resolve(earlier := refs.leftovers(work)):
        branch.commit_work(earlier, commit_messages.for_leftovers(order.run, files(earlier)))
    branch.commit_work(
        work, commit_messages.for_writer(order.run, order.address, order.node, files(work))
    )
    repo.delete_refs([branch.refs.found(order.address)])


def _advice(order: Order, work: str, paths: tuple[str, ...], folder: Path, begun: bool) -> str:
    where = folder if order.isolation == "run" else "the workspace"
    so_far = "only some of it may have been" if begun else "none of it was"
    return (
        f"its work conflicts with {where} in {first_few(paths)}, so {so_far} merged.\n"
        f"`git show {work}` shows the work.\n"
        "Make those files as you want them and resolve it with --done, which merges the rest. "
        "With --redo, the node runs again on the present files."
    )
