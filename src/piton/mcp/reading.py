"""The tools that read a run. Whatever can be long comes in pages."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import asdict

from piton.control import report as reports
from piton.control import stats as past
from piton.control.project import Project, project_handle
from piton.control.store.audit import Audit
from piton.control.verbs import Count, Outcome
from piton.control.views import run_diff
from piton.control.views.display import first_line, remarks
from piton.control.views.node_detail import Detail, Window, detail, window
from piton.control.views.pending import Pending
from piton.control.views.run_diff import NodeDiff
from piton.errors import NotFound
from piton.graph.expressions import as_text
from piton.kernel.events import RunState, Status
from piton.kernel.views import NodeView, RunView
from piton.mcp import size_limits
from piton.mcp.run_status import WAIT, StatusReply, Wait, status_reply
from piton.mcp.size_limits import Page, TextPage
from piton.mcp.tools import READS, Limit, RunName, Tools

TOOLS = Tools()

ByteOffset = Annotated[
    int, Meta(ge=-(2**53), le=2**53, description="In bytes; from the end if it is negative.")
]


class RunRow(msgspec.Struct, omit_defaults=True):
    run: str
    name: str
    state: str
    created_at: float
    caller: str = ""
    reason: str | None = None
    detail: str = ""
    counts: dict[Status, int] = {}


class Runs(msgspec.Struct):
    items: list[RunRow]
    next_offset: int | None


class NodeRow(msgspec.Struct, omit_defaults=True):
    id: str
    status: Status
    attempts: int = 0
    # Its first line.
    output: str = ""
    note: str = ""
    cost_usd: float | None = None


class RunStatus(RunView, frozen=True, omit_defaults=False, kw_only=True):
    nodes: Page[NodeRow]


class Logs(msgspec.Struct, omit_defaults=True):
    launch: int
    # All of this node's, oldest first.
    launches: list[int]
    streams: dict[str, Window]


class Events(msgspec.Struct):
    items: list[dict[str, Any]]
    # The `after` of the next page. None on the last.
    next_after: int | None


class Differences(msgspec.Struct):
    a: str
    b: str
    # What differs in the graph, the inputs and the outputs.
    runs: dict[str, Any]
    nodes: Page[NodeDiff]


@TOOLS.add(READS)
def wait(
    project: Project, *, run: RunName = None, cursor: Count = 0, timeout: Wait = WAIT
) -> StatusReply:
    """Wait until, after `cursor`, the run ends or needs attention, or a `notify` node ends."""
    return status_reply(project.find(run, unended=True), Outcome(""), cursor, timeout)


@TOOLS.add(READS)
def runs(
    project: Project,
    *,
    name: str | None = None,
    caller: Annotated[
        str | None, Meta(description="Who started it: a client's name, or cli.")
    ] = None,
    state: RunState | None = None,
    offset: Count = 0,
    limit: Limit = 20,
) -> Runs:
    """List runs, newest first."""
    found = project.runs(limit=limit + 1, offset=offset, name=name, caller=caller, state=state)
    rows = [msgspec.convert(one, RunRow, from_attributes=True) for one in found[:limit]]
    shown = size_limits.within_a_page(rows)
    return Runs(shown, offset + len(shown) if len(shown) < len(found) else None)


@TOOLS.add(READS)
def status(
    project: Project,
    *,
    run: RunName = None,
    only: tuple[Status, ...] = (),
    offset: Count = 0,
    limit: Limit = 100,
) -> RunStatus:
    """The state of a run, with a line for each node, or for those whose status is in `only`."""
    whole = project.find(run).status()
    rows = [_row(node) for node in whole.nodes.values() if not only or node.status in only]
    facts = asdict(whole)
    facts["outputs"] = size_limits.fitted(whole.outputs, 2 * size_limits.ITEM_BYTES)
    facts["nodes"] = size_limits.page(rows, offset, limit)
    return RunStatus(**facts)


@TOOLS.add(READS)
def next_(project: Project, *, run: RunName = None, offset: Count = 0) -> Page[Pending]:
    """List the open turns, approvals and questions, with all that an answer needs."""
    pending = project.find(run, unended=True).pending()
    return size_limits.page(pending, offset, len(pending), each=size_limits.RESULT_BYTES - 1000)


@TOOLS.add(READS)
def node(project: Project, *, run: RunName = None, node: str) -> Detail:
    """One node in full: failure, evidence, changes, earlier rounds. read_file opens its paths."""
    return detail(project.find(run), node)


@TOOLS.add(READS)
def output(project: Project, *, run: RunName = None, node: str, offset: Count = 0) -> TextPage:
    """A node's whole output, a page at a time. One that is not text comes as JSON."""
    found = project.find(run)
    # An output that lost its middle is refused below, with the cause.
    if (ref := found.node(node).ref) and not ref.cut:
        part = size_limits.largest(lambda length: window(found, ref.path, offset, length))
        return TextPage(
            part.text, part.start, part.size, part.end if part.end < part.size else None
        )
    value = found.output(node)
    return size_limits.text_page("" if value is None else as_text(value), offset)


@TOOLS.add(READS)
def logs(
    project: Project,
    *,
    run: RunName = None,
    node: str,
    launch: Annotated[int | None, Meta(description="Default: the latest.")] = None,
    stream: Literal["stdout", "stderr", "prompt"] | None = None,
    offset: ByteOffset = -4000,
) -> Logs:
    """The end of what a node wrote, running or not. For more, name a stream and an offset."""
    found = project.find(run)
    launches = {one.launch: one for one in detail(found, node).launches}
    chosen = launches.get(max(launches, default=0) if launch is None else launch)
    if chosen is None:
        known = f"Its launches are {list(launches)}." if launches else "It has started no process."
        raise NotFound(f'"{node}" has no such log. {known}')
    files = {name: getattr(chosen, name) for name in ([stream] if stream else ["stdout", "stderr"])}
    paths = {name: file.path for name, file in files.items() if file and file.size}
    streams = size_limits.largest(
        lambda length: {name: window(found, path, offset, length) for name, path in paths.items()}
    )
    return Logs(chosen.launch, list(launches), streams)


@TOOLS.add(READS)
def read_file(
    project: Project, *, run: RunName = None, path: str, offset: ByteOffset = 0
) -> Window:
    """A patch, prompt, log or check output that a run keeps. The next page begins at `end`."""
    found = project.find(run)
    return size_limits.largest(lambda length: window(found, path, offset, length))


@TOOLS.add(READS)
def report(
    project: Project, *, run: RunName = None, language: str | None = None, offset: Count = 0
) -> TextPage:
    """What a run did, what that proves and what is left, as Markdown."""
    return size_limits.text_page(
        reports.markdown(reports.report(project.find(run), language)), offset
    )


@TOOLS.add(READS)
def diff(project: Project, *, a: str, b: str, offset: Count = 0) -> Differences:
    """Compare two runs: their graphs, inputs and outputs, and the nodes that ended differently."""
    found = run_diff.diff(project.find(a), project.find(b))
    changed = size_limits.page([one for one in found.nodes if one.changed], offset, 100)
    rest = {"graph": found.graph, "inputs": found.inputs, "outputs": found.outputs}
    return Differences(
        found.a.run, found.b.run, size_limits.fitted(rest, size_limits.PAGE_BYTES // 2), changed
    )


@TOOLS.add(READS)
def journal(
    project: Project,
    *,
    run: RunName = None,
    node: str | None = None,
    after: Count = 0,
    limit: Limit = 100,
) -> Events:
    """A run's events: what happened, when, and who decided it."""
    entries = project.find(run).events(after, limit=limit + 1, node=node)
    shown = size_limits.within_a_page(
        [{"seq": entry.seq, **msgspec.to_builtins(entry.event)} for entry in entries[:limit]]
    )
    return Events(shown, shown[-1]["seq"] if len(shown) < len(entries) else None)


@TOOLS.add(READS)
def audit(project: Project, *, run: RunName = None, head: str | None = None) -> Audit:
    """Recheck a run's hash chain and its evidence. `head` is a hash that the chain must hold."""
    return project.find(run).audit(head)


@TOOLS.add(READS)
def stats(project: Project, *, graph: str | None = None, limit: Limit = 100) -> past.Stats:
    """Over the last runs, by node, agent and model: first-time passes, time and cost."""
    return past.stats(project_handle(project), graph, limit)


def _row(node: NodeView) -> NodeRow:
    said = node.ref.summary if node.ref else "" if node.output is None else as_text(node.output)
    note = "; ".join(remarks(node))
    return NodeRow(node.id, node.status, node.attempts, first_line(said), note, node.cost_usd)
