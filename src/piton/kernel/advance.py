"""Decide whether each instance whose needs have ended runs, and close each finished parent."""

from piton.graph.expressions import ExpressionError, condition, reads
from piton.graph.render import items_of
from piton.kernel import candidates, containers, waits
from piton.kernel import events as ev
from piton.kernel.decision import Decision
from piton.kernel.expression_values import (
    names,
)
from piton.kernel.flow import fail_on_expression, finish, proceed
from piton.kernel.joins import check_join
from piton.kernel.state import Instance, State

# The cause of the skip of a node that `--only` leaves out.
ONLY = "--only"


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
            elif instance.has_candidates:
                candidates.advance(decision, instance)
            elif not instance.unfinished_children and instance.address in state.children:
                containers.close(decision, instance)
        except ExpressionError as error:
            fail_on_expression(decision, instance, error)


def _is_reachable(state: State, instance: Instance) -> bool:
    """After a retry, a kept item stays pending until its parent map is expanded again."""
    return all(owner.status in ("running", "waiting") for owner in state.around(instance))


def _admit(decision: Decision, instance: Instance) -> None:
    """All of an instance's needs have ended. Decide whether it runs."""
    state, node = decision.state, instance.node
    if state.halt and not (instance.cleanup and _has_work_to_undo(state, instance)):
        decision.end(instance, "cancelled")
        return
    if _is_left_out(state, instance):
        decision.end(instance, "skipped", cause=ONLY)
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
        containers.require_room(state, len(items))
        decision.emit(ev.Opened(instance.address, instance.take, items=items, at=decision.now))
    elif node.kind == "join":
        finish(decision, instance, None)
    elif node.kind in ("ask", "wait"):
        waits.begin(decision, instance)
    else:
        proceed(decision, instance)


def _is_left_out(state: State, instance: Instance) -> bool:
    """Whether `--only` leaves a node out. Clean-up still runs after what did run."""
    only = state.created.only
    if not only or instance.frame is not state.root or instance.role != "node":
        return False
    if any(instance.step in state.root.plan.leading_to(name) for name in only):
        return False
    if not instance.cleanup:
        return True
    cleans = [instance.node.undoes] if instance.node.undoes else instance.node.needs
    return all(state.nodes[name].cause == ONLY for name in cleans)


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
