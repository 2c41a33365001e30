"""Which ready instance starts next, and what holds the others up."""

from piton.graph.expressions import ExpressionError
from piton.graph.model import Limits
from piton.graph.results import Failure
from piton.graph.scopes import overlap
from piton.kernel import candidates
from piton.kernel import events as ev
from piton.kernel.advance import advance
from piton.kernel.approvals import needs_approval, request_for
from piton.kernel.containers import enter
from piton.kernel.decision import Decision
from piton.kernel.expression_values import rendered
from piton.kernel.flow import fail_on_expression, finish, settle_doubt
from piton.kernel.proofs import (
    is_compared,
    open_requests,
    prove_again,
    spoiled_before,
    stale_before,
)
from piton.kernel.state import ENDED, Instance, State
from piton.kernel.state.claims import HANDED, LOCK, RISKY
from piton.kernel.state.ready_queue import Lane

# These finish work that has already been done, so no pause or budget holds them up.
_FOLLOW_UPS = ("merge", "accept", "confirm")
_NO_LIMITS = Limits()


def fill(decision: Decision) -> None:
    """Start all that can start."""
    state = decision.state
    while state.counts["ready"] and not state.launches_to_stop:
        polls = sum(one.status == "running" for one in state.polling)
        full = len(state.launches) - polls >= state.jobs
        instance = None if full and not state.polling else next_ready(state, decision.now)
        if instance is None or (full and instance.task != "poll"):
            return
        if state.tree.watched and instance.task in ("work", "open"):
            if _relies_on_files(state, instance) and not is_compared(state):
                return
            if prove_again(decision, _proofs_to_repeat(state, instance)):
                continue
        try:
            start(decision, instance)
        except ExpressionError as error:
            fail_on_expression(decision, instance, error)
        advance(decision)
        open_requests(decision)


def _relies_on_files(state: State, instance: Instance) -> bool:
    """Whether the files must be compared just before an instance starts."""
    tree = state.tree
    if tree.waited or needs_approval(state, instance) or _begins_clean_up(state, instance):
        return True
    if tree.cleaned and not instance.cleanup:
        return True  # What clean-up leaves is excused, and what this node makes is not.
    if state.proves(instance):
        # Beside another proof, a comparison would take that one's by-products for a change.
        return not any(map(state.proves, state.claims.at_work()))
    # Once a command without `writes` has started, an earlier edit would pass for its work.
    return instance.node.scope is None and not tree.unscoped


def _begins_clean_up(state: State, instance: Instance) -> bool:
    """Clean-up may remove what `verify` needs, so that is the last chance to repeat it.

    Beside a node that is still changing files, a repeat would be stale at once.
    """
    if not instance.cleanup or state.tree.cleaned or any(state.claims.at_work()):
        return False
    return any(state.proofs_before(instance))


def _proofs_to_repeat(state: State, instance: Instance) -> list[Instance]:
    if needs_approval(state, instance) or _begins_clean_up(state, instance):
        return stale_before(state, [instance])
    return spoiled_before(state, instance)


def next_ready(state: State, now: float) -> Instance | None:
    return state.queue.first(
        now,
        lambda instance: instance.retired or instance.status != "ready" or instance.task == "ask",
        lambda instance: _held_by(state, instance, now),
        lambda lane: not is_closed(state, lane, now),
    )


def start(decision: Decision, instance: Instance) -> None:
    """Raises ExpressionError."""
    state, task = decision.state, instance.task
    if task not in _FOLLOW_UPS and not instance.cleanup and state.repeated_proofs(instance):
        decision.end(instance, "cancelled")
        return
    if task == "enter" and not request_for(state, instance, decision.now):
        (candidates.begin if instance.has_candidates else enter)(decision, instance)
        return
    in_doubt = (
        task in ("work", "open")
        and state.effects.all_in_doubt
        and state.effects.may_have_happened(instance)
    )
    # An amendment may have taken the `reconcile` command away since the instance became ready.
    if in_doubt or (task == "reconcile" and not instance.node.reconcile):
        settle_doubt(decision, instance)
        return
    # What was approved may have changed, or become void, while the instance waited for a slot.
    if task in ("work", "open", "enter") and (
        request := request_for(state, instance, decision.now)
    ):
        decision.wait(instance, request)
        return
    node = rendered(state, instance)
    provider, fallback = _provider(state, instance, decision.now)
    if provider in state.providers.locked_out:
        refusal = state.providers.locked_out[provider].message
        finish(
            decision, instance, Failure("auth", f"not started, since {provider} said: {refusal}")
        )
        return
    graph = state.root.plan.graph
    queue = (node.queue or state.options.queue) if task == "work" else None
    isolated = graph.isolation == "node" or instance.role == "candidate"
    decision.emit(
        ev.Started(
            instance.address,
            instance.take,
            attempt=instance.attempt,
            task=task,
            scope=node.scope,
            leaves=node.produces + ((node.handoff,) if node.handoff else ()),
            apart=bool(queue or (isolated and node.scope and task == "work")),
            handed=task == "open" and node.uses_model,
            queue=queue,
            provider=provider,
            fallback=instance.fallback if instance.by_hand else fallback,
            by_hand=instance.by_hand if task == "work" else None,
            at=decision.now,
        )
    )


def is_closed(state: State, lane: Lane, now: float) -> bool:
    """Whether the thing that holds up the instances in this lane still does."""
    kind, what = lane
    match kind:
        case "paused":
            return state.steps_left == 0 and state.halt is None
        case "until":
            return bool(what == (state.options.until, state.revision)) and state.halt is None
        case "brief":
            return state.brief is not None and state.brief.verdict in ("wanted", "not_ready")
        case "budget":
            return state.budget.is_spent(what) and state.halt is None
        case "proof":
            return bool(state.tree.reproving)
        case "verify":
            return what in state.nodes and state.nodes[what].status not in ENDED
        case "quota":
            return state.providers.is_throttled(what, now)
        case "pool":
            return state.claims.pools[what] >= _size(state, what)
        case "scope":
            return any(what in (claim.scope or ()) for claim in state.claims.scoped.values())
        case _:
            return bool(what > now)


def _held_by(state: State, instance: Instance, now: float) -> Lane | None:
    if instance.task in _FOLLOW_UPS:
        return None
    for lane in _lanes(state, instance, now):
        if is_closed(state, lane, now):
            return lane
    # A `best_of` node claims the scope, and its candidates then share it.
    writes = instance.has_candidates or (instance.task != "enter" and instance.role != "candidate")
    if state.claims.scoped and writes:
        return _scope_lane(state, instance)
    return None


def _lanes(state: State, instance: Instance, now: float) -> list[Lane]:
    """All that could hold an instance up, in the order in which a person would want to hear."""
    node = instance.node
    lanes: list[Lane] = []
    if state.brief:
        lanes.append(("brief", None))
    if state.paused and not instance.by_hand:
        lanes.append(("paused", None))
    if state.options.until and not is_wanted(state, instance):
        lanes.append(("until", (state.options.until, state.revision)))
    if state.waits_for_proof(instance):
        lanes.append(("proof", None))
    lanes += [("verify", one.address) for one in state.repeated_proofs(instance)]
    if instance.not_before:
        lanes.append(("backoff", instance.not_before))
    if instance.task in ("work", "open") and state.limits != _NO_LIMITS and not instance.by_hand:
        budgets = ["cost_usd", "tokens", "time"]
        if not instance.launches:
            budgets.append("nodes")
        high = node.at_try(instance.tries).tier == "high"
        if high and instance.address not in state.budget.high_tier:
            budgets.append("high_tier")
        lanes += [("budget", name) for name in budgets]
    if provider := _provider(state, instance, now)[0]:
        lanes.append(("quota", provider))
    if instance.role == "item":
        lanes.append(("pool", instance.parent))
    if instance.task not in ("enter", "poll"):
        lanes += [("pool", o.address) for o in state.around(instance) if o.address in state.frames]
        if node.lock:
            lanes.append(("pool", LOCK + node.lock))
        if node.risky:
            lanes.append(("pool", RISKY))
        if instance.task == "open" and node.uses_model:
            lanes.append(("pool", HANDED))
    return lanes


def _scope_lane(state: State, instance: Instance) -> Lane | None:
    try:
        node = rendered(state, instance)
    except ExpressionError:
        return None  # starting it reports the error
    for claim in state.claims.scoped.values() if node.scope else ():
        if node.scope and claim.scope and overlap(node.scope, claim.scope):
            # By the one glob, so that writers which share a file also share a lane.
            return ("scope", next(glob for glob in claim.scope if overlap(node.scope, (glob,))))
    return None


def _size(state: State, pool: str) -> float:
    if pool == RISKY or pool.startswith(LOCK):
        return 1
    if pool == HANDED:
        return state.jobs
    owner = state.nodes.get(pool)
    if owner is not None and owner.is_map:
        return owner.node.jobs or float("inf")
    return state.frames[pool].plan.graph.jobs if pool in state.frames else float("inf")


def _provider(state: State, instance: Instance, now: float) -> tuple[str | None, str | None]:
    """The provider for an instance's next launch, and the `fallback` agent if it is not its own.

    That is the first in the chain of fallbacks that has quota, or else the first to get it back.
    """
    works = instance.task == "work" and not instance.by_hand
    agent = state.own_agent(instance) if works else None
    if agent is None:
        return None, None
    chain: dict[str | None, str] = {None: agent.provider}
    while agent.fallback in state.config.agents and agent.fallback not in chain:
        stand_in = state.config.agents[agent.fallback]
        chain[agent.fallback], agent = stand_in.provider, stand_in
    name = min(chain, key=lambda name: max(state.providers.throttled.get(chain[name], 0.0), now))
    return chain[name], name


def is_wanted(state: State, instance: Instance) -> bool:
    """Whether `--until` lets this instance start."""
    if not state.options.until or state.is_reproof(instance):
        return True
    *_, outermost = (instance, *state.around(instance))
    return outermost.step in state.root.plan.leading_to(state.options.until or "")
