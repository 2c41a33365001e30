"""The executor for nodes with a `queue`. It runs one `Dispatch` per launch on its own thread."""

import asyncio
import os
import socket
import threading
from collections import deque
from collections.abc import Awaitable
from contextlib import suppress

from piton.errors import Unavailable
from piton.execution.connect import unwritable
from piton.execution.order import Order
from piton.execution.temporal.dispatch import Dispatch, DispatchContext
from piton.execution.temporal.sending import Sender
from piton.execution.temporal.server import Server
from piton.execution.temporal.settings import Settings
from piton.folder import RunFolder
from piton.graph.results import Result


class Dispatcher:
    """See `order.Executor`. Only `results` raises, once it has handed over all that has ended."""

    def __init__(self, folder: RunFolder, settings: Settings) -> None:
        self._folder = folder
        self._settings = settings
        sender = Sender(folder, settings.store)
        self._shared = DispatchContext(folder, sender, self._connect, settings.lost_after, set())
        self._open: dict[int, Dispatch] = {}
        self._ended: deque[tuple[int, Result]] = deque()
        self._error: Exception | None = None
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_reader.setblocking(False)
        self._wake_writer.setblocking(False)
        self._server: asyncio.Task[Server] | None = None
        self._loop = asyncio.new_event_loop()
        self._closed = asyncio.Event()
        self._thread = threading.Thread(target=self._serve, name="piton-temporal", daemon=True)
        self._thread.start()

    def start(self, order: Order) -> None:
        self._dispatch(order.launch, order)

    def attach(self, launch: int) -> None:
        self._dispatch(launch, None)

    def stop(self, launch: int, *, force: bool = False) -> None:
        if dispatch := self._open.get(launch):
            self._loop.call_soon_threadsafe(lambda: dispatch.stop(force=force))

    def fileno(self) -> int:
        return self._wake_reader.fileno()

    def results(self) -> list[tuple[int, Result]]:
        with suppress(BlockingIOError):
            self._wake_reader.recv(1 << 16)
        ended = [self._ended.popleft() for _ in range(len(self._ended))]
        for launch, _ in ended:
            del self._open[launch]
        if self._error:
            if not ended:
                raise self._error
            self._wake()
        return ended

    def close(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closed.set)
            self._thread.join()
        self._wake_reader.close()
        self._wake_writer.close()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._closed.wait())

    def _dispatch(self, launch: int, order: Order | None) -> None:
        if launch not in self._open:
            self._open[launch] = Dispatch(launch, self._shared)
            asyncio.run_coroutine_threadsafe(self._run_dispatch(launch, order), self._loop)

    async def _run_dispatch(self, launch: int, order: Order | None) -> None:
        try:
            self._ended.append((launch, await self._open[launch].result(order)))
        except Exception as error:
            self._error = self._error or self._explained(error)
        self._wake()

    def _explained(self, error: Exception) -> Exception:
        if isinstance(error, OSError):
            return unwritable(self._folder, error.strerror)
        if isinstance(error, Unavailable):
            return Unavailable(f"{error}\nThen run the same command again to resume.")
        return error

    def _connect(self) -> Awaitable[Server]:
        if self._server is None:
            identity = f"{socket.gethostname()}:{os.getpid()}"
            self._server = asyncio.create_task(Server.connect(self._settings, identity))
        return asyncio.shield(self._server)

    def _wake(self) -> None:
        with suppress(BlockingIOError):
            self._wake_writer.send(b"!")
