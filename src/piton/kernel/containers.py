"""Open and close the instances that have children: maps, inner graphs and nodes under repair."""

from typing import Any

from piton.errors import InvalidGraph
from piton.graph.expressions import ExpressionError, render_value
from piton.graph.inputs import bind
from piton.graph.model import MAX_INSTANCES, VERDICTS
from piton.graph.results import Failure, Result
from piton.kernel import events as ev
from piton.kernel import loops
from piton.kernel.decision import Decision
from piton.kernel.expression_values import (
    frame_names,
    plan_of,
    rendered,
    whole_output,
)
from piton.kernel.flow import finish
from piton.kernel.state import Frame, Instance, State

FAILURES_NAMED = 5


def enter(decision: Decision, instance: Instance) -> None:
    """Open an inner graph. Raises ExpressionError."""
    state, node, outer = decision.state, rendered(decision.state, instance), instance.frame
    planned = plan_of(state, instance) if node.plan_from else None
    inner = planned or node.inner
    assert inner
    require_room(state, len(inner.nodes))
    try:
        inputs = bind(inner.inputs, node.args)
    except InvalidGraph as error:
        raise ExpressionError(f"with: {error}") from None
    decision.emit(
        ev.Opened(
            instance.address,
            instance.take,
            inputs=inputs,
            env=outer.env | node.env,
            cwd=below(outer.cwd, node.cwd),
            graph=planned,
            at=decision.now,
        )
    )


def below(outer: str | None, inner: str | None) -> str | None:
    """The `cwd` of a node in an inner graph that has one too."""
    return f"{outer}/{inner}" if outer and inner and not inner.startswith("/") else inner or outer


def outputs_of(state: State, frame: Frame) -> dict[str, Any]:
    """Raises ExpressionError."""
    scope = frame_names(state, frame, {})
    return {name: render_value(text, scope) for name, text in frame.plan.graph.outputs.items()}


def unverified(state: State, frame: Frame) -> str | None:
    """Why a graph in which nothing failed is still not proven."""
    for number in range(1, len(frame.plan.graph.criteria) + 1):
        if state.nodes[f"{frame.prefix}criteria[{number}]"].tainted:
            return f"criterion {number} was not checked, because a node before it failed"
    for step in frame.plan.steps.values() if state.counts["failed"] else ():
        one = state.at(frame, step)
        cause = state.nodes.get(one.cause or "") if one.tainted else None
        last = all(later.node.join == "always" for later in step.dependents)
        tolerated = cause is not None and cause.handled and cause.node.kind != "gate"
        if cause and tolerated and one.status == "skipped" and last:
            return (
                f'"{one.address}" did not run, because "{cause.address}" failed, and no '
                f"`join: some` stands between them. To try again: piton rewind {cause.address}"
            )
    name = frame.plan.graph.verify
    if name is None or state.nodes[frame.prefix + name].status == "passed":
        return None
    return f'the verify node "{name}" did not run, so nothing proves the goal'


def close(decision: Decision, owner: Instance) -> None:
    """The last child of a map, an inner graph or a node under repair has ended."""
    state = decision.state
    under_repair = owner.waits_for("repair")
    if not (under_repair or (owner.status == "running" and owner.is_container)):
        return
    children = state.inside(owner.address)
    failing = [child for child in children if child.failing]
    failed = [child for child in failing if child.status == "failed"]
    if (failing and not failed) or (under_repair and state.is_halted(owner)):
        decision.end(owner, "cancelled")
    elif under_repair:
        if failed:
            finish(decision, owner, owner.failure)
        else:
            loops.run_repaired(decision, owner)
    elif failed:
        result = _collected(state, owner, children, "failed") if owner.is_map else None
        finish(decision, owner, summary(failed), reason=failed[0].reason, result=result)
    elif owner.is_map:
        finish(decision, owner, None, result=_collected(state, owner, children, "passed"))
    elif problem := unverified(state, frame := state.frames[owner.address]):
        finish(decision, owner, Failure("evidence", problem), reason="unproven")
    else:
        output, ref = state.large_outputs.keep(outputs_of(state, frame))
        finish(decision, owner, None, result=Result("passed", output=output, ref=ref))


def _collected(state: State, owner: Instance, items: list[Instance], outcome: Any) -> Result:
    """A map's outputs in item order. The verdict of a map of gates is the gravest of theirs."""
    outputs = [
        whole_output(state, item) if item.status == "passed" or item.verdict else None
        for item in items
    ]
    output, ref = state.large_outputs.keep(outputs)
    verdicts = [item.verdict for item in items if item.status != "skipped"]
    verdict = None
    if owner.node.kind == "gate" and None not in verdicts:
        verdict = max(map(str, verdicts), key=VERDICTS.index, default="accept")
    return Result(outcome, output=output, ref=ref, verdict=verdict)


def summary(failed: list[Instance]) -> Failure:
    """One failure for a parent, from those of its children."""
    named = [(child.address, child.failure) for child in failed[:FAILURES_NAMED] if child.failure]
    lines = [f"{address}: {failure.message}" for address, failure in named]
    if len(failed) > len(named):
        lines.append(f"and {len(failed) - len(named)} more")
    return Failure(named[0][1].kind, "\n".join(lines), named[0][1].tail)


def require_room(state: State, more: int) -> None:
    if len(state.nodes) + more > MAX_INSTANCES:
        raise ExpressionError(
            f"{more:,} more would pass the limit of {MAX_INSTANCES:,} node instances in a run. "
            "Split the work into several runs."
        )
