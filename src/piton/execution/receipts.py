"""The keeper's record of a run: one append-only file, with a few JSON lines for each launch.

    {"launch":7,"seal":"9f2c..."}                       the intent, before anything is spawned
    {"launch":7,"pid":412,"session":400,"at":81.5,"place":"..."}      what to look for if it is lost
    {"launch":7,"end":"exit","code":0,"seconds":0.25,"stdout":12}     how it ended

`seal` is the hash of the journal event that ordered the launch, and `place` identifies the boot
and the run's folder. A keeper inside a sandbox adds `sandbox` to the second line.
Where the keeper runs a command's checks, the second line is repeated for each new process group,
with the launch's own start as `since`. The last line then has the number of `checks` that started,
the `sizes` of their logs after those of the command's, and the `code` of whichever ran last.
`end` is `exit`, `timeout`, `stop`, `lost`, or `start` if the spawn failed. `stdout` and `json`
are the sizes of its two outputs. No command, variable or secret is ever written here.
The keeper imports this, so it needs only the stdlib.
"""

from __future__ import annotations

import _json  # noqa: PLC2701 (the `json` package is slow to import)
import errno
import fcntl
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from piton.folder import RunFolder

    Receipt = dict[str, Any]

# Write errors that are worth waiting out.
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL)
# An attempt child prints this as it begins to wait for space. The keeper then tells the runner.
DISK_FULL_NOTICE = b"[piton: the disk is full, so this node waits until space is freed]\n"


def launch_hashes(folder: RunFolder) -> dict[int, str]:
    """For each launch with an intent on disk, the hash of the event that ordered it."""
    try:
        return _intents(folder.receipts.read_bytes())
    except FileNotFoundError:
        return {}


def all_ended_at(folder: RunFolder, launches: Iterable[int]) -> int | None:
    """When the last receipt was written, in nanoseconds. None if one of these has not ended."""
    try:
        data, written = folder.receipts.read_bytes(), folder.receipts.stat().st_mtime_ns
    except FileNotFoundError:
        return None
    started = [n for n in launches if b'{"launch":%d,' % n in data]
    return written if all(b'{"launch":%d,"end":' % n in data for n in started) else None


class Receipts:
    """The keeper's handle on the file, which is created by the first write."""

    def __init__(self, name: str, folder_fd: int) -> None:
        # Lines that a full disk has refused so far.
        self.unwritten = b""
        self._name = name
        self._folder_fd = folder_fd
        self._fd = -1
        past = self._read()
        self._launches = set(_intents(past))
        # A line that a crash cut short is left as it is, and ended before the next one.
        self._last_line_cut = past[-1:] not in (b"", b"\n")

    def __contains__(self, launch: int) -> bool:
        return launch in self._launches

    def find(self, launch: int) -> Receipt:
        """All that is on record about a launch."""
        import json

        data = self._read() + b"\n" + self.unwritten
        found: Receipt = {}
        end = len(data)
        while "seal" not in found and (end := data.rfind(b'{"launch":%d,' % launch, 0, end)) >= 0:
            try:
                found = json.loads(data[end : data.index(b"\n", end)]) | found
            except ValueError:
                continue
        return found

    def add_intent(self, launch: int, event_hash: str, *, sync: bool) -> None:
        """Record an intent, or raise OSError and record nothing."""
        self._append(self.unwritten + _line(launch, {"seal": event_hash}), sync=sync)
        self.unwritten = b""
        self._launches.add(launch)

    def add(self, launch: int, receipt: Receipt) -> None:
        """Record what has happened. If the disk is full, `flush` writes it later."""
        self.unwritten += _line(launch, receipt)
        self.flush()

    def flush(self) -> None:
        try:
            self._append(self.unwritten, sync=False)
        except OSError as error:
            if error.errno in DISK_FULL:
                return
        self.unwritten = b""

    def _append(self, lines: bytes, *, sync: bool) -> None:
        if self._fd < 0:
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            self._fd = os.open(self._name, flags, 0o666, dir_fd=self._folder_fd)
        data = b"\n" + lines if self._last_line_cut else lines
        written = 0
        try:
            while written < len(data):
                written += os.write(self._fd, data[written:])
            if sync:
                _sync(self._fd)
                sync_folder(self._folder_fd)
        except OSError:
            if written:
                os.ftruncate(self._fd, os.fstat(self._fd).st_size - written)
            raise
        self._last_line_cut = False

    def _read(self) -> bytes:
        try:
            with open(os.open(self._name, os.O_RDONLY, dir_fd=self._folder_fd), "rb") as file:
                return file.read()
        except FileNotFoundError:
            return b""


def _intents(data: bytes) -> dict[int, str]:
    if not data:
        return {}
    import re

    found = re.findall(rb'\{"launch":(\d+),"seal":"([ !#-~]*)"\}', data)
    return {int(launch): event_hash.decode() for launch, event_hash in found}


def _line(launch: int, receipt: Receipt) -> bytes:
    fields = "".join([f',"{name}":{_encode(value)}' for name, value in receipt.items()])
    return f'{{"launch":{launch}{fields}}}\n'.encode()


def _encode(value: str | float) -> str:
    return _json.encode_basestring_ascii(value) if isinstance(value, str) else str(value)


def sync_folder(fd: int) -> None:
    """Make a folder's entries durable, where its file system can. SMB shares cannot."""
    try:
        os.fsync(fd)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def _sync(fd: int) -> None:
    # On macOS `fsync` stops at the drive's cache. SMB and WebDAV offer nothing more.
    try:
        if full := getattr(fcntl, "F_FULLFSYNC", None):
            fcntl.fcntl(fd, full)
            return
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    os.fsync(fd)
