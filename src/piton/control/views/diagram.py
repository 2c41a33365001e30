"""A run as it is drawn: its graph and its revisions."""

import time
from collections import defaultdict
from typing import Literal

from piton.control.views.display import item_text
from piton.control.views.refusals import revise_to
from piton.control.views.run_reader import RunReader, handle_of
from piton.control.views.timeline import waits_on
from piton.graph.fingerprint import differences
from piton.graph.model import Frozen, Kind
from piton.journal.reader import reading
from piton.kernel import events as ev
from piton.kernel.rerun import is_out_of_retries
from piton.kernel.state import Instance, State
from piton.kernel.views import RunView

ITEM_CHARS = 120


class Box(Frozen, frozen=True):
    """A node in its latest round, without what it wrote."""

    id: str
    kind: Kind
    status: ev.Status
    wave: int
    role: Literal["node", "item", "repair", "recheck", "candidate", "pick"] = "node"
    title: str = ""
    needs: tuple[str, ...] = ()
    # Where it can send the work back to.
    back: tuple[str, ...] = ()
    parent: str | None = None
    round: int = 1
    attempts: int = 0
    verdict: str | None = None
    waits_for: ev.WaitReason | None = None
    started_at: float | None = None
    ended_at: float | None = None
    tokens: int = 0
    cost_usd: float | None = None
    # The known cost of all its rounds and retries.
    total_cost_usd: float = 0.0
    # For an item of a map: the start of its value, unless its id shows that.
    item: str = ""
    # When its request expires, or when a `wait` ends or next tries its check.
    due: float | None = None
    # It is a `wait` that repeats a check.
    polls: bool = False
    # These five are as in `NodeView`.
    tolerated: bool = False
    winner: str | None = None
    by_hand: str | None = None
    cached: str | None = None
    overruled_by: str | None = None


class Picture(Frozen, frozen=True, omit_defaults=False):
    run: RunView
    # Whether a runner owns it, and whether it has been told to start nothing new.
    live: bool
    paused: bool
    nodes: list[Box]
    # Finished repairs, and nodes and items that ran and are no longer in the graph.
    removed: list[Box]
    # The failed nodes that `limits.retries` does not allow to run again.
    out_of_retries: list[str]
    # The working time up to this moment, that of running nodes included.
    seconds: float
    # It is complete, and has an agent or turn to which `revise` can send the work back.
    revisable: bool


class Revision(Frozen, frozen=True, omit_defaults=False):
    revision: int
    at: float
    by: ev.Author
    nodes: int
    # How it differs from the one before.
    edits: list[str]


def picture(run: RunReader) -> Picture:
    summary = run.summary()
    with handle_of(run).journal() as journal:
        state = journal.state
        present = sorted(state.nodes.values(), key=lambda instance: instance.position)
        gone = {one.address: one for one in state.history if one.address not in state.nodes}
        costs = defaultdict[str, float](float)
        for one in (*state.history, *present):
            costs[one.address] += one.cost_usd or 0
        live = run.live
        return Picture(
            summary,
            live,
            state.paused,
            [_box(one, costs[one.address]) for one in present],
            [_box(one, costs[one.address]) for one in gone.values() if one.status != "pending"],
            [one.address for one in present if is_out_of_retries(state, one)],
            _working_seconds(run, state, time.time()) if live else summary.seconds,
            summary.state == "COMPLETE" and bool(revise_to(state, None)),
        )


def revisions(run: RunReader) -> list[Revision]:
    found: list[Revision] = []
    before: ev.Created | ev.Amended | None = None
    for entry in run.events():
        if isinstance(event := entry.event, ev.Created | ev.Amended):
            edits = differences(before.graph, event.graph) if before else []
            if before and before.inputs != event.inputs:
                edits.append("the inputs changed")
            found.append(
                Revision(len(found) + 1, event.at, event.by, len(event.graph.nodes), edits)
            )
            before = event
    return found


def _box(one: Instance, total_cost_usd: float) -> Box:
    node, prefix, whole = one.node, one.frame.prefix, one.role == "node"
    return Box(
        one.address,
        node.kind,
        one.status,
        one.step.wave,
        one.role,
        node.title,
        waits_on(one, loops=one.step.criterion),
        tuple(prefix + to for back in node.back for to in back.targets if whole),
        one.address.removesuffix("/check") if one.role == "recheck" else one.parent,
        one.round,
        one.attempt if one.launches else 0,
        one.verdict,
        one.request.reason if one.request else None,
        one.started_at,
        one.ended_at,
        one.tokens,
        one.cost_usd,
        total_cost_usd,
        item_text(one)[:ITEM_CHARS],
        due=one.request.deadline if one.request else None,
        polls=bool(node.wait and node.wait.every is not None),
        tolerated=one.status == "failed" and not one.failing,
        winner=one.winner,
        by_hand=one.by_hand,
        cached=one.result.cached if one.result else None,
        overruled_by=one.overruled.by.name if one.overruled else None,
    )


def _working_seconds(run: RunReader, state: State, now: float) -> float:
    """`RunView.seconds` leaves out the launches that are still running. This counts them."""
    if not state.launches:
        return state.budget.seconds
    first = min(state.launches)
    since = reached = state.launches[first].event.at
    with reading(handle_of(run).folder) as reader:
        ends = [e.event for e in reader.entries(first, kind=ev.Finished) if e.seq <= state.seq]
    # The time since the oldest of them began is all work, and some of it is counted already.
    counted = 0.0
    spans = ((e.at - e.result.duration, e.at) for e in ends if isinstance(e, ev.Finished))
    for start, end in sorted(spans):
        counted += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return state.budget.seconds - counted + now - since
