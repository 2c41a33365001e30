"""A worker: it takes the activities of one queue, as many at once as it has slots."""

import asyncio
import os
import socket
import tempfile
import traceback
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Literal

from piton.errors import Unavailable
from piton.execution.temporal import worker_result
from piton.execution.temporal.lease import Lease
from piton.execution.temporal.server import RETRY, ActivityGone, Server, Task, with_retries
from piton.execution.temporal.settings import HEARTBEAT_SECONDS, Settings
from piton.execution.temporal.threads import STOP_SIGNALS, in_thread
from piton.execution.temporal.watchdog import Watchdog
from piton.execution.temporal.worker_job import WorkerContext, WorkerJob
from piton.execution.temporal.worker_repository import PackCache
from piton.graph.results import Failure, Result
from piton.workspace.worktrees import remove_folder

Topic = Literal["ready", "started", "ended", "refused", "offline", "online", "draining", "stopped"]
Say = Callable[[Topic, str], None]

# Seconds between a worker's announcements, by which runners see that its queue is served.
ANNOUNCE_SECONDS = 3.0


def serve(
    queue: str, slots: int, settings: Settings, home: Path, under: Path | None, say: Say
) -> None:
    """Work until a signal has drained the worker. A second one gives up what still runs."""
    try:
        if under:
            under.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix="piton-worker-", dir=under)).resolve()
        # In case the folder is inside a git repository.
        (scratch / ".gitignore").write_text("*\n")
    except OSError as error:
        raise Unavailable(
            f"cannot make a folder for attempts in {error.filename}: {error.strerror}. "
            "Name another place with --runs-root."
        ) from None
    name = f"{socket.gethostname()}:{os.getpid()}"
    watchdog = Watchdog(scratch)
    cache = PackCache(scratch / "packs")
    context = WorkerContext(name, home, watchdog.marked(os.environ), settings.store, cache)

    async def run() -> None:
        server = await Server.connect(settings, name)
        await _Worker(queue, server, watchdog, scratch, context, say).run(slots)

    with closing(watchdog):
        asyncio.run(run())
    say("stopped", f"{name} has stopped")


class _Worker:
    def __init__(
        self,
        queue: str,
        server: Server,
        watchdog: Watchdog,
        scratch: Path,
        context: WorkerContext,
        say: Say,
    ) -> None:
        self._queue = queue
        self._server = server
        self._watchdog = watchdog
        self._scratch = scratch
        self._context = context
        self._say = say
        self._draining = False
        self._offline = False
        self._polls: set[asyncio.Future[Task | None]] = set()
        self._running: set[WorkerJob] = set()

    async def run(self, slots: int) -> None:
        server, queue = self._server, self._queue
        # So that a wrong namespace or key is an error now, not a worker that never gets work.
        await with_retries(lambda: server.last_announced(queue), 5 * HEARTBEAT_SECONDS)
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)
        presence = asyncio.create_task(self._keep_announcing())
        self._say(
            "ready",
            f'{self._context.worker} serves the queue "{queue}" at {server.address} '
            f"with {slots} slot{'' if slots == 1 else 's'}",
        )
        async with asyncio.TaskGroup() as tasks:
            for _ in range(slots):
                tasks.create_task(self._slot(tasks))
        presence.cancel()

    def _on_signal(self) -> None:
        if self._draining:
            for job in self._running:
                job.abandon("was stopped")
            return
        self._draining = True
        for poll in self._polls:
            poll.cancel()
        left = len(self._running)
        again = f": waiting for {left} to end. Signal again to kill them" if left else ""
        self._say("draining", f"taking no more attempts{again}")

    async def _keep_announcing(self) -> None:
        while not self._draining:
            try:
                await asyncio.wait_for(self._server.announce(self._queue), ANNOUNCE_SECONDS)
            except TimeoutError:
                self._report_connection(None)
            except Unavailable as error:
                self._report_connection(error)
                await asyncio.sleep(RETRY)

    def _report_connection(self, error: Unavailable | None) -> None:
        if self._offline != bool(error):
            self._offline = bool(error)
            if error:
                self._say("offline", f"{error} Still trying.")
            else:
                self._say("online", f"the server at {self._server.address} answers again")

    async def _slot(self, tasks: asyncio.TaskGroup) -> None:
        while not self._draining:
            poll = asyncio.ensure_future(self._server.poll_task(self._queue))
            self._polls.add(poll)
            await asyncio.wait([poll])
            self._polls.remove(poll)
            if poll.cancelled():
                return
            try:
                task = poll.result()
            except Unavailable:
                await asyncio.sleep(HEARTBEAT_SECONDS)
                continue
            if task:
                slot_is_free = asyncio.Event()
                tasks.create_task(self._run_task(task, slot_is_free))
                await slot_is_free.wait()

    async def _run_task(self, task: Task, slot_is_free: asyncio.Event) -> None:
        path = self._scratch / os.urandom(6).hex()
        with closing(WorkerJob(task.id, path, self._context)) as job:
            self._running.add(job)
            lease = Lease(self._server, self._watchdog, task, job)
            try:
                await with_retries(lease.renew, task.lost_after)
                keeping = asyncio.create_task(lease.keep())
                try:
                    respond = await self._run_job(task, job, lease)
                    slot_is_free.set()
                    await with_retries(respond, task.lost_after)
                finally:
                    keeping.cancel()
            except (ActivityGone, Unavailable):
                self._say("ended", f"{task.id}: given up by the server")
            finally:
                self._running.remove(job)
                slot_is_free.set()
        # A background process may still write there. The watchdog clears what is left at the end.
        with suppress(OSError):
            await in_thread(partial(remove_folder, path))

    async def _run_job(
        self, task: Task, job: WorkerJob, lease: Lease
    ) -> Callable[[], Awaitable[None]]:
        """Do the job. Returns the call that tells the server how it went."""
        try:
            order = await in_thread(partial(job.open, task.payload))
        except Exception as error:  # Whatever it is, nothing has run.
            self._say("refused", f"{task.id}: {error}")
            return partial(self._server.refuse, task, str(error))
        title = f"{order.address} of the run {order.run}"
        self._say("started", title)
        try:
            with lease.watching(order):
                result = await in_thread(partial(job.perform, order))
            payload = await in_thread(partial(job.report, order, result))
        except Exception as error:
            # A full disk, or a fault in Piton. The other attempts go on.
            expected = isinstance(error, Unavailable | OSError)
            tail = "" if expected else traceback.format_exc()[-1000:]
            why = f"the worker {self._context.worker} failed: {error}"
            result = Result("lost", Failure("lost", why, tail))
            payload = worker_result.report_without_files(result, self._context.worker)
        self._say("ended", f"{title}: {result.outcome}")
        return partial(self._server.complete, task, payload)
