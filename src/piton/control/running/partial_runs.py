"""`piton run --only`. A partial run never stands in for a whole one, nor the other way round."""

from collections.abc import Iterable

from piton.control.store.handles import RunHandle
from piton.errors import NotFound, Refused, did_you_mean
from piton.graph.model import Graph
from piton.graph.plan import Plan
from piton.kernel.state import State
from piton.kernel.state.instance import path_of


def targets(graph: Graph, names: Iterable[str]) -> tuple[str, ...]:
    """The nodes that `--only` names, sorted."""
    ids = [node.id for node in graph.nodes]
    wanted = set(names)
    for name in sorted(wanted.difference(ids)):
        hint = did_you_mean(name, ids)
        raise NotFound(f"--only {name}: the graph has no such top-level node.{hint}")
    return tuple(sorted(wanted))


def require_same(state: State, only: tuple[str, ...]) -> None:
    if state.created.only != only:
        began = " ".join(f"--only {name}" for name in state.created.only) or "no --only"
        raise Refused(
            f"run {state.created.run} began with {began}, and that cannot change. "
            "Ask for the same nodes, or start a new run with another --run-id."
        )


def require_no_repeat(latest: RunHandle, graph: Graph, only: tuple[str, ...]) -> None:
    """Refuse to repeat a `once` node that an unfinished run with another `--only` has started."""
    if latest.summary().state == "COMPLETE":
        return
    plan = Plan(graph)
    included = {step.node.id for name in only for step in plan.leading_to(name)}
    for address in latest.state().effects.started:
        if not only or path_of(address).partition("/")[0] in included:
            raise Refused(
                f'run {latest.id} is not complete, and has started "{address}", which is not safe '
                f"to repeat. Finish that run (see `piton status {latest.id}`), or add --fresh."
            )
