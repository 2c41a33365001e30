"""How a run stands once nothing more can happen in it."""

from piton.graph.expressions import ExpressionError
from piton.kernel import events as ev
from piton.kernel.containers import outputs_of, unverified
from piton.kernel.proofs import stale_proofs
from piton.kernel.schedule import is_closed, is_wanted, next_ready
from piton.kernel.state import Instance, State

# When a run waits for several things, it is named after the first of these.
_WAITS: tuple[ev.WaitReason, ...] = ("conflict", "reconcile", "verdict", "question", "turn")
_KEEPS_CHANGING = (
    "the files changed after they were verified, and again after they were verified once more. "
    "Stop what is changing them, or have git ignore those files"
)


def settled_state(state: State, now: float) -> ev.Settled | None:
    """None while something runs, can start, or will be able to without anybody's help."""
    if state.launches or any(not state.waits_for_proof(one) for one in state.tree.asking):
        return None
    timers = [one for one in state.waiting.values() if one.waits_for("time")]
    if state.counts["ready"] or timers:
        if next_ready(state, now) is not None:
            return None
        ticking = any(is_wanted(state, one) for one in timers)
        if blocked := _held(state, now, ticking=ticking):
            return ev.Settled("BLOCKED", *blocked, at=now)
        if ticking or wake_at(state, now) is not None:
            return None
    if state.waiting or state.counts["ready"]:
        return _parked(state, now)
    return _ended(state, now)


def wake_at(state: State, now: float) -> float | None:
    """When the passing of time alone will let an instance start."""
    times = [state.queue.next_timer()] if state.counts["ready"] else []
    for kind, what in state.queue.lanes():
        if kind in ("quota", "backoff"):
            times.append(state.providers.throttled[what] if kind == "quota" else what)
    return min((time for time in times if time is not None and time > now), default=None)


def failing_nodes(state: State) -> list[Instance]:
    """The top-level instances that fail the run, in the order in which they ended."""
    if not state.counts["failed"] and not state.counts["cancelled"]:
        return []
    failing = [i for i in state.nodes.values() if i.parent is None and i.failing]
    return sorted(failing, key=lambda i: (i.status != "failed", i.ended_at))


def _held(state: State, now: float, *, ticking: bool) -> tuple[str, str] | None:
    """The reason and detail if ready work cannot start. `ticking`: a `wait` will end by itself."""
    lanes = {
        kind: what for kind, what in state.queue.lanes() if is_closed(state, (kind, what), now)
    }
    soon = wake_at(state, now)
    if "brief" in lanes:
        return "brief", "the graph demands a brief, and it has none that is ready"
    if is_closed(state, ("paused", None), now):
        return "paused", "it was paused"
    if "budget" in lanes:
        name = lanes["budget"]
        cap = getattr(state.limits, name)
        amount = {"time": "{:g}s", "cost_usd": "${:g}"}.get(name, "{:,.0f}").format
        spent = amount(round(state.budget.used()[name], 1 if name == "time" else 4))
        return "budget", f"limits.{name} is {amount(cap)}, and {spent} is spent"
    if "quota" in lanes and soon is not None and soon - now > state.config.quota_wait:
        return (
            "quota",
            f"{lanes['quota']} is over its quota for {(soon - now) / 60:.0f} more minutes",
        )
    asking = any(not one.waits_for("repair", "time") for one in state.waiting.values())
    if state.options.until and soon is None and not (asking or ticking):
        failed = "".join(f', and "{one.address}" failed' for one in failing_nodes(state)[:1])
        return "paused", f'it was run until "{state.options.until}"{failed}'
    return None


def _parked(state: State, now: float) -> ev.Settled:
    first = {}
    for instance in reversed(state.waiting.values()):
        if instance.request:
            first[instance.request.reason] = instance.address
    for reason in _WAITS:
        if reason in first:
            return ev.Settled("BLOCKED", reason, f'"{first[reason]}" is waiting', at=now)
    if "approval" in first:
        return ev.Settled("NEEDS_APPROVAL", None, f'"{first["approval"]}" is waiting', at=now)
    if "signal" in first:
        return ev.Settled("BLOCKED", "signal", f'"{first["signal"]}" is waiting', at=now)
    raise AssertionError("instances are ready or under repair, but nothing holds them up")


def _ended(state: State, now: float) -> ev.Settled:
    failing = failing_nodes(state)
    if state.halt == "unproven" and not any(one.status == "failed" for one in failing):
        return ev.Settled("FAILED", "unproven", _why_unproven(state), at=now)
    if state.halt == "cancelled" or (failing and failing[0].status == "cancelled"):
        return ev.Settled("FAILED", "cancelled", "it was cancelled", at=now)
    if failing:
        first = failing[0]
        detail = f'"{first.address}" failed: {first.failure.message if first.failure else ""}'
        if first.verdict == "blocked" and first.node.kind == "gate":
            return ev.Settled("BLOCKED", "verdict", detail, at=now)
        return ev.Settled("FAILED", first.reason or "node_failed", detail, at=now)
    if state.counts["pending"] or state.counts["running"]:
        raise AssertionError("instances are left over, but nothing holds them up")
    if only := state.created.only:
        if not stale_proofs(state):
            return _ended_partial(state, only, now)
    elif problem := unverified(state, state.root):
        return ev.Settled("FAILED", "unproven", problem, at=now)
    if stale_proofs(state):
        return ev.Settled("FAILED", "unproven", _why_unproven(state), at=now)
    try:
        outputs = outputs_of(state, state.root) if state.root.plan.graph.outputs else None
    except ExpressionError as error:
        return ev.Settled("FAILED", "node_failed", f"outputs: {error}", at=now)
    return ev.Settled("COMPLETE", outputs=outputs, at=now)


def _ended_partial(state: State, only: tuple[str, ...], now: float) -> ev.Settled:
    """A target may have been skipped, as by its `if`. A proof among the targets must have run."""
    plan = state.root.plan
    verify = plan.steps.get(plan.graph.verify or "")
    wanted = any(verify in plan.leading_to(name) for name in only)
    if wanted and (problem := unverified(state, state.root)):
        return ev.Settled("FAILED", "unproven", problem, at=now)
    if skipped := [name for name in only if state.nodes[name].status == "skipped"]:
        detail = f"of the nodes that --only names, these were skipped: {', '.join(skipped)}"
    else:
        detail = f"only {', '.join(only)} ran"
    return ev.Settled("COMPLETE", "partial", detail, at=now)


def _why_unproven(state: State) -> str:
    for proof in stale_proofs(state):
        for one in filter(state.effects.has_started, (proof, *state.within(proof))):
            return (
                f'the files changed after "{one.address}" verified them, and it is a `once` node. '
                f"If it may run again: piton resolve {state.created.run} {one.address} --redo"
            )
    return _KEEPS_CHANGING
