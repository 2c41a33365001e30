"""What each launch wrote."""

import os
from pathlib import Path

from piton.folder import RunFolder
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


def size_of(path: str | Path) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0


def read(path: str | Path, offset: int, limit: int = TAIL_BYTES) -> bytes:
    """Up to `limit` bytes from `offset`, which counts from the end if it is negative."""
    try:
        with open(path, "rb") as file:
            file.seek(max(size_of(path) + offset, 0) if offset < 0 else offset)
            return file.read(limit)
    except FileNotFoundError:
        return b""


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
