"""A person steps into a run: to send work back, to overrule a gate, or to do an agent's work."""

from collections.abc import Iterable

from msgspec.structs import replace

from piton.errors import Refused
from piton.graph.plan import Step, descends
from piton.kernel import commands as cmd
from piton.kernel import events as ev
from piton.kernel.decision import Decision
from piton.kernel.flow import finish, first_task
from piton.kernel.loops import latest_review
from piton.kernel.rerun import RerunPlan
from piton.kernel.retire import Retirement
from piton.kernel.state import Frame, Instance, State

_NOT_ACCEPTED = ("revise", "reject", "blocked")


def revise(decision: Decision, verb: cmd.Revise) -> None:
    """Start a new round from the nearest agents, with a person's comment."""
    state = decision.state
    if not verb.comment.strip():
        raise Refused("the comment is empty. Say what should change.")
    subject = subject_of_revise(state, verb.node)
    targets = [_maker(state, name) for name in verb.to] or makers_behind(state, subject)
    if not targets:
        where = f'before "{subject.address}"' if subject else "in this run"
        raise Refused(
            f"no agent or turn has done work {where}, so nobody can act on a comment. "
            "Edit the files or the graph yourself, or use `piton deny`."
        )
    retirement, retired = _retire(state, [*targets, *filter(None, [subject])])
    decision.emit(
        ev.Retired(
            "revise",
            tuple(one.address for one in retired),
            retirement.partly(retired),
            body=tuple(
                one.address for one in retired if one.status not in ("skipped", "cancelled")
            ),
            feedback=latest_review(state, retired),
            by=verb.by,
            targets=tuple(one.address for one in targets),
            comment=verb.comment,
            at=decision.now,
        )
    )


def subject_of_revise(state: State, name: str | None) -> Instance | None:
    """The open approval or the gate that a `revise` answers. None for a complete run."""
    if name is not None:
        subject = state.find(name)
        if not (_is_open_to_comment(subject) or subject.status in ("passed", "failed")):
            raise Refused(
                f'"{name}" is {subject.status}, so it has no work to send back. '
                "Name an open approval, or a gate that has given its verdict."
            )
        return subject
    found = [one for one in state.waiting.values() if _is_open_to_comment(one)]
    found = found or [one for one in state.nodes.values() if may_be_overruled(one)]
    if len(found) > 1:
        names = ", ".join(one.address for one in found[:10])
        raise Refused(f"several nodes could be meant: {names}. Name one.")
    if not found and not (state.settled and state.settled.state == "COMPLETE"):
        raise Refused(
            "no approval is open, no gate has refused the work, and the run is not complete. "
            "Name the node whose work should change, or use `piton send` for a running agent."
        )
    return found[0] if found else None


def makers_behind(state: State, subject: Instance | None) -> list[Instance]:
    """The nearest agents and turns before an instance, or before the end of the run."""
    if subject is None:
        return _nearest_makers(state, state.root, _last_steps(state.root))
    if own := _makers_in(state, subject):
        return own
    for one in (subject, *state.around(subject)):
        if one.role == "node" and (found := _nearest_makers(state, one.frame, one.step.needs)):
            return found
    return []


def may_be_overruled(gate: Instance) -> bool:
    """Whether it is a gate that stands in the way by its verdict, and not by a failed check."""
    if gate.node.kind != "gate" or gate.is_map or gate.verdict not in _NOT_ACCEPTED:
        return False
    by_verdict = gate.status == "failed" and gate.failure and gate.failure.kind == "rejected"
    return bool(by_verdict) or gate.waits_for("verdict")


def overrule(decision: Decision, named: Instance, by: ev.Author) -> None:
    """Pass a gate on a person's word. For a map of gates, pass each item that did not accept."""
    state = decision.state
    items = [one for one in state.inside(named.address) if one.failing] if named.is_map else []
    gates = items or [named]
    for gate in gates:
        if not may_be_overruled(gate):
            why = f"failed ({gate.failure.kind})" if gate.failure else f"is {gate.status}"
            raise Refused(
                f'"{gate.address}" {why}. Only a verdict can be overruled, never a failed check. '
                "`piton retry` runs a failed node again."
            )
    if not by.reason.strip():
        raise Refused("say why the gate is wrong, with --reason. The report will show it.")
    retirement, retired = _retire(state, gates)
    for holder in (named, *state.around(named)):
        for one in retired:
            earlier = one.frame is holder.frame and one.step is not holder.step
            if earlier and descends(holder.step, one.step):
                raise Refused(
                    f'clean-up has undone "{one.address}", which came before the gate. '
                    "`piton retry` runs both again."
                )
    nodes = tuple(one.address for one in retired)
    decision.emit(ev.Retired("overrule", nodes, retirement.partly(retired), by=by, at=decision.now))
    for old in gates:
        assert old.result and old.verdict
        gate = state.nodes[old.address]
        decision.emit(
            ev.Overruled(gate.address, gate.take, verdict=old.verdict, by=by, at=decision.now)
        )
        accepted = replace(old.result, verdict="accept", usage=None)
        if isinstance(accepted.output, dict):
            accepted = replace(accepted, output=accepted.output | {"verdict": "accept"})
        finish(decision, gate, None, result=accepted)


def take_over(decision: Decision, verb: cmd.TakeOver) -> None:
    """Have a person do the next attempt of an agent node. A node that has ended runs again."""
    state = decision.state
    instance = state.find(verb.node)
    _require_takeable(state, instance)
    last = instance.worked
    if instance.status in ("passed", "failed", "cancelled"):
        RerunPlan(state, cmd.Rerun(rewind=(verb.node,), by=replace(verb.by, reason=""))).carry_out(
            decision
        )
        instance = state.nodes[verb.node]
    decision.emit(
        ev.TakenOver(instance.address, instance.take, by=verb.by, continues=last, at=decision.now)
    )
    if instance.waits_for("question") or instance.status == "ready":
        decision.ready(instance, first_task(state, instance))


def _require_takeable(state: State, instance: Instance) -> None:
    node, name = instance.node, instance.address
    if node.kind != "agent" or state.is_turn(instance):
        raise Refused(f'"{name}" is not run by an agent program, so there is nothing to take over.')
    if instance.is_map or instance.has_candidates:
        raise Refused(f'"{name}" is several agents. Name one of them, as in {name}[...].')
    if node.queue or state.options.queue:
        raise Refused(f'"{name}" runs on a remote worker, where you cannot join it.')
    if instance.by_hand and instance.status == "running":
        raise Refused(f'{instance.by_hand} has already taken "{name}" over.')
    working = instance.status in ("ready", "running") and instance.task == "work"
    ended = instance.status in ("passed", "failed", "cancelled") and instance.role != "candidate"
    if not (working or ended or instance.waits_for("question")):
        raise Refused(f'"{name}" is {instance.status} and not at work. See `piton status`.')


def _is_open_to_comment(instance: Instance) -> bool:
    return instance.waits_for("approval", "verdict")


def _retire(state: State, first: list[Instance]) -> tuple[Retirement, dict[Instance, str]]:
    """`first`, what follows from them, and whatever a halt has cancelled."""
    retirement = Retirement(state)
    for one in first:
        retirement.add(one, "a person sent it back")
    for one in state.nodes.values() if state.halt else ():
        if one.status == "cancelled" and one.role in ("node", "item"):
            retirement.add(one, "it was cancelled", partly=one.is_container)
    retired = retirement.close()
    for launch in state.launches.values():
        one = launch.instance
        if one.node.once and not one.retired and retirement.replaces(one):
            raise Refused(
                f'"{one.address}" is running, and it is not safe to stop. Wait until it ends.'
            )
    return retirement, retired


def _maker(state: State, name: str) -> Instance:
    instance = state.find(name)
    if instance.role not in ("node", "item") or not _makers_in(state, instance):
        raise Refused(f"--to {name}: that is no agent or turn that has done its work.")
    return instance


def _makers_in(state: State, instance: Instance) -> list[Instance]:
    """The instance itself if it is an agent or turn, or the last ones in its inner graph."""
    about_tests = instance.request is not None and instance.request.about_tests
    if instance.status not in ("passed", "failed") and not about_tests:
        return []
    if instance.node.traits.is_agent_work:
        return [instance]
    holders = (instance, *state.inside(instance.address))
    frames = (state.frames[one.address] for one in holders if one.address in state.frames)
    return [one for frame in frames for one in _nearest_makers(state, frame, _last_steps(frame))]


def _nearest_makers(state: State, frame: Frame, steps: Iterable[Step]) -> list[Instance]:
    found: dict[Step, list[Instance]] = {}
    todo = list(steps)
    seen = set(todo)
    for step in todo:
        if makers := _makers_in(state, state.at(frame, step)):
            found[step] = makers
        else:
            todo += [need for need in step.needs if need not in seen]
            seen.update(step.needs)
    # A review may need both a plan and the work built on it. Only the work is nearest.
    nearest = (s for s in found if not any(descends(o, s) for o in found if o is not s))
    return [one for step in nearest for one in found[step]]


def _last_steps(frame: Frame) -> list[Step]:
    return [step for step in frame.plan.steps.values() if not step.dependents]
