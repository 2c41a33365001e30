"""order.json, progress.json and result.json: how an attempt child and its executor talk."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from piton.execution.order import Order
from piton.execution.outputs import output_file
from piton.folder import RunFolder, write_atomic
from piton.graph.model import Frozen
from piton.graph.results import Changes, Result, Usage

HEARTBEAT_SECONDS = 0.25


class Progress(Frozen, frozen=True):
    """What is known so far, saved as it is learned so that a SIGKILL does not lose it."""

    usage: Usage | None = None
    model: str | None = None
    conversation: str | None = None
    changes: Changes | None = None
    # The agent's questions and what it was told, for a backend that remembers nothing.
    exchange: tuple[str, ...] = ()
    # The `handoff_stamp` from before the work began. Empty if there was none.
    stale_handoff: str = ""
    # With `continues`: whether the conversation began as a copy of the ancestor's.
    forked: bool = False


Record = TypeVar("Record", Order, Progress, Result)
_NAMES = {Order: "order.json", Progress: "progress.json", Result: "result.json"}


def record_path(folder: RunFolder, launch: int, kind: type[Order | Progress | Result]) -> Path:
    return folder.attempt(launch) / _NAMES[kind]


def read_record(folder: RunFolder, launch: int, kind: type[Record]) -> Record | None:
    """None if the file is absent, or was cut short by a crash of the machine."""
    try:
        return msgspec.json.decode(record_path(folder, launch, kind).read_bytes(), type=kind)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def read_result(folder: RunFolder, launch: int) -> Result | None:
    """The child's result. If it was killed first, a `lost` one that holds what it had spent."""
    if result := read_record(folder, launch, Result):
        return result
    import shutil  # Slow to import, and every runner imports this module.

    # The child did not live to clear or mask these, so they may hold secrets.
    shutil.rmtree(folder.attempt(launch) / "scratch", ignore_errors=True)
    output_file(folder, launch).unlink(missing_ok=True)
    if progress := read_record(folder, launch, Progress):
        return Result("lost", changes=progress.changes, usage=progress.usage, model=progress.model)
    return None


def start_heartbeat(folder: RunFolder, launch: int) -> None:
    """Keep touching progress.json, so that its mtime shows when this process died."""
    import threading  # Only the child needs it.

    def beat() -> None:
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            with suppress(OSError):
                os.utime(record_path(folder, launch, Progress))

    threading.Thread(target=beat, daemon=True).start()


def write_record(folder: RunFolder, launch: int, record: Order | Progress | Result) -> None:
    """Only a result is synced to disk. The others can be lost with the machine."""
    target = record_path(folder, launch, type(record))
    target.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(target, msgspec.json.encode(record), sync=isinstance(record, Result))
