"""A worker's right to run an attempt, which lasts only while the server hears its heartbeats."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from piton.errors import Unavailable
from piton.execution.order import Order
from piton.execution.temporal.server import RETRY, ActivityGone, Server, Task
from piton.execution.temporal.settings import HEARTBEAT_SECONDS
from piton.execution.temporal.watchdog import LaunchKey, Watchdog
from piton.execution.temporal.worker_job import SETUP, WorkerJob

# The share of `lost_after` that a lease lasts. The rest is the watchdog's time to kill.
LEASE_SHARE = 0.8


class Lease:
    def __init__(self, server: Server, watchdog: Watchdog, task: Task, job: WorkerJob) -> None:
        self._server = server
        self._watchdog = watchdog
        self._task = task
        self._job = job
        self._launch_keys: list[LaunchKey] = []

    async def renew(self) -> None:
        """Raises ActivityGone or Unavailable."""
        job = self._job
        # The server starts its timeout later than this, so the lease runs out first.
        asked = time.monotonic()
        if await self._server.send_heartbeat(self._task, msgspec.json.encode(job.heartbeat())):
            job.cancel()
        job.lease = asked + self._task.lost_after * LEASE_SHARE
        self._tell_watchdog(job.lease)

    async def keep(self) -> None:
        """Renew it until the activity is over."""
        pause = HEARTBEAT_SECONDS
        while True:
            await asyncio.sleep(pause)
            try:
                await self.renew()
                pause = HEARTBEAT_SECONDS
            except ActivityGone:
                self._job.abandon("was given up by the server")
                return
            except Unavailable:
                pause = RETRY
                if time.monotonic() >= self._job.lease:
                    self._job.abandon("lost the server")

    @contextmanager
    def watching(self, order: Order) -> Iterator[None]:
        """Have the watchdog watch the order's processes."""
        launches = (SETUP, order.launch) if order.worktrees.setup else (order.launch,)
        folder = str(self._job.folder.path)
        self._launch_keys = [(folder, order.token, launch) for launch in launches]
        self._tell_watchdog(self._job.lease)
        try:
            yield
        except BaseException:
            self._tell_watchdog(0)
            raise
        else:
            self._tell_watchdog(None)
        finally:
            self._launch_keys = []

    def _tell_watchdog(self, until: float | None) -> None:
        for key in self._launch_keys:
            self._watchdog.lease(key, until)
