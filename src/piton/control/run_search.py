"""The list of runs with their inputs, filtered by words and by when they began."""

import functools
from collections.abc import Iterator
from pathlib import Path

from piton.control.project import Project, project_handle
from piton.control.store.handles import DamagedRun
from piton.control.store.run_list import chosen_inputs
from piton.errors import PitonError
from piton.folder import RunFolder
from piton.graph.expressions import as_text
from piton.graph.model import Frozen
from piton.journal.reader import reading
from piton.kernel import events as ev
from piton.kernel.views import RunView

INPUT_CHARS = 200


class Listed(Frozen, frozen=True, omit_defaults=False):
    """One row of the list of runs."""

    run: str
    name: str
    state: str
    created_at: float
    reason: str | None = None
    cancelling: bool = False
    counts: dict[ev.Status, int] = {}
    # The start of each input that is not at its default.
    inputs: dict[str, str] = {}
    # The nodes that `--only` named.
    only: tuple[str, ...] = ()


def search(project: Project, words: str, since: float, until: float | None) -> Iterator[Listed]:
    """Newest first. Each word must be in the run's id, name, state, reason or inputs."""
    handle = project_handle(project)
    catalog, wanted = handle.nearest(), words.casefold().split()
    for summary in handle.summaries(catalog):
        if summary.created_at < since:
            return
        if until is None or summary.created_at < until:
            row = _row(summary, catalog.folder(summary.run))
            inputs = (f"{name}={value}" for name, value in row.inputs.items())
            text = " ".join([row.run, row.name, row.state, row.reason or "", *inputs]).casefold()
            if all(word in text for word in wanted):
                yield row


def _row(run: RunView | DamagedRun, folder: RunFolder) -> Listed:
    basics = run.run, run.name, run.state, run.created_at
    if isinstance(run, DamagedRun):
        return Listed(*basics)
    inputs = _inputs(folder.path, run.created_at, run.revision)
    return Listed(*basics, run.reason, run.cancelling, run.counts, inputs, run.only)


@functools.lru_cache(maxsize=10_000)
def _inputs(path: Path, created_at: float, revision: int) -> dict[str, str]:
    """`created_at` and `revision` are there to be part of the cache's key."""
    try:
        with reading(RunFolder(path)) as reader:
            event = reader.definition()
    except PitonError:
        return {}  # Opening the run shows what is wrong with it.
    chosen = chosen_inputs(event.graph, event.inputs)
    return {name: as_text(value)[:INPUT_CHARS] for name, value in chosen.items()}
