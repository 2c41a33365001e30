"""The runner's side of one remote launch: send or adopt it, follow it, and get its result."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import msgspec

from piton.errors import JournalDamaged, Unavailable
from piton.execution import outputs
from piton.execution.order import Order
from piton.execution.temporal.messages import Heartbeat
from piton.execution.temporal.remote_status import RemoteStatus, warn_of_no_worker
from piton.execution.temporal.sending import Sender
from piton.execution.temporal.server import (
    ActivityGone,
    ActivityInfo,
    IdInUse,
    Outcome,
    Server,
    Unreachable,
    with_retries,
)
from piton.execution.temporal.settings import HEARTBEAT_SECONDS
from piton.execution.temporal.threads import in_thread
from piton.execution.temporal.tickets import Ticket, Tickets
from piton.folder import RunFolder, size_of
from piton.graph.results import Failure, Result
from piton.workspace.errors import WorkspaceError

T = TypeVar("T")

# A queue has no worker once none has announced itself for this many seconds.
ABSENT_AFTER = 8.0
# A worker that was started together with the run gets this many seconds before a warning.
WARN_AFTER = 3.0
# A worker sends a heartbeat at once. With none in this time, the activity never reached it.
HANDOVER_SECONDS = 5.0
# The time in which a worker that hears the server learns of an end and kills the launch.
KILL_SECONDS = 2 * HEARTBEAT_SECONDS


class DispatchContext(NamedTuple):
    """What a run's dispatches have in common."""

    folder: RunFolder
    sender: Sender
    connect: Callable[[], Awaitable[Server]]
    lost_after: float
    # The queues that have been warned of.
    warned: set[str]


class Dispatch:
    _server: Server
    _ticket: Ticket

    def __init__(self, launch: int, shared: DispatchContext) -> None:
        self._launch = launch
        self._folder, self._sender, self._connect, self._lost_after, self._warned = shared
        self._tickets = Tickets(self._folder)
        self._stop, self._kill = asyncio.Event(), asyncio.Event()

    def stop(self, *, force: bool) -> None:
        self._stop.set()
        if force:
            self._kill.set()

    async def result(self, order: Order | None) -> Result:
        """With no order, adopt what an earlier runner sent."""
        self._status = RemoteStatus(self._folder, self._launch)
        if ticket := self._tickets.find(self._launch):
            if order and order.seal != ticket.order.seal:
                raise JournalDamaged(
                    f"{self._folder.journal} lacks an attempt that was sent to a worker, so its "
                    f"end has been lost. Run `piton audit {order.run} --salvage`."
                )
            self._server, self._ticket = await self._connect(), ticket
            return await self._adopt()
        if order is None:
            return Result("unstarted")
        try:
            payload = await _first(self._prepare(order), self._stopped())
        except WorkspaceError as error:
            return Result("unstarted") if self._stop.is_set() else Result("failed", error.failure)
        if payload is None:
            return Result("unstarted")
        ticket = self._ticket = await in_thread(lambda: self._tickets.issue(order))
        # The id is in use only if an earlier try reached the server and the reply was lost.
        with suppress(IdInUse):
            await self._call_server(self._server.start, self._queue, payload, self._lost_after)
        return await self._follow()

    @property
    def _queue(self) -> str:
        return self._ticket.order.node.queue or ""

    async def _prepare(self, order: Order) -> bytes | None:
        self._status.sending(order.node.queue or "")
        self._server = await self._connect()
        return await in_thread(lambda: self._sender.job(order))

    async def _stopped(self) -> None:
        await self._stop.wait()

    async def _call_server(self, call: Callable[..., Awaitable[T]], *args: object) -> T:
        async def once() -> T:
            try:
                return await call(self._ticket.activity, *args)
            except Unreachable as error:
                self._status.cut_off(self._server.address)
                if self._kill.is_set():
                    raise Unavailable(str(error)) from None
                raise

        return await with_retries(once, self._lost_after)

    async def _adopt(self) -> Result:
        if not self._tickets.may_be_forgotten(self._ticket):
            with suppress(IdInUse):
                await self._call_server(self._server.block_id)
                return Result("unstarted")
        return await self._follow()

    async def _follow(self) -> Result:
        self._tickets.accept(self._launch)
        try:
            outcome = await _first(self._outcome(), self._watch(), self._forward_stop())
            if outcome.payload is None:
                return await self._without_report(outcome)
        except ActivityGone:
            await self._wait_out_lease()
            message = f"the Temporal server at {self._server.address} no longer knows the attempt"
            return Result("lost", Failure("lost", message))
        payload = outcome.payload
        try:
            return await in_thread(lambda: self._sender.result(self._ticket.order, payload))
        except Unavailable as error:
            # Otherwise a store that has lost the result would keep the run from being cancelled.
            if self._stop.is_set():
                return Result("lost", Failure("lost", str(error)))
            raise

    async def _outcome(self) -> Outcome:
        while not (outcome := await self._call_server(self._server.wait_for_outcome)):
            pass
        return outcome

    async def _watch(self) -> Outcome:
        """Keep the status and logs up to date, and pass messages on. Only an error ends this."""
        info = await self._first_heartbeat()
        last_healthy, posted = time.monotonic(), 0
        while True:
            heartbeat = msgspec.json.decode(info.heartbeat or b"{}", type=Heartbeat)
            self._status.running(self._queue, info.worker, heartbeat)
            if not heartbeat.trouble:
                last_healthy = time.monotonic()
            elif time.monotonic() - last_healthy > self._lost_after:
                raise Unavailable(
                    f'the worker {info.worker} has run "{self._ticket.order.address}" and '
                    f"keeps trying to hand in its result, but it {heartbeat.trouble}"
                )
            posted = await self._post_inbox(posted)
            await asyncio.sleep(HEARTBEAT_SECONDS)
            info = await self._call_server(self._server.describe)

    async def _first_heartbeat(self) -> ActivityInfo:
        queue, began, handed_over = self._queue, time.monotonic(), None
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            asked = time.monotonic()
            info = await self._call_server(self._server.describe)
            if info.heartbeat is not None:
                return info
            if not info.worker:
                # The server's clock may differ from ours, but it runs as fast.
                now = info.scheduled_at + asked - began
                with suppress(Unreachable):
                    served = await self._server.last_announced(queue) > now - ABSENT_AFTER
                    self._status.waiting(queue, served=served)
                    if not served and asked - began > WARN_AFTER and queue not in self._warned:
                        self._warned.add(queue)
                        warn_of_no_worker(queue)
            elif handed_over is None:
                handed_over = time.monotonic()
            elif asked - handed_over > HANDOVER_SECONDS:
                # An overloaded server drops some, and a frozen worker swallows some.
                with suppress(ActivityGone):
                    await self._call_server(self._server.terminate)

    async def _post_inbox(self, posted: int) -> int:
        """Activities take no signals, so what `send` says goes through the store."""
        store, inbox = self._sender.store, self._folder.inbox(self._launch)
        size = size_of(inbox)
        if store and size > posted:
            await in_thread(lambda: store.post(inbox, self._ticket.activity))
        return size

    async def _forward_stop(self) -> Outcome:
        """Pass on a stop, and then a kill. It ends only with an error."""
        server = self._server
        for requested, call in ((self._stop, server.cancel), (self._kill, server.terminate)):
            await requested.wait()
            with suppress(ActivityGone):
                await self._call_server(call)
        return await asyncio.Future()

    async def _without_report(self, outcome: Outcome) -> Result:
        info = await self._call_server(self._server.describe)
        if outcome.refusal is not None:
            self._tickets.withdraw(self._launch)
            address = self._ticket.order.address
            raise Unavailable(f'the worker {info.worker} cannot run "{address}": {outcome.refusal}')
        if info.heartbeat is None:
            return Result("unstarted")
        heartbeat = msgspec.json.decode(info.heartbeat, type=Heartbeat)
        self._status.running(self._queue, info.worker, heartbeat)
        if outcome.timed_out:
            why = f"the worker {info.worker} died, froze or lost the server"
        else:
            why = "its activity was terminated"
            await self._wait_out_lease()
        tail = outputs.tail(self._folder.stdout(self._launch), self._folder.stderr(self._launch))
        stopped = self._stop.is_set()
        return Result(
            "interrupted" if stopped else "lost",
            None if stopped else Failure("lost", why, tail),
            usage=heartbeat.usage,
            model=heartbeat.model,
            host=info.worker,
        )

    async def _wait_out_lease(self) -> None:
        """Wait until a worker that missed the end must have stopped. A kill cuts this short."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._kill.wait(), self._lost_after)
            await asyncio.sleep(KILL_SECONDS)


async def _first(*awaitables: Awaitable[T]) -> T:
    """The outcome of whichever ends first. The others are cancelled."""
    tasks = [asyncio.ensure_future(each) for each in awaitables]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task.done()).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
