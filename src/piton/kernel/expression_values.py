"""What a node's expressions can read."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import UNSET

from piton.graph.expressions import ExpressionError
from piton.graph.model import Graph, Node
from piton.graph.planned import overreach
from piton.graph.render import ANY_NODE, outputs_read, render_node
from piton.graph.results import Result
from piton.kernel.state import Frame, Instance, State

_FIELDS = ("output", "status", "verdict", "exit_code", "file")


def whole_output(state: State, instance: Instance, result: Result | None = None) -> Any:
    result = result or instance.result
    if result is None or instance.status == "skipped":
        return None
    if result.ref is None or result.output is not None:
        return result.output
    try:
        return state.large_outputs.get(result.ref)
    except ValueError as error:
        raise ExpressionError(
            f'the output of "{instance.address}" cannot be used: {error}'
        ) from None


def is_output_read(state: State, instance: Instance, amended: Graph | None = None) -> bool:
    """Whether the kernel may come to read an instance's output, in this or the amended graph."""
    if (
        instance.role in ("item", "candidate")
        or instance.node.kind == "gate"
        or instance.step.loops
    ):
        return True
    read = instance.frame.plan.outputs_read | (outputs_read(amended) if amended else set())
    return instance.node.id in read or ANY_NODE in read


def output_if_readable(state: State, instance: Instance, result: Result | None = None) -> Any:
    """The whole output, or None if it is cut or damaged. For where it only adds detail."""
    try:
        return whole_output(state, instance, result)
    except ExpressionError:
        return None


class Outcome(Mapping[str, Any]):
    """`nodes.ID`. An output may be large, so it is read only when asked for."""

    def __init__(self, state: State, instance: Instance, status: str, result: Result | None):
        self._state, self._instance = state, instance
        self._status, self._result = status, result

    def __getitem__(self, field: str) -> Any:
        result = self._result
        if field not in _FIELDS:
            raise KeyError(field)
        if field == "status":
            return self._status
        if result is None:
            return None
        if field == "output":
            return whole_output(self._state, self._instance, result)
        if field == "file":
            try:
                return self._state.large_outputs.file(result.output, result.ref)
            except ValueError as error:
                raise ExpressionError(f'"{self._instance.address}": {error}') from None
        return getattr(result, field)

    def __iter__(self) -> Iterator[str]:
        return iter(_FIELDS)

    def __len__(self) -> int:
        return len(_FIELDS)


class _Nodes(Mapping[str, Outcome]):
    def __init__(self, state: State, frame: Frame, ending: dict[str, Outcome]) -> None:
        self._state, self._frame, self._ending = state, frame, ending

    def __getitem__(self, name: str) -> Outcome:
        if name in self._ending:
            return self._ending[name]
        instance = self._state.at(self._frame, self._frame.plan.steps[name])
        return Outcome(self._state, instance, instance.status, instance.result)

    def __iter__(self) -> Iterator[str]:
        return iter(self._frame.plan.steps)

    def __len__(self) -> int:
        return len(self._frame.plan.steps)


def frame_names(state: State, frame: Frame, ending: dict[str, Outcome]) -> dict[str, Any]:
    created = state.created
    return {
        "inputs": frame.inputs,
        "run": {
            "id": created.run,
            "branch": created.branch or None,
            "files": f"{state.home}/files",
        },
        "previous": {"outputs": created.previous if frame is state.root else None},
        "nodes": _Nodes(state, frame, ending),
    }


def names(state: State, instance: Instance, own: Outcome | None = None) -> dict[str, Any]:
    """`own` is how the node itself is about to end, for `back.if`."""
    found = frame_names(state, instance.frame, {} if own is None else {instance.node.id: own})
    found |= {"round": instance.round, "attempt": instance.attempt, "visit": visit(state, instance)}
    if instance.item is not UNSET:
        found["item"] = instance.item
    return found


def visit(state: State, instance: Instance) -> int:
    """The number of rounds in which this node has started, this one included."""
    counted = state.counters["visited", instance.address] == instance.round
    return state.counters["visits", instance.address] + (not counted)


def rendered(state: State, instance: Instance) -> Node:
    """The node as it will run. Raises ExpressionError."""
    if instance.rendered is None:
        instance.rendered = render_node(
            instance.node.at_try(instance.tries), names(state, instance)
        )
    return instance.rendered


def plan_of(state: State, instance: Instance) -> Graph:
    """The graph that a `graph: {from: NODE}` runs. Raises ExpressionError."""
    planner = state.nodes[instance.frame.prefix + str(instance.node.plan_from)]
    if planner.status != "passed" or not (planner.result and planner.result.plan):
        raise ExpressionError(
            f'"{planner.address}" has given no plan. If the graph was amended after that node '
            "ran, run it again with `piton rewind`."
        )
    if problems := " ".join(overreach(planner.result.plan, rendered(state, instance))):
        raise ExpressionError(f"its plan asks for too much: {problems}")
    return planner.result.plan
