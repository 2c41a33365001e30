"""The verbs that check, draw and translate a graph."""

import json
import sys
from pathlib import Path
from typing import cast

import click
from msgspec.structs import asdict

from piton import other_systems
from piton.cli.common import Session, verb
from piton.cli.text import counted, say, warn
from piton.control import authoring
from piton.formats.drawing import Style, draw


@verb()
@click.argument("file", type=click.Path(readable=False))
@click.option("-q", "--quiet", is_flag=True, help="Print errors only.")
def validate(session: Session, file: str, quiet: bool) -> None:
    """Check a graph, in any format, and run nothing."""
    found = authoring.validate(file, session.project.workspace)
    if session.json:
        warnings = [warning._asdict() for warning in found.warnings]
        session.emit({"valid": True} | asdict(found) | {"warnings": warnings})
    if session.json or quiet:
        return
    for warning in found.warnings:
        warn(warning)
    label = f'run "{found.run}"' if found.run else f'graph "{found.name}"'
    nodes = counted(found.nodes, "node")
    say(f"{file} is valid: {label}, {nodes}, {found.format} format")
    if found.in_turn and not any(
        system.validates_in_one_line and system.name == found.format
        for system in other_systems.systems()
    ):
        say("These writers will run in turn, because their scopes may overlap:")
        say(*(f"  the items of {a}" if a == b else f"  {a} and {b}" for a, b in found.in_turn))
        if found.more_in_turn:
            say("  and perhaps more")


@verb()
@click.argument("what", required=False, metavar="[FILE|RUN]", type=click.Path(readable=False))
@click.option(
    "-f",
    "--format",
    "style",
    type=click.Choice(["text", "json", "mermaid", "dot"]),
    default="text",
    help="The output format (default: text).",
)
def show(session: Session, what: str | None, style: str) -> None:
    """Draw a graph, or a run with its statuses."""
    outline = authoring.show(what, session.project)
    if session.json or style == "json":
        session.emit(outline)
    else:
        say(draw(outline, cast(Style, style)).rstrip("\n"))


@verb()
@click.argument("file", type=click.Path(readable=False))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False, readable=False),
    metavar="FILE",
    help="Save it here, as JSON if the name ends in .json (default: print it).",
)
@click.option("--force", is_flag=True, help="Replace the output file if it exists.")
def convert(session: Session, file: str, output: Path | None, force: bool) -> None:
    """Translate another system's graph file to Piton's format."""
    done = authoring.convert(file, session.project.workspace, output, force=force)
    if session.json:
        session.emit(asdict(done) | {"warnings": [each._asdict() for each in done.warnings]})
        return
    for warning in done.warnings:
        warn(warning)
    if output:
        say(f"Wrote {output}. Next: {session.command('run', str(output))}")
    else:
        # A graph file is UTF-8 whatever the locale, and the writer has escaped control characters.
        sys.stdout.buffer.write(done.text.encode())


@verb()
def schema(session: Session) -> None:
    """Print the JSON Schema of the graph file."""
    say(json.dumps(authoring.schema(), indent=None if session.json else 2))
