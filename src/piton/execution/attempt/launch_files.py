"""The files in a launch's folder through which the child and its executor talk."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from piton.execution.order import Order
from piton.execution.outputs import output_file
from piton.folder import RunFolder
from piton.graph.model import Frozen
from piton.graph.results import Changes, Result, Usage

# Seconds between two signs of life.
PULSE = 0.25


class Progress(Frozen, frozen=True):
    """What is known so far, saved as it is learned so that a SIGKILL does not lose it."""

    usage: Usage | None = None
    model: str | None = None
    conversation: str | None = None
    changes: Changes | None = None
    # The agent's questions and what it was told, for a backend that remembers nothing.
    exchange: tuple[str, ...] = ()
    # The handoff as it was before the work began. Empty if there was none.
    stale_handoff: str = ""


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


def keep_pulse(folder: RunFolder, launch: int) -> None:
    """Touch the progress record until this process ends, so that its time says when that was."""
    import threading

    def beat() -> None:
        while True:
            time.sleep(PULSE)
            with suppress(OSError):
                os.utime(record_path(folder, launch, Progress))

    threading.Thread(target=beat, daemon=True).start()


def write_record(folder: RunFolder, launch: int, record: Order | Progress | Result) -> None:
    """Replace the file at once. Only a result is worth the wait for the disk."""
    target = record_path(folder, launch, type(record))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_suffix(".draft")
    with draft.open("wb") as file:
        file.write(msgspec.json.encode(record))
        if isinstance(record, Result):
            file.flush()
            os.fsync(file.fileno())
    draft.replace(target)
