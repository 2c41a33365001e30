"""What `version: 2` changes in a graph file. It changes only defaults, so the model has no version.

The reader fills those defaults in as plain fields, and the writer takes them out again.
"""

from typing import TypeVar

from msgspec.structs import replace

from piton.graph.model import BASH, Criterion, Graph, Node, Workspace

LATEST = 2
# What `shell=None` means in the model, and so what version 1 uses.
SH = "/bin/sh"

_Owner = TypeVar("_Owner", Node, Criterion, Workspace)


def has_shell_text(owner: Node | Criterion | Workspace) -> bool:
    if isinstance(owner, Criterion):
        return isinstance(owner.check, str)
    if isinstance(owner, Workspace):
        return isinstance(owner.setup, str)
    body = owner.body if owner.kind == "run" else None
    repair = owner.repair.body if owner.repair and owner.repair.kind == "run" else None
    return any(isinstance(each, str) for each in (body, repair, owner.reconcile, *owner.check))


def shells_from_file(graph: Graph) -> Graph:
    """In a version 2 file, shell text that names no shell runs in bash."""
    return _swap_shells(graph, {None: BASH, SH: None})


def shells_for_file(graph: Graph) -> Graph:
    """The reverse of `shells_from_file`."""
    return _swap_shells(graph, {BASH: None, None: SH})


def _swap_shells(graph: Graph, swaps: dict[str | None, str | None]) -> Graph:
    def swap(owner: _Owner) -> _Owner:
        if owner.shell in swaps and has_shell_text(owner):
            return replace(owner, shell=swaps[owner.shell])
        # `defaults` also gives its shell to nodes that have no use for one.
        return replace(owner, shell=None) if owner.shell == SH else owner

    return replace(
        graph,
        nodes=tuple(map(swap, graph.nodes)),
        criteria=tuple(map(swap, graph.criteria)),
        workspace=swap(graph.workspace),
    )
