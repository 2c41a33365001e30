"""Running a run in this process, with its lock, signals, hooks and progress callbacks."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from piton.control.store import variables
from piton.control.store.handles import RunHandle
from piton.errors import RunBusy
from piton.execution.connect import start_spare_keeper
from piton.journal.store import Journal
from piton.kernel.commands import UseEnvFile
from piton.kernel.events import Event
from piton.kernel.state import State
from piton.kernel.views import NodeView, RunView, node_view, run_view
from piton.runner import lock
from piton.runner.executors import Executors
from piton.runner.loop import Runner
from piton.workspace import git_clean

if TYPE_CHECKING:
    from piton.control.running.prompting import Ask, Asker
    from piton.control.store.hooks import Hooks

__all__ = ["Ask", "Drive", "Progress", "Watch", "first_active", "start_spare_keeper"]

_COLLECTOR = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


class Progress:
    """The run's state after a commit. It is valid only during the `watch` call that gets it."""

    def __init__(self, state: State) -> None:
        self._state = state

    def summary(self) -> RunView:
        return run_view(self._state)

    def node(self, node: str) -> NodeView | None:
        instance = self._state.nodes.get(node)
        return node_view(self._state, instance) if instance else None

    def active(self) -> list[NodeView]:
        """The nodes that are running or waiting."""
        return first_active(self, None)[0]


def first_active(progress: Progress, most: int | None) -> tuple[list[NodeView], int]:
    """The first of the nodes that are running or waiting, and how many there are."""
    state = progress._state  # noqa: SLF001 (a method would be a new public name)
    running = (launch.instance for launch in state.launches.values())
    first = islice(chain(running, state.waiting.values()), most)
    return [node_view(state, one) for one in first], len(state.launches) + len(state.waiting)


Watch = Callable[[list[Event], Progress], None]


class Drive:
    def __init__(
        self,
        run: RunHandle,
        wait: bool = False,
        watch: Watch | None = None,
        ask: Ask | None = None,
        *,
        questions: bool = False,
    ) -> None:
        self._questions = questions
        self.interrupted = False
        self._run, self._wait, self._watch, self._ask = run, wait, watch, ask
        self._runner: Runner | None = None

    def interrupt(self) -> None:
        self.interrupted = True
        if self._runner:
            self._runner.interrupt()

    def run(self, held: int | None = None) -> None:
        """`held` is the run's lock, if another process took it for this one."""
        folder = self._run.folder
        locks = [lock.acquire(folder) if held is None else held]
        with ExitStack() as stack:
            stack.callback(lambda: os.close(locks.pop()) if locks else None)
            stack.enter_context(self._catching_signals())
            journal = stack.enter_context(self._run.journal())
            stack.callback(journal.close)
            while not journal.state.ended:
                self._run.require_in_place(journal.state)
                self._serve(journal, stack)
                self._tidy(journal)
                os.close(locks.pop())
                journal.notifier.notify_others()
                # A verb may have committed just before the lock was released. It saw a live
                # runner and started none, so this one has to act on it.
                news = journal.catch_up()
                if news and self._watch:
                    self._watch(news, Progress(journal.state))
                if self.interrupted or not news or journal.state.settled:
                    return
                try:
                    locks.append(lock.acquire(folder))
                except RunBusy:
                    return

    async def run_async(self) -> None:
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        # A run can last for days, and the loop's own threads are few.
        thread = ThreadPoolExecutor(1)
        driving = asyncio.wrap_future(thread.submit(self.run))
        thread.shutdown(wait=False)
        try:
            await asyncio.shield(driving)
        except asyncio.CancelledError:
            self.interrupt()
            await driving
            raise

    def _serve(self, journal: Journal, stack: ExitStack) -> None:
        state, progress = journal.state, Progress(journal.state)
        hooks: Hooks | None = None
        asker: Asker | None = None

        def observe(news: list[Event], own: list[Event]) -> None:
            nonlocal hooks
            if self._watch:
                self._watch(news + own, progress)
            if state.config.hooks:
                from piton.control.store.hooks import Hooks

                # The process that appended `news` has already run the hooks for it.
                hooks = hooks or stack.enter_context(Hooks(journal.folder))
                hooks.tell(state, own)

        shell = variables.runner_shell(state.options.env_file)
        executors = Executors(journal.folder, state, shell.variables)
        for_all = variables.for_every_node(state, shell)
        traceparent = None
        if any(map(shell.variables.get, _COLLECTOR)):
            from piton.control.traces.sender import sending

            traceparent = stack.enter_context(
                sending(journal.folder, state.created, shell.variables)
            )
        runner = self._runner = Runner(
            journal, executors, observe, self._run.compare, for_all, shell.variables, traceparent
        )
        runner.interrupts = int(self.interrupted)
        if (digest := variables.env_digest(shell, state.created.token)) != state.env_digest:
            runner.post(UseEnvFile(digest))
        if self._ask:
            from piton.control.running.prompting import Asker

            asker = Asker(self._run, journal, runner, self._ask, self._questions)
        try:
            runner.run(lambda: (asker is not None and asker.review()) or self._wait)
        finally:
            executors.close()
            if asker:
                asker.withdraw()

    def _tidy(self, journal: Journal) -> None:
        git_clean.hide_again(journal.folder.path.parent)
        state = journal.state
        # A planned graph may hold a `best_of` that the run's own graph does not show.
        if state.root.plan.graph.isolation != "none" or any(
            one.role == "candidate" for one in (*state.history, *state.nodes.values())
        ):
            from piton.control.store.workspace_files import tidy

            tidy(journal.folder, journal.state)

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        before: dict[signal.Signals, Any] = {}
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                before[number] = signal.signal(number, lambda *_: self.interrupt())
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
