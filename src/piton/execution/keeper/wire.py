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
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Message = tuple[Any, ...]

# Renumber this when messages change: a runner then waits for an older keeper to finish.
CHANNEL = "keeper1"
# Where a new keeper finds its first runner.
RUNNER_FD = 1

_QUIETLY = getattr(_socket, "MSG_NOSIGNAL", 0)
_CHUNK = 1 << 16


def appoint(socket: _socket.socket, lock: int, *facts: str) -> None:
    """Give a new keeper its run. The lock is held all the way, even while it is in the socket."""
    data = marshal.dumps(facts, 4)
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, lock.to_bytes(4, sys.byteorder))
    socket.sendmsg([len(data).to_bytes(4)], [rights], _QUIETLY)
    socket.sendall(data, _QUIETLY)


def appointment(socket: _socket.socket) -> tuple[int, tuple[str, ...]] | None:
    """What `appoint` sent, or None if the runner has left without it."""
    head, rights, *_ = socket.recvmsg(4, _socket.CMSG_SPACE(4))
    size = int.from_bytes(head)
    if not rights or len(data := socket.recv(size, _socket.MSG_WAITALL)) < size:
        return None
    return int.from_bytes(rights[0][2], sys.byteorder), marshal.loads(data)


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
