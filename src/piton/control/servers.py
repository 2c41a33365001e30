"""What the web server, the MCP server and the inspector share. None of them is ever the runner."""

from pathlib import Path

from piton.control import graph_source
from piton.control.project import Project
from piton.control.run import Run
from piton.control.running import start
from piton.control.verbs import (
    Agent,
    File,
    Inline,
    Outcome,
    Verb,
)
from piton.errors import FilesChanged, PitonError


class Malformed(PitonError):
    """A request whose arguments do not fit."""


class StartGraph(start.Start, frozen=True):
    """Run a graph in the background, or resume its latest run if that has not ended.

    `fresh` starts a new run regardless. `retry` continues the latest run's failed nodes, `rerun`
    also these nodes and all after them, and `amend` also what an edit to the graph affects. A
    `graph` finds its runs by its `name`, so give unrelated ones different names.
    """

    file: File | None = None
    graph: Inline | None = None
    agent: Agent | None = None

    def apply(self, project: Project) -> tuple[Run, Outcome]:
        graph = file_or_inline(self.file, self.graph, project.workspace, self.agent)
        source = graph_source.read(graph, project.workspace, self.agent)
        run, outcome = start.start(project, source, self)
        warnings = (*map(str, source.loaded.warnings), *outcome.warnings)
        return run, outcome._replace(warnings=warnings)


def file_or_inline(
    file: str | None, graph: Inline | None, workspace: Path, agent: str | None = None
) -> graph_source.GraphLike:
    if graph is not None and file is None:
        return graph_source.read_inline(graph, workspace, agent)
    if file is not None and graph is None:
        return file
    raise Malformed("give either `file`, a path or library name, or `graph`, its text or data.")


def decide(verb: Verb, run: Run, *, drive: bool = True) -> Outcome:
    """Apply a verb. If the files have changed, a runner checks them and then asks again."""
    try:
        return verb.apply(run)
    except FilesChanged as refusal:
        if drive and not start_runner(run, Outcome("")).warnings:
            raise FilesChanged(f"{refusal} Resuming it now.") from None
        raise


def start_runner(run: Run, outcome: Outcome) -> Outcome:
    """The decision stands even if no runner can start, so that is only a warning."""
    try:
        run.detach()
    except PitonError as error:
        warning = f"that is recorded, but no runner was started: {error}"
        return outcome._replace(warnings=(*outcome.warnings, warning))
    return outcome
