"""`piton skillflow`: the command line of Skill DAG, with its output and its exit codes."""

from __future__ import annotations

import functools
import json
import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from piton.cli.common import Session, verb
from piton.cli.text import plain, say, warn
from piton.compat.skill_dag import abbreviations
from piton.errors import PitonError

if TYPE_CHECKING:
    from piton.compat.skill_dag.flow import Flow
    from piton.compat.skill_dag.records import Record

# The release whose command line this is.
VERSION = "0.1.1"
FAILED, USAGE = 1, 2
SHAPES = {
    "prose": "a guide to read, with nothing to run",
    "single": "one piece of work, which Piton waits for",
    "setup-execute": "agree on the work first, then do it",
}

store_option = click.option("--dir", "store", default="skills", help="The folder of skills.")


@click.group(cls=abbreviations.Group)
@click.option(
    "--db",
    default="skillflow.db",
    envvar="SKILLFLOW_DB",
    metavar="PATH",
    help="The database (default: $SKILLFLOW_DB, else skillflow.db).",
)
@click.option(
    "--runs-root",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="Where runs are kept (default: .piton/runs beside the database).",
)
@click.version_option(VERSION, message="%(version)s")
def skillflow(db: str, runs_root: Path | None) -> None:
    """Skill DAG's command line, on its own skillflow.db."""


def flow_verb(name: str) -> Callable[[Callable[..., int | None]], click.Command]:
    """A verb of the group. Its function takes the Flow and the Session first."""

    def decorate(function: Callable[..., int | None]) -> click.Command:
        @functools.wraps(function)
        def call(session: Session, **rest: Any) -> int | None:
            from piton.compat.skill_dag.flow import Flow

            outer = click.get_current_context().parent
            assert outer
            flow = Flow(
                outer.params["db"], runs_root=session.runs_root or outer.params["runs_root"]
            )
            try:
                return function(flow, session, **rest)
            except PitonError as error:
                return _print_error(error)

        command = verb(name, cls=abbreviations.Command)(call)
        skillflow.add_command(command)
        return command

    return decorate


@flow_verb("init")
def init(flow: Flow, session: Session) -> None:
    """Make the database."""
    flow.init()
    _print_result(session, f"initialized {flow.db}", db=flow.db)


@flow_verb("add-node")
@click.argument("name")
@click.option("--cmd", default="", help="Its shell command.")
@click.option("--timeout", type=float, metavar="SECONDS", help="Default: 3600.")
@click.option("--env", metavar="JSON", help="Variables to add, as an object.")
@click.option("--cwd", metavar="DIR", help="The folder to run it in.")
def add_node(
    flow: Flow,
    session: Session,
    name: str,
    cmd: str,
    timeout: float | None,
    env: str | None,
    cwd: str | None,
) -> int | None:
    """Add a node."""
    try:
        variables = json.loads(env or "null")
    except (ValueError, RecursionError):
        return _print_error("--env must be a JSON object", USAGE)
    number = flow.add_node(name, cmd, timeout, variables, cwd)
    _print_result(session, f"added node {name!r}", id=number, name=name)
    return None


@flow_verb("add-edge")
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
def add_edge(flow: Flow, session: Session, source: str, target: str) -> None:
    """Have FROM run before TO."""
    flow.add_edge(source, target)
    _print_result(session, f"added edge {source!r} -> {target!r}", from_name=source, to_name=target)


@flow_verb("remove-node")
@click.argument("name")
@click.option("--force", is_flag=True, help="Also take its results out of every past run.")
def remove_node(flow: Flow, session: Session, name: str, force: bool) -> None:
    """Remove a node and its edges."""
    gone = flow.remove_node(name, force)
    line = f"removed node {name!r} ({gone.edges} edges, {gone.results} results)"
    _print_result(session, line, name=name, edges=gone.edges, results=gone.results)


@flow_verb("remove-edge")
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
def remove_edge(flow: Flow, session: Session, source: str, target: str) -> None:
    """Remove an edge."""
    flow.remove_edge(source, target)
    _print_result(
        session, f"removed edge {source!r} -> {target!r}", from_name=source, to_name=target
    )


@flow_verb("show")
def show(flow: Flow, session: Session) -> None:
    """Print the graph."""
    _dump(flow.show())


@flow_verb("run")
@click.option("--jobs", type=int, default=1, metavar="N", help="Nodes at once (default: 1).")
@click.option("--from", "start", metavar="NAME", help="Only this node and its descendants.")
@click.option("--retry", is_flag=True, help="Only what the latest run left undone.")
@click.option("--dry-run", is_flag=True, help="Print the levels and run nothing.")
def run(
    flow: Flow, session: Session, jobs: int, start: str | None, retry: bool, dry_run: bool
) -> int:
    """Run the graph, and print the record."""
    if dry_run:
        _dump({"plan": flow.plan()})
        return 0
    from piton.compat.skill_dag import running

    record = running.run(flow, jobs, start, retry)
    _dump(record)
    return 0 if record.run.status == "ok" else FAILED


@flow_verb("status")
@click.option("--run", "number", type=int, metavar="ID", help="Default: the latest.")
def status(flow: Flow, session: Session, number: int | None) -> None:
    """Show a run."""
    (_dump if session.json else _summarise)(flow.status(number))


@flow_verb("runs")
def runs(flow: Flow, session: Session) -> None:
    """List the runs."""
    _dump({"runs": flow.runs()})


@flow_verb("diff")
@click.argument("a", type=int)
@click.argument("b", type=int)
def diff(flow: Flow, session: Session, a: int, b: int) -> None:
    """Compare two runs."""
    _dump(flow.diff(a, b))


@flow_verb("demo")
def demo(_: Flow, session: Session) -> int:
    """Run a small graph in a temporary folder."""
    from piton.compat.skill_dag import running

    flow, record = running.demo()
    if session.json:
        _dump(record)
    else:
        say(f"demo graph in {os.path.dirname(flow.db)}")
        _summarise(record)
        say(f"inspect with: piton skillflow --db {shlex.quote(flow.db)} status --json")
    return 0 if record.run.status == "ok" else FAILED


@flow_verb("init-skills")
@store_option
def init_skills(_: Flow, session: Session, store: str) -> int:
    """Install Piton's skills into a folder, and check all that are there."""
    from piton.compat.skill_dag.skill_store import check_store
    from piton.control.library.skills import install_skills

    folder = Path(os.path.expanduser(store))
    done = install_skills([folder])
    for one in done:
        if one.edited:
            warn(f"{one.path} has been edited, so it is left as it is.")
    if problems := check_store(folder):
        return max(map(_print_error, problems))
    names = [one.skill for one in done if not one.edited]
    _print_result(
        session, f"installed {len(names)} skills ({', '.join(names)}) into {store}", skills=names
    )
    return 0


@flow_verb("new-skill")
@click.argument("name", metavar="ID")
@store_option
@click.option("--shape", type=click.Choice(list(SHAPES)), help="Asked for if left out.")
@click.option("--description", default="", help="What it does, in a sentence.")
def new_skill(
    _: Flow, session: Session, name: str, store: str, shape: Any, description: str
) -> None:
    """Make a new skill."""
    from piton.compat.skill_dag.skill_store import id_problem
    from piton.control.library import skills

    shape = shape or ("prose" if session.json else _ask_shape())
    folder = Path(os.path.abspath(os.path.expanduser(store)))
    path = skills.new_skill(name, folder, shape, description, name_rule=id_problem)
    for problem in skills.check_skill(path):
        warn(f"coding agents may pass over {problem}")
    _print_result(session, f"created {path}", path=str(path), shape=shape)
    if not session.json:
        trial = f"SKILLFLOW_SKILLS_ROOT={shlex.quote(store)} piton panel {name} SUBJECT"
        say("It is a guide: there is nothing to run." if shape == "prose" else f"Try it: {trial}")


def _ask_shape() -> str:
    say(*(f"  {shape:<14}{meaning}" for shape, meaning in SHAPES.items()))
    while True:
        print("shape [prose]: ", end="", flush=True)
        line = sys.stdin.readline() if sys.stdin else ""
        if not (line and sys.stdin.isatty()):
            print()
        if (shape := line.strip() or "prose") in SHAPES:
            return shape
        say(f"{shape!r} is none of {', '.join(SHAPES)}.")


def _summarise(record: Record) -> None:
    say(f"run {record.run.id}: {record.run.status}")
    for row in record.nodes:
        say(f"  {row.name}: {row.status}")


def _print_result(session: Session, line: str, **facts: Any) -> None:
    if session.json:
        _dump(facts)
    else:
        say(line)


def _dump(value: Any) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=2))


def _print_error(reason: object, code: int = FAILED) -> int:
    print(f"error: {plain(str(reason), lines=True)}", file=sys.stderr)
    return code
