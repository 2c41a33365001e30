"""Write a process's output to a log of limited size. Stdlib only: the keeper imports it."""

from __future__ import annotations

import os

from .masking import Masker

LIMIT = 256 << 20
TAIL = 4 << 20
# The notice that stands where a stream was cut always begins at this offset.
HEAD = LIMIT - TAIL
NOTICE = b"\n[piton: this stream passed 256 MiB, so "


def was_cut(log: str | os.PathLike[str]) -> bool:
    """Whether a finished log has lost its middle."""
    with open(log, "rb") as file:
        file.seek(HEAD)
        return file.read(len(NOTICE)) == NOTICE


class Log:
    """A log with secrets masked. Past LIMIT only its two ends are kept. No output makes no file.

    Bytes that the disk refuses stay in `unwritten`, and `flush` can be tried again.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        secrets: list[str] | tuple[str, ...] = (),
        dir_fd: int | None = None,
    ) -> None:
        self.size = 0
        self.unwritten = b""
        self._path = path
        self._dir_fd = dir_fd
        self._fd = -1
        self._masker = Masker(secrets) if secrets else None
        self._seen = 0
        self._tail = bytearray()

    def write(self, chunk: bytes) -> None:
        self._buffer(self._masker.feed(chunk) if self._masker else chunk)
        self.flush()

    def end(self) -> None:
        """The stream is over: write what was held back."""
        if self._masker:
            self._buffer(self._masker.flush())
        if self._tail:
            if self._seen > LIMIT:
                self.unwritten += NOTICE + b"%d bytes are left out here]\n" % (self._seen - LIMIT)
            self.unwritten += self._tail[-TAIL:]
            self._tail.clear()
        self.flush()

    def flush(self) -> None:
        while self.unwritten:
            if self._fd < 0:
                flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
                self._fd = os.open(self._path, flags, 0o666, dir_fd=self._dir_fd)
            written = os.write(self._fd, self.unwritten)
            self.size += written
            self.unwritten = self.unwritten[written:]

    def close(self) -> None:
        """Close the file. Call `end` first."""
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1

    def _buffer(self, data: bytes) -> None:
        room = max(HEAD - self._seen, 0)
        self._seen += len(data)
        self.unwritten += data[:room]
        if len(data) > room:
            self._tail += data[room:]
            del self._tail[:-TAIL]
