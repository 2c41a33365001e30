"""What the web server, the MCP server and the inspector share. None of them is ever the runner."""

from piton.control import graph_source
from piton.control.project import Project, start_run
from piton.control.run import Run
from piton.control.running.start import Start
from piton.control.verbs import Agent, File, Inline, Outcome, Verb
from piton.control.views.run_reader import handle_of
from piton.errors import FilesChanged, PitonError


class StartGraph(Start, frozen=True):
    """Run a graph in the background, or resume its latest run if that has not ended.

    An inline `graph` finds its runs by its `name`, so give unrelated graphs different names.
    """

    file: File | None = None
    graph: Inline | None = None
    agent: Agent | None = None

    def apply(self, project: Project) -> tuple[Run, Outcome]:
        graph = graph_source.file_or_inline(self.file, self.graph, project.workspace, self.agent)
        source = graph_source.read(graph, project.workspace, self.agent)
        run, outcome = start_run(project, source, self)
        warnings = (*map(str, source.loaded.warnings), *outcome.warnings)
        return run, outcome._replace(warnings=warnings)


def decide(verb: Verb, run: Run, *, drive: bool = True) -> Outcome:
    """Apply a verb. If the files have changed, a runner checks them and then asks again."""
    try:
        return verb.apply(handle_of(run))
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
