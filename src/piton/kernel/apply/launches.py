"""The part of `apply` that takes note of a launch's start and of its result."""

from msgspec.structs import replace

from piton.graph.results import Changes, Result
from piton.graph.scopes import covers
from piton.kernel import events as ev
from piton.kernel.apply import instances
from piton.kernel.state import Instance, Launch, State


def started(state: State, instance: Instance, event: ev.Started) -> None:
    instances.move(state, instance, "running")
    if event.task in ("work", "open"):
        state.budget.note_start(instance)
        if not instance.launches and state.counters["visited", instance.address] != instance.round:
            state.counters["visited", instance.address] = instance.round
            state.counters["visits", instance.address] += 1
        if state.steps_left:
            state.steps_left -= 1
        instance.worked = state.seq
        instance.failure, instance.apart, instance.scope = None, event.apart, event.scope
        instance.tests_approved = instance.unconfirmed = False
        if instance.fallback != event.fallback:
            # One agent cannot continue another's conversation.
            instance.fallback, instance.continues = event.fallback, None
    unchecked = event.scope is None or event.task in ("confirm", "reconcile")
    # A `wait` may poll for hours, so a change in that time is taken to be someone else's.
    if unchecked and not event.apart and event.task != "poll":
        state.tree.unscoped.add(state.seq)
        if instance.node.traits.is_agent_work:
            state.tree.by_agents.add(state.seq)
    state.tree.cleaned |= instance.cleanup
    if event.task == "work" and instance.node.once:
        state.effects.note_work(instance, None, state.seq)
    instance.begun, instance.began = True, state.seq
    instance.launches += (state.seq,)
    instance.started_at = instance.started_at or event.at
    state.launches[state.seq] = Launch(instance, event)
    instances.claim(state, instance, event)


def finished(state: State, event: ev.Finished) -> None:
    launch = state.launches.pop(event.launch)
    instance, result = launch.instance, event.result
    state.launches_to_stop.discard(event.launch)
    state.budget.note_result(launch, event, others_running=bool(state.launches))
    changes, instance.finished = result.changes, state.seq
    if event.task != "poll":
        _note_tree(state, event.launch, launch, result)
    # Work that was done apart has changed nothing until it is merged.
    if changes and event.task != "merge" and not (changes.unmerged and launch.event.apart):
        _note_changes(state, instance, launch.event.scope, changes, result.outcome == "passed")
    if event.task == "work" and state.effects.has_started(instance):
        # A writer's checks ran after its own changes, so they saw the files as they are now.
        state.effects.note_work(instance, result, state.seq if instance.wrote else None)
    if instance.retired:
        state.claims.release(instance)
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


def _note_tree(state: State, number: int, launch: Launch, result: Result) -> None:
    tree, started = state.tree, launch.event
    tree.dirty = True
    proof = state.proves(launch.instance)
    if not (proof or state.is_reproof(launch.instance)):
        tree.note_progress()
    tree.note_launch_ended(number, started=result.outcome != "unstarted")
    if started.apart or result.outcome == "unstarted":
        return
    if proof and result.tree:
        others = {one.began for one in state.claims.at_work() if not state.proves(one)}
        tree.note_proof(result.tree, unscoped=others)
    elif _may_have_written_unseen(started.task, result):
        tree.unscoped.add(number)


def _may_have_written_unseen(task: ev.Task, result: Result) -> bool:
    changes = result.changes
    if task == "merge":
        return result.outcome != "passed" and not (changes and changes.conflicts)
    if task == "open" or (result.cached and changes is None):
        return False
    return not (changes and changes.after)


def _worked(state: State, instance: Instance, launch: Launch, event: ev.Finished) -> None:
    result = instance.result = event.result
    failure, provider = result.failure, launch.event.provider
    throttled = failure is not None and failure.kind == "quota"
    if result.outcome == "failed" and not throttled:
        instance.failure = failure
    if result.outcome in ("passed", "failed", "blocked") and not throttled:
        instance.messages = ()
        if launch.event.by_hand or result.outcome == "passed":
            instance.by_hand = None
    if event.task in ("work", "open") and (result.outcome != "failed" or throttled):
        instance.continues = event.launch
    if provider:
        state.providers.note_result(provider, result)
    if result.ref:
        state.large_outputs.new.append(instance)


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
        known = state.claims.strays.pop(instance.address, {})
        if changes.outside:
            state.claims.strays[instance.address] = {
                path: known.get(path, changes.before) for path in changes.outside
            }
