"""The part of `apply` that takes note of a launch's start and of its result."""

from msgspec.structs import replace

from piton.graph.results import Changes, Result
from piton.graph.scopes import covers
from piton.kernel import events as ev
from piton.kernel import instances
from piton.kernel.state import Instance, Launch, State


def started(state: State, instance: Instance, event: ev.Started) -> None:
    instances.move(state, instance, "running")
    if event.task in ("work", "open"):
        if not instance.launches:
            state.instances_started += 1
            if state.tally["visited", instance.address] != instance.round:
                state.tally["visited", instance.address] = instance.round
                state.tally["visits", instance.address] += 1
        if instance.node.tier == "high":
            state.high_tier.add(instance.address)
        if state.paused:
            state.steps = max(state.steps - 1, 0)
        instance.failure, instance.apart, instance.scope = None, event.apart, event.scope
        instance.tests_approved = instance.unconfirmed = False
    unchecked = event.scope is None or event.task in ("confirm", "reconcile")
    state.tree.unscoped |= unchecked and not event.apart
    state.tree.cleaned |= instance.cleanup
    if event.task == "work" and instance.node.once:
        note_fired(state, instance, None)
    instance.begun, instance.began = True, state.seq
    instance.launches += (state.seq,)
    instance.started_at = instance.started_at or event.at
    state.launches[state.seq] = Launch(instance, event)
    instances.claim(state, instance, event)


def note_fired(state: State, instance: Instance, result: Result | None) -> None:
    state.fired.update(dict.fromkeys(instance.marks, result))
    state.fired_as[instance.address] = instance.alias


def finished(state: State, event: ev.Finished) -> None:
    launch = state.launches.pop(event.launch)
    instance, result = launch.instance, event.result
    state.doomed.discard(event.launch)
    _spend(state, launch, event)
    changes, instance.finished = result.changes, state.seq
    _note_tree(state, launch, result)
    # Work that was done apart has changed nothing until it is merged.
    if changes and event.task != "merge" and not (changes.unmerged and launch.event.apart):
        _note_changes(state, instance, launch.event.scope, changes, result.outcome == "passed")
    if event.task == "work" and instance.address in state.fired:
        note_fired(state, instance, result)
    if instance.retired:
        instances.release(state, instance)
        return

    state.dirty[instance.address] = None
    instance.losses += result.outcome == "lost"
    if event.task == "merge":
        _merged(state, instance, result)
    elif event.task == "confirm" and instance.result:
        # After a merge only the checks run again, and a handoff stays as it was recorded.
        kept = tuple(one for one in instance.result.evidence if one.kind == "handoff")
        instance.result = replace(instance.result, evidence=result.evidence + kept)
        instance.unconfirmed &= result.outcome not in ("passed", "failed")
        instance.failure = result.failure if result.outcome == "failed" else None
    elif event.task != "reconcile" and result.outcome != "unstarted":
        if event.task == "accept" and result.outcome in ("lost", "interrupted"):
            return
        _worked(state, instance, launch, event)


def _note_tree(state: State, launch: Launch, result: Result) -> None:
    tree, started, changes = state.tree, launch.event, result.changes
    tree.dirty = True
    proof = state.proves(launch.instance)
    tree.reproved &= proof or state.is_reproof(launch.instance)
    if started.apart:
        return
    if proof and result.tree:
        tree.note_proof(result.tree, unscoped=any(not state.proves(o) for o in state.at_work()))
    elif started.task == "merge":
        tree.unscoped |= result.outcome != "passed" and not (changes and changes.conflicts)
    elif started.task != "open":
        tree.unscoped |= not (changes and changes.after)


def _worked(state: State, instance: Instance, launch: Launch, event: ev.Finished) -> None:
    result = instance.result = event.result
    failure, provider = result.failure, launch.event.provider
    throttled = failure is not None and failure.kind == "quota"
    if result.outcome == "failed" and not throttled:
        instance.failure = failure
    if result.outcome in ("passed", "failed", "blocked") and not throttled:
        instance.messages = ()
    if event.task in ("work", "open") and (result.outcome != "failed" or throttled):
        instance.continues = event.launch
    if provider and failure and failure.kind == "auth":
        state.locked_out[provider] = failure
    if provider and result.outcome == "passed":
        del state.throttles[provider]


def _merged(state: State, instance: Instance, result: Result) -> None:
    assert instance.result and instance.result.changes
    changes = instance.result.changes
    if result.outcome == "passed":
        # A file that a person merged by hand is no longer the one that the node made.
        evidence = tuple(e for e in instance.result.evidence if e.name not in changes.conflicts)
        instance.result = replace(instance.result, evidence=evidence)
        combined = result.changes.combined if result.changes else ()
        changes = replace(changes, unmerged=None, combined=combined)
        instance.unconfirmed |= bool(combined or changes.conflicts)
        if instance.apart:
            _note_changes(state, instance, None, changes, True)
        changes = replace(changes, conflicts=())
    elif result.outcome == "failed":
        changes = replace(changes, conflicts=result.changes.conflicts if result.changes else ())
        instance.failure = result.failure
    instance.result = replace(instance.result, changes=changes)


def _spend(state: State, launch: Launch, event: ev.Finished) -> None:
    state.busy.add(launch.event.at, launch.event.at + event.result.duration)
    if not state.launches:
        state.busy.forget()
    instance, usage = launch.instance, event.result.usage
    if usage is None:
        unseen = event.result.outcome in ("passed", "lost")
        state.cost_known &= not (launch.event.provider and event.task == "work" and unseen)
        return
    state.tokens += usage.tokens
    instance.tokens += usage.tokens
    if usage.cost_usd is None:
        state.cost_known = False
    else:
        state.cost_usd += usage.cost_usd
        instance.cost_usd = (instance.cost_usd or 0.0) + usage.cost_usd


def _note_changes(
    state: State, instance: Instance, scope: tuple[str, ...] | None, changes: Changes, passed: bool
) -> None:
    instance.since = instance.since or changes.before or None
    if changes.files:
        state.tree.changed_at = state.seq
    if changes.after:
        state.tree.note_written(instance, changes, passed=passed)
    # A later writer's change to a file is the graph's own doing, not spoiled evidence.
    rewritten = changes.files
    if changes.unchecked and scope:
        rewritten = tuple(path for path in state.files if covers(scope, path))
    for path in rewritten:
        state.files.pop(path, None)
    if changes.after:
        known = state.strays.pop(instance.address, {})
        if changes.outside:
            state.strays[instance.address] = {
                path: known.get(path, changes.before) for path in changes.outside
            }
