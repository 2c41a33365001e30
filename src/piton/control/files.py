"""What the verbs do with the workspace's files."""

from pathlib import Path

from piton.errors import Refused
from piton.folder import RunFolder
from piton.graph.expressions import ExpressionError
from piton.kernel.state import Instance, State
from piton.kernel.values import rendered
from piton.workspace import files, reads
from piton.workspace.files import preflight

__all__ = ["preflight", "restore", "stale_readers", "tree_before"]


def stale_readers(folder: RunFolder, state: State) -> dict[str, str]:
    """Passed nodes whose `reads` someone else has changed -> one such file."""
    found = {}
    for instance in state.nodes.values():
        result = instance.result
        if instance.status != "passed" or result is None or result.reads is None:
            continue
        try:
            globs, recorded = rendered(state, instance).reads, folder.load(result.reads)
        except (ExpressionError, ValueError):
            found[instance.address] = "the record of the files"
            continue
        if changed := reads.stale(_working_folder(folder, state), globs, recorded):
            found[instance.address] = changed[0]
    return found


def tree_before(state: State, node: str) -> str:
    """The snapshot of the files as they were before a node first ran."""
    instance = state.find(node)
    writers: list[Instance] = [i for i in (instance, *state.within(instance)) if i.since]
    if not writers:
        raise Refused(
            f'there is no snapshot from before "{node}": Piton takes one, in a git repository, '
            "before an agent or a node that declares `writes` runs. Rewind without --files."
        )
    return str(min(writers, key=lambda writer: writer.launches[0]).since)


def restore(folder: RunFolder, state: State, tree: str) -> tuple[str, list[str]]:
    """Returns the checkpoint that holds the files as they were, and the paths that changed."""
    return files.restore(_working_folder(folder, state), tree, folder.path)


def _working_folder(folder: RunFolder, state: State) -> Path:
    return files.working_folder(Path(state.workspace), folder.path, state.created.token)
