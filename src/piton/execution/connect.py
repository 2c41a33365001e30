"""Reach a run's keeper, starting one if none holds the lock."""

import _socket
import fcntl
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from piton.errors import Unavailable
from piton.execution.keeper import wire
from piton.folder import RunFolder

# A keeper holds its lock without listening only while it starts or exits.
PATIENCE = 15.0

_SCRIPT = os.path.join(os.path.dirname(wire.__file__), "__main__.py")
_spares: list[_socket.socket] = []


def prepare(runs_root: Path) -> None:
    """Start a keeper ahead of need, so that it starts up while the graph is being read."""
    with suppress(Unavailable):
        _spares.append(_spawn(runs_root))


def lock_file(folder: RunFolder) -> Path:
    """Locked for as long as a keeper lives. Its last words, if it crashes, are written there."""
    return folder.path / "keeper.lock"


def connect(folder: RunFolder, token: str) -> wire.Link:
    """A link to the keeper. Messages can be sent at once, while a new keeper is still starting."""
    deadline = time.monotonic() + PATIENCE
    try:
        channel = str(folder.channel(wire.CHANNEL))
        folder.logs.mkdir(exist_ok=True)
        while not (socket := _start(folder, token, channel) or _join(channel)):
            if time.monotonic() >= deadline:
                raise Unavailable(
                    f"a keeper still holds {lock_file(folder)} but does not answer at {channel}. "
                    "It exits when its nodes have ended; run the same command again then."
                )
            time.sleep(0.005)
    except OSError as error:
        raise unwritable(folder, error.strerror) from None
    return wire.Link(socket, blocking=True)


def unwritable(folder: RunFolder, reason: str | None) -> Unavailable:
    return Unavailable(
        f"cannot write to {folder.path}: {reason}. Nothing is lost: "
        "free some space or make the folder writable, then run the same command again."
    )


def _join(channel: str) -> _socket.socket | None:
    socket = _socket.socket(_socket.AF_UNIX)
    if socket.connect_ex(channel):
        socket.close()
        return None
    return socket


def _start(folder: RunFolder, token: str, channel: str) -> _socket.socket | None:
    """Take the keeper's lock and hand it to a new keeper, so that two can never start."""
    with lock_file(folder).open("ab", buffering=0) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            while _spares:
                _spares.pop().close()
            return None
        socket = _spares.pop() if _spares else _spawn(folder.path.absolute().parent)
        # A copy of the folder has the same token, but must not end the original's processes.
        prefix = f"{token}:{folder.path.stat().st_ino:x}"
        # A keeper that is dead already is noticed, and replaced, like any other.
        with suppress(ConnectionError):
            wire.appoint(socket, lock.fileno(), str(folder.receipts.absolute()), channel, prefix)
        return socket


def _spawn(runs_root: Path) -> _socket.socket:
    """A keeper with no run yet. It exits if the socket is closed before it is given one."""
    ours, theirs = _socket.socketpair()
    ours.setblocking(True)
    # Where the runner has closed its own streams, the socket could be the very target.
    fd = fcntl.fcntl(theirs, fcntl.F_DUPFD_CLOEXEC, 3)
    # The root is only for `ps` to show.
    keeper = [sys.executable, "-I", "-S", _SCRIPT, f"{runs_root}/"]
    # The shell exits at once, so the keeper is nobody's child and never our zombie.
    shell = ["/bin/sh", "-c", '"$@" </dev/null 2>/dev/null &', "sh", *keeper]
    actions = [(os.POSIX_SPAWN_DUP2, fd, wire.RUNNER_FD)]
    try:
        pid = os.posix_spawn(shell[0], shell, os.environ, file_actions=actions, setpgroup=0)
    except OSError as error:
        ours.close()
        raise Unavailable(f"cannot start the run's keeper: {error.strerror}.") from None
    finally:
        os.close(fd)
        theirs.close()
    # A host program may reap all its children itself.
    with suppress(ChildProcessError):
        os.waitpid(pid, 0)
    return ours
