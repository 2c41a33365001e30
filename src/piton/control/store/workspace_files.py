"""A run's working files: where they are, which are stale, and which a rewind restores."""

from collections import defaultdict
from pathlib import Path

from piton.control.store.isolation import worktrees_of
from piton.errors import Refused
from piton.execution.attempt.check_files import read_left_files
from piton.folder import RunFolder
from piton.graph.expressions import ExpressionError
from piton.graph.results import Changes
from piton.kernel.expression_values import rendered
from piton.kernel.state import Instance, State
from piton.workspace import files, reads

# This and the graph's file are the plan, not the work. A rewind often follows an edit of them.
_CONFIG = ".piton/config.toml"


def tidy(folder: RunFolder, state: State) -> None:
    """Before an isolated run's runner exits, save in git any work that is only in a worktree."""
    graph, workspace = state.root.plan.graph, Path(state.workspace)
    if not state.launches:
        files.clear_abandoned(workspace, worktrees_of(folder, state))
    if graph.isolation == "run" and state.settled and state.settled.state == "COMPLETE":
        failed = defaultdict[str, set[str]](set)
        addresses = {one.address for one in state.nodes.values() if one.status == "failed"}
        for one in (*state.history, *state.nodes.values()):
            if one.address in addresses and one.result and one.result.changes and _is_merged(one):
                failed[one.address].update(one.result.changes.files)
        run, left = worktrees_of(folder, state), _left_by_checks(folder, state)
        files.commit_rest(workspace, run, graph.workspace.link, failed, left)


def _left_by_checks(folder: RunFolder, state: State) -> set[tuple[str, str]]:
    """Paths and blobs. Not where a command with no `writes` ran meanwhile: it may be that one's."""
    if not (left := read_left_files(folder.path)):
        return set()
    ran = [one for one in (*state.history, *state.nodes.values()) if one.launches]
    unscoped = [(one.launches[0], one.finished) for one in ran if one.scope is None]
    checked = {file.node for file in left}
    overlapped = {
        one.address
        for one in ran
        if one.address in checked
        and any(start < one.finished and one.launches[0] < end for start, end in unscoped)
    }
    return {(file.path, file.blob) for file in left if file.node not in overlapped}


def stale_readers(folder: RunFolder, state: State) -> dict[str, str]:
    """For each passed node whose `reads` were changed outside the run, one changed file."""
    root, found = working_folder(folder, state), {}
    for instance in state.nodes.values():
        result = instance.result
        if instance.status != "passed" or result is None or result.reads is None:
            continue
        try:
            globs, recorded = rendered(state, instance).reads, folder.load(result.reads)
        except (ExpressionError, ValueError):
            found[instance.address] = "the record of the files"
            continue
        changed = set(reads.stale(root, globs, recorded))
        if changed := changed and changed - _written_by_run(root, state, instance, changed):
            found[instance.address] = min(changed)
    return found


def snapshot_before(state: State, node: str, kept: set[str]) -> tuple[str, set[str]]:
    """The snapshot from before a node, and the paths that stay, such as the work of kept nodes."""
    takes = [(one.launches[0], one) for one in _takes(state, state.find(node)) if _before(one)]
    if not takes:
        raise Refused(
            f'there is no snapshot from before "{node}": Piton takes one, in a git repository, '
            "before an agent or a node that declares `writes` runs. Rewind without --files."
        )
    first = min(takes)[1]
    keep: dict[str, str] = {}
    undone: set[str] = set()
    for one in (*state.history, *state.nodes.values()):
        if not one.result or _ended(one) <= (first.started_at or 0.0):
            continue
        changed = one.result.changes.files if one.result.changes and _is_merged(one) else ()
        if one.address in kept and not one.retired:
            made = (each.name for each in one.result.evidence if each.kind != "check")
            keep |= dict.fromkeys((*changed, *made), one.address)
        elif one.address not in kept:
            undone.update(changed)
    if shared := undone & keep.keys():
        path = min(shared)
        raise Refused(
            f'{path} cannot be restored without undoing the work of "{keep[path]}", which changed '
            f'it too and would not run again. Rewind "{keep[path]}" first, or leave out --files.'
        )
    return _before(first), {*keep, state.created.source, _CONFIG}


def _written_by_run(root: Path, state: State, reader: Instance, paths: set[str]) -> set[str]:
    """Those of the paths that are as one of the run's later writers left them."""
    by_tree = defaultdict(set)
    for one in (*state.history, *state.nodes.values()):
        changes = one.result.changes if one.result else None
        if changes and _is_merged(one) and _ended(one) >= _ended(reader):
            by_tree[changes.after].update(paths.intersection(changes.files))
    return {
        path for tree, some in by_tree.items() if some for path in files.unchanged(root, tree, some)
    }


def _takes(state: State, instance: Instance) -> list[Instance]:
    """Each time that a node, or something inside it, has run on its needs' present results."""
    nodes = [one for one in (instance, *state.around(instance)) if one.role == "node"]
    needs = [state.at(one.frame, step) for one in nodes for step in one.step.needs]
    ready = max((need.ended_at or 0.0 for need in needs), default=0.0)
    inside = (f"{instance.address}[", f"{instance.address}/")
    return [
        one
        for one in (*state.history, *state.nodes.values())
        if one.address == instance.address or one.address.startswith(inside)
        if one.launches and (one.started_at or 0.0) >= ready
    ]


def _before(instance: Instance) -> str:
    changes = instance.result.changes if instance.result else None
    return instance.since or (changes or Changes()).before


def _is_merged(instance: Instance) -> bool:
    changes = instance.result.changes if instance.result else None
    return not (instance.apart and changes and changes.unmerged)


def _ended(instance: Instance) -> float:
    return instance.ended_at or float("inf")


def working_folder(folder: RunFolder, state: State) -> Path:
    """Where the run's files are. Under `isolation: run`, a lost worktree is rebuilt first."""
    graph, workspace = state.root.plan.graph, Path(state.workspace)
    if graph.isolation != "run":
        return workspace
    return files.working_folder(workspace, worktrees_of(folder, state), graph.workspace.link)
