"""The runs behind `piton auto` and `piton brief`, which are library graphs like any other."""

from typing import Any

from piton.control import graph_source
from piton.control.project import Project, project_handle
from piton.control.run import Run
from piton.errors import PitonError
from piton.kernel.events import Created

_RECENT = 50


def drive_for_task(
    project: Project, graph: str, inputs: dict[str, Any], agent: str | None, fresh: bool
) -> Run:
    """Drive the latest run of `graph` for this `task`, so that asking again costs nothing.

    One that failed, or that began with another agent, gives way to a new one.
    """
    if not inputs["task"].strip():
        raise PitonError("the task is empty. Say what you want done.")
    source = graph_source.read(graph, project.workspace, agent)
    run = None if fresh else _latest(project, graph, inputs["task"], agent)
    if run is None or run.summary().state == "FAILED":
        run = project.start(source, inputs, fresh=True)
    elif not run.summary().ended:
        run.resume()
    run.drive()
    return run


def created(run: Run) -> Created:
    event = run.events(limit=1)[0].event
    assert isinstance(event, Created)
    return event


def _latest(project: Project, graph: str, task: str, agent: str | None) -> Run | None:
    catalog, here = project_handle(project).catalog, str(project.workspace)
    entries = [
        entry for entry in catalog.entries() if (entry.source, entry.workspace) == (graph, here)
    ]
    for entry in entries[:_RECENT]:
        if catalog.holds(entry.run):
            run = Run(project_handle(project).open(entry.run))
            began = created(run)
            if began.inputs.get("task") == task:
                return run if agent in (None, began.config.only) else None
    return None
