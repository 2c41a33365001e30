"""Reads what the inspector shows. This runs on a thread, so a slow disk delays no key press."""

import time
from typing import NamedTuple

from piton.control.project import DamagedRun, Project
from piton.control.run import Run
from piton.control.views.display import has_expired, is_open
from piton.control.views.node_detail import Detail, Window, detail, window
from piton.control.views.pending import Pending
from piton.control.views.run_reader import Status
from piton.errors import PitonError
from piton.kernel.views import NodeView, RunView
from piton.tui.tab_contents import Document, Tab, documents

PAGE_BYTES = 32 << 10
RUNS_LISTED = 50
# Listing opens every run's journal, so it is done less often than the rest.
LIST_SECONDS = 2.0


class Selection(NamedTuple):
    """What the user has picked. For each None, the reader picks what most needs attention."""

    run: str | None = None
    node: str | None = None
    tab: Tab | None = None
    document: int | None = None
    # The bytes of a file to show, from and up to.
    span: tuple[int, int] | None = None
    search: str = ""
    listed: int = RUNS_LISTED


class Pane(NamedTuple):
    node: NodeView
    tab: Tab
    documents: list[Document]
    shown: int
    window: Window | None

    @property
    def document(self) -> Document:
        return self.documents[self.shown]


class Snapshot(NamedTuple):
    runs: list[RunView | DamagedRun]
    run: Run | None = None
    status: Status | None = None
    # In the order in which they are shown, each with its wave.
    nodes: list[tuple[int, NodeView]] = []
    pane: Pane | None = None
    problem: str = ""

    @property
    def busy(self) -> bool:
        return self.status is not None and self.status.state == "RUNNING"


class SnapshotReader:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._runs: list[RunView | DamagedRun] = []
        self._listed = (0, 0.0)
        self._run: Run | None = None
        self._status: Status | None = None
        self._nodes: list[tuple[int, NodeView]] = []
        self._search = ""
        self._followed = ""
        self._detail: tuple[NodeView, Detail, Pending | None] | None = None
        self._documents: tuple[Tab, list[Document], int] | None = None

    def read(self, selection: Selection) -> Snapshot:
        try:
            self._list(selection.listed)
            run = self._open(selection.run)
            if run is None:
                return Snapshot(self._runs)
            status = self._catch_up(run, selection.search)
            node = self._pick(status, selection.node)
            pane = self._pane(run, node, selection) if node else None
            return Snapshot(self._runs, run, status, self._nodes, pane)
        except (PitonError, OSError) as error:
            return Snapshot(self._runs, self._run, problem=str(error))

    def _list(self, limit: int) -> None:
        if limit != self._listed[0] or time.monotonic() > self._listed[1] or not self._runs:
            self._runs = self._project.runs(limit=limit)
            self._listed = (limit, time.monotonic() + LIST_SECONDS)

    def _open(self, run: str | None) -> Run | None:
        if run is None and self._run is None and self._runs:
            unended = (one for one in self._runs if isinstance(one, RunView) and not one.ended)
            run = next(unended, self._runs[0]).run
        if run is not None and (self._run is None or self._run.id != run):
            self._run, self._status, self._followed = None, None, ""
            self._run = self._project.find(run)
        return self._run

    def _catch_up(self, run: Run, search: str) -> Status:
        summary, status = run.summary(), self._status
        if status is None or (summary.seq, summary.state) != (status.seq, status.state):
            status, self._detail = run.status(), None
        if status is not self._status or search != self._search:
            self._nodes = _by_wave(status, search)
        self._status, self._search = status, search
        # The sidebar must not lag behind the run that is open.
        self._runs = [status if one.run == status.run else one for one in self._runs]
        return status

    def _pick(self, status: Status, wanted: str | None) -> NodeView | None:
        shown = [node for _, node in self._nodes]
        if chosen := next((node for node in shown if node.id == wanted), None):
            return chosen
        # On a tie, stay on the node last followed, or else take the latest to have started.
        node = max(
            shown,
            key=lambda n: (
                attention_rank(n),
                n.id == self._followed and not n.ended_at,
                n.started_at or 0,
            ),
            default=None,
        )
        self._followed = node.id if node else ""
        return node

    def _pane(self, run: Run, node: NodeView, selection: Selection) -> Pane:
        # A running node's files grow with no commit, and an approval expires with none.
        shown = self._detail[2] if self._detail else None
        expires = shown is not None and shown.expired != has_expired(node.request)
        if (
            self._detail is None
            or self._detail[0] is not node
            or node.status == "running"
            or expires
        ):
            waiting = run.pending(expired=True) if node.request else []
            asked = [one for one in waiting if one.node == node.id]
            self._detail = (node, detail(run, node.id), asked[0] if asked else None)
            self._documents = None
        tab = selection.tab or ("Log" if node.status == "running" and node.launches else "Summary")
        if self._documents is None or self._documents[0] != tab:
            self._documents = (tab, *documents(tab, *self._detail[1:]))
        _, found, first = self._documents
        index = first if selection.document is None else min(selection.document, len(found) - 1)
        document = found[index]
        if document.path is None:
            return Pane(node, tab, found, index, None)
        start, end = selection.span or ((-PAGE_BYTES, 0) if document.tail else (0, PAGE_BYTES))
        try:
            return Pane(node, tab, found, index, window(run, document.path, start, end - start))
        except PitonError as error:
            return Pane(node, tab, [Document.notice(str(error))], 0, None)


def attention_rank(node: NodeView) -> int:
    if is_open(node.request):
        return 3
    if node.status == "running" and node.launches:
        return 2
    return int(node.status == "failed" and not node.tolerated)


def _by_wave(status: Status, search: str) -> list[tuple[int, NodeView]]:
    """An item or an inner node is listed under the node that holds it, in that node's wave."""
    waves: dict[str | None, int] = {}
    for node in status.nodes.values():
        waves[node.id] = waves.get(node.parent, node.wave)
    words = search.casefold().split()
    found = (
        (waves[node.id], node)
        for node in status.nodes.values()
        if all(word in f"{node.id} {node.title} {node.status}".casefold() for word in words)
    )
    return sorted(found, key=lambda row: row[0])
