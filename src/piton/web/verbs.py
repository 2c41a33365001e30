"""The POST endpoints. Those of one run are made from `control/verbs/`."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import asdict

from piton.control import authoring, exchange, remove_runs, verbs
from piton.control.graph_source import file_or_inline
from piton.control.project import Project
from piton.control.run import Run
from piton.control.servers import StartGraph, decide, start_runner
from piton.control.verbs import File, Inline, Name
from piton.kernel.rerun import Effect
from piton.kernel.views import RunView
from piton.web.endpoints import RUN, Endpoints

VERBS = Endpoints()

Drive = Annotated[bool, Meta(description="Then start a runner, unless the run has one.")]


class Outcome(RunView, frozen=True, omit_defaults=False, kw_only=True):
    """The run's summary after a verb."""

    new: bool = False
    # What a retry, rewind or amendment did, or in a dry run would do.
    effect: Effect | None = None
    warnings: tuple[str, ...] = ()


@VERBS.post("/api/runs", StartGraph)
def start(project: Project, *, drive: Drive = True, **arguments: Any) -> Outcome:
    return _answer(*StartGraph(**arguments).apply(project), drive)


@VERBS.post("/api/validate")
def validate(
    project: Project, *, file: File | None = None, graph: Inline | None = None
) -> authoring.Validation:
    """Check a graph without running it."""
    return authoring.validate(file_or_inline(file, graph, project.workspace), project.workspace)


@VERBS.post("/api/import")
def import_run(project: Project, *, file: Name, agent: Name | None = None) -> Outcome:
    """Import another system's record of a run. Nothing runs."""
    return _answer(*exchange.import_run(project, Path(file), agent), drive=False)


@VERBS.post("/api/gc")
def gc(
    project: Project,
    *,
    runs: tuple[Name, ...] = (),
    older_than: Annotated[float, Meta(ge=0)] = remove_runs.OLD,
    unmerged: bool = False,
    dry_run: bool = False,
) -> remove_runs.Cleaning:
    """Remove these ended runs, or all that ended more than `older_than` seconds ago."""
    return remove_runs.gc(project, runs, older_than=older_than, unmerged=unmerged, dry_run=dry_run)


def _add_verb(name: str) -> None:
    kind = verbs.named(name)

    def endpoint(project: Project, run: Run, *, drive: Drive = True, **arguments: Any) -> Outcome:
        verb = kind(**arguments)
        outcome = decide(verb, run, drive=drive)
        run = project.find(outcome.created) if outcome.created else run
        return _answer(run, outcome, drive and verb.wants_runner)

    endpoint.__name__ = name
    VERBS.post(f"{RUN}/{name}", kind)(endpoint)


def _answer(run: Run, outcome: verbs.Outcome, drive: bool) -> Outcome:
    warnings = (start_runner(run, outcome) if drive else outcome).warnings
    new = bool(outcome.created)
    return Outcome(**asdict(run.summary()), new=new, effect=outcome.effect, warnings=warnings)


for _name in verbs.names():
    _add_verb(_name)
