"""`decide`: from a command to the events that follow from it."""

from piton.graph.results import Failure, Past, Result
from piton.kernel import commands as cmd
from piton.kernel import comparisons, proofs, schedule, verbs
from piton.kernel import events as ev
from piton.kernel.advance import advance
from piton.kernel.decision import Decision
from piton.kernel.outcomes import is_repeat, take_result
from piton.kernel.run_outcome import failing_nodes, settled_state, wake_at
from piton.kernel.state import ENDED, Instance, State


def decide(state: State, command: cmd.Command, now: float) -> list[ev.Event]:
    """The events that follow from a command. They have been applied to `state`.

    A `PitonError` means that the command was refused and that `state` is as it was.
    """
    decision = Decision(state, now)
    state.tree.fresh = state.tree.wanted = False
    if isinstance(command, cmd.Tick):
        if not state.ended:
            _tick(decision, command)
        return decision.events
    if isinstance(command, cmd.Comparison):
        if not state.ended:
            comparisons.take_comparison(decision, command)
    elif isinstance(command, cmd.UseEnvFile):
        if not state.ended and command.digest != state.env_digest:
            decision.emit(ev.EnvFileChanged(command.digest, at=now))
            comparisons.ask_again(decision)
    elif isinstance(command, cmd.Recall):
        _import_history(decision, command)
    elif isinstance(command, cmd.Salvage):
        _salvage(decision, command)
    else:
        verbs.carry_out(decision, command)
    if decision.events and not state.ended:
        advance(decision)
        # An answer compares the files again, so a verb may open a request on the last comparison.
        state.tree.fresh = not (state.tree.dirty or state.launches)
        proofs.open_requests(decision)
        # A verb may park a run, but only a runner ends one. Else `piton approve` followed by
        # `piton run` could find the run over, and start it again from the top.
        settled = settled_state(state, now)
        if settled and settled.state not in ("COMPLETE", "FAILED"):
            decision.emit(settled)
    return decision.events


def next_alarm(state: State, now: float) -> float | None:
    """When a runner has to look again even if nothing happens."""
    deadline = state.deadlines[0][0] if state.deadlines else None
    return min(filter(None, (deadline, wake_at(state, now))), default=None)


def _tick(decision: Decision, tick: cmd.Tick) -> None:
    state = decision.state
    for launch, result in tick.results:
        take_result(decision, launch, result)
    if tick.seen:
        comparisons.take_comparison(decision, tick.seen)
    advance(decision)
    while verbs.pass_deadlines(decision):
        advance(decision)
    proofs.open_requests(decision)
    if tick.start:
        schedule.fill(decision)
    if state.tree.watched and state.tree.dirty and _needs_fresh_comparison(state):
        proofs.is_compared(state)
    if state.launches or state.tree.wanted:
        return
    at_end = not (state.counts["ready"] or state.counts["waiting"] or failing_nodes(state))
    # Once the run has parked, every change to the files is someone else's.
    if (at_end or state.tree.dirty) and not proofs.is_compared(state):
        return
    if at_end and proofs.prove_again(decision, proofs.stale_proofs(state)) and tick.start:
        proofs.open_requests(decision)
        schedule.fill(decision)
    settled = settled_state(state, decision.now)
    before = state.settled
    if settled and not (
        before and (before.state, before.reason) == (settled.state, settled.reason)
    ):
        decision.emit(settled)


def _needs_fresh_comparison(state: State) -> bool:
    # The commands that could change any file have ended, and only polls or work in worktrees go
    # on. Without a comparison now, someone's edit during those would count as the commands' own.
    if state.tree.unscoped and state.launches and not any(state.claims.at_work()):
        return True
    # An open request must show the diff as it is now.
    return any(one.waits_for("approval") for one in state.waiting.values())


def _import_history(decision: Decision, recall: cmd.Recall) -> None:
    """Replay another system's record of the run. Results that do not fit this graph are ignored."""
    spent: dict[str, tuple[Failure, ...]] = {}
    advance(decision)
    for past in recall.past:
        instance, failure = decision.state.nodes.get(past.node), past.result.failure
        if past.regardless and failure and instance and instance.status == "pending":
            _spend(decision, instance, failure, spent)
        else:
            _import_result(decision, past, recall.source)
        advance(decision)
    decision.emit(ev.Imported(recall.source, recall.notes, spent=spent, at=decision.now))


def _spend(
    decision: Decision, instance: Instance, failure: Failure, spent: dict[str, tuple[Failure, ...]]
) -> None:
    """Count a failed attempt of a node that cannot start yet, since caps never reset."""
    earlier = spent.get(instance.address, ())
    if len(earlier) + 1 >= instance.node.attempts:
        decision.end(instance, "failed", failure, reason="exhausted")
    elif instance.node.uses_model and is_repeat(failure, earlier):
        decision.end(instance, "failed", failure, reason="node_failed")
    else:
        spent[instance.address] = (*earlier, failure)


def _import_result(decision: Decision, past: Past, source: str) -> None:
    state = decision.state
    instance = state.nodes.get(past.node)
    if instance is None:
        return
    result = past.result
    denied = result.failure is not None and result.failure.kind == "denied"
    if instance.waits_for("approval"):
        approved = result.outcome == "passed" if instance.node.kind == "approve" else not denied
        verbs.answer(decision, instance, approved, ev.Author(past.by, "import", source))
    if instance.status == "ready" and instance.task in ("work", "open"):
        if result.outcome == "interrupted":
            decision.end(instance, "cancelled")
            return
        decision.emit(
            ev.Started(instance.address, instance.take, attempt=instance.attempt, at=decision.now)
        )
        take_result(decision, state.seq, result)
    elif past.regardless and result.outcome == "passed" and instance.status not in ENDED:
        decision.end(instance, "passed", result=result)


def _salvage(decision: Decision, salvage: cmd.Salvage) -> None:
    decision.emit(ev.Imported(salvage.source, doubt=True, at=decision.now))
    for launch in list(decision.state.launches):
        take_result(decision, launch, Result("lost"))
