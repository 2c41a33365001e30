"""The keeper's end of the fork server, which saves each attempt the start of a new Python.

`attempt/fork_server.py` is the other end. For each attempt the two share a new socket, the channel:

1. The keeper sends the server the channel and the attempt's other descriptors. The server forks.
2. The child makes its own process group, and writes its pid to the channel.
3. The keeper records that pid, and only then sends the job. A child that gets none just exits.
4. The server writes the child's exit status to the channel.

The order in step 3 matters. The system shows a forked process with its parent's environment, so a
keeper that replaces a dead one can find the child only by its receipt.
"""

from __future__ import annotations

import _socket
import marshal
import os
import select
import sys

from .processes import LAUNCH
from .signals import signal
from .spawn import spawn

# The size of a pid or an exit status on a channel.
NUMBER_BYTES = 4
# The server's descriptor for its socket to the keeper.
REQUESTS_FD = 3
# A request is padded to this size, so that the server reads exactly one with its descriptors.
REQUEST_BYTES = 32

# Seconds to wait for a child. The first wait includes the server's imports.
_PATIENCE = 10
# After this many servers have failed, every attempt gets a new Python.
_MOST_FAILURES = 3


class Forked:
    """A child of the fork server. It does nothing until `release`."""

    def __init__(self, channel: _socket.socket, job: bytes) -> None:
        self.channel = channel
        self.pid = self._read_number() or 0
        self.session = os.getsid(0) if sys.platform == "linux" else self.pid
        self._job = job

    def release(self) -> None:
        try:
            self.channel.sendall(self._job)
            self.channel.shutdown(_socket.SHUT_WR)
        except OSError:
            return  # The child has been killed, and its status will say so.

    def has_ended(self) -> bool:
        poll = select.poll()
        poll.register(self.channel, select.POLLIN)
        return bool(poll.poll(0))

    def status(self) -> int | None:
        """Call it once the child has ended. None if the server died first."""
        status = self._read_number()
        self.channel.close()
        return status

    def _read_number(self) -> int | None:
        try:
            data = self.channel.recv(NUMBER_BYTES)
        except OSError:
            return None
        return int.from_bytes(data) if len(data) == NUMBER_BYTES else None


class ForkServer:
    """One for each runner, since runners may differ in their Python and their environment."""

    def __init__(self) -> None:
        self._requests: _socket.socket | None = None
        self._pid = 0
        self._failures = 0

    def fork(
        self, argv: list[bytes], cwd: bytes, env: dict[bytes, bytes], imports: str, fds: list[int]
    ) -> Forked | None:
        """A child for an attempt, or None if the caller must start a new Python instead.

        `argv` would start that Python. Without its last two words, it starts the server.
        `fds` are its standard output and error, and then any others that it is to hold open.
        """
        if self._failures >= _MOST_FAILURES:
            return None
        ours, theirs = _socket.socketpair()
        ours.settimeout(_PATIENCE)
        fds = [theirs.fileno(), *fds]
        request = f"{imports} {len(fds)}".encode().ljust(REQUEST_BYTES)
        rights = b"".join([fd.to_bytes(4, sys.byteorder) for fd in fds])
        try:
            self._requests = self._requests or self._start(argv[:-2], env)
            self._requests.sendmsg([request], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
        except OSError:
            pass  # Nobody has the other end of the channel then, so no pid comes.
        finally:
            theirs.close()
        child = Forked(ours, marshal.dumps((argv[-2:], cwd, env)))
        if child.pid:
            return child
        ours.close()
        self._failures += 1
        # A server that hangs would hold the pipes open. Its children go on without it.
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
        self.close()
        return None

    def reaped(self, pid: int) -> None:
        if pid == self._pid:
            self.close()

    def close(self) -> None:
        """The server then exits after its last child."""
        if self._requests:
            self._requests.close()
        self._requests, self._pid = None, 0

    def _start(self, argv: list[bytes], env: dict[bytes, bytes]) -> _socket.socket:
        # It belongs to the run, but to none of its launches: ending one must not end the server.
        env = env | {LAUNCH: env[LAUNCH].rpartition(b":")[0] + b":forks"}
        ours, theirs = _socket.socketpair()
        try:
            # Our standard input is /dev/null. Our standard error holds the keeper's lock.
            self._pid, _ = spawn(argv, env, {1: 0, 2: 0, REQUESTS_FD: theirs.fileno()})
        finally:
            theirs.close()
        return ours
