"""Where a run's time went: each launch and each wait, with the critical path marked."""

import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

import msgspec

from piton.control.views.run_reader import RunReader, handle_of
from piton.kernel import events as ev
from piton.kernel.state import Instance, State

# `timer` is a `wait` node's wait for a time, or for the next run of its check.
# `queue` is a wait for a free slot or a worker, and `backoff` one before another attempt.
# `stopped` is time in which the run was paused, blocked or failed, and `downtime` time in which
# it should have moved but had no runner.
Phase = Literal["work", "answer", "timer", "queue", "backoff", "stopped", "downtime"]
# A shorter wait is only the time that Piton takes between two steps.
MIN_WAIT_SECONDS = 0.5
# A result that is recorded this long after its process ended had no runner to collect it.
LATE_SECONDS = 2.0


class Span(msgspec.Struct):
    """One launch, or one wait. `end` and `outcome` are None while it lasts."""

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
    phase: Phase = "work"


class _Stretch(NamedTuple):
    start: float
    end: float
    phase: Phase


def timeline(run: RunReader) -> list[Span]:
    """In the order in which they began, those of earlier rounds too."""
    with handle_of(run).journal() as journal:
        # A live run moves on, so its events are read only as far as they were replayed.
        events = (entry.event for entry in run.events(limit=journal.seq))
        return trace(journal.state, events, live=run.live)


def trace(state: State, events: Iterable[ev.Event], *, live: bool) -> list[Span]:
    tracer = _Tracer(state)
    for seq, event in enumerate(events, 1):
        tracer.take(seq, event)
    return tracer.finish(state, live)


def critical_seconds(spans: Iterable[Span]) -> dict[str, float]:
    """How long the critical path spent in each phase."""
    totals: dict[str, float] = {}
    for span in spans:
        if span.critical:
            seconds = (span.end or time.time()) - span.start
            totals[span.phase] = totals.get(span.phase, 0.0) + seconds
    return totals


def waits_on(one: Instance, *, loops: bool) -> tuple[str, ...]:
    """Its needs and, with `loops`, what else must end first, such as a loop that it follows."""
    steps = (*one.step.needs, *(one.step.waits if loops else ())) if one.role == "node" else ()
    return tuple(dict.fromkeys(one.frame.prefix + step.node.id for step in steps))


class _Stalls:
    """The stretches in which the whole run stood still, in order and with no overlap."""

    def __init__(self) -> None:
        self._all: list[_Stretch] = []

    def add(self, start: float, end: float, phase: Phase) -> None:
        start = max(start, self._all[-1].end) if self._all else start
        if end > start:
            self._all.append(_Stretch(start, end, phase))

    def split(self, start: float, end: float, otherwise: Phase) -> Iterator[_Stretch]:
        """Cut a wait into the stalls within it, and the parts between them."""
        for stall in self._all[bisect_right(self._all, start, key=lambda one: one.end) :]:
            if stall.start >= end:
                break
            yield _Stretch(start, stall.start, otherwise)
            yield _Stretch(max(start, stall.start), min(stall.end, end), stall.phase)
            start = stall.end
        yield _Stretch(start, end, otherwise)


class _Tracer:
    """Turns events into spans, and notes for each the span whose end let it begin."""

    def __init__(self, state: State) -> None:
        self._instances = {(i.address, i.take): i for i in (*state.history, *state.nodes.values())}
        self._spans: list[Span] = []
        # Spans are known by their index. For each: what it came after, and when it closed.
        self._after: list[int | None] = []
        self._closed: dict[int, int] = {}
        self._launches: dict[int, tuple[int, ev.Started]] = {}
        self._requests: dict[str, int] = {}
        self._ready: dict[str, ev.Ready] = {}
        # By address: the last span that a node's progress rests on, and that a map's opening did.
        self._last: dict[str, int | None] = {}
        self._opened: dict[str, int | None] = {}
        self._stalls = _Stalls()
        self._seq, self._previous = 0, ev.Event()

    def take(self, seq: int, event: ev.Event) -> None:
        if isinstance(self._previous, ev.Settled):
            self._stalls.add(self._previous.at, event.at, "stopped")
        elif isinstance(event, ev.Resumed) and not self._launches and self._ready:
            self._stalls.add(self._previous.at, event.at, "downtime")
        self._seq, self._previous = seq, event
        if isinstance(event, ev.Retired):
            sender = self._last.get(event.sender or "")
            for address in event.nodes:
                self._ready.pop(address, None)
                self._close(self._requests.pop(address, None), event.at, "cancelled")
                self._last[address] = self._latest([self._last.get(address), sender])
        elif isinstance(event, ev.NodeEvent):
            self._on_node(event, self._instances[event.node, event.take])

    def finish(self, state: State, live: bool) -> list[Span]:
        if not state.ended:
            self._add_present_waits(state, live)
        still_open = (index for index, span in enumerate(self._spans) if span.end is None)
        path: list[Span] = []
        index = next(still_open, self._latest(self._closed))
        while index is not None:
            path.append(self._spans[index])
            index = self._after[index]
        # Such as the hours between a failure and its retry, in which no node was ready.
        between = [
            Span(later.node, later.round, 0, phase, True, start, end, "passed", phase=phase)
            for later, earlier in pairwise(path)
            for start, end, phase in self._stalls.split(earlier.end or 0, later.start, "queue")
            if end - start >= MIN_WAIT_SECONDS
        ]
        for span in path + between:
            span.critical = True
        return sorted(self._spans + between, key=lambda span: span.start)

    def _add_present_waits(self, state: State, live: bool) -> None:
        now, since = time.time(), state.updated_at
        if state.settled or not live:
            self._stalls.add(since, now, "stopped" if state.settled else "downtime")
        for index, started in self._launches.values() if not live else ():
            # How long it went on working is not known until a runner collects its result.
            self._close(index, since, "interrupted")
            self._begin(self._instances[started.node, started.take], since, "downtime")
        for ready in self._ready.values():
            if not (one := self._instances[ready.node, ready.take]).retired:
                self._add_waits(one, ready, now)
                if self._spans and self._spans[-1].end == now:
                    self._spans[-1].end = self._spans[-1].outcome = None

    def _on_node(self, event: ev.NodeEvent, one: Instance) -> None:
        address = event.node
        if isinstance(event, ev.Ready | ev.Waiting | ev.Ended | ev.Opened | ev.Answered):
            outcome = event.status if isinstance(event, ev.Ended) else "passed"
            denied = isinstance(event, ev.Answered) and not event.approved
            self._close(
                self._requests.pop(address, None), event.at, "failed" if denied else outcome
            )
        if ready := self._ready.pop(address, None):
            self._add_waits(one, ready, event.at)
        match event:
            case ev.Ready():
                self._ready[address] = event
            case ev.Started():
                index = self._begin(one, event.at, "work", event.task, event.attempt)
                self._launches[self._seq] = index, event
            case ev.Finished():
                self._finish_launch(event, one)
            case ev.Waiting() if event.request.reason != "repair":
                phase: Phase = "timer" if event.request.reason == "time" else "answer"
                self._requests[address] = self._begin(one, event.at, phase, event.request.reason)
            case ev.Opened() | ev.Waiting():
                self._opened[address] = self._behind(one)
            case ev.Ended():
                last = self._last[address] = self._behind(one)
                if one.parent:
                    self._last[one.parent] = self._latest([self._last.get(one.parent), last])

    def _finish_launch(self, event: ev.Finished, one: Instance) -> None:
        (index, started), result = self._launches.pop(event.launch), event.result
        worked_until = started.at + result.duration
        if event.at - worked_until < LATE_SECONDS:
            self._close(index, event.at, result.outcome)
        elif started.queue:
            # A worker reports at once, so the rest of the time passed before one took the work.
            span, began = self._spans[index], event.at - result.duration
            span.what, span.phase, span.waiting = "queue", "queue", True
            self._close(index, began, "passed")
            work = self._begin(one, began, "work", started.task, started.attempt)
            self._close(work, event.at, result.outcome)
        else:
            self._close(index, worked_until, result.outcome)
            self._close(self._begin(one, worked_until, "downtime"), event.at, "passed")
            self._stalls.add(worked_until, event.at, "downtime")

    def _add_waits(self, one: Instance, ready: ev.Ready, until: float) -> None:
        """The spans from when a node was ready until it started."""
        due = min(max(ready.not_before, ready.at), until)
        backoff = _Stretch(ready.at, due, "backoff")
        for start, end, phase in (backoff, *self._stalls.split(due, until, "queue")):
            if end - start >= MIN_WAIT_SECONDS:
                self._close(self._begin(one, start, phase), end, "passed")

    def _begin(
        self, one: Instance, at: float, phase: Phase, what: str = "", attempt: int = 0
    ) -> int:
        self._after.append(self._behind(one))
        span = Span(one.address, one.round, attempt, what or phase, phase != "work", at)
        span.phase = phase
        self._spans.append(span)
        return len(self._spans) - 1

    def _close(self, index: int | None, at: float, outcome: str) -> None:
        if index is not None:
            span = self._spans[index]
            span.end, span.outcome = at, outcome
            self._closed[index], self._last[span.node] = len(self._closed), index

    def _behind(self, one: Instance) -> int | None:
        lasts = map(self._last.get, (one.address, *waits_on(one, loops=True)))
        return self._latest([*lasts, self._opened.get(one.parent or "")])

    def _latest(self, spans: Iterable[int | None]) -> int | None:
        known = (index for index in spans if index is not None)
        return max(known, key=self._closed.__getitem__, default=None)
