"""Reading the log files of a run's launches."""

import os
import stat
from pathlib import Path
from typing import BinaryIO

from piton.folder import RunFolder, size_of
from piton.graph.model import Frozen
from piton.journal.reader import Entry
from piton.kernel.events import Started

TAIL_BYTES = 64 << 10


class Log(Frozen, frozen=True, omit_defaults=False):
    """One launch and its files. A file is absent until something is written to it."""

    launch: int
    node: str
    take: int
    attempt: int
    task: str
    at: float
    stdout: str
    stderr: str
    prompt: str


def logs(folder: RunFolder, starts: list[Entry], node: str | None) -> list[Log]:
    """A map, an inner graph or a repaired node has the logs of what is inside it too."""
    inside = (f"{node}[", f"{node}/")
    return [
        Log(
            entry.seq,
            event.node,
            event.take,
            event.attempt,
            event.task,
            event.at,
            str(folder.stdout(entry.seq)),
            str(folder.stderr(entry.seq)),
            str(folder.prompt(entry.seq)),
        )
        for entry in starts
        if isinstance(event := entry.event, Started)
        and (node in (None, event.node) or event.node.startswith(inside))
    ]


def read(path: str | Path, offset: int, limit: int = TAIL_BYTES) -> bytes:
    """Up to `limit` bytes from `offset`, which counts from the end if it is negative."""
    try:
        with open(path, "rb") as file:
            file.seek(max(size_of(path) + offset, 0) if offset < 0 else offset)
            return file.read(limit)
    except FileNotFoundError:
        return b""


def open_within(root: Path, path: str | Path) -> BinaryIO | None:
    """A plain file below `root`, or None. Nodes can write there, so no link is followed."""
    parts = (root / path).parts
    if ".." in parts or parts[: len(root.parts)] != root.parts:
        return None
    fd = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for part in parts[len(root.parts) :]:
            # Without O_NONBLOCK, a named pipe would be waited on for ever.
            outer, fd = fd, os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=fd)
            os.close(outer)
        return os.fdopen(os.dup(fd), "rb") if stat.S_ISREG(os.fstat(fd).st_mode) else None
    except OSError:
        return None
    finally:
        os.close(fd)


def head_within(root: Path, path: str | Path, limit: int) -> bytes:
    """The first bytes of what `open_within` opens, or none."""
    if (file := open_within(root, path)) is None:
        return b""
    with file:
        return file.read(limit)


def offset_of_last(path: str | Path, lines: int) -> int:
    """Where the last lines of a file begin. It reads only those."""
    end = size_of(path)
    if not lines:
        return end
    end -= read(path, -1) == b"\n"
    while end > 0:
        start = max(end - TAIL_BYTES, 0)
        block, at = read(path, start, end - start), end - start
        while (at := block.rfind(b"\n", 0, at)) >= 0:
            if not (lines := lines - 1):
                return start + at + 1
        end = start
    return 0


def last_line(*paths: str | Path) -> str:
    """The newest line that is not blank, for a live view."""
    written = [path for path in paths if size_of(path)]
    if not written:
        return ""
    text = read(max(written, key=os.path.getmtime), -2000).decode(errors="replace")
    return next((line for line in reversed(text.splitlines()) if line.strip()), "")
