"""How an instance becomes ready, and how it ends. Its launches are in `outcomes`."""

from typing import Any

from piton.graph.expressions import ExpressionError, as_text
from piton.graph.results import Failure, Result
from piton.kernel import events as ev
from piton.kernel import loops
from piton.kernel.approvals import needs_approval, request_about_tests, request_for
from piton.kernel.decision import Decision
from piton.kernel.expression_values import (
    output_if_readable,
)
from piton.kernel.joins import check_join, handled_by, handlers
from piton.kernel.state import Instance, State

# Failures that are their own reason for a run to fail.
_REASONS = ("rejected", "denied", "exhausted")
REASONS_QUOTED = 100
REASON_CHARS = 2000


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
    if instance.role == "candidate":
        finish(decision, instance, None)  # Only the winner's work goes on, as its parent's.
    elif request := request_about_tests(state, instance):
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
    if instance.node.kind == "graph" or instance.has_candidates:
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
            to = ", ".join(back.targets)
            spent = f'its loop back to "{to}" has used all {back.max} of its rounds'
            failure = failure or Failure("exhausted", spent)

    if failure is None:
        _pass(decision, instance, result)
    elif verdict == "blocked" and _parks(state, instance):
        decision.wait(instance, ev.Request("verdict", failure.message))
    else:
        reason = reason or _reason(state, instance, failure)
        decision.end(instance, "failed", failure, reason=reason, result=result)


def _pass(decision: Decision, instance: Instance, result: Result | None) -> None:
    state, node = decision.state, instance.node
    carried = check_join(state, instance) if node.join == "always" else None
    cause, tainted = (carried.cause, carried.tainted) if carried else (None, False)
    decision.end(instance, "passed", result=result, cause=cause, tainted=tainted)
    for failed in handled_by(state, instance):
        decision.emit(
            ev.Handled(failed.address, failed.take, handler=instance.address, at=decision.now)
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
