"""How an instance becomes ready, and how it ends. Its launches are in `outcomes`."""

from typing import Any

from piton.errors import InvalidGraph
from piton.graph.expressions import ExpressionError, as_text, condition, reads, render_value
from piton.graph.inputs import bind
from piton.graph.model import MAX_INSTANCES, VERDICTS
from piton.graph.render import items_of
from piton.graph.results import Failure, Result
from piton.kernel import events as ev
from piton.kernel import loops
from piton.kernel.approvals import needs_approval, request_about_tests, request_for
from piton.kernel.decision import Decision
from piton.kernel.expression_values import (
    frame_names,
    names,
    output_if_readable,
    rendered,
    whole_output,
)
from piton.kernel.joins import check_join, handlers
from piton.kernel.state import Frame, Instance, State

# Failures that are their own reason for a run to fail.
_REASONS = ("rejected", "denied", "exhausted")
FAILURES_NAMED = 5
REASONS_QUOTED = 100
REASON_CHARS = 2000


def advance(decision: Decision) -> None:
    """Work through everything that can happen without a process."""
    state = decision.state
    while state.agenda:
        instance = state.agenda.popleft()
        if instance.retired:
            continue
        try:
            if instance.status == "pending":
                free = not instance.unfinished_needs and not state.waits_for_proof(instance)
                if free and _is_reachable(state, instance):
                    _admit(decision, instance)
            elif not instance.unfinished_children and instance.address in state.children:
                _close(decision, instance)
        except ExpressionError as error:
            fail_on_expression(decision, instance, error)


def fail_on_expression(decision: Decision, instance: Instance, error: ExpressionError) -> None:
    """An error in an expression fails the node at once, so that a typo never chooses a branch."""
    decision.end(instance, "failed", Failure("expression", str(error)), reason="node_failed")


def proceed(
    decision: Decision,
    instance: Instance,
    attempt: int | None = None,
    not_before: float = 0.0,
    *,
    compared: bool = False,
) -> None:
    """Make an instance ready for its work, unless it first needs an approval or is in doubt.

    `compared` says that the files and their proofs have just been checked, so a request may open.
    """
    state = decision.state
    if state.is_halted(instance):
        decision.end(instance, "cancelled")
    elif instance.address in state.effects.confirmed:
        skip_work(decision, instance)
    elif state.effects.may_have_happened(instance):
        settle_doubt(decision, instance, attempt, not_before)
    elif not needs_approval(state, instance):
        decision.ready(instance, first_task(state, instance), attempt, not_before)
    else:
        if attempt:
            # The command may differ by attempt, so the new attempt is what is asked for.
            decision.ready(instance, "ask", attempt, not_before)
        _ask(decision, instance, not_before, may_open=compared or not state.tree.watched)


def _ask(decision: Decision, instance: Instance, not_before: float, *, may_open: bool) -> None:
    state = decision.state
    try:
        request = request_for(state, instance, decision.now)
    except ExpressionError as error:
        fail_on_expression(decision, instance, error)
        return
    if request is None:
        decision.ready(instance, first_task(state, instance), not_before=not_before)
    elif may_open:
        decision.wait(instance, request)
    elif instance not in state.tree.asking:
        decision.ready(instance, "ask")


def deliver(decision: Decision, instance: Instance) -> None:
    """After work has passed its checks: ask about its tests, merge it, check the merge, and end."""
    state, result = decision.state, instance.result
    if request := request_about_tests(state, instance):
        if state.is_halted(instance):
            decision.end(instance, "cancelled")
        else:
            decision.wait(instance, request)
    elif result and result.changes and result.changes.unmerged:
        decision.ready(instance, "merge")
    elif instance.unconfirmed and instance.node.check:
        decision.ready(instance, "confirm")
    else:
        finish(decision, instance, None)


def first_task(state: State, instance: Instance) -> ev.Task:
    if instance.node.kind == "graph":
        return "enter"
    return "open" if state.is_turn(instance) else "work"


def settle_doubt(
    decision: Decision, instance: Instance, attempt: int | None = None, not_before: float = 0.0
) -> None:
    """Find out whether a `once` node had its effect: from its `reconcile`, or else a person."""
    if instance.node.reconcile:
        decision.ready(instance, "reconcile", attempt, not_before)
    else:
        text = decision.state.effects.explain_doubt(instance)
        decision.wait(instance, ev.Request("reconcile", text))


def skip_work(decision: Decision, instance: Instance) -> None:
    """A `once` node is known to have had its effect. Its checks must still pass."""
    node = instance.node
    if node.check or node.produces:
        decision.ready(instance, "confirm")
    else:
        finish(decision, instance, None)


def enter(decision: Decision, instance: Instance) -> None:
    """Open an inner graph. Raises ExpressionError."""
    state, node, outer = decision.state, rendered(decision.state, instance), instance.frame
    assert node.inner
    _require_room(state, len(node.inner.nodes))
    try:
        inputs = bind(node.inner.inputs, node.args)
    except InvalidGraph as error:
        raise ExpressionError(f"with: {error}") from None
    decision.emit(
        ev.Opened(
            instance.address,
            instance.take,
            inputs=inputs,
            env=outer.env | node.env,
            cwd=below(outer.cwd, node.cwd),
            at=decision.now,
        )
    )


def below(outer: str | None, inner: str | None) -> str | None:
    """The `cwd` of a node in an inner graph that has one too."""
    return f"{outer}/{inner}" if outer and inner and not inner.startswith("/") else inner or outer


def finish(
    decision: Decision,
    instance: Instance,
    failure: Failure | None,
    *,
    reason: str | None = None,
    result: Result | None = None,
) -> None:
    """An instance has passed, or has used its attempts and repair. It loops back, or it ends."""
    state, outcome = decision.state, result or instance.result
    verdict = outcome.verdict if outcome else None
    if failure is None and instance.node.kind == "gate" and not instance.is_map:
        failure = (
            None
            if verdict == "accept"
            else _rejection(verdict, output_if_readable(state, instance, outcome))
        )

    may_loop = not state.is_halted(instance) and not (failure and failure.kind == "auth")
    if instance.role == "node" and instance.step.loops and may_loop:
        try:
            wanted = loops.triggered(state, instance, failure, outcome)
        except ExpressionError as error:
            fail_on_expression(decision, instance, ExpressionError(f"back.if: {error}"))
            return
        for index, loop in wanted:
            if loops.has_rounds(state, instance, index, loop):
                status: ev.Status = "failed" if failure else "passed"
                decision.end(instance, status, failure, result=result, final=False)
                loops.send_back(decision, instance, index, loop)
                return
        if wanted:
            back, reason = wanted[0][1].back, "exhausted"
            spent = f'its loop back to "{back.to}" has used all {back.max} of its rounds'
            failure = failure or Failure("exhausted", spent)

    if failure is None:
        _pass(decision, instance, result)
    elif verdict == "blocked" and _parks(state, instance):
        decision.wait(instance, ev.Request("verdict", failure.message))
    else:
        reason = reason or _reason(state, instance, failure)
        decision.end(instance, "failed", failure, reason=reason, result=result)


def outputs_of(state: State, frame: Frame) -> dict[str, Any]:
    """Raises ExpressionError."""
    scope = frame_names(state, frame, {})
    return {name: render_value(text, scope) for name, text in frame.plan.graph.outputs.items()}


def unverified(state: State, frame: Frame) -> str | None:
    """Why a graph in which nothing failed is still not proven."""
    name = frame.plan.graph.verify
    if name is None or state.nodes[frame.prefix + name].status == "passed":
        return None
    return f'the verify node "{name}" did not run, so nothing proves the goal'


def _is_reachable(state: State, instance: Instance) -> bool:
    """After a retry, a kept item stays pending until its parent map is expanded again."""
    return all(owner.status in ("running", "waiting") for owner in state.around(instance))


def _admit(decision: Decision, instance: Instance) -> None:
    """All of an instance's needs have ended. Decide whether it runs."""
    state, node = decision.state, instance.node
    if state.halt and not (instance.cleanup and _has_work_to_undo(state, instance)):
        decision.end(instance, "cancelled")
        return
    joined = check_join(state, instance)
    if joined is None:
        return
    if not joined.runs:
        decision.end(instance, "skipped", cause=joined.cause, tainted=joined.tainted)
    elif not _condition_holds(state, instance):
        cause = joined.cause or instance.address
        decision.end(instance, "skipped", cause=cause, tainted=joined.tainted)
    elif instance.is_map:
        items = tuple(items_of(node, names(state, instance)))
        _require_room(state, len(items))
        decision.emit(ev.Opened(instance.address, instance.take, items=items, at=decision.now))
    elif node.kind == "join":
        finish(decision, instance, None)
    else:
        proceed(decision, instance)


def _has_work_to_undo(state: State, cleanup: Instance) -> bool:
    if cleanup.parent is not None and state.nodes[cleanup.parent].cleanup:
        return True
    return any(state.at(cleanup.frame, step).begun for step in cleanup.step.needs)


def _condition_holds(state: State, instance: Instance) -> bool:
    source = instance.node.condition
    if source is None or instance.forced:
        return True
    # On a map, a condition that reads `item` is for each item, and any other for the whole.
    if instance.node.for_each is not None:
        for_items = any(path[0] == "item" for path in reads(source))
        if for_items == instance.is_map:
            return True
    try:
        return condition(source, names(state, instance))
    except ExpressionError as error:
        raise ExpressionError(f"if: {error}") from None


def _require_room(state: State, more: int) -> None:
    if len(state.nodes) + more > MAX_INSTANCES:
        raise ExpressionError(
            f"{more:,} more would pass the limit of {MAX_INSTANCES:,} node instances in a run. "
            "Split the work into several runs."
        )


def _pass(decision: Decision, instance: Instance, result: Result | None) -> None:
    state, node = decision.state, instance.node
    carried = check_join(state, instance) if node.join == "always" else None
    cause, tainted = (carried.cause, carried.tainted) if carried else (None, False)
    decision.end(instance, "passed", result=result, cause=cause, tainted=tainted)
    for name, verdicts in node.on.items() if instance.role == "node" else ():
        gate = state.nodes[instance.frame.prefix + name]
        if gate.node.kind == "gate" and gate.status == "failed" and gate.verdict in verdicts:
            decision.emit(
                ev.Handled(gate.address, gate.take, handler=instance.address, at=decision.now)
            )


def _parks(state: State, gate: Instance) -> bool:
    """A `blocked` verdict waits for a person, unless the graph has a route for it."""
    if gate.node.kind != "gate" or gate.is_map or state.is_halted(gate):
        return False
    whole = state.nodes[gate.parent] if gate.role == "item" and gate.parent else gate
    return not handlers(whole, "blocked")


def _rejection(verdict: str | None, output: Any) -> Failure:
    said = [output.get(k) for k in ("reasons", "findings")] if isinstance(output, dict) else []
    lines = [line for part in said if part for line in (part if isinstance(part, list) else [part])]
    quoted = (as_text(line)[:REASON_CHARS] for line in lines[:REASONS_QUOTED])
    return Failure("rejected", "\n".join([f"the verdict is {verdict}", *quoted]))


def _reason(state: State, instance: Instance, failure: Failure) -> str:
    if instance.step.criterion or instance.role == "recheck":
        return "unproven"
    return failure.kind if failure.kind in _REASONS else "node_failed"


def _close(decision: Decision, owner: Instance) -> None:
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
        finish(decision, owner, _summary(failed), reason=failed[0].reason, result=result)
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


def _summary(failed: list[Instance]) -> Failure:
    named = [(child.address, child.failure) for child in failed[:FAILURES_NAMED] if child.failure]
    lines = [f"{address}: {failure.message}" for address, failure in named]
    if len(failed) > len(named):
        lines.append(f"and {len(failed) - len(named)} more")
    return Failure(named[0][1].kind, "\n".join(lines), named[0][1].tail)
