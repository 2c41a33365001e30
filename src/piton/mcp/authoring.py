"""The tools that find, check and translate graphs, and agree what a run is for."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from piton.control import authoring, exchange, graph_source
from piton.control.estimate import Estimate, estimate
from piton.control.graph_source import file_or_inline
from piton.control.library import catalog, sync
from piton.control.library_runs import briefs
from piton.control.library_runs.auto import Draft, draft_graph
from piton.control.project import Project, project_handle
from piton.control.running import dry_run as dry_runs
from piton.control.running.start import Start
from piton.control.verbs import Count, File, Inline
from piton.control.views.pending import Pending
from piton.control.views.steps import StepView, steps
from piton.formats.drawing import Style, draw, outline
from piton.graph.plan import Plan
from piton.kernel.events import RunState, Status
from piton.mcp import size_limits
from piton.mcp.run_status import StatusReply, status_reply
from piton.mcp.size_limits import Page, TextPage
from piton.mcp.tools import ADDS, READS, REPLACES, RUNS, Inputs, RunName, Tools

TOOLS = Tools()

Drafter = Annotated[
    str,
    Meta(description="Who drafts it. With another than you, the call lasts as long as they do."),
]


class Validation(msgspec.Struct):
    name: str
    format: str
    nodes: int
    warnings: list[str]
    # Writers whose scopes may overlap, and so will not run together.
    in_turn: tuple[tuple[str, str], ...]


class DryRunResult(msgspec.Struct):
    state: RunState
    detail: str
    nodes: dict[str, Status]
    steps: list[StepView]
    estimate: Estimate


class Written(msgspec.Struct):
    file: str | None
    format: str
    warnings: list[str]
    text: TextPage | None = None


class LibraryRow(msgspec.Struct, omit_defaults=True):
    name: str
    scope: str
    goal: str
    when: str = ""
    problem: str | None = None


class Synced(msgspec.Struct):
    collections: list[sync.Collection]


class Interview(msgspec.Struct):
    run: str
    # The latest draft, with its verdict and fingerprint.
    brief: dict[str, Any] | None
    answerable: bool
    pending: tuple[Pending, ...]


@TOOLS.add(READS)
def validate(
    project: Project, *, file: File | None = None, graph: Inline | None = None
) -> Validation:
    """Check a graph and run nothing. An invalid one is an error that lists every problem."""
    found = authoring.validate(file_or_inline(file, graph, project.workspace), project.workspace)
    warnings = list(map(str, found.warnings))
    return Validation(found.name, found.format, found.nodes, warnings, found.in_turn)


@TOOLS.add(READS)
def show(
    project: Project,
    *,
    file: File | None = None,
    graph: Inline | None = None,
    run: str | None = None,
    format: Style = "text",
    offset: Count = 0,
) -> TextPage:
    """Draw a graph's route and gates for the user, or a run with its statuses."""
    if file is None and graph is None:
        drawn = authoring.show(project.find(run).id, project)
    else:
        what = file_or_inline(file, graph, project.workspace)
        drawn = outline(graph_source.read(what, project.workspace).graph)
    return size_limits.text_page(draw(drawn, format), offset)


@TOOLS.add(READS)
def dry_run(
    project: Project,
    *,
    file: File | None = None,
    graph: Inline | None = None,
    inputs: Inputs = None,
    stubs: Annotated[
        Inputs, Meta(description="Node -> its output, or {output, exit_code}.")
    ] = None,
) -> DryRunResult:
    """Check a graph, list the commands and scopes of its `steps`, and walk its routes with given
    outputs. Nothing runs. A node with no stub passes."""
    source = graph_source.read(file_or_inline(file, graph, project.workspace), project.workspace)
    bound = graph_source.bind_inputs(source.graph, inputs or {})
    walked = dry_runs.walk(source, bound, stubs or {}, Start())
    nodes = {node.id: node.status for node in walked.nodes.values()}
    plan = Plan(source.graph)
    expected = estimate(project_handle(project), plan, bound, ())
    return DryRunResult(walked.state, walked.detail, nodes, [*steps(plan, bound)], expected)


@TOOLS.add(READS)
def schema(project: Project, *, offset: Count = 0) -> TextPage:
    """The JSON Schema of a graph."""
    return size_limits.text_page(json.dumps(authoring.schema(), separators=(",", ":")), offset)


@TOOLS.add(REPLACES)
def convert(
    project: Project,
    *,
    file: str,
    output: str | None = None,
    force: bool = False,
    offset: Count = 0,
) -> Written:
    """Translate another system's graph to Piton's own. With `output`, it is saved there."""
    done = authoring.convert(file, project.workspace, Path(output) if output else None, force=force)
    text = None if output else size_limits.text_page(done.text, offset)
    return Written(done.file, done.format, list(map(str, done.warnings)), text)


@TOOLS.add(ADDS)
def import_(project: Project, *, path: str, agent: str | None = None) -> StatusReply:
    """Take in a run that another system began, from its folder, journal or graph. Nothing runs."""
    return status_reply(*exchange.import_run(project, Path(path), agent))


@TOOLS.add(REPLACES)
def export(
    project: Project, *, run: RunName = None, format: str | None = None, output: str | None = None
) -> Written:
    """Write a run in another system's form, to `output` or to that form's usual place."""
    made = exchange.export_run(project.find(run), format, Path(output) if output else None)
    kept = [f"The other system's own file is kept as {made.kept}."] if made.kept else []
    return Written(str(made.path), made.format, kept)


@TOOLS.add(READS)
def library_list(project: Project, *, offset: Count = 0) -> Page[LibraryRow]:
    """List the graphs that run by name, and when each is the one to use."""
    entries = catalog.list_graphs(project.workspace)
    rows = [msgspec.convert(one, LibraryRow, from_attributes=True) for one in entries]
    return size_limits.page(rows, offset, len(rows))


@TOOLS.add(READS)
def library_show(project: Project, *, name: str) -> catalog.Shown:
    """A library graph's inputs and text."""
    return catalog.show_graph(project.workspace, name)


@TOOLS.add(REPLACES)
def library_save(
    project: Project, *, file: str, name: str | None = None, user: bool = False, force: bool = False
) -> catalog.Entry:
    """Check a graph file and copy it into the project's library, or with `user` into the user's."""
    return catalog.save_graph(project.workspace, file, name, user=user, force=force)


@TOOLS.add(RUNS, grants=True)
def library_sync(
    project: Project, *, url: str | None = None, name: str | None = None, ref: str | None = None
) -> Synced:
    """Fetch graphs from a git URL that the user trusts; with none, update those fetched before."""
    return Synced(sync.sync(url, name=name, ref=ref))


@TOOLS.add(RUNS)
def auto(project: Project, *, task: str, agent: Drafter = "host", fresh: bool = False) -> Draft:
    """Fit a library graph to a task. Submit each order in `pending` and call this again.

    It ends with a `file`, which has not run: show it to the user, then pass it to run.
    """
    return draft_graph(project, task, agent=agent, fresh=fresh)


@TOOLS.add(RUNS)
def brief(
    project: Project,
    *,
    task: str,
    depth: Literal["light", "standard", "grill"] = "standard",
    answers: tuple[str, ...] = (),
    agent: Drafter = "host",
    fresh: bool = False,
) -> Interview:
    """Agree what is wanted, in 1, 3 or 5 rounds. Submit each order in `pending` and call again.

    While it is `answerable`, put the blocking questions to the user and pass their `answers`.
    """
    now = briefs.interview(project, task, depth=depth, answers=answers, agent=agent, fresh=fresh)
    agreed = now.agreement.as_data() if now.agreement else None
    return Interview(now.run, agreed, now.answerable, now.pending)
