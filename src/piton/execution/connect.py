"""Reach a run's keeper, starting one if none holds the lock."""

import fcntl
import os
import sys
import time
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from piton.errors import Unavailable
from piton.execution.keeper import joining, wire
from piton.folder import RunFolder, keeper_pipes, read_end, shared_channels

# A keeper holds its lock without listening only while it starts or exits.
CONNECT_SECONDS = 15.0

_SCRIPT = os.path.join(os.path.dirname(wire.__file__), "__main__.py")


class _IdleKeeper(NamedTuple):
    """A keeper with no run yet. It exits if its link is closed before it is given one."""

    link: wire.Link
    # Its standard error, which it closes as soon as it holds a run's lock.
    errors: int


_spares: list[_IdleKeeper] = []


def start_spare_keeper(runs_root: Path) -> None:
    """Start a keeper early, so that its start-up overlaps with reading the graph."""
    with suppress(Unavailable):
        _spares.append(_spawn(runs_root))


def is_keeper(command: list[str], folder: RunFolder) -> bool:
    """Whether a process's command line is that of a keeper of any run in this runs folder."""
    # The script's path differs between installations.
    return command[1:3] == ["-I", "-S"] and command[-1] == f"{folder.path.absolute().parent}/"


def lock_file(folder: RunFolder) -> Path:
    """Locked for as long as a keeper lives. If it crashes, the reason is written there."""
    return folder.path / "keeper.lock"


def last_error(folder: RunFolder) -> str:
    """The last line that a keeper of this run wrote as it crashed, if any did."""
    text = read_end(lock_file(folder), 1000)[1].decode(errors="replace")
    return text.strip().rpartition("\n")[2]


def connect(folder: RunFolder, token: str) -> wire.Link:
    deadline = time.monotonic() + CONNECT_SECONDS
    try:
        channel = folder.channel(wire.CHANNEL)
        folder.logs.mkdir(exist_ok=True)
        while not (link := _start(folder, token, channel) or _join(folder, channel)):
            if time.monotonic() >= deadline:
                raise Unavailable(
                    f"a keeper still holds {lock_file(folder)}, but cannot be reached. It exits "
                    "when its nodes have ended; run the same command again then. If the run was "
                    "started outside the sandbox that this command is in, run the command outside "
                    f"too, or allow Unix sockets in {shared_channels()}."
                )
            time.sleep(0.005)
    except OSError as error:
        raise unwritable(folder, error.strerror) from None
    return link


def unwritable(folder: RunFolder, reason: str | None) -> Unavailable:
    return Unavailable(
        f"cannot write to {folder.path}: {reason}. Nothing is lost: "
        "free some space or make the folder writable, then run the same command again."
    )


def _join(folder: RunFolder, channel: Path) -> wire.Link | None:
    socket = str(shared_channels() / channel.name)
    ends = joining.join_by_socket(socket) or joining.join_by_pipes(str(keeper_pipes(folder)))
    return wire.Link(*ends, blocking=True) if ends else None


def _start(folder: RunFolder, token: str, channel: Path) -> wire.Link | None:
    """A link to a new keeper, or None if the run has one."""
    with lock_file(folder).open("ab", buffering=0) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            while _spares:
                link, errors = _spares.pop()
                link.close()
                os.close(errors)
            return None
        fcntl.flock(lock, fcntl.LOCK_UN)
        link, errors = _spares.pop() if _spares else _spawn(folder.path.absolute().parent)
        link.send(
            "assign",
            str(lock_file(folder).absolute()),
            str(folder.receipts.absolute()),
            # A socket under $TMPDIR would be lost to a runner that has another $TMPDIR.
            str(channel) if channel.parent == shared_channels() else None,
            keeper_pipes(folder).name,
            # A copy of the folder has the same token, but must not end the original's processes.
            f"{token}:{folder.path.stat().st_ino:x}",
            _psutil_folder(),
        )
        # Wait until the keeper has the lock or has exited. If it got an order sooner, it could
        # start that launch after another keeper had reported the launch as unstarted.
        with open(errors, "rb") as stderr:
            lock.write(stderr.read())
        link.is_own = True
        return link


def _psutil_folder() -> str | None:
    """The keeper starts without site-packages, and needs psutil where there is no /proc."""
    spec = None if sys.platform == "linux" else PathFinder.find_spec("psutil")
    return str(Path(spec.origin).parents[1]) if spec and spec.origin else None


def _spawn(runs_root: Path) -> _IdleKeeper:
    (stdin, orders), (replies, stdout), (errors, stderr) = _pipe(), _pipe(), _pipe()
    # The root is only for `ps` to show.
    keeper = [sys.executable, "-I", "-S", _SCRIPT, f"{runs_root}/"]
    # The shell exits at once, so the keeper is nobody's child and never our zombie. A shell gives
    # a background command no standard input, unless it comes from another descriptor.
    shell = ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 &', "sh", *keeper]
    child_fds = [stdin, stdout, stderr]
    actions = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(child_fds)]
    try:
        pid = os.posix_spawn(shell[0], shell, os.environ, file_actions=actions, setpgroup=0)
    except OSError as error:
        child_fds += [orders, replies, errors]
        raise Unavailable(f"cannot start the run's keeper: {error.strerror}.") from None
    finally:
        for fd in child_fds:
            os.close(fd)
    # A host program may reap all its children itself.
    with suppress(ChildProcessError):
        os.waitpid(pid, 0)
    return _IdleKeeper(wire.Link(replies, orders, blocking=True), errors)


def _pipe() -> list[int]:
    """A pipe whose descriptors are above 2, even if the runner has closed its standard streams."""
    ends = os.pipe()
    moved = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3) for fd in ends]
    for fd in ends:
        os.close(fd)
    return moved
