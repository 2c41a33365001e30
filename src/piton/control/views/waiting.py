"""`piton wait`: sleep until a run ends, needs an answer or notifies."""

import re
import time
from collections.abc import Iterator
from typing import Any, Literal

from piton.control.store.handles import RunHandle
from piton.control.views.display import duration, is_open
from piton.graph.model import Frozen, Graph
from piton.graph.results import FailureClass
from piton.journal.notify import POLL_SECONDS, Notifier
from piton.journal.reader import reading
from piton.kernel import events as ev
from piton.kernel.views import NodeView, RunView

LISTED = 50
# A busy run commits far more often than anyone needs to be woken.
SETTLE_SECONDS = 0.02
Why = Literal["notify", "attention", "ended", "interrupted", "timeout"]


class Mention(Frozen, frozen=True):
    """A node's status and message, as `wait` reports them."""

    node: str
    status: ev.Status
    waits_for: ev.WaitReason | None = None
    failure: FailureClass | None = None
    message: str = ""
    output: Any = None


class Wake(Frozen, frozen=True, omit_defaults=False):
    run: str
    why: Why
    state: ev.RunState
    reason: str | None
    # Pass it to the next `wait`, which then reports only what came later.
    cursor: int
    counts: dict[ev.Status, int]
    notified: list[Mention]
    waiting: list[Mention]
    failed: list[Mention]
    exit_code: int


def wait(run: RunHandle, cursor: int, timeout: float | None) -> Wake:
    deadline = float("inf") if timeout is None else time.monotonic() + timeout
    notifier = Notifier(run.folder)
    notifier.listen()
    # A runner that is about to start gets a moment to take the lock.
    no_runner_since: float | None = None
    try:
        seen, slow = cursor, _SlowNodes(run)
        while True:
            now, summary = time.monotonic(), run.summary()
            notified, asked = _news(run, seen, summary.seq)
            overdue, interval_ended = slow.check(summary)
            no_runner_since = (no_runner_since or now) if summary.state == "INTERRUPTED" else None
            why: Why | None = None
            if summary.ended:
                why = "ended"
            elif asked or (summary.parked and summary.seq > cursor):
                why = "attention"
            elif notified or interval_ended:
                why = "notify"
            elif no_runner_since is not None and now - no_runner_since >= POLL_SECONDS:
                why = "interrupted"
            elif now >= deadline:
                why = "timeout"
            if why:
                return _wake(run, summary, why, notified + overdue)
            seen = max(seen, summary.seq)
            notifier.wait(deadline - now)
            time.sleep(SETTLE_SECONDS)
    finally:
        notifier.close()


class _SlowNodes:
    """Watches the running nodes that have `notify_every`. The journal has no event for this."""

    def __init__(self, run: RunHandle) -> None:
        self._run, self._began = run, time.time()
        self._revision: int | None = None
        self._intervals: dict[str, float] = {}

    def check(self, summary: RunView) -> tuple[list[Mention], bool]:
        """The nodes past their first interval, and whether an interval ended during this wait."""
        if not summary.counts.get("running"):
            return [], False
        if summary.revision != self._revision:
            with reading(self._run.folder) as reader:
                latest = reader.definition()
            self._revision, self._intervals = summary.revision, dict(_intervals(latest.graph))
        if not self._intervals:
            return [], False
        with reading(self._run.folder) as reader:
            running = reader.nodes(("running",))
        overdue, ended, now = [], False, time.time()
        for view in running:
            # An item, such as `test[3.12]`, has its map's interval. The map itself has no launch.
            every = self._intervals.get(re.sub(r"\[.*?\]", "", view.id))
            if every and view.launches and view.started_at and now - view.started_at >= every:
                ran = now - view.started_at
                overdue.append(Mention(view.id, "running", message=f"for {duration(ran)} so far"))
                ended |= now - ran % every > self._began
        return overdue[:LISTED], ended


def _intervals(graph: Graph, prefix: str = "") -> Iterator[tuple[str, float]]:
    for node in graph.nodes:
        if node.notify_every:
            yield prefix + node.id, node.notify_every
        if node.inner:
            yield from _intervals(node.inner, f"{prefix}{node.id}/")


def _news(run: RunHandle, after: int, last: int) -> tuple[list[Mention], bool]:
    """The `notify` nodes that ended in this stretch, and whether a request of it is still open."""
    if last <= after:
        return [], False
    with reading(run.folder) as reader:
        ends = [e.event for e in reader.entries(after, kind=ev.Ended) if e.seq <= last]
        notified = [
            _ended(event, reader.node(event.node))
            for event in ends
            if isinstance(event, ev.Ended) and event.notify and event.final
        ]
        waits = [e.event for e in reader.entries(after, kind=ev.Waiting) if e.seq <= last]
        open_now = {view.id for view in reader.nodes(("waiting",)) if is_open(view.request)}
    return notified, any(isinstance(e, ev.Waiting) and e.node in open_now for e in waits)


def _wake(run: RunHandle, summary: RunView, why: Why, notified: list[Mention]) -> Wake:
    with reading(run.folder) as reader:
        asking = list(reader.nodes(("waiting",), LISTED))
        ended = list(reader.nodes(("failed",), LISTED))
    waiting = [
        Mention(view.id, "waiting", view.request.reason, message=view.request.text[:500])
        for view in asking
        if view.request and is_open(view.request)
    ]
    failed = [
        Mention(view.id, "failed", None, view.failure.kind, view.failure.message[:500])
        for view in ended
        if view.failure
    ]
    return Wake(
        run.id,
        why,
        summary.state,
        summary.reason,
        summary.seq,
        summary.counts,
        notified,
        waiting,
        failed,
        124 if why == "timeout" else summary.exit_code,
    )


def _ended(event: ev.Ended, view: NodeView | None) -> Mention:
    failure = event.failure
    output = view.output if view and view.take == event.take else None
    output = output[-500:] if isinstance(output, str) else output
    if failure is None:
        return Mention(event.node, event.status, output=output)
    return Mention(event.node, event.status, None, failure.kind, failure.message[:500], output)
