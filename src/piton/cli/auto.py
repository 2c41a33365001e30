"""`piton auto`."""

import sys

import click
import msgspec

from piton.cli.closing_lines import request_lines
from piton.cli.common import Session, agent_option, verb
from piton.cli.driving import drive
from piton.cli.opening_lines import opening
from piton.cli.text import plain, say
from piton.control import graph_source
from piton.control.library_runs.auto import Draft, draft_graph
from piton.control.project import start_run
from piton.control.running.start import Start
from piton.control.views.outline import outline
from piton.graph.expressions import as_text
from piton.graph.model import Graph
from piton.graph.plan import Plan

NEEDS_APPROVAL, BLOCKED = 3, 4


@verb()
@click.argument("task")
@agent_option
@click.option("-y", "--yes", is_flag=True, help="Run the graph without asking.")
@click.option("--dry-run", is_flag=True, help="Only draft the graph and show it.")
@click.option("--fresh", is_flag=True, help="Make a new draft, even if this task has one.")
def auto(
    session: Session, task: str, agent: str | None, yes: bool, dry_run: bool, fresh: bool
) -> int:
    """Have an agent draft a graph for a task, and offer to run it.

    The agent picks a graph from the library and sets its goal and inputs.
    """
    project = session.project
    if sys.stderr.isatty():
        click.echo("Choosing a graph and fitting it to the task…", err=True)
    draft = draft_graph(project, task, agent=agent, fresh=fresh)
    if draft.file is None:
        asks = (line for one in draft.pending for line in request_lines(session, draft.run, one))
        then = f"[done] {draft.run} is waiting. Afterwards, type this `piton auto` command again."
        session.show(draft, *asks, then)
        return BLOCKED
    source = graph_source.read(draft.file, project.workspace, agent)
    if not session.json:
        say(*_lines(draft, source.graph))
    can_ask = session.can_ask
    if not dry_run and (yes or (can_ask and click.confirm("Run it?"))):
        return drive(session, *start_run(project, source, Start()))
    command = session.command("run", draft.file, *(("--agent", agent) if agent else ()))
    session.show(draft, f"[done] Nothing has run. Edit it if you like, then: {command}")
    return 0 if dry_run or can_ask else NEEDS_APPROVAL


def _lines(draft: Draft, graph: Graph) -> list[str]:
    lines = opening(draft.graph, "was chosen", outline(Plan(graph)))
    lines.append(f"[run] why: {plain(draft.why)}")
    for name, spec in graph.inputs.items():
        lines.append(f"[run] input {plain(name)}: {plain(as_text(spec.default))}")
    if draft.patch:
        patch = msgspec.json.format(msgspec.json.encode(draft.patch)).decode()
        lines.append(f"[run] changes to the library's graph: {patch}")
    return [*lines, f"[run] file: {draft.file}"]
