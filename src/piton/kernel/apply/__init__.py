"""How each event changes the state. Nothing here decides anything, so a replay is exact."""

from collections import Counter
from collections.abc import Callable
from heapq import heappush
from typing import Any

from piton.graph.fingerprint import digest
from piton.graph.plan import Plan, followers, with_outer_variables
from piton.graph.results import Failure
from piton.kernel import events as ev
from piton.kernel.apply import instances, launches
from piton.kernel.state import ENDED, Frame, Instance, State

ALIAS_CHARS = 16
# A prompt has no room for more.
REVIEWS_KEPT = 20
_LEAVE_IT_ENDED = (ev.Moved, ev.Limited, ev.Allowed)


def begin(created: ev.Created, folder: str) -> State:
    """The state after a run's first event. `folder` is only used to spell out paths."""
    state = State(created, folder)
    state.seq = 1
    instances.fill(state, state.root, None)
    return state


def apply(state: State, event: ev.Event) -> None:
    state.seq += 1
    state.updated_at = event.at
    if state.settled and not (state.ended and type(event) in _LEAVE_IT_ENDED):
        state.settled = None
    if isinstance(event, ev.Finished):
        launches.finished(state, event)
    elif isinstance(event, ev.NodeEvent):
        state.dirty[event.node] = None
        _ON_NODE[type(event)](state, state.nodes[event.node], event)
    else:
        _on_run(state, event)


def describe(failure: Failure) -> str:
    """A failure as the next attempt is told of it."""
    return f"{failure.message}\n{failure.tail}".strip()


def _on_run(state: State, event: ev.Event) -> None:
    match event:
        case ev.Settled():
            state.settled = event
            if not state.tree.reproving:
                state.tree.note_progress()
        case ev.Resumed():
            state.options = event
            state.steps_left = None
            state.providers.locked_out.clear()
            state.tree.note_progress()
        case ev.Compared():
            _compared(state, event)
        case ev.Paused():
            state.steps_left = event.steps
        case ev.Halted():
            state.halt = event.why
            state.launches_to_stop.update(event.launches)
        case ev.Allowed():
            state.grants.allowed.update(event.nodes)
        case ev.Moved():
            state.workspace, state.machine = event.workspace, event.machine
            state.home = event.home
            state.dirty.update(dict.fromkeys(state.nodes))
        case ev.Limited():
            state.budget.limits = event.limits
        case ev.Briefed():
            state.brief = event.brief
        case ev.Throttled():
            state.providers.note_throttle(event.provider, event.until)
        case ev.Signalled():
            state.signals[event.node] = event.text
        case ev.EnvFileChanged():
            state.env_digest = event.digest
            state.grants.void_approvals()
        case ev.Imported():
            _imported(state, event)
        case ev.Retired():
            _retired(state, event)
        case ev.Amended():
            _amended(state, event)


def _compared(state: State, event: ev.Compared) -> None:
    if not (state.tree.watched or event.before) and state.revision > 1:
        # An amendment has had the files watched, and nobody knows what they were until now.
        state.tree.changed_at = state.seq
    at_work = list(state.claims.at_work())
    state.tree.note_comparison(event, state.seq, at_work, still_open=state.launches.keys())
    if event.outside:
        state.grants.void_approvals()
        for instance in state.waiting.values():
            if instance.request and instance.request.about_tests:
                instance.unconfirmed = True
    for address in event.rechecks:
        instances.add_recheck(state, state.nodes[address])


def _imported(state: State, event: ev.Imported) -> None:
    state.imported = True
    state.effects.all_in_doubt |= event.doubt
    for address, failures in event.spent.items():
        instance = state.nodes[address]
        instance.attempt += len(failures)
        instance.failures, instance.feedback = failures, describe(failures[-1])
        state.counters["retries", address] += len(failures)


def _retired(state: State, event: ev.Retired) -> None:
    olds = [state.nodes[address] for address in event.nodes]
    partly, body = set(event.partly), set(event.body)
    made = []
    reproving = [old.address for old in olds if event.why == "proof" or old in state.tree.reproving]
    for old in olds:
        if old.retired:
            continue  # A recheck goes with its node.
        if old.address not in partly:
            instances.drop_children(state, old)
        new = instances.renew(state, old)
        made.append(new)
        by_person = event.why in ("revise", "overrule")
        if event.sender is None and not by_person and old.status == "failed" and old.launches:
            state.counters["retries", old.address] += 1
        if old.launches and (old.address in body or old.status == "failed"):
            new.earlier_tries = old.tries + 1
        if old.failure:
            new.feedback = describe(old.failure)
        if old.address in body:
            new.round += 1
            new.forced = old.address in (event.target, *event.targets) and event.why != "rewind"
            new.feedback, new.round_note = event.feedback, event.round_note
            if event.why != "repair" and event.feedback:
                new.reviews = (*old.reviews, event.feedback)[-REVIEWS_KEPT:]
    state.large_outputs.changed |= any(old.result and old.result.ref for old in olds)
    for address in event.targets if event.comment else ():
        state.comments[address] = (*state.comments.get(address, ()), event.comment)
    if event.why == "revise":
        state.tree.before_revise = state.tree.known
    for counter in event.resets:
        del state.counters[counter]
    for old in olds:
        if old.status in ENDED:
            instances.notify_dependents(state, old, +1)
    for new in made:
        instances.recount(state, new)
        if new.role == "node" and new.node.id in new.frame.plan.verifiers:
            later = (state.at(new.frame, step) for step in followers(new.step))
            new.repeats_proof = any(one.status != "pending" for one in later)
        # If its needs run again too, it has to see how they end: one may be denied this time.
        if new.forced and new.role == "node":
            new.forced = all(state.at(new.frame, s).status in ENDED for s in new.step.needs)

    if event.sender is not None:
        state.counters[
            f"loop {event.loop}" if event.why == "loop" else "repairs", event.sender
        ] += 1
    elif event.why not in ("proof", "files"):
        state.halt = None
        state.providers.locked_out.clear()
    if event.why == "proof":
        state.tree.reproved = True
    else:
        state.tree.note_progress()
    if event.why in ("proof", "repair"):
        state.tree.reproving.update(state.nodes[address] for address in reproving)
    else:
        _stop_holding(state)


def _stop_holding(state: State) -> None:
    """Let other nodes start beside a repeated proof, which may now need them to run first."""
    for instance in [one for one in state.tree.reproving if one.role != "recheck"]:
        instances.end_reproof(state, instance)


def _amended(state: State, event: ev.Amended) -> None:
    old = state.root
    if any(event.inputs.get(name, value) != value for name, value in old.inputs.items()):
        state.grants.allowed.clear()
    if event.graph.brief != old.plan.graph.brief:
        state.brief = event.graph.brief
    state.revision += 1
    state.halt = None
    state.config, state.budget.limits = event.config, event.limits
    state.grants.guarded.update(event.guarded)
    state.variables = event.variables or state.variables
    state.effects.note_renamed(event.doubted)
    state.large_outputs.changed = True
    _stop_holding(state)
    old.plan, old.inputs = Plan(event.graph), event.inputs
    instances.rebind(state)


def _ready(state: State, instance: Instance, event: ev.Ready) -> None:
    instances.move(state, instance, "ready")
    if event.attempt != instance.attempt:
        state.counters["retries", instance.address] += 1
        if instance.failure:
            instance.feedback = describe(instance.failure)
            instance.failures += (instance.failure,)
        instance.failure = instance.continues = instance.rendered = None
    instance.attempt, instance.task = event.attempt, event.task
    instance.not_before = event.not_before
    if event.task == "poll":
        state.polling.add(instance)
    if event.task == "ask":
        # A proof that it quotes may run again before the request opens.
        instance.rendered = None
    if event.task not in ("merge", "accept"):
        state.claims.release(instance)
    instances.enqueue(state, instance)


def _opened(state: State, instance: Instance, event: ev.Opened) -> None:
    instances.move(state, instance, "running")
    instance.started_at, instance.began = event.at, state.seq
    instances.claim(state, instance, event)
    if instance.has_candidates:
        members = instances.add_candidates(state, instance)
    elif event.items is None:
        plan = (
            Plan(with_outer_variables(event.graph, instance.node))
            if event.graph
            else instance.step.inner
        )
        assert plan
        prefix, path = f"{instance.address}/", f"{instance.path}/"
        frame = Frame(plan, event.inputs, prefix, path, event.env, event.cwd)
        state.frames[instance.address] = frame
        members = instances.fill(state, frame, instance)
    else:
        members = [_item(state, instance, i, *pair) for i, pair in enumerate(event.items)]
        state.agenda.extend(members)
        twins: Counter[str] = Counter()
        for member in members:
            twins[value := digest(member.item)[:ALIAS_CHARS]] += 1
            member.alias = f"{instance.alias or instance.address}[#{value}.{twins[value]}]"
        state.effects.note_items(instance, members)
    instances.adopt(state, instance, members)
    if instance.round > 1:
        for member in members:
            if member.status == "pending" and not member.feedback:
                member.feedback, member.reviews = instance.feedback, instance.reviews
                member.round_note = instance.round_note


def _shortlisted(state: State, instance: Instance, event: ev.Shortlisted) -> None:
    pick = instances.add_pick(state, instance, event.candidates)
    instances.adopt(state, instance, [*state.inside(instance.address), pick])


def _picked(state: State, instance: Instance, event: ev.Picked) -> None:
    winner = state.nodes[event.winner]
    instance.winner, instance.result = winner.address, winner.result
    instance.apart, instance.scope = winner.apart, winner.scope
    state.launches_to_stop.update(event.launches)
    state.large_outputs.new.append(instance)


def _item(state: State, owner: Instance, index: int, label: str, item: Any) -> Instance:
    address = f"{owner.address}[{label}]"
    if (kept := state.nodes.get(address)) is not None:
        if kept.item == item:
            kept.position = (*owner.position, index)
            return kept
        instances.drop(state, kept)
    return instances.add_child(state, owner, address, index, role="item", item=item)


def _waiting(state: State, instance: Instance, event: ev.Waiting) -> None:
    instances.move(state, instance, "waiting")
    request = instance.request = event.request
    state.waiting[instance.address] = instance
    if instance.node.kind in ("ask", "wait"):
        instance.started_at = instance.started_at or event.at
    state.tree.asked |= request.reason == "approval"
    if not state.is_reproof(instance):
        state.tree.note_progress()
    # The files of a turn, and of work that is not yet merged, stay closed to other writers.
    if request.reason != "turn" and not request.about_tests:
        state.claims.release(instance)
    if request.deadline is not None:
        heappush(state.deadlines, (request.deadline, instance.address))
    if request.reason == "repair":
        repair = instances.add_child(
            state, instance, f"{instance.address}/repair", 0, role="repair", item=instance.item
        )
        repair.feedback = request.text
        state.agenda.append(repair)
        instances.adopt(state, instance, [repair])


def _answered(state: State, instance: Instance, event: ev.Answered) -> None:
    assert instance.request
    if event.approved:
        state.tree.outside = []
        if instance.node.kind == "approve":
            instance.began = state.seq  # As a proof, it vouches for the files as they are now.
        instance.tests_approved |= instance.request.about_tests
        state.grants.note_approval(instance, instance.request)


def _resolved(state: State, instance: Instance, event: ev.Resolved) -> None:
    if instance.waits_for("conflict"):
        instance.failure = None
    elif event.done:
        instance.result, instance.failure = state.effects.note_happened(instance), None
        state.large_outputs.new.append(instance)
    else:
        state.effects.note_did_not_happen(instance)


def _submitted(state: State, instance: Instance, event: ev.Submitted) -> None:
    instance.submitted = event.ref


def _sent(state: State, instance: Instance, event: ev.Sent) -> None:
    instance.messages += (event.text,)


def _handled(state: State, instance: Instance, event: ev.Handled) -> None:
    instance.handlers += (event.handler,)
    state.nodes[event.handler].handles += (instance.address,)


def _overruled(state: State, instance: Instance, event: ev.Overruled) -> None:
    instance.overruled = event
    # The person has judged the files as they are now. The gate's checks have not seen them.
    checked_at = state.history_at[instance.address][-1].began
    instance.began = checked_at if instance.node.check else state.seq


def _taken_over(state: State, instance: Instance, event: ev.TakenOver) -> None:
    instance.by_hand = event.by.name or "a person"
    instance.continues = event.continues
    if instance.launches and instance.launches[-1] in state.launches:
        state.launches_to_stop.add(instance.launches[-1])


def _ended(state: State, instance: Instance, event: ev.Ended) -> None:
    if instance.status == "pending":
        # A retried map or inner graph was skipped, so the children that it had kept are dropped.
        instances.drop_children(state, instance)
    instances.move(state, instance, event.status)
    state.claims.release(instance)
    instance.failure, instance.reason = event.failure, event.reason
    instance.cause, instance.tainted = event.cause, event.tainted
    instance.result = event.result or instance.result
    if event.result and event.result.ref:
        state.large_outputs.new.append(instance)
    instance.ended_at, instance.rendered = event.at, None
    state.effects.confirmed.discard(instance.address)
    if event.final and instance in state.tree.reproving:
        instances.end_reproof(state, instance)
    if not instance.begun:
        near = state.inside(instance.address)
        if instance.role == "node":
            near += [state.at(instance.frame, step) for step in instance.step.needs]
        instance.begun = any(other.begun for other in near)
    if event.status == "passed":
        state.signals.pop(instance.address, None)
        state.tree.waited |= instance.node.kind in ("ask", "wait")
    if instance.role == "candidate":
        state.agenda.extend(state.around(instance))
    elif event.status == "passed" and instance.result:
        for evidence in instance.result.evidence:
            if evidence.kind != "check":
                state.files[evidence.name] = (instance, evidence)
    instances.notify_dependents(state, instance, -1)
    if instance.role == "node":
        # The gate's other dependents have been waiting to hear whether its verdict is handled.
        for name in instance.node.on:
            gate = instance.frame.plan.steps[name]
            if gate.node.kind == "gate":
                later = gate.dependents + gate.waiters
                state.agenda.extend(state.at(instance.frame, step) for step in later)


_ON_NODE: dict[type[ev.NodeEvent], Callable[[State, Instance, Any], None]] = {
    ev.Ready: _ready,
    ev.Opened: _opened,
    ev.Started: launches.started,
    ev.Waiting: _waiting,
    ev.Answered: _answered,
    ev.Resolved: _resolved,
    ev.Submitted: _submitted,
    ev.Sent: _sent,
    ev.Handled: _handled,
    ev.Shortlisted: _shortlisted,
    ev.Picked: _picked,
    ev.Overruled: _overruled,
    ev.TakenOver: _taken_over,
    ev.Ended: _ended,
}
