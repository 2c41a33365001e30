"""What follows from the result of a launch."""

from msgspec.structs import replace

from piton.graph.expressions import as_text
from piton.graph.results import Failure, Result, without_noise
from piton.graph.scopes import covers
from piton.kernel import events as ev
from piton.kernel.apply import describe
from piton.kernel.decision import Decision
from piton.kernel.flow import deliver, finish, proceed, settle_doubt, skip_work
from piton.kernel.state import Instance, Launch
from piton.kernel.state.claims import Claim
from piton.kernel.waits import poll_failed

MAX_LOSSES = 3
MAX_BACKOFF = 600.0
FIRST_QUOTA_WAIT = 2.0
NOT_HAPPENED = 10
PATHS_NAMED = 20
COMMAND_CHARS = 2000

_PITON = ev.Author("piton", "kernel")
_RECONCILE = ev.Author("reconcile", "command")


def take_result(decision: Decision, number: int, result: Result) -> None:
    state = decision.state
    launch = state.launches.get(number)
    if launch is None:
        return
    instance, started = launch.instance, launch.event
    if result.changes and result.changes.outside:
        result = _blame_changes(result, state.claims.held.get(instance))
    decision.emit(
        ev.Finished(
            started.node,
            started.take,
            launch=number,
            result=result,
            attempt=started.attempt,
            task=started.task,
            at=decision.now,
        )
    )
    if instance.retired:
        return
    if result.outcome in ("interrupted", "lost", "unstarted"):
        _interrupted(decision, launch, result)
    elif started.task == "reconcile":
        _reconciled(decision, instance, result)
    elif started.task == "poll" and result.outcome == "failed":
        poll_failed(decision, instance, result)
    elif result.outcome == "blocked":
        _blocked(decision, instance, started.task, result)
    elif result.outcome == "failed":
        _failed(decision, launch, result.failure or Failure("exit", "it failed"))
    else:
        deliver(decision, instance)


def recover(decision: Decision, instance: Instance, failure: Failure) -> None:
    """A failing node uses its attempts, then its repair, then its loop."""
    state, node = decision.state, instance.node
    if state.is_halted(instance) or failure.kind == "auth":
        finish(decision, instance, failure)
        return
    cap, used = state.limits.retries, state.counters["retries", instance.address]
    again = instance.attempt < node.attempts
    exhausted = cap is not None and used >= cap and (again or used > 0)
    escalates = instance.tries + 1 < node.listed_tries
    if again and node.uses_model and not escalates and is_repeat(failure, instance.failures):
        failure = replace(failure, message=f"{failure.message} (the same failure twice)")
    elif (
        again
        and not exhausted
        and (node.reconcile or not state.effects.may_have_happened(instance))
    ):
        delay = min(node.backoff * 2 ** min(instance.attempt - 1, 20), MAX_BACKOFF)
        not_before = decision.now + max(delay, node.backoff) if node.backoff else 0.0
        proceed(decision, instance, instance.attempt + 1, not_before)
        return
    if node.repair:
        if state.counters["repairs", instance.address] < node.repair.max:
            ran = f" (it runs: {as_text(node.body)[:COMMAND_CHARS]})" if node.kind == "run" else ""
            text = f'"{instance.address}"{ran} failed: {describe(failure)}'
            decision.wait(instance, ev.Request("repair", text))
            return
        exhausted = True
    finish(decision, instance, failure, reason="exhausted" if exhausted else None)


def _interrupted(decision: Decision, launch: Launch, result: Result) -> None:
    state, instance, task = decision.state, launch.instance, launch.event.task
    if result.outcome == "unstarted" and task == "work" and state.effects.has_started(instance):
        decision.resolve(instance, False, replace(_PITON, reason="no process was started"))
    uncertain = task == "work" and state.effects.may_have_happened(instance)
    if state.is_halted(instance):
        decision.end(instance, "cancelled")
    elif instance.losses >= MAX_LOSSES and not uncertain:
        lost = f"it was lost {MAX_LOSSES} times: its keeper, worker or machine keeps dying"
        finish(decision, instance, Failure("lost", lost))
    elif task in ("work", "open"):
        proceed(decision, instance)
    else:
        decision.ready(instance, task)


def _reconciled(decision: Decision, instance: Instance, result: Result) -> None:
    if result.exit_code == 0 and result.outcome == "passed":
        decision.resolve(instance, True, _RECONCILE)
        skip_work(decision, instance)
    elif result.exit_code == NOT_HAPPENED:
        decision.resolve(instance, False, _RECONCILE)
        if instance.failure:
            recover(decision, instance, instance.failure)
        else:
            proceed(decision, instance)
    elif decision.state.is_halted(instance):
        decision.end(instance, "cancelled")
    else:
        said = result.failure.message if result.failure else "it gave no answer"
        text = f"It may have had its effect, and its `reconcile` could not tell: {said}"
        decision.wait(instance, ev.Request("reconcile", text))


def _blocked(decision: Decision, instance: Instance, task: ev.Task, result: Result) -> None:
    if decision.state.is_halted(instance):
        decision.end(instance, "cancelled")
    elif task == "open":
        decision.wait(instance, ev.Request("turn"))
    else:
        decision.wait(instance, ev.Request("question", result.question or ""))


def _failed(decision: Decision, launch: Launch, failure: Failure) -> None:
    state, instance, task = decision.state, launch.instance, launch.event.task
    halted = state.is_halted(instance)
    if failure.kind == "quota" and launch.event.provider:
        _throttle(decision, instance, launch.event.provider, failure)
    elif failure.kind == "conflict" and not halted:
        decision.wait(instance, ev.Request("conflict", failure.message))
    elif task in ("merge", "confirm"):
        finish(decision, instance, failure)
    elif failure.kind == "timeout" and state.effects.may_have_happened(instance) and not halted:
        settle_doubt(decision, instance)
    else:
        if failure.kind == "auth":
            _clear_if_unspent(decision, instance)
        elif task == "work" and state.effects.has_started(instance) and _never_ran(instance.result):
            decision.resolve(instance, False, replace(_PITON, reason="it could not be started"))
        recover(decision, instance, failure)


def _never_ran(result: Result | None) -> bool:
    """Whether a launch failed before its work began, as with a missing secret or program."""
    if not (result and result.failure and result.failure.kind == "start"):
        return False
    # A check that cannot start has the same class, but by then the work has left one of these.
    traces = (result.exit_code, result.output, result.ref, result.usage)
    return all(trace is None for trace in traces) and not result.evidence


def _throttle(decision: Decision, instance: Instance, provider: str, failure: Failure) -> None:
    """Wait for a provider's quota, using no attempt. With no reset time, the wait doubles."""
    state = decision.state
    if not state.providers.is_throttled(provider, decision.now) or failure.retry_at:
        guess = FIRST_QUOTA_WAIT * 2 ** min(state.providers.throttles[provider], 11)
        until = failure.retry_at or 0.0
        until = until if until > decision.now else decision.now + guess
        decision.emit(ev.Throttled(provider, until, at=decision.now))
    _clear_if_unspent(decision, instance)
    proceed(decision, instance)


def _clear_if_unspent(decision: Decision, instance: Instance) -> None:
    """An agent whose provider refused its very first call has had no effect."""
    if decision.state.effects.has_started(instance) and not instance.tokens:
        decision.resolve(instance, False, replace(_PITON, reason="its provider refused it"))


def is_repeat(failure: Failure, earlier: tuple[Failure, ...]) -> bool:
    """Whether an agent has failed in this way before, with the same patch and failing tests."""

    def signature(one: Failure) -> tuple[str, str, str]:
        return one.kind, without_noise(describe(one)), one.progress

    return signature(failure) in map(signature, earlier)


def _blame_changes(result: Result, claim: Claim | None) -> Result:
    """Decide whose the changes outside a node's scope are, and fail it for its own."""
    changes = result.changes
    assert changes
    beside = claim.beside if claim and not claim.apart else set()
    unclaimed = tuple(
        path
        for path in changes.outside
        if path.startswith("../") or not any(paths and covers(paths, path) for paths in beside)
    )
    # What an earlier attempt left outside the scope is this node's, whoever works beside it now.
    own = tuple(
        path
        for path in changes.outside
        if (claim and path in claim.strays) or (path in unclaimed and None not in beside)
    )
    unattributed = changes.unattributed + tuple(path for path in unclaimed if path not in own)
    result = replace(result, changes=replace(changes, outside=own, unattributed=unattributed))
    named = result.failure is not None and result.failure.kind == "scope"
    if not own or named or result.outcome not in ("passed", "failed"):
        return result
    paths = ", ".join(own[:PATHS_NAMED]) + (", ..." if len(own) > PATHS_NAMED else "")
    what = "outside its `writes`" if claim and claim.scope else "although it may only read"
    advice = "Undo that, add them to `writes`, or have git ignore them."
    if claim and claim.apart and changes.unmerged:
        advice = f"Nothing of it reached the workspace; `git show {changes.unmerged}` has its work."
    message = f"it changed files {what}: {paths}. {advice}"
    if result.failure:
        message += f"\nIt also failed: {result.failure.message}"
    failure = replace(result.failure or Failure("scope", ""), kind="scope", message=message)
    return replace(result, outcome="failed", failure=failure, verdict=None)
