"""`piton run`. Most of its options are made from the fields of `Start`."""

from pathlib import Path
from typing import Any

import click

from piton import other_systems
from piton.cli.closing_lines import summary_line
from piton.cli.common import (
    Session,
    agent_option,
    authored,
    flags_of,
    inputs_from,
    take,
    verb,
    with_inputs,
)
from piton.cli.driving import drive, driving_options
from piton.cli.event_lines import EventLines
from piton.cli.opening_lines import effect_lines, opening, say_who_pays, step_lines
from piton.cli.text import say, warn
from piton.control import graph_source
from piton.control.project import project_handle, start_run
from piton.control.running import billing, start
from piton.control.running.drive import start_spare_keeper
from piton.control.running.start import Start
from piton.control.store.variables import runner_shell
from piton.control.views.outline import outline
from piton.graph.plan import Plan
from piton.kernel.rerun import Effect


@verb()
@click.argument("file", shell_complete=click.Path().shell_complete)
@click.argument("text", required=False)
@with_inputs
@flags_of(Start)
@agent_option
@click.option("--dry-run", is_flag=True, help="Show what would run, and run nothing.")
@click.option(
    "--stub",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="With --dry-run: simulate the run, taking node outputs from this YAML or JSON file.",
)
@driving_options
@authored
def run(
    session: Session,
    file: str,
    text: str | None,
    typed: tuple[str, ...],
    inputs_file: Path | None,
    agent: str | None,
    dry_run: bool,
    stub: Path | None,
    **flags: Any,
) -> int:
    """Run a graph file or a library graph, or resume its latest run.

    TEXT is the value of the graph's one required input.
    If the run that --run-id names has ended, its result is printed and nothing runs.
    """
    if stub and not dry_run:
        raise click.UsageError("--stub goes with --dry-run.")
    project = session.project
    if not (dry_run or flags["detach"]):
        start_spare_keeper(project.runs_root)
    source = graph_source.read(file, project.workspace, agent)
    for problem in source.loaded.warnings:
        warn(problem)
    flags["inputs"] = inputs_from(typed, inputs_file)
    if text is not None:
        flags["inputs"] = graph_source.with_text(source.graph, flags["inputs"], text)
    request = Start(**take(flags, Start.__struct_fields__))
    if dry_run and request.reruns:
        return show_effect(session, start.preview(project_handle(project), source, request))
    if dry_run:
        return _dry_run(session, source, request, stub)
    started = start_run(project, source, request)
    if other_systems.has_module(source.loaded.format, "progress"):
        progress = other_systems.load(source.loaded.format, "progress")
        return int(progress.drive(session, *started, **flags))
    return drive(session, *started, **flags)


def show_effect(session: Session, effect: Effect) -> int:
    if session.json:
        session.emit(effect)
    else:
        say(*effect_lines(effect, None), "This was a dry run: nothing has changed.")
    return 0


def _dry_run(
    session: Session, source: graph_source.Source, request: Start, stub: Path | None
) -> int:
    from piton.cli.stats import estimate_lines
    from piton.control.estimate import estimate
    from piton.control.running.dry_run import check_options, walk
    from piton.control.views.steps import steps

    inputs = graph_source.bind_inputs(source.graph, request.inputs or {})
    check_options(source, inputs, request)
    route = outline(plan := Plan(source.graph), request.only)
    shell = runner_shell(request.env_file).variables
    payers = billing.of_plan(plan, source.config, session.project.workspace, request.queue, shell)
    if not session.json:
        say(*opening(source.graph.name, "as a dry run", route))
    say_who_pays(payers, silent=session.json)
    if stub is None:
        planned = [*steps(plan, inputs, request.only)]
        expected = estimate(project_handle(session.project), plan, inputs, request.only)
        if session.json:
            billed = [one._asdict() for one in payers]
            session.emit(
                route._asdict() | {"billing": billed, "steps": planned, "estimate": expected}
            )
        else:
            say(*step_lines(planned), *estimate_lines(expected))
            say("[done] Nothing ran. To walk its routes with given outputs, add --stub FILE.")
        return 0
    lines = EventLines()
    status = walk(
        source,
        inputs,
        graph_source.read_mapping(stub, "nodes to their outputs"),
        request,
        None if session.json else lambda events, progress: say(*lines.of(events, progress)),
    )
    if session.json:
        session.emit(status)
    else:
        say(f"[done] {summary_line(status)}. Nothing ran.")
    return status.exit_code
