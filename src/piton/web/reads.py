"""The endpoints that change nothing. Their docstrings are the OpenAPI document's descriptions."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any, BinaryIO, Literal

import msgspec
from msgspec import Meta
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse

from piton.control import authoring, exchange, inbox, run_search
from piton.control import report as reports
from piton.control.library import catalog
from piton.control.project import DamagedRun
from piton.control.run import Run
from piton.control.store.audit import Audit
from piton.control.verbs import Count, Name
from piton.control.views import diagram, review, run_diff
from piton.control.views import node_detail as detail
from piton.control.views.logs import Log
from piton.control.views.pending import Pending
from piton.control.views.run_reader import Entry, Status
from piton.control.views.timeline import Span
from piton.control.views.timeline import timeline as spans_of
from piton.control.views.waiting import Wake
from piton.graph.model import Graph
from piton.kernel import events as ev
from piton.kernel.views import NodeView, RunView
from piton.web import report as drawing
from piton.web.endpoints import RUN, Endpoints
from piton.web.site import Site

READS = Endpoints()
Language = Literal["en", "ko"]
# How often a long wait checks whether the server is closing.
POLL_SECONDS = 2.0


@READS.get("/api/runs")
def runs(
    site: Site,
    *,
    limit: Count = 20,
    offset: Count = 0,
    name: Name | None = None,
    caller: Name | None = None,
    state: Name | None = None,
) -> list[RunView | DamagedRun]:
    """The project's runs, newest first."""
    return site.project.runs(limit=limit, offset=offset, name=name, caller=caller, state=state)


@READS.get("/api/search")
def search_runs(
    site: Site, *, words: str = "", since: float = 0, until: float | None = None, limit: Count = 20
) -> list[run_search.Listed]:
    """The runs with these words in their id, name, state or inputs, newest first.

    `since` and `until` limit when they began, in seconds since 1970.
    """
    return list(islice(run_search.search(site.project, words, since, until), limit))


@READS.get("/api/inbox")
def open_requests(site: Site) -> list[inbox.Open]:
    """The requests that are open in any run, and the runs that are over budget or in doubt."""
    return inbox.inbox(site.project)


@READS.get("/api/library")
def library(site: Site) -> list[catalog.Entry]:
    """The graphs that can be started by name."""
    return catalog.list_graphs(site.project.workspace)


@READS.get("/api/schema")
def schema(site: Site) -> dict[str, Any]:
    """The JSON Schema of the graph file."""
    return authoring.schema()


@READS.get(RUN)
def status(run: Run) -> Annotated[msgspec.Raw, Status]:
    """A run with each node of its current revision, as `piton status --json` prints it."""
    return msgspec.Raw(run.status_json())


@READS.get(RUN + "/summary")
def summary(run: Run) -> RunView:
    """A run's state, counts and cost, without its nodes."""
    return run.summary()


@READS.get(RUN + "/nodes")
def nodes(
    run: Run, *, status: ev.Status | None = None, limit: Count | None = None
) -> list[NodeView]:
    """The nodes that have this status, or all, in the order of the file."""
    return run.nodes(*[status] if status else [], limit=limit)


@READS.get(RUN + "/detail")
def node_detail(run: Run, *, node: Name) -> detail.Detail:
    """One node with its definition, its launches and their files, and its earlier rounds."""
    return detail.detail(run, node)


@READS.get(RUN + "/output")
def output(run: Run, *, node: Name) -> Any:
    """A node's whole output, however large."""
    return run.output(node)


@READS.get(RUN + "/history")
def history(run: Run) -> list[NodeView]:
    """The instances that a loop, repair, retry or amendment replaced."""
    return run.history()


@READS.get(RUN + "/graph")
def graph(run: Run) -> Graph:
    """The stored graph of the current revision."""
    return run.graph()


@READS.get(RUN + "/picture")
def run_picture(run: Run) -> diagram.Picture:
    """The run's summary, and each node's status and needs, for drawing the graph."""
    return diagram.picture(run)


@READS.get(RUN + "/timeline")
def timeline(run: Run) -> list[Span]:
    """Every launch and wait, such as for an answer or a slot, with the critical path marked."""
    return spans_of(run)


@READS.get(RUN + "/revisions")
def revisions(run: Run) -> list[diagram.Revision]:
    """Each revision of the graph, with who made it and what it changed."""
    return diagram.revisions(run)


@READS.get(RUN + "/pending")
def pending(
    run: Run, *, node: Name | None = None, limit: Count | None = None, expired: bool = False
) -> list[Pending]:
    """The open approvals, turns and questions. `expired` adds approvals past their timeout."""
    return [one for one in run.pending(expired=expired) if node in (None, one.node)][:limit]


@READS.get(RUN + "/request")
def request_outcome(run: Run, *, node: Name, digest: Name) -> inbox.RequestOutcome:
    """Whether a request is still open, and if not, who answered what."""
    return inbox.request_outcome(run, node, digest)


@READS.get(RUN + "/revisable")
def revisable(run: Run, *, limit: Count | None = None) -> list[review.Revisable]:
    """The failed gates and spent loops that `revise` or `approve` gets past, or a complete run."""
    return review.revisable(run, limit)


@READS.get(RUN + "/since-review")
def since_review(run: Run) -> review.SinceReview | None:
    """What has changed in the files since a person last answered an approval or sent it back."""
    return review.since_review(run)


@READS.get(RUN + "/events")
def events(
    run: Run, *, after: Count = 0, limit: Count = 1000, node: Name | None = None
) -> list[Entry]:
    """The journal's events after a cursor."""
    return run.events(after, limit=limit, node=node)


@READS.get(RUN + "/wait")
def wait(
    site: Site, run: Run, *, cursor: Count = 0, timeout: Annotated[float, Meta(ge=0, le=600)] = 30
) -> Wake:
    """Block until a `notify` node ends after the cursor, or the run needs attention or ends."""
    deadline = time.monotonic() + timeout
    while True:
        wake = run.wait(cursor, min(deadline - time.monotonic(), POLL_SECONDS))
        if wake.why != "timeout" or time.monotonic() >= deadline or site.closing.is_set():
            return wake


@READS.get(RUN + "/logs")
def logs(run: Run, *, node: Name | None = None, after: Count = 0) -> list[Log]:
    """Every launch, and where its files are."""
    return run.logs(node, after)


@READS.get(RUN + "/window")
def window(
    run: Run,
    *,
    path: Name,
    offset: Annotated[int, Meta(ge=-(2**53), le=2**53)] = 0,
    limit: Annotated[int, Meta(ge=8, le=4 << 20)] = 64 << 10,
) -> detail.Window:
    """Part of a log, prompt, patch or stored output. A negative offset counts from the end.

    The path is relative to the run's folder, such as `logs/12.out`.
    """
    return detail.window(run, path, offset, limit)


@READS.get(RUN + "/file", "application/octet-stream")
def file(run: Run, *, path: Name) -> Response:
    """The whole of such a file, byte for byte."""
    return StreamingResponse(
        _chunks(detail.open_kept(run, path)),
        media_type="application/octet-stream",
        headers={"content-disposition": "attachment"},
    )


@READS.get(RUN + "/report")
def report(run: Run, *, language: Language | None = None) -> reports.Report:
    """What a run did, what that proves and what is left."""
    return reports.report(run, language)


@READS.get(RUN + "/report.md", "text/markdown")
def report_markdown(run: Run, *, language: Language | None = None) -> Response:
    """The report as Markdown."""
    text = reports.markdown(reports.report(run, language))
    return PlainTextResponse(text, media_type="text/markdown")


@READS.get(RUN + "/report.html", "text/html")
def report_html(run: Run, *, language: Language | None = None) -> Response:
    """The report as one HTML file, with the graph and the timeline."""
    return HTMLResponse(drawing.html(run, language), headers={"content-disposition": "attachment"})


@READS.get(RUN + "/sections")
def sections(run: Run, *, language: Language | None = None) -> list[drawing.Part]:
    """The report's sections, each as a tree of elements."""
    return drawing.parts(reports.report(run, language))


@READS.get(RUN + "/audit")
def audit(run: Run, *, head: Name | None = None) -> Audit:
    """Recheck the hash chain and the evidence. `head` is a hash that the journal must hold."""
    return run.audit(head)


@READS.get(RUN + "/diff")
def diff(site: Site, run: Run, *, other: Name) -> run_diff.Diff:
    """How another run differs from this one."""
    return run_diff.diff(run, site.run(other))


@READS.get(RUN + "/export", "text/plain")
def export(run: Run, *, format: Name | None = None) -> Response:
    """A run in another system's form. No file is written."""
    return PlainTextResponse(exchange.render(run, format).text)


def _chunks(opened: BinaryIO) -> Iterator[bytes]:
    with opened:
        yield from iter(lambda: opened.read(1 << 18), b"")
