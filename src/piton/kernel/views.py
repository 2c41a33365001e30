"""A run and its nodes as they are shown. The journal's read model stores these."""

from typing import Any

from piton.graph.model import Frozen, Kind, Limits
from piton.graph.results import Changes, Evidence, Failure, Ref, Result
from piton.kernel.events import Request, RunState, Status
from piton.kernel.state import ENDED, Instance, State

_EXIT_CODES: dict[RunState, int] = {
    "COMPLETE": 0,
    "FAILED": 1,
    "NEEDS_APPROVAL": 3,
    "BLOCKED": 4,
    "RUNNING": 0,
    "INTERRUPTED": 130,
}


class NodeView(Frozen, frozen=True):
    """One instance. `needs`, `parent` and `cause` are addresses."""

    id: str
    kind: Kind
    status: Status
    attempts: int
    output: Any
    position: tuple[int, ...]
    title: str = ""
    needs: tuple[str, ...] = ()
    parent: str | None = None
    wave: int = 0
    round: int = 1
    take: int = 1
    # Its failure does not fail the run: it is optional, or its verdict was handled.
    tolerated: bool = False
    launches: tuple[int, ...] = ()
    queue: str | None = None
    host: str | None = None
    # For an attempt on a queue: which worker has it, or why none has.
    whereabouts: str | None = None
    started_at: float | None = None
    ended_at: float | None = None
    # When the running attempt times out, or the open approval is denied.
    deadline: float | None = None
    # A ready node that is backing off starts no sooner than this.
    not_before: float | None = None
    request: Request | None = None
    failure: Failure | None = None
    cause: str | None = None
    exit_code: int | None = None
    verdict: str | None = None
    ref: Ref | None = None
    evidence: tuple[Evidence, ...] = ()
    changes: Changes | None = None
    tree: str | None = None
    model: str | None = None
    tokens: int = 0
    cost_usd: float | None = None
    # For `best_of`: the candidate that was kept. For a candidate: the number from `pick: {run}`.
    winner: str | None = None
    score: float | None = None
    # The person who has taken it over, until their attempt ends.
    by_hand: str | None = None
    # The run whose result was taken from the cache.
    cached: str | None = None
    # For a gate: the person who accepted the work despite its verdict.
    overruled_by: str | None = None


class RunView(Frozen, frozen=True, omit_defaults=False):
    run: str
    name: str
    state: RunState
    reason: str | None
    detail: str
    revision: int
    goal: str
    source: str
    format: str
    workspace: str
    caller: str
    created_at: float
    updated_at: float
    counts: dict[Status, int]
    tokens: int
    # What is known to be spent. `cost_known` is false if some agent did not say.
    cost_usd: float
    cost_known: bool
    seconds: float
    limits: Limits
    outputs: dict[str, Any] | None
    # The last event, as a cursor for `wait` and `events`.
    seq: int
    # Of a failed run: a `once` node that failed, and that no retry runs again until it is resolved.
    in_doubt: str | None = None
    # It was cancelled, and is still stopping its nodes or cleaning up.
    cancelling: bool = False
    # The nodes that `--only` named. If there are any, the run is partial.
    only: tuple[str, ...] = ()

    @property
    def parked(self) -> bool:
        return self.state in ("NEEDS_APPROVAL", "BLOCKED")

    @property
    def ended(self) -> bool:
        return self.state in ("COMPLETE", "FAILED")

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.state]


def node_view(state: State, instance: Instance) -> NodeView:
    node, result, request = instance.node, instance.result, instance.request
    deadline, queue = request.deadline if request else None, None
    if instance.launches and (launch := state.launches.get(instance.launches[-1])):
        queue = launch.event.queue
        deadline = launch.event.at + node.time_limit if node.time_limit else None
    if node.wait and node.wait.every is not None and instance.status not in ENDED:
        deadline = instance.gives_up_at
    prefix = instance.frame.prefix
    shared: dict[str, Any] = {}
    if result:
        shared = {
            "exit_code": result.exit_code,
            "verdict": result.verdict,
            "ref": result.ref,
            "evidence": result.evidence,
            "changes": result.changes,
            "tree": result.tree,
            "model": result.model,
            "host": result.host,
            "cached": result.cached,
            "score": result.score,
        }
    return NodeView(
        instance.address,
        node.kind,
        instance.status,
        instance.attempt if instance.launches else 0,
        _output(state, result),
        instance.position,
        node.title,
        tuple(prefix + name for name in node.needs) if instance.role == "node" else (),
        instance.parent,
        instance.step.wave,
        instance.round,
        instance.take,
        instance.status == "failed" and not instance.failing,
        instance.launches,
        queue,
        started_at=instance.started_at,
        ended_at=instance.ended_at,
        deadline=deadline,
        not_before=(instance.not_before or None) if instance.status == "ready" else None,
        request=request,
        failure=instance.failure,
        cause=instance.cause,
        tokens=instance.tokens,
        cost_usd=instance.cost_usd,
        winner=instance.winner,
        overruled_by=instance.overruled.by.name if instance.overruled else None,
        by_hand=instance.by_hand,
        **shared,
    )


def _output(state: State, result: Result | None) -> Any:
    if result is None or result.ref is None:
        return result and result.output
    ref = result.ref
    path = f"{state.home}/{ref.path}"
    return {"path": path, "size": ref.size, "sha256": ref.sha256, "summary": ref.summary}


def run_view(state: State) -> RunView:
    """An unsettled run is shown as RUNNING. Only its lock can tell that it is INTERRUPTED."""
    created, graph, settled = state.created, state.root.plan.graph, state.settled
    return RunView(
        created.run,
        graph.name,
        settled.state if settled else "RUNNING",
        settled.reason if settled else None,
        settled.detail if settled else "",
        state.revision,
        graph.goal[:500],
        created.source,
        created.format,
        state.workspace,
        created.caller,
        created.at,
        state.updated_at,
        {status: count for status, count in state.counts.items() if count},
        state.budget.tokens,
        state.budget.cost_usd,
        state.budget.cost_known,
        state.budget.seconds,
        state.limits,
        settled.outputs if settled else None,
        state.seq,
        _in_doubt(state)
        if settled and settled.state == "FAILED" and state.effects.started
        else None,
        cancelling=state.halt == "cancelled" and not settled,
        only=created.only,
    )


def _in_doubt(state: State) -> str | None:
    failing = (one for one in state.nodes.values() if one.failing and not one.node.reconcile)
    return next((one.address for one in failing if state.effects.may_have_happened(one)), None)
