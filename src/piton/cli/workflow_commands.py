"""GitHub Actions' workflow commands: printing Piton's own, and disarming everyone else's.

GitHub obeys a line of stdout or stderr that begins with `::`, or that holds `##[` anywhere. Many
verbs print what a node wrote, so both streams are filtered as a whole. `::stop-commands::` would
not do: it would end up in `$(piton status --json)`, and GitHub reads the two streams in no order.
"""

import atexit
import io
import os
import re
import stat
import sys
from typing import Any, BinaryIO, TextIO

from piton.cli.text import plain

# GitHub skips any Unicode space at the start of a line, so here all but visible ASCII is skipped.
_LINE_START = rb"[\r\n][^!-~\r\n]*"
_COMMAND = re.compile(_LINE_START + rb"::|##\[")
_UNFINISHED = re.compile(_LINE_START + rb"(:?)\Z")
_IN_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
_IN_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def disarm_output(*, files_too: bool = False) -> None:
    """From here on, only `issue` can print a workflow command.

    GitHub does not read a file, so by default `piton logs --raw > FILE` stays exact.
    """
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None or isinstance(stream.buffer, _Guard):
            continue
        if files_too or not stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
            guard = _Guard(stream.buffer)
            text = io.TextIOWrapper(guard, stream.encoding, stream.errors, line_buffering=True)  # type: ignore[type-var]
            setattr(sys, name, text)
            # Otherwise the next command's output could complete a `#` that this one left.
            atexit.register(_end_line, text)


def issue(stream: TextIO | None, command: str, message: str = "", **properties: object) -> None:
    """Print a workflow command, such as `::error title=build::it failed`."""
    if stream is None or not isinstance(guard := stream.buffer, _Guard):
        return
    given = (f"{k}={plain(str(v)).translate(_IN_PROPERTY)}" for k, v in properties.items() if v)
    head = f"{command} {','.join(given)}".rstrip()
    _end_line(stream)
    guard.begin_command()
    print(f"{head}::{plain(message, lines=True).translate(_IN_MESSAGE)}", file=stream, flush=True)


def _end_line(stream: TextIO) -> None:
    if not stream.closed and isinstance(guard := stream.buffer, _Guard):
        stream.flush()
        if guard.mid_line:
            print(file=stream, flush=True)


class _Guard(io.BufferedIOBase):
    """Spells the last character of `::` or `##[` as a JSON escape, so JSON keeps its value."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        # As much of what was written as the next write could make into a command.
        self._before = b"\n"
        self.mid_line = False

    def write(self, data: Any) -> int:
        text = _COMMAND.sub(_disarmed, self._before + bytes(data))
        self._stream.write(text[len(self._before) :])
        unfinished = _UNFINISHED.search(text)
        self._before = b"\n" + unfinished[1] if unfinished else text[-2:]
        self.mid_line = not text.endswith(b"\n") if data else self.mid_line
        return len(data)

    def begin_command(self) -> None:
        self._stream.write(b"::")
        self._before = b""

    def flush(self) -> None:
        self._stream.flush()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()

    def isatty(self) -> bool:
        return self._stream.isatty()


def _disarmed(found: re.Match[bytes]) -> bytes:
    return found[0][:-1] + b"\\u%04x" % found[0][-1]
