"""A worker's right to run an attempt, which lasts only while the server hears its heartbeats."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from piton.errors import Unavailable
from piton.execution.order import Order
from piton.execution.temporal.server import RETRY, Gone, Server, Task
from piton.execution.temporal.settings import BEAT
from piton.execution.temporal.watchdog import Guard, Ward
from piton.execution.temporal.worker_job import SETUP, Assignment

# The share of `lost_after` that a lease lasts. The rest is the guard's time to kill.
SHARE = 0.8


class Lease:
    def __init__(self, server: Server, guard: Guard, task: Task, assignment: Assignment) -> None:
        self._server = server
        self._guard = guard
        self._task = task
        self._assignment = assignment
        self._wards: list[Ward] = []

    async def renew(self) -> None:
        """Raises Gone or Unavailable."""
        assignment = self._assignment
        # The server's count begins later than this, so it ends later too.
        asked = time.monotonic()
        if await self._server.beat(self._task, msgspec.json.encode(assignment.pulse())):
            assignment.cancel()
        assignment.lease = asked + self._task.lost_after * SHARE
        self._tell_guard(assignment.lease)

    async def keep(self) -> None:
        """Renew it until the activity is over."""
        pause = BEAT
        while True:
            await asyncio.sleep(pause)
            try:
                await self.renew()
                pause = BEAT
            except Gone:
                self._assignment.abandon("was given up by the server")
                return
            except Unavailable:
                pause = RETRY
                if time.monotonic() >= self._assignment.lease:
                    self._assignment.abandon("lost the server")

    @contextmanager
    def guarding(self, order: Order) -> Iterator[None]:
        """Have the guard watch the order's processes."""
        launches = (SETUP, order.launch) if order.worktrees.setup else (order.launch,)
        folder = str(self._assignment.folder.path)
        self._wards = [(folder, order.token, launch) for launch in launches]
        self._tell_guard(self._assignment.lease)
        try:
            yield
        except BaseException:
            self._tell_guard(0)
            raise
        else:
            self._tell_guard(None)
        finally:
            self._wards = []

    def _tell_guard(self, until: float | None) -> None:
        for ward in self._wards:
            self._guard.lease(ward, until)
