"""A run as it is drawn: its graph, its timeline with the critical path, and its revisions."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from piton.control.views.run_reader import RunReader, handle_of
from piton.graph.fingerprint import differences
from piton.graph.model import Frozen, Kind
from piton.kernel import events as ev
from piton.kernel.state import Instance, State
from piton.kernel.views import RunView


class Box(Frozen, frozen=True):
    """A node in its latest round, without what it wrote."""

    id: str
    kind: Kind
    status: ev.Status
    wave: int
    role: Literal["node", "item", "repair", "recheck"] = "node"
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


class Picture(Frozen, frozen=True, omit_defaults=False):
    run: RunView
    # Whether a runner owns it, and whether it has been told to start nothing new.
    live: bool
    paused: bool
    nodes: list[Box]


class Span(msgspec.Struct):
    """One launch, or one wait for an answer. `end` and `outcome` are None while it lasts."""

    node: str
    round: int
    attempt: int
    # The launch's task, or the reason for the wait.
    what: str
    waiting: bool
    start: float
    end: float | None = None
    outcome: str | None = None
    # It is on the chain of spans, each waiting for the one before, that ends with the last one.
    critical: bool = False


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
        return Picture(summary, run.live, state.paused, [_box(one) for one in present])


def timeline(run: RunReader) -> list[Span]:
    """In the order in which they began, those of earlier rounds too."""
    with handle_of(run).journal() as journal:
        tracer = _Tracer(journal.state)
        # A live run moves on, so its events are read only as far as they were replayed.
        for entry in run.events(limit=journal.seq):
            tracer.take(entry.seq, entry.event)
    return tracer.finish()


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


def _box(one: Instance) -> Box:
    node, prefix, whole = one.node, one.frame.prefix, one.role == "node"
    return Box(
        one.address,
        node.kind,
        one.status,
        one.step.wave,
        one.role,
        node.title,
        _ahead(one, waits=one.step.criterion),
        tuple(prefix + back.to for back in node.back if whole),
        one.address.removesuffix("/check") if one.role == "recheck" else one.parent,
        one.round,
        one.attempt if one.launches else 0,
        one.verdict,
        one.request.reason if one.request else None,
        one.started_at,
        one.ended_at,
        one.tokens,
        one.cost_usd,
    )


def _ahead(one: Instance, *, waits: bool) -> tuple[str, ...]:
    """Its needs and, with `waits`, what else must end first, such as a loop that it follows."""
    steps = (*one.step.needs, *(one.step.waits if waits else ())) if one.role == "node" else ()
    return tuple(dict.fromkeys(one.frame.prefix + step.node.id for step in steps))


class _Tracer:
    """Turns events into spans, and notes for each the span whose end let it begin."""

    def __init__(self, state: State) -> None:
        self._instances = {(i.address, i.take): i for i in (*state.history, *state.nodes.values())}
        self._spans: list[Span] = []
        # Spans go by their place in the list. By span: what it came after, and when it closed.
        self._after: list[int | None] = []
        self._closed: dict[int, int] = {}
        self._launches: dict[int, int] = {}
        self._waits: dict[str, int] = {}
        # By address: the last span that a node's progress rests on, and that a map's opening did.
        self._last: dict[str, int | None] = {}
        self._opened: dict[str, int | None] = {}

    def take(self, seq: int, event: ev.Event) -> None:
        if isinstance(event, ev.Retired):
            sender = self._last.get(event.sender or "")
            for address in event.nodes:
                self._close(self._waits.pop(address, None), seq, event.at, "cancelled")
                self._last[address] = self._latest([self._last.get(address), sender])
        elif isinstance(event, ev.NodeEvent):
            self._on_node(seq, event, self._instances[event.node, event.take])

    def finish(self) -> list[Span]:
        still_open = (index for index in range(len(self._spans)) if index not in self._closed)
        index = next(still_open, self._latest(self._closed))
        while index is not None:
            self._spans[index].critical = True
            index = self._after[index]
        return self._spans

    def _on_node(self, seq: int, event: ev.NodeEvent, one: Instance) -> None:
        address = event.node
        if isinstance(event, ev.Ready | ev.Waiting | ev.Ended | ev.Opened | ev.Answered):
            outcome = event.status if isinstance(event, ev.Ended) else "passed"
            denied = isinstance(event, ev.Answered) and not event.approved
            wait = self._waits.pop(address, None)
            self._close(wait, seq, event.at, "failed" if denied else outcome)
        match event:
            case ev.Started():
                self._launches[seq] = self._begin(one, event, event.attempt, event.task, False)
            case ev.Finished():
                self._close(self._launches.pop(event.launch), seq, event.at, event.result.outcome)
            case ev.Waiting() if event.request.reason != "repair":
                self._waits[address] = self._begin(one, event, 0, event.request.reason, True)
            case ev.Opened() | ev.Waiting():
                self._opened[address] = self._behind(one)
            case ev.Ended():
                last = self._last[address] = self._behind(one)
                if one.parent:
                    self._last[one.parent] = self._latest([self._last.get(one.parent), last])

    def _begin(self, one: Instance, event: ev.Event, attempt: int, what: str, waits: bool) -> int:
        self._after.append(self._behind(one))
        self._spans.append(Span(one.address, one.round, attempt, what, waits, event.at))
        return len(self._spans) - 1

    def _close(self, index: int | None, seq: int, at: float, outcome: str) -> None:
        if index is not None:
            span = self._spans[index]
            span.end, span.outcome = at, outcome
            self._closed[index], self._last[span.node] = seq, index

    def _behind(self, one: Instance) -> int | None:
        lasts = map(self._last.get, (one.address, *_ahead(one, waits=True)))
        return self._latest([*lasts, self._opened.get(one.parent or "")])

    def _latest(self, spans: Iterable[int | None]) -> int | None:
        known = (index for index in spans if index is not None)
        return max(known, key=self._closed.__getitem__, default=None)
