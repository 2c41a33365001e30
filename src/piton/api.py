"""The Python API. Import these names from `piton`."""

import os
from collections.abc import Mapping
from typing import Any

from piton.control import graph_source
from piton.control.project import DamagedRun, Project
from piton.control.run import Run
from piton.control.running.drive import Progress, Watch
from piton.control.running.prompting import Ask
from piton.control.store.audit import Audit
from piton.control.views.logs import Log
from piton.control.views.pending import Pending
from piton.control.views.run_reader import Entry, Status
from piton.control.views.waiting import Wake
from piton.errors import (
    FilesChanged,
    GraphChanged,
    InvalidGraph,
    JournalDamaged,
    NotFound,
    PitonError,
    Refused,
    RunBusy,
    RunFailed,
    Unavailable,
)
from piton.graph.model import Graph
from piton.kernel import events
from piton.kernel.rerun import Effect
from piton.kernel.views import NodeView, RunView

__all__ = [
    "Audit",
    "DamagedRun",
    "Effect",
    "Entry",
    "FilesChanged",
    "Graph",
    "GraphChanged",
    "InvalidGraph",
    "JournalDamaged",
    "Log",
    "NodeView",
    "NotFound",
    "Pending",
    "PitonError",
    "Progress",
    "Project",
    "Refused",
    "Run",
    "RunBusy",
    "RunFailed",
    "RunView",
    "Status",
    "Unavailable",
    "Wake",
    "build",
    "events",
    "load",
    "run",
    "run_async",
]

_Path = str | os.PathLike[str]


def load(file: _Path, *, workspace: _Path = ".") -> Graph:
    """Read and check a file in any known format, or a library graph. Raises InvalidGraph."""
    return graph_source.read(file, Project(workspace).workspace).graph


def build(graph: str | Mapping[str, Any], *, workspace: _Path = ".") -> Graph:
    """Check what a graph file would hold, as text or as data. Raises InvalidGraph."""
    return graph_source.read_inline(graph, Project(workspace).workspace).graph


def run(
    graph: Graph | _Path,
    inputs: Mapping[str, Any] | None = None,
    *,
    workspace: _Path = ".",
    runs_root: _Path | None = None,
    wait: bool = False,
    watch: Watch | None = None,
    ask: Ask | None = None,
    **start: Any,
) -> Status:
    """As `piton run`, with the keywords of `Project.start`.

    A run that fails or waits for someone raises nothing: the status that is returned says so.
    """
    started = Project(workspace, runs_root=runs_root).start(graph, inputs, **start)
    return started.drive(wait=wait, watch=watch, ask=ask)


async def run_async(
    graph: Graph | _Path,
    inputs: Mapping[str, Any] | None = None,
    *,
    workspace: _Path = ".",
    runs_root: _Path | None = None,
    wait: bool = False,
    watch: Watch | None = None,
    ask: Ask | None = None,
    **start: Any,
) -> Status:
    """`run` without blocking the event loop. To cancel the task is to interrupt the run."""
    import asyncio

    project = Project(workspace, runs_root=runs_root)
    started = await asyncio.to_thread(project.start, graph, inputs, **start)
    return await started.drive_async(wait=wait, watch=watch, ask=ask)
