"""`piton worker`: run on this machine the attempts that are sent to a queue."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from piton.errors import PitonError
from piton.execution.temporal import require_extra
from piton.formats.config import load_config
from piton.graph.model import Frozen


class WorkerEvent(Frozen, frozen=True, omit_defaults=False):
    # ready, started, ended, refused, offline, online, draining or stopped
    event: str
    text: str
    at: float


def work(
    folder: Path,
    queue: str,
    *,
    slots: int | None = None,
    runs_root: Path | None = None,
    on_event: Callable[[WorkerEvent], None],
) -> None:
    """Run a queue's attempts until SIGTERM or SIGINT has drained the worker.

    `folder` has its config, and whatever `workspace.link` names. Attempts work under `runs_root`,
    by default in the system's temporary folder. Only the main thread may call this.
    """

    if not queue.strip():
        raise PitonError("a worker needs the name of its queue, as in `--queue default`.")
    require_extra()
    # These need the extra.
    from piton.execution.temporal.settings import read_settings
    from piton.execution.temporal.worker import serve

    serve(
        queue,
        slots or os.cpu_count() or 1,
        read_settings(load_config(folder)),
        folder.resolve(),
        runs_root,
        lambda event, text: on_event(WorkerEvent(event, text, time.time())),
    )
