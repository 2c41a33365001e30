"""A Python that has done an attempt's imports, and forks a child for each attempt of a runner.

`keeper/forks.py` describes the protocol. The server itself only imports and forks: it starts no
thread and calls no system framework, either of which would make a fork unsafe on macOS.
"""

import gc
import marshal
import os
import select
import signal
import socket
import sys
from contextlib import suppress
from importlib import import_module

import msgspec

from piton.execution.attempt.launch_files import Progress
from piton.execution.keeper.forks import NUMBER_BYTES, REQUEST_BYTES, REQUESTS_FD
from piton.execution.order import Order
from piton.graph.results import Result
from piton.graph.variables import has_secret_name

_COMMAND = ("piton.execution.attempt.steps", "threading")
_GIT = (
    *_COMMAND,
    *("piton.execution.attempt.check_files", "piton.execution.attempt.merge"),
    *("piton.workspace.reads", "wcmatch.glob"),
)
# What to import before the fork, by the kind of attempt. A child imports the rest for itself.
_IMPORTS = {
    "command": _COMMAND,
    "git": _GIT,
    "agent": (*_GIT, "piton.execution.attempt.agent_session"),
}
_MOST_FDS = 64


def serve() -> list[str]:
    """Returns only in a child, with the arguments of its attempt."""
    # What every child would otherwise prepare for itself: decoders, and regular expressions.
    for record in (Order, Progress, Result):
        msgspec.json.Decoder(record)
    has_secret_name("API_KEY")
    channel = _Server().fork_until_closed()
    # As `keeper/spawn.py` starts a process.
    os.setpgid(0, 0) if sys.platform == "linux" else os.setsid()
    with channel, channel.makefile("rb") as job:
        channel.sendall(os.getpid().to_bytes(NUMBER_BYTES))
        try:
            arguments, cwd, env = marshal.loads(job.read())
        except (EOFError, OSError):
            sys.exit(1)
        # The keeper sees this process end by the channel, should the server be killed.
        os.dup(channel.fileno())
    os.chdir(cwd)
    for name in os.environb.keys() - env.keys():
        del os.environb[name]
    os.environb.update(env.items() - os.environb.items())
    return list(map(os.fsdecode, arguments))


class _Server:
    def __init__(self) -> None:
        self._requests = socket.socket(fileno=REQUESTS_FD)
        self._channels: dict[int, socket.socket] = {}
        self._installed = _installed()
        self._child_ended, self._wakeup = os.pipe()
        os.set_blocking(self._wakeup, False)
        signal.set_wakeup_fd(self._wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def fork_until_closed(self) -> socket.socket:
        """Returns only in a child, with its channel."""
        poll = select.poll()
        for fd in (REQUESTS_FD, self._child_ended):
            poll.register(fd, select.POLLIN)
        serving = True
        while serving or self._channels:
            ready = dict(poll.poll())
            if self._child_ended in ready:
                os.read(self._child_ended, 4096)
                self._report_exits()
            if REQUESTS_FD not in ready:
                continue
            request, fds, _, _ = socket.recv_fds(self._requests, REQUEST_BYTES, _MOST_FDS)
            if not request:
                poll.unregister(REQUESTS_FD)
                serving = False
            elif channel := self._fork(request, fds):
                return channel
        sys.exit(0)

    def _fork(self, request: bytes, fds: list[int]) -> socket.socket | None:
        """The channel in the child, and None in the server. On any trouble the server dies."""
        kind, count = request.decode().split()
        # After an upgrade, a child would mix the modules loaded here with newer ones.
        if len(fds) != int(count) or _installed() != self._installed:
            sys.exit(1)
        for name in _IMPORTS[kind]:
            import_module(name)
        # A collection in the child would write to every object, and so copy every page.
        gc.freeze()
        channel = socket.socket(fileno=fds[0])
        if pid := os.fork():
            self._channels[pid] = channel
            for fd in fds[1:]:
                os.close(fd)
            return None
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for other in (self._requests, *self._channels.values()):
            other.close()
        os.dup2(fds[1], 1)
        os.dup2(fds[2], 2)
        for fd in (self._child_ended, self._wakeup, fds[1], fds[2]):
            os.close(fd)
        return channel

    def _report_exits(self) -> None:
        while self._channels and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            with self._channels.pop(ended[0]) as channel, suppress(OSError):
                channel.sendall(ended[1].to_bytes(NUMBER_BYTES))


def _installed() -> tuple[int, int]:
    found = os.stat(__file__)
    return found.st_ino, found.st_mtime_ns
