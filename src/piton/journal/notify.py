"""Wake the processes that wait for a run's next commit.

Each listener holds a named pipe in one folder, and whoever commits writes a byte to each. That
only saves time: a listener also checks the journal every `POLL_SECONDS`.
"""

import errno
import os
import select
from contextlib import suppress

from piton.folder import RunFolder

POLL_SECONDS = 1.0


class Notifier:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = str(folder.channel("bells"))
        self._name = ""
        self._fd = -1
        # The write end of an unnamed pipe, used if no named pipe can be made.
        self._write_fd = -1

    def notify_others(self) -> None:
        try:
            names = os.listdir(self._folder)
        except OSError:
            return
        for name in names:
            if name != self._name and not name.startswith("."):
                _write_byte(f"{self._folder}/{name}")

    def listen(self) -> int:
        """A descriptor that a notification makes readable, until `drain` is called."""
        try:
            self._make_named_pipe()
        except OSError:
            self._fd, self._write_fd = os.pipe()
            os.set_blocking(self._fd, False)
            os.set_blocking(self._write_fd, False)
        return self._fd

    def _make_named_pipe(self) -> None:
        name = os.urandom(8).hex()
        draft = f"{self._folder}/.{name}"
        while True:
            # The last listener to close removes the folder, perhaps at this very moment.
            with suppress(FileExistsError):
                os.mkdir(self._folder)
            with suppress(FileNotFoundError):
                os.mkfifo(draft)
                break
        self._fd = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
        # Named only once it is open, since a pipe with no reader is deleted as stale.
        os.rename(draft, f"{self._folder}/{name}")
        self._name = name

    def wake(self) -> None:
        """Wake this listener. Safe in a signal handler and from any thread."""
        if self._name:
            _write_byte(f"{self._folder}/{self._name}")
        elif self._write_fd >= 0:
            with suppress(OSError):
                os.write(self._write_fd, b"!")

    def drain(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._fd, 1 << 16)

    def wait(self, timeout: float = POLL_SECONDS) -> None:
        poll = select.poll()
        poll.register(self._fd, select.POLLIN)
        poll.poll(min(timeout, POLL_SECONDS) * 1000)
        self.drain()

    def close(self) -> None:
        name, self._name = self._name, ""
        write_fd, self._write_fd = self._write_fd, -1
        if write_fd >= 0:
            os.close(write_fd)
            os.close(self._fd)
        if name:
            with suppress(OSError):
                os.unlink(f"{self._folder}/{name}")
                os.rmdir(self._folder)
            os.close(self._fd)


def _write_byte(path: str) -> None:
    with suppress(OSError):
        try:
            fd = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno == errno.ENXIO:
                os.unlink(path)
            raise
        try:
            os.write(fd, b"!")
        finally:
            os.close(fd)
