"""Messages between a runner and its keeper: marshalled tuples, each after its length.

runner -> keeper                      keeper -> runner
("share", variables, secrets)         ("ended", launch, receipt)
("start", launch, spawn)              ("unavailable", reason)
("attach", launch, result)            ("pong",)
("stop", launch, force)
("ping",)
"""

from __future__ import annotations

import _socket
import marshal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Message = tuple[Any, ...]

# Renumber this when messages change: a runner then waits for an older keeper to finish.
CHANNEL = "keeper1"
# Where a new keeper finds its first runner. Its lock is its standard error.
RUNNER_FD = 1

_QUIETLY = getattr(_socket, "MSG_NOSIGNAL", 0)
_CHUNK = 1 << 16


class Link:
    """One end of a connection. `open` turns false once the other end has gone."""

    def __init__(self, socket: _socket.socket, *, blocking: bool) -> None:
        # A host program may have given all new sockets a timeout.
        socket.setblocking(blocking)
        self.socket = socket
        self.open = True
        self.unsent = bytearray()
        self._received = bytearray()

    def send(self, *message: object) -> None:
        data = marshal.dumps(message, 4)  # type: ignore[arg-type]
        self.unsent += len(data).to_bytes(4) + data
        self.flush()

    def flush(self) -> None:
        try:
            while self.unsent:
                del self.unsent[: self.socket.send(self.unsent, _QUIETLY)]
        except BlockingIOError:
            pass
        except OSError:
            # The other end is gone. `receive` finds that out, after what it had still sent.
            self.unsent.clear()

    def receive(self) -> list[Message]:
        """Every whole message that has arrived. Never blocks."""
        buffer = self._received
        try:
            while chunk := self.socket.recv(_CHUNK, _socket.MSG_DONTWAIT):
                buffer += chunk
            self.open = False
        except BlockingIOError:
            pass
        except OSError:
            self.open = False
        messages = []
        while len(buffer) >= (end := 4 + int.from_bytes(buffer[:4])):
            messages.append(marshal.loads(buffer[4:end]))
            del buffer[:end]
        return messages
