"""One launch on the runner's side, from its order or its ticket to its result."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import msgspec

from piton.errors import JournalDamaged, Unavailable
from piton.execution import outputs
from piton.execution.order import Order
from piton.execution.temporal.messages import Pulse
from piton.execution.temporal.remote_status import View, warn_of_no_worker
from piton.execution.temporal.sending import Sender
from piton.execution.temporal.server import (
    Ending,
    Gone,
    Server,
    Sighting,
    Taken,
    Unreachable,
    patiently,
)
from piton.execution.temporal.settings import BEAT
from piton.execution.temporal.threads import in_thread
from piton.execution.temporal.tickets import Ticket, Tickets
from piton.folder import RunFolder
from piton.graph.results import Failure, Result
from piton.workspace.errors import WorkspaceError

T = TypeVar("T")

# A queue has no worker once none has shown itself for this many seconds.
ABSENT_AFTER = 8.0
# A worker that was started together with the run gets this many seconds before a warning.
STARTING = 3.0
# A worker answers at once, so an activity that is unheard for this many seconds never reached it.
HANDOVER = 5.0
# The time in which a worker that hears the server learns of an end and kills the launch.
NOTICE = 2 * BEAT


class Shared(NamedTuple):
    """What a run's dispatches have in common."""

    folder: RunFolder
    sender: Sender
    connect: Callable[[], Awaitable[Server]]
    lost_after: float
    # The queues that have been warned of.
    unserved: set[str]


class Dispatch:
    _server: Server
    _ticket: Ticket

    def __init__(self, launch: int, shared: Shared) -> None:
        self._launch = launch
        self._folder, self._sender, self._connect, self._lost_after, self._unserved = shared
        self._tickets = Tickets(self._folder)
        self._stop, self._kill = asyncio.Event(), asyncio.Event()

    def stop(self, *, force: bool) -> None:
        self._stop.set()
        if force:
            self._kill.set()

    async def result(self, order: Order | None) -> Result:
        """With no order, adopt what an earlier runner sent."""
        self._view = View(self._folder, self._launch)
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
        # It is taken only if an earlier try got through and its answer did not.
        with suppress(Taken):
            await self._ask(self._server.start, self._queue, payload, self._lost_after)
        return await self._follow()

    @property
    def _queue(self) -> str:
        return self._ticket.order.node.queue or ""

    async def _prepare(self, order: Order) -> bytes | None:
        self._view.sending(order.node.queue or "")
        self._server = await self._connect()
        return await in_thread(lambda: self._sender.job(order))

    async def _stopped(self) -> None:
        await self._stop.wait()

    async def _ask(self, call: Callable[..., Awaitable[T]], *args: object) -> T:
        async def once() -> T:
            try:
                return await call(self._ticket.activity, *args)
            except Unreachable as error:
                self._view.cut_off(self._server.address)
                if self._kill.is_set():
                    raise Unavailable(str(error)) from None
                raise

        return await patiently(once, self._lost_after)

    async def _adopt(self) -> Result:
        if not self._tickets.may_be_forgotten(self._ticket):
            with suppress(Taken):
                await self._ask(self._server.void)
                return Result("unstarted")
        return await self._follow()

    async def _follow(self) -> Result:
        self._tickets.accept(self._launch)
        try:
            ending = await _first(self._ending(), self._watch(), self._obey())
            if ending.payload is None:
                return await self._without_report(ending)
        except Gone:
            await self._outlast_lease()
            message = f"the Temporal server at {self._server.address} no longer knows the attempt"
            return Result("lost", Failure("lost", message))
        payload = ending.payload
        try:
            return await in_thread(lambda: self._sender.result(self._ticket.order, payload))
        except Unavailable as error:
            # Otherwise a store that has lost the result would keep the run from being cancelled.
            if self._stop.is_set():
                return Result("lost", Failure("lost", str(error)))
            raise

    async def _ending(self) -> Ending:
        while not (ending := await self._ask(self._server.ending)):
            pass
        return ending

    async def _watch(self) -> Ending:
        """Keep the view up to date, and pass messages on. It ends only with an error."""
        seen = await self._until_heard()
        untroubled, posted = time.monotonic(), 0
        while True:
            pulse = msgspec.json.decode(seen.pulse or b"{}", type=Pulse)
            self._view.running(self._queue, seen.worker, pulse)
            if not pulse.trouble:
                untroubled = time.monotonic()
            elif time.monotonic() - untroubled > self._lost_after:
                raise Unavailable(
                    f'the worker {seen.worker} has run "{self._ticket.order.address}" and '
                    f"keeps trying to hand in its result, but it {pulse.trouble}"
                )
            posted = await self._post_inbox(posted)
            await asyncio.sleep(BEAT)
            seen = await self._ask(self._server.look)

    async def _until_heard(self) -> Sighting:
        began, handed_over = time.monotonic(), None
        while True:
            await asyncio.sleep(BEAT)
            asked = time.monotonic()
            seen = await self._ask(self._server.look)
            if seen.pulse is not None:
                return seen
            if not seen.worker:
                # The server's clock may differ from ours, but it runs as fast.
                now = seen.scheduled_at + asked - began
                with suppress(Unreachable):
                    served = await self._server.last_present(self._queue) > now - ABSENT_AFTER
                    self._view.waiting(self._queue, served=served)
                    if not served and asked - began > STARTING:
                        self._warn_once()
            elif handed_over is None:
                handed_over = time.monotonic()
            elif asked - handed_over > HANDOVER:
                # An overloaded server drops some, and a frozen worker swallows some.
                with suppress(Gone):
                    await self._ask(self._server.terminate)

    def _warn_once(self) -> None:
        if self._queue not in self._unserved:
            self._unserved.add(self._queue)
            warn_of_no_worker(self._queue)

    async def _post_inbox(self, posted: int) -> int:
        """Activities take no signals, so what `send` says goes through the store."""
        store, inbox = self._sender.store, self._folder.inbox(self._launch)
        size = inbox.stat().st_size if inbox.exists() else 0
        if size > posted:
            if not store:
                return size
            await in_thread(lambda: store.post(inbox, self._ticket.activity))
        return size

    async def _obey(self) -> Ending:
        """Pass on a stop, and then a kill. It ends only with an error."""
        for wish, call in ((self._stop, self._server.cancel), (self._kill, self._server.terminate)):
            await wish.wait()
            with suppress(Gone):
                await self._ask(call)
        return await asyncio.Future()

    async def _without_report(self, ending: Ending) -> Result:
        seen = await self._ask(self._server.look)
        if ending.refusal is not None:
            self._tickets.withdraw(self._launch)
            address = self._ticket.order.address
            raise Unavailable(f'the worker {seen.worker} cannot run "{address}": {ending.refusal}')
        if seen.pulse is None:
            return Result("unstarted")
        pulse = msgspec.json.decode(seen.pulse, type=Pulse)
        self._view.running(self._queue, seen.worker, pulse)
        if ending.timed_out:
            why = f"the worker {seen.worker} died, froze or lost the server"
        else:
            why = "its activity was terminated"
            await self._outlast_lease()
        tail = outputs.tail(self._folder.stdout(self._launch), self._folder.stderr(self._launch))
        stopped = self._stop.is_set()
        return Result(
            "interrupted" if stopped else "lost",
            None if stopped else Failure("lost", why, tail),
            usage=pulse.usage,
            model=pulse.model,
            host=seen.worker,
        )

    async def _outlast_lease(self) -> None:
        """A worker may not have heard of the end. Only a kill does not wait to be sure."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._kill.wait(), self._lost_after)
            await asyncio.sleep(NOTICE)


async def _first(*racers: Awaitable[T]) -> T:
    """The outcome of whichever ends first. The others are cancelled."""
    tasks = [asyncio.ensure_future(racer) for racer in racers]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task.done()).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
