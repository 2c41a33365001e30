"""The runner. Its loop commits finished results and new starts to the journal, then acts."""

import os
import select
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

from msgspec.structs import replace

from piton.errors import NotFound, Refused
from piton.execution.order import Executor, Order
from piton.graph.results import Result
from piton.journal.notify import POLL_SECONDS
from piton.journal.store import Journal
from piton.kernel.commands import Command, Comparison, Tick
from piton.kernel.decide import next_alarm
from piton.kernel.events import Ended, Event
from piton.kernel.state import State
from piton.runner.orders import Orders

if TYPE_CHECKING:
    from piton.runner.cached import CachedNodes

Results = tuple[tuple[int, Result], ...]
# Called after each commit with what others had appended, and with what this runner did.
Observer = Callable[[list[Event], list[Event]], None]
# Finds which of a run's files have changed. It returns None if the run does not track files.
Compare = Callable[[State], Comparison | None]


class Pool(Protocol):
    def serving(self, queue: str | None) -> Executor: ...
    def all(self) -> list[Executor]: ...


class Runner:
    """Whoever calls `run` or `turn` must hold the run's lock."""

    def __init__(
        self,
        journal: Journal,
        executors: Pool,
        observe: Observer,
        compare: Compare,
        from_env_file: tuple[str, ...] = (),
        shell: Mapping[str, str] = os.environ,
        traceparent: Callable[[int], str] | None = None,
    ) -> None:
        self._compare = compare
        # Files are compared once for each revision of the graph. This is the last such revision.
        self._compared = 0
        self.interrupts = 0
        self._journal, self._executors, self._observe = journal, executors, observe
        self._orders = Orders(journal.folder, from_env_file)
        # The launches with no result yet. `_stopped` is True for those that were stopped by force.
        self._open: dict[int, Executor] = {}
        self._stopped: dict[int, bool] = {}
        self._posted: deque[Command] = deque()
        self._shell, self._traceparent = shell, traceparent
        self._cached: CachedNodes | None = None
        # Results from the cache, for which no executor was asked.
        self._hits: list[tuple[int, Result]] = []

    def interrupt(self) -> None:
        """Start nothing new and stop what runs; a second call kills. Safe in a signal handler."""
        self.interrupts += 1
        self._journal.notifier.wake()

    def post(self, command: Command | None = None) -> None:
        """From another thread: have a command decided, or just have the runner look again."""
        if command is not None:
            self._posted.append(command)
        self._journal.notifier.wake()

    def run(self, stays: Callable[[], bool]) -> None:
        """Loop until the run ends or is interrupted, or until it parks and `stays()` is false."""
        state, notifier = self._journal.state, self._journal.notifier
        notified_fd = notifier.listen()
        try:
            self.turn((), time.time())
            while self._open or not (state.ended or self.interrupts):
                # Call `stays` first: it prompts the user, and turns false only after the answer is
                # in `_posted`. In the other order, that answer could be missed.
                if not stays() and state.settled and not self._posted:
                    return
                self.turn(self._wait(notified_fd), time.time())
        finally:
            notifier.close()
            if self._cached:
                self._cached.close()

    def turn(self, results: Results, now: float) -> None:
        state = self._journal.state
        while self._posted:
            if seen := self._compare(state):
                self._commit(seen, now)
            # Someone else may have answered first.
            with suppress(Refused, NotFound):
                self._commit(self._posted.popleft(), now)
        for launch, _ in results:
            del self._open[launch]
            self._stopped.pop(launch, None)
        if results or self._compared == state.revision:
            self._commit(Tick(results, start=not self.interrupts), now)
        while state.tree.wanted or self._compared != state.revision:
            self._compared = state.revision
            seen = self._compare(state)
            self._commit(Tick(start=not self.interrupts, seen=seen), now)

    def _commit(self, command: Command, now: float) -> None:
        journal = self._journal
        events = journal.commit((command,), now)
        if journal.news and self._cached:
            self._cached.files_may_have_changed()
        self._act(journal.start_hashes if events else {})
        if events:
            # The keeper often wakes on this CPU core. Let it start its process before we go on.
            os.sched_yield()
            journal.notifier.notify_others()
        if events or journal.news:
            self._publish([*journal.news, *events])
            self._observe(journal.news, events)

    def _publish(self, events: list[Event]) -> None:
        nodes = self._journal.state.nodes
        for one in (nodes.get(event.node) for event in events if isinstance(event, Ended)):
            if one and one.status == "passed" and one.result and one.result.cache_entry:
                self._cache().publish(one.result)

    def _cache(self) -> "CachedNodes":
        # Most runs have no cached node, and need not load this.
        from piton.runner.cached import CachedNodes

        journal = self._journal
        self._cached = self._cached or CachedNodes(journal.folder, journal.state, self._shell)
        return self._cached

    def _start(self, executor: Executor, order: Order) -> None:
        if order.node.cache:
            cache = self._cache()
            order = cache.with_cache(order)
            if result := cache.hit(order):
                self._hits.append((order.launch, result))
                return
        if self._traceparent:
            order = replace(order, env={"TRACEPARENT": self._traceparent(order.launch)} | order.env)
        executor.start(order)

    def _act(self, start_hashes: dict[int, str]) -> None:
        state = self._journal.state
        if len(state.launches) > len(self._open):
            for number, launch in state.launches.items():
                if number in self._open:
                    continue
                executor = self._open[number] = self._executors.serving(launch.event.queue)
                if number in start_hashes and number not in state.launches_to_stop:
                    self._start(executor, self._orders.make(state, number, start_hashes[number]))
                else:
                    executor.attach(number)
        if self.interrupts:
            force = self.interrupts > 1
            # A merge is short, and better finished than begun again.
            self._stop(
                (n for n, one in state.launches.items() if force or one.event.task != "merge"),
                force,
            )
        self._stop(state.launches_to_stop, False)

    def _stop(self, launches: Iterable[int], force: bool) -> None:
        for number in launches:
            if number not in self._stopped or (force and not self._stopped[number]):
                self._stopped[number] = force
                self._open[number].stop(number, force=force)

    def _wait(self, notified_fd: int) -> Results:
        if self._hits:
            hits, self._hits = tuple(self._hits), []
            return hits
        if self._cached:
            self._cached.files_may_have_changed()
        now = time.time()
        alarm = next_alarm(self._journal.state, now)
        seconds = POLL_SECONDS if alarm is None else min(max(alarm - now, 0.0), POLL_SECONDS)
        executors = {executor.fileno(): executor for executor in self._executors.all()}
        poll = select.poll()
        for fd in (notified_fd, *executors):
            poll.register(fd, select.POLLIN)
        results: list[tuple[int, Result]] = []
        # On macOS, `poll` misses that a named pipe's other end has closed, so silence is checked.
        for fd in dict(poll.poll(seconds * 1000)) or executors:
            if fd == notified_fd:
                self._journal.notifier.drain()
            else:
                results += executors[fd].results()
        return tuple(results)
