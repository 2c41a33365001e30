"""Decisions that people and their agents make about a run."""

from heapq import heappop

from msgspec.structs import asdict, replace

from piton.errors import NotFound, Refused, did_you_mean
from piton.graph.model import Limits
from piton.graph.results import Failure, Result
from piton.kernel import commands as cmd
from piton.kernel import events as ev
from piton.kernel import interventions, waits
from piton.kernel.approvals import TESTS, grants
from piton.kernel.decision import Decision
from piton.kernel.flow import deliver, finish, first_task, proceed, skip_work
from piton.kernel.rerun import RerunPlan
from piton.kernel.state import Instance, State
from piton.kernel.state.effects import effect_names

_FOR_PEOPLE = {
    cmd.Answer: "approve",
    cmd.Resolve: "resolve",
    cmd.Allow: "grant --allow",
    cmd.Limit: "raise a limit",
    cmd.Revise: "send work back with a comment",
    cmd.TakeOver: "take a node over",
}


def carry_out(decision: Decision, verb: cmd.Verb) -> None:
    state, by, now = decision.state, verb.by, decision.now
    denying = isinstance(verb, cmd.Answer) and not verb.approved
    if type(verb) in _FOR_PEOPLE and not denying:
        _require_person(by, _FOR_PEOPLE[type(verb)])
    answers = isinstance(verb, cmd.Answer | cmd.Resolve | cmd.Submit | cmd.Send | cmd.Revise)
    if answers and (digest := getattr(verb, "digest", None)) is not None:
        name = getattr(verb, "node", None)
        subject = state.find(name) if name else interventions.subject_of_revise(state, None)
        if subject is None:
            raise Refused(f"request {digest} is no longer open: the run is complete.")
        require_current(subject, digest)
    match verb:
        case cmd.Rerun():
            RerunPlan(state, verb).carry_out(decision)
        case cmd.Move():
            decision.emit(ev.Moved(verb.workspace, verb.machine, verb.home, by, at=now))
        case cmd.Limit():
            decision.emit(ev.Limited(_limits(state.limits, verb.limits), by, at=now))
        case cmd.Allow():
            decision.emit(ev.Allowed(grants(state, verb.nodes), by, at=now))
            _start_allowed(decision)
        case cmd.Resolve():
            _resolve(decision, verb)
        case cmd.Revise():
            interventions.revise(decision, verb)
        case cmd.TakeOver():
            interventions.take_over(decision, verb)
        case cmd.Answer() if verb.approved and state.find(verb.node).node.kind == "gate":
            interventions.overrule(decision, state.find(verb.node), by)
        case _:
            _apply_to_open_run(decision, verb)


def _require_person(by: ev.Author, action: str) -> None:
    if not by.person:
        raise Refused(
            f"only a person may {action}, and this came from {by.channel}. "
            "Ask the user to do it from their own terminal."
        )


def pass_deadlines(decision: Decision) -> bool:
    """End each wait whose time has come. False if there was none."""
    state, before = decision.state, len(decision.events)
    while state.deadlines and state.deadlines[0][0] <= decision.now:
        deadline, address = heappop(state.deadlines)
        instance = state.waiting.get(address)
        if instance and instance.request and instance.request.deadline == deadline:
            if instance.waits_for("approval"):
                answer(decision, instance, False, waits.TIMEOUT)
            else:
                waits.deadline_passed(decision, instance)
    return len(decision.events) > before


def answer(decision: Decision, instance: Instance, approved: bool, by: ev.Author) -> None:
    assert instance.request
    digest, about_tests = instance.request.digest, instance.request.about_tests
    decision.emit(
        ev.Answered(
            instance.address,
            instance.take,
            approved=approved,
            digest=digest,
            by=by,
            at=decision.now,
        )
    )
    result = None
    if instance.node.kind == "approve":
        output = {"approved": approved, "by": by.name, "reason": by.reason}
        result = Result("passed" if approved else "failed", output=output)
    if not approved:
        why = f": {by.reason}" if by.reason else ""
        denial = Failure("denied", f"denied by {by.name or 'a person'}{why}")
        finish(decision, instance, denial, result=result)
    elif result:
        finish(decision, instance, None, result=result)
    elif about_tests:
        deliver(decision, instance)
    else:
        proceed(decision, instance)


def _apply_to_open_run(decision: Decision, verb: cmd.Verb) -> None:
    """The verbs that need a run that has not ended."""
    state, by, now = decision.state, verb.by, decision.now
    run = state.created.run
    if isinstance(verb, cmd.Answer | cmd.Submit):
        state.find(verb.node)
    if state.ended:
        assert state.settled
        raise Refused(
            f"run {run} has ended ({state.settled.state}). "
            "`piton retry`, `piton rewind` or `piton amend` opens it again."
        )
    match verb:
        case cmd.Resume():
            if verb.until is not None and verb.until not in state.root.plan.steps:
                hint = did_you_mean(verb.until, state.root.plan.steps)
                raise NotFound(f"--until {verb.until}: the graph has no such top-level node.{hint}")
            decision.emit(ev.Resumed(**asdict(verb), at=now))
        case cmd.Pause():
            if state.steps_left == 0:
                raise Refused(f"run {run} is already paused. `piton resume {run}` continues it.")
            decision.emit(ev.Paused(by, at=now))
        case cmd.Step():
            if state.options.until:
                decision.emit(replace(state.options, until=None, by=by, at=now))
            decision.emit(ev.Paused(by, steps=1, at=now))
        case cmd.Cancel():
            if state.halt != "cancelled":
                decision.halt("cancelled", by)
        case cmd.Agree():
            decision.emit(ev.Briefed(verb.brief, by, at=now))
        case cmd.Answer():
            answer(decision, _open_approval(state, verb, now), verb.approved, by)
        case cmd.Submit():
            instance = waiting_for(state, verb.node, "turn")
            decision.emit(ev.Submitted(verb.node, instance.take, ref=verb.ref, by=by, at=now))
            decision.ready(instance, "accept")
        case cmd.Send() if waits.takes_signal(state, verb.node):
            waits.signal(decision, verb)
        case cmd.Send():
            _send(decision, state.find(verb.node), verb)


def waiting_for(state: State, address: str, *reasons: ev.WaitReason) -> Instance:
    instance = state.find(address)
    if instance.waits_for(*reasons):
        return instance
    now = f"waits for: {instance.request.reason}" if instance.request else f"is {instance.status}"
    others = ", ".join([a for a, one in state.waiting.items() if one.waits_for(*reasons)][:10])
    hint = f"Did you mean {others}?" if others else "`piton next` lists what is open."
    raise Refused(f'"{address}" has no open {" or ".join(reasons)} request. It {now}. {hint}')


def require_current(instance: Instance, digest: str) -> None:
    """Refuse an answer to any request but the one that is open."""
    request, name = instance.request, instance.address
    if request is None and digest and digest != instance.failure_digest:
        raise Refused(
            f'request {digest} of "{name}" is no longer open: that node is {instance.status}. '
            "`piton next` shows what is open."
        )
    if request and request.digest != digest:
        raise Refused(
            f'what "{name}" asks has changed since request {digest}. '
            f"Read the new request, {request.digest}, with `piton next`, and answer that."
        )


def _open_approval(state: State, verb: cmd.Answer, now: float) -> Instance:
    instance = waiting_for(state, verb.node, "approval")
    request = instance.request
    assert request
    if request.deadline is not None and request.deadline <= now:
        raise Refused(
            f'the time to answer "{verb.node}" has run out, which denies it. '
            "Resume the run, then `piton retry` asks again."
        )
    return instance


def _start_allowed(decision: Decision) -> None:
    for instance in list(decision.state.waiting.values()):
        request, allowed = instance.request, decision.state.grants.allowed
        if request and request.about_tests:
            if TESTS in allowed:
                deliver(decision, instance)
        elif request and request.reason == "approval" and instance.path in allowed:
            proceed(decision, instance)


def _resolve(decision: Decision, verb: cmd.Resolve) -> None:
    state = decision.state
    instance = state.find(verb.node)
    replaced = (state.launches[number].instance for number in state.launches_to_stop)
    names = set(effect_names(instance))
    lingers = any(one.retired and names.intersection(effect_names(one)) for one in replaced)
    if lingers and not verb.regardless:
        raise Refused(
            f'the earlier process of "{verb.node}" is still being stopped, so it may yet have its '
            "effect. Wait for that, with `piton resume` if no runner lives, and look again."
        )
    if instance.status in ("failed", "cancelled", "passed") and state.effects.may_have_happened(
        instance
    ):
        # It has ended, so this is a retry that is told what became of the effect.
        if verb.done and instance.status == "passed":
            raise Refused(f'"{verb.node}" has already passed. Nothing is in doubt.')
        RerunPlan(state, cmd.Rerun(rewind=(verb.node,), required=True, by=verb.by)).carry_out(
            decision
        )
        decision.resolve(state.nodes[verb.node], verb.done, verb.by)
        return
    instance = waiting_for(state, verb.node, "reconcile", "conflict")
    conflict = instance.waits_for("conflict")
    decision.resolve(instance, verb.done, verb.by)
    if not verb.done and instance.has_candidates:
        RerunPlan(state, cmd.Rerun(rewind=(verb.node,))).carry_out(decision)
    elif not verb.done:
        proceed(decision, instance)
    elif conflict:
        # The paths in conflict are settled. The rest of its work has still to arrive.
        decision.ready(instance, "merge")
    else:
        skip_work(decision, instance)


def _send(decision: Decision, instance: Instance, verb: cmd.Send) -> None:
    steering = instance.status == "running" and instance.task == "work" and instance.node.uses_model
    if not steering or instance.is_map or instance.by_hand:
        waiting_for(decision.state, verb.node, "question", "verdict")
    if instance.node.kind == "ask":
        _require_person(verb.by, "answer an `ask`")
        waits.answer(decision, instance, verb)
        return
    decision.emit(ev.Sent(verb.node, instance.take, text=verb.text, by=verb.by, at=decision.now))
    if not steering:
        # It carries on where it stopped, which is no repeat even for a `once` node.
        decision.ready(instance, first_task(decision.state, instance))


def _limits(limits: Limits, edits: dict[str, float]) -> Limits:
    known = Limits.__struct_fields__
    for name, value in edits.items():
        if name not in known:
            raise NotFound(f'there is no limit "{name}". The limits are {", ".join(known)}.')
        whole = name in ("cost_usd", "time") or float(value).is_integer()
        if not (0 <= value < float("inf") and whole):
            raise Refused(f"limits.{name} cannot be {value:g}. Give a count or amount, 0 or more.")
    typed = {n: v if n in ("cost_usd", "time") else int(v) for n, v in edits.items()}
    return replace(limits, **typed)
