"""`piton diff`: how two runs differ."""

from typing import Any

from piton.control.views.run_reader import RunReader, handle_of
from piton.graph.fingerprint import differences, digest
from piton.graph.model import Frozen
from piton.kernel.events import Status
from piton.kernel.views import NodeView, RunView


class Side(Frozen, frozen=True, omit_defaults=False):
    """One node in one of the two runs."""

    status: Status
    attempts: int
    output: Any
    seconds: float | None
    cost_usd: float | None


class NodeDiff(Frozen, frozen=True, omit_defaults=False):
    node: str
    # None where that run has no such node.
    a: Side | None
    b: Side | None
    # Which of status, attempts and output differ. Times and costs nearly always do.
    changed: tuple[str, ...]


class Diff(Frozen, frozen=True, omit_defaults=False):
    a: RunView
    b: RunView
    graph: list[str]
    # Name -> its value in each run, for the inputs and the run's outputs that differ.
    inputs: dict[str, tuple[Any, Any]]
    outputs: dict[str, tuple[Any, Any]]
    nodes: list[NodeDiff]


def diff(a: RunReader, b: RunReader) -> Diff:
    before, after = ({view.id: view for view in run.nodes()} for run in (a, b))
    first, second = a.summary(), b.summary()
    return Diff(
        first,
        second,
        differences(a.graph(), b.graph()),
        _differing(*(handle_of(run).state().root.inputs for run in (a, b))),
        _differing(first.outputs or {}, second.outputs or {}),
        [_node(name, before.get(name), after.get(name)) for name in after | before],
    )


def _differing(a: dict[str, Any], b: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    pairs = {name: (a.get(name), b.get(name)) for name in a | b}
    return {name: pair for name, pair in pairs.items() if digest(pair[0]) != digest(pair[1])}


def _node(name: str, a: NodeView | None, b: NodeView | None) -> NodeDiff:
    return NodeDiff(name, _side(a), _side(b), tuple(_differing(_facts(a), _facts(b))))


def _facts(view: NodeView | None) -> dict[str, Any]:
    if view is None:
        return {}
    # A reference's path holds the run's id, so only its content is compared.
    output = view.ref.sha256 if view.ref else view.output
    return {"status": view.status, "attempts": view.attempts, "output": output}


def _side(view: NodeView | None) -> Side | None:
    if view is None:
        return None
    seconds = view.ended_at - view.started_at if view.started_at and view.ended_at else None
    return Side(view.status, view.attempts, view.output, seconds, view.cost_usd)
