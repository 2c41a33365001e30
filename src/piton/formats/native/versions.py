"""What `version: 2` changes in a graph file. It changes only defaults, so the model has no version.

The reader fills those defaults in as plain fields, and the writer takes them out again.
"""

import re
from collections.abc import Iterator
from typing import TypeVar

from msgspec.structs import replace

from piton.graph.model import BASH, Command, Criterion, Graph, Node, Workspace
from piton.graph.plan import Plan
from piton.graph.validate.problems import Fault, Where, quote

LATEST = 2
# What `shell=None` means in the model, and so what version 1 uses.
SH = "/bin/sh"

_Owner = TypeVar("_Owner", Node, Criterion, Workspace)


def has_shell_text(owner: Node | Criterion | Workspace) -> bool:
    if isinstance(owner, Criterion):
        return isinstance(owner.check, str)
    if isinstance(owner, Workspace):
        return isinstance(owner.setup, str)
    if not owner.accepts("shell"):
        return False
    body = owner.body if owner.kind == "run" or (owner.wait and owner.wait.every) else None
    score = owner.pick.body if owner.pick.how == "run" else None
    repair = owner.repair.body if owner.repair and owner.repair.kind == "run" else None
    commands = (body, score, repair, owner.reconcile, *owner.check)
    return any(isinstance(each, str) for each in commands)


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


def reasons_to_upgrade(graph: Graph) -> Iterator[Fault]:
    """Each place in a version 1 graph that version 2 would treat differently."""
    checks: list[tuple[Command, str, Where]] = []
    for node in graph.nodes:
        if node.shell is None and (node.check or node.id == graph.verify):
            at, name = ("nodes", node.id), f"node {quote(node.id)}"
            checks += ((each, f"the check of {name}", (*at, "check")) for each in node.check)
            if node.id == graph.verify and node.kind == "run":
                checks.append((node.body, name, (*at, "run")))
    for index, criterion in enumerate(graph.criteria):
        if criterion.shell is None:
            checks.append((criterion.check, f"criterion {index + 1}", ("criteria", index, "check")))
    for command, subject, where in checks:
        if isinstance(command, str) and _can_hide_a_failure(command):
            yield Fault(
                f"{subject} passes if its last command does, even when an earlier line or an "
                "earlier part of a pipe fails. Add `version: 2` at the top of the file, "
                "so that any failure counts.",
                where,
            )
    for name, key in _inner_loops(graph):
        yield Fault(
            f"node {quote(name)} has a `{key}` inside another loop, and its `max` counts for the "
            "whole run. Add `version: 2` at the top of the file, so that it starts again in each "
            "round of the outer loop.",
            ("nodes", name, key),
        )


def _can_hide_a_failure(text: str) -> bool:
    """Whether shell text has a pipe or several lines, outside quotes and comments."""
    bare = re.sub(r"""'[^']*'|"(?:[^"\\]|\\.)*+"|\\.|(?<!\S)#[^\n]*""", "", text, flags=re.S)
    joined = re.sub(r"(&&|\|\|)\s*", " ", bare).strip()
    return "|" in joined or "\n" in joined


def _inner_loops(graph: Graph) -> Iterator[tuple[str, str]]:
    """The node and key of each loop or repair inside another loop, whose `max` is for the run."""
    if not any(node.back for node in graph.nodes):
        return
    for sender in Plan(graph).steps.values():
        for outer in sender.loops:
            for step in sorted(outer.body, key=lambda step: step.index):
                if step.node.repair and not step.node.repair.per_round:
                    yield step.node.id, "repair"
                if any(not one.back.per_round and one.body < outer.body for one in step.loops):
                    yield step.node.id, "back"
