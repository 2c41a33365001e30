"""How a runner connects to a keeper that is already running. Both ends are here.

A keeper listens on a Unix socket. The sandboxes of coding agents refuse those, so an agent inside
one cannot have a keeper outside it start commands. A keeper that is itself inside such a sandbox
watches the folder `keeper.pipes` in its run instead. A runner puts two named pipes there, and the
keeper opens and removes them.
"""

from __future__ import annotations

import _socket
import os
import time

# A descriptor to read and one to write.
Ends = tuple[int, int]

# Seconds between two checks of that folder.
POLL_SECONDS = 0.2

_READ = os.O_RDONLY | os.O_NONBLOCK
_WRITE = os.O_WRONLY | os.O_NONBLOCK


class SocketListener:
    def __init__(self, path: str) -> None:
        self._path = path
        self._socket = _socket.socket(_socket.AF_UNIX)
        self._socket.setblocking(False)
        _remove(path)
        self._socket.bind(path)
        self._socket.listen()

    def fileno(self) -> int:
        return self._socket.fileno()

    def accept(self) -> list[Ends]:
        joined: list[Ends] = []
        while True:
            try:
                fd, _ = self._socket._accept()  # type: ignore[attr-defined]
            except (BlockingIOError, ConnectionError):
                return joined
            joined.append((fd, os.dup(fd)))

    def close(self) -> None:
        _remove(self._path)


class PipeListener:
    def __init__(self, name: str, folder_fd: int) -> None:
        self._name = name
        self._folder_fd = folder_fd
        if name not in os.listdir(folder_fd):
            os.mkdir(name, 0o700, dir_fd=folder_fd)
        self._fd = os.open(name, os.O_RDONLY, dir_fd=folder_fd)

    def accept(self) -> list[Ends]:
        joined = []
        for name in os.listdir(self._fd):
            runner, _, kind = name.partition(".")
            if kind != "orders":
                continue
            opened = []
            try:
                opened.append(os.open(name, _READ, dir_fd=self._fd))
                opened.append(os.open(f"{runner}.replies", _WRITE, dir_fd=self._fd))
                joined.append((opened[0], opened[1]))
            except OSError:  # That runner has died or given up.
                for fd in opened:
                    os.close(fd)
            _remove(f"{runner}.replies", self._fd)
            _remove(name, self._fd)
        return joined

    def close(self) -> None:
        import contextlib

        for name in os.listdir(self._fd):
            _remove(name, self._fd)
        with contextlib.suppress(OSError):
            os.rmdir(self._name, dir_fd=self._folder_fd)


def listen(socket_path: str | None, pipes: str, folder_fd: int) -> SocketListener | PipeListener:
    try:
        if socket_path:
            return SocketListener(socket_path)
    except OSError:
        pass
    return PipeListener(pipes, folder_fd)


def join_by_socket(path: str) -> Ends | None:
    try:
        socket = _socket.socket(_socket.AF_UNIX)
    except OSError:
        return None
    if socket.connect_ex(path):
        socket.close()
        return None
    return os.dup(socket.fileno()), socket.detach()


def join_by_pipes(folder: str) -> Ends | None:
    """None if no keeper watches the folder, or none has opened the pipes within a second."""
    stem = f"{folder}/{os.urandom(8).hex()}"
    replies, draft, orders = f"{stem}.replies", f"{stem}.draft", f"{stem}.orders"
    opened = []
    try:
        os.mkfifo(replies, 0o600)
        os.mkfifo(draft, 0o600)
        # A named pipe opens for writing only while it has a reader.
        for path, flags in ((draft, _READ), (replies, _READ), (draft, _WRITE)):
            opened.append(os.open(path, flags))
        os.rename(draft, orders)
        deadline = time.monotonic() + 5 * POLL_SECONDS
        while time.monotonic() < deadline:
            if not os.path.exists(orders):
                return opened.pop(1), opened.pop()
            time.sleep(0.005)
    except FileNotFoundError:
        pass
    finally:
        for fd in opened:
            os.close(fd)
        for path in (orders, draft, replies):
            _remove(path)
    return None


def _remove(path: str, folder_fd: int | None = None) -> None:
    try:
        os.unlink(path, dir_fd=folder_fd)
    except OSError:
        return
