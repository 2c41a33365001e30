"""The verbs that bring a run in from another system's record, and write one out."""

import os
import sys
from pathlib import Path

import click

from piton.cli.closing_lines import next_step
from piton.cli.common import Session, agent_option, run_argument, verb
from piton.cli.text import say, warn
from piton.control import exchange


@verb()
@click.argument("path", type=click.Path(path_type=Path))
@agent_option
def import_(session: Session, path: Path, agent: str | None) -> None:
    """Import a run that another system began. Nothing runs.

    PATH is that run's folder, its journal or its graph file. It is only read.
    """
    run, outcome = exchange.import_run(session.project, path, agent)
    for warning in outcome.warnings:
        warn(warning)
    if session.json:
        session.emit(run.status_json())
        return
    summary = run.summary()
    did = f"Imported run {run.id}" if outcome.created else f"Run {run.id} is here already"
    counts = ", ".join(f"{count:,} {status}" for status, count in summary.counts.items())
    step = next_step(session, summary, run.pending())
    if summary.state == "INTERRUPTED":
        step = f"Next: {session.command('resume', run.id)}"
    say(f"{did} ({counts}). {step}")


@verb()
@run_argument
@click.option(
    "--format",
    type=click.Choice(exchange.export_formats()),
    help="The format to write (default: that of the run's graph file).",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True),
    metavar="FILE",
    help="Where to write it, or - for standard output (default: where that system looks).",
)
def export(session: Session, run: str | None, format: str | None, output: str | None) -> None:
    """Write a run as another system's checkpoint or journal."""
    found = session.project.find(run)
    if output == "-":
        sys.stdout.buffer.write(exchange.render(found, format).text.encode())
        return
    made = exchange.export_run(found, format, Path(output) if output else None)
    if session.json:
        session.emit({"run": found.id, "format": made.format, "path": made.path, "kept": made.kept})
        return
    assert made.path
    said = f"Wrote {os.path.relpath(made.path)}."
    if made.kept:
        said += f" The other system's own file is kept as {os.path.relpath(made.kept)}."
    say(said)
