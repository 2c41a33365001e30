"""Messages between a runner and its keeper: marshalled tuples, each after its length.

runner -> keeper                      keeper -> runner
("assign", lock_file, receipts, ...)  ("ended", launch, receipt)
("share", variables, secrets)         ("unavailable", reason)
("start", launch, spawn)              ("unreachable", launch)
("attach", launch, result)            ("pong",)
("stop", launch, force)               ("waiting", launch, what_for)
("ping",)
("leave",)

The runner that starts a keeper talks to it over two pipes. `joining.py` connects later runners.
"""

from __future__ import annotations

import marshal
import os
import select

from .signals import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Message = tuple[Any, ...]

# Renumber this when an older keeper would misread a message: a runner then waits for it to finish.
CHANNEL = "keeper1"

_CHUNK = 1 << 16


class Link:
    """One end of a connection, which owns its two descriptors.

    `open` turns false once the other end has gone. With `blocking`, `send` waits for room.
    """

    def __init__(self, incoming: int, outgoing: int, *, blocking: bool) -> None:
        os.set_blocking(incoming, False)
        os.set_blocking(outgoing, False)
        self.incoming = incoming
        self.outgoing = outgoing
        self.open = True
        # Whether this process started the keeper. One that it joined may be of an older release.
        self.is_own = False
        self.unsent = bytearray()
        self._blocking = blocking
        self._received = bytearray()

    def send(self, *message: object) -> None:
        data = marshal.dumps(message, 4)  # type: ignore[arg-type]
        self.unsent += len(data).to_bytes(4) + data
        self.flush()
        while self._blocking and self.unsent:
            wait_for(self.outgoing, select.POLLOUT)
            self.flush()

    def flush(self) -> None:
        if not self.unsent:
            return
        # A host program may have restored the default for SIGPIPE, which is to die.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
        try:
            while self.unsent:
                del self.unsent[: os.write(self.outgoing, self.unsent)]
        except BlockingIOError:
            pass
        except OSError:
            # The other end is gone. `receive` notices that once it has read the last messages.
            self.unsent.clear()
            if signal.SIGPIPE in signal.sigpending():
                signal.sigwait([signal.SIGPIPE])
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def receive(self) -> list[Message]:
        """Every whole message that has arrived. Never blocks."""
        buffer = self._received
        try:
            while chunk := os.read(self.incoming, _CHUNK):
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

    def close(self) -> None:
        # Closing is not enough: a forked child of the host program may hold the descriptors too.
        self._blocking = False
        self.send("leave")
        os.close(self.incoming)
        os.close(self.outgoing)


def wait_for(fd: int, event: int) -> None:
    """Wait a second at most: on macOS, `poll` misses that a named pipe's other end has closed."""
    poll = select.poll()
    poll.register(fd, event)
    poll.poll(1000)
