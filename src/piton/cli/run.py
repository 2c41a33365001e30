"""The verbs that drive a run."""

from pathlib import Path
from typing import Any

import click

from piton import other_systems
from piton.cli.common import (
    Session,
    authored,
    inputs_from,
    options,
    run_argument,
    take,
    verb,
    with_inputs,
    words_argument,
)
from piton.cli.driving import drive, driving_options
from piton.cli.opening_lines import effect_lines, opening, say_who_pays
from piton.cli.text import say, warn
from piton.control import graph_source, verbs
from piton.control.project import project_handle, start_run
from piton.control.run import Run
from piton.control.running import billing, start
from piton.control.running.drive import start_spare_keeper
from piton.control.running.start import Start
from piton.control.verbs.shared import recording
from piton.control.verbs.shared.recording import RunOptions
from piton.control.views.run_reader import handle_of
from piton.kernel.rerun import Effect

allow_option = click.option(
    "--allow",
    multiple=True,
    metavar="NODE",
    help="Let this risky node run unasked; `external` means all with that access.",
)
moved_option = click.option("--moved", is_flag=True, help="The project or machine has moved here.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would happen.")
restart_option = click.option(
    "--restart", is_flag=True, help="Stop running nodes that this replaces."
)
run_options = options(
    click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Attempts at once."),
    click.option("--until", metavar="NODE", help="Run this node and what it needs, then pause."),
    click.option("--fail-fast", is_flag=True, help="After a failure, stop all but clean-up."),
    click.option("--queue", metavar="NAME", help="Send work to this queue's remote workers."),
    allow_option,
    moved_option,
)


@verb()
@click.argument("file", shell_complete=click.Path().shell_complete)
@with_inputs
@click.option("--run-id", metavar="ID", help="Name the run. An ended one is only reported.")
@click.option("--fresh", is_flag=True, help="Start a new run, whatever became of the last.")
@click.option("--retry", is_flag=True, help="Continue the latest run's failed nodes.")
@click.option(
    "--from",
    "rerun",
    multiple=True,
    metavar="NODE",
    help="Run NODE and everything after it again, along with the failed nodes.",
)
@click.option(
    "--amend",
    is_flag=True,
    help="Run what an edit to FILE affects again, along with the failed nodes.",
)
@restart_option
@click.option("--agent", metavar="NAME", help="Use this agent for every node; `host` is you.")
@run_options
@dry_run_option
@click.option(
    "--stub",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="With --dry-run: walk the graph with these outputs.",
)
@driving_options
@authored
def run(
    session: Session,
    file: str,
    typed: tuple[str, ...],
    inputs_file: Path | None,
    agent: str | None,
    dry_run: bool,
    stub: Path | None,
    **flags: Any,
) -> int:
    """Run a graph file or a library graph, or resume its latest run."""
    if stub and not dry_run:
        raise click.UsageError("--stub goes with --dry-run.")
    project = session.project
    if not (dry_run or flags["detach"]):
        start_spare_keeper(project.runs_root)
    source = graph_source.read(file, project.workspace, agent)
    for problem in source.loaded.warnings:
        warn(problem)
    flags["inputs"] = inputs_from(typed, inputs_file)
    request = Start(**take(flags, Start.__struct_fields__))
    if dry_run and request.reworks:
        return show_effect(session, start.foresee(project_handle(project), source, request))
    if dry_run:
        return _rehearse(session, source, request, stub)
    started = start_run(project, source, request)
    if other_systems.has_module(source.loaded.format, "progress"):
        progress = other_systems.load(source.loaded.format, "progress")
        return int(progress.drive(session, *started, **flags))
    return drive(session, *started, **flags)


@verb()
@run_argument
@run_options
@driving_options
@authored
def resume(session: Session, run: str | None, moved: bool, reason: str, **flags: Any) -> int:
    """Drive a run from its own sealed graph."""
    found = session.project.find(run, unended=True)
    given = RunOptions(**take(flags, RunOptions.__struct_fields__))
    outcome = recording.resume(handle_of(found), given, moved=moved, reason=reason, alone=True)
    return drive(session, found, outcome, **flags)


@verb()
@words_argument("[RUN] [NODE]...")
@allow_option
@moved_option
@dry_run_option
@driving_options
@authored
def retry(session: Session, words: tuple[str, ...], **flags: Any) -> int:
    """Run failed and cancelled nodes again, and drive the run."""
    found, nodes = session.run_and_nodes(words)
    dry_run, outcome = flags["dry_run"], apply("retry", found, flags, nodes=tuple(nodes))
    if dry_run and outcome.effect:
        return show_effect(session, outcome.effect)
    return drive(session, found, outcome, **flags)


@verb()
@run_argument
@moved_option
@driving_options
@authored
def step(session: Session, run: str | None, **flags: Any) -> int:
    """Run one more node, then pause."""
    found = session.project.find(run, unended=True)
    outcome = apply("step", found, flags)
    return drive(session, found, outcome, **flags)


def apply(name: str, run: Run, flags: dict[str, Any], **given: Any) -> verbs.Outcome:
    """Apply a verb, taking out of `flags` each one that has the name of one of its fields."""
    kind = verbs.named(name)
    return kind(**take(flags, flags.keys() & kind.__struct_fields__), **given).apply(handle_of(run))


def show_effect(session: Session, effect: Effect) -> int:
    if session.json:
        session.emit(effect)
    else:
        say(*effect_lines(effect, None), "This was a dry run: nothing has changed.")
    return 0


def _rehearse(
    session: Session, source: graph_source.Source, request: Start, stub: Path | None
) -> int:
    from piton.cli.closing_lines import standing
    from piton.cli.event_lines import Lines
    from piton.control.running.dry_run import check_options, walk
    from piton.control.views.outline import outline
    from piton.graph.plan import Plan

    inputs = graph_source.bind_inputs(source.graph, request.inputs or {})
    check_options(source, inputs, request)
    route = outline(plan := Plan(source.graph))
    payers = billing.of_plan(plan, source.config, session.project.workspace, request.queue)
    if not session.json:
        say(*opening(source.graph.name, "as a dry run", route))
    say_who_pays(payers, silent=session.json)
    if stub is None:
        if session.json:
            session.emit(route._asdict() | {"billing": [one._asdict() for one in payers]})
        else:
            say("[done] Nothing ran. To walk its routes with given outputs, add --stub FILE.")
        return 0
    lines = Lines()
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
        say(f"[done] {standing(status)}. Nothing ran.")
    return status.exit_code
