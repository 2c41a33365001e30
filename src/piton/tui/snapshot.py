"""Reads what the inspector shows. This runs on a thread, so a slow disk delays no key press."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from piton.control.project import DamagedRun, Project
from piton.control.run import Run
from piton.control.views.display import has_expired, is_open
from piton.control.views.node_detail import Detail, Window, detail, window
from piton.control.views.pending import Pending
from piton.control.views.review import Revisable, revisable
from piton.control.views.run_reader import Status
from piton.errors import PitonError
from piton.kernel.views import NodeView, RunView
from piton.tui.node_rows import NodeRow, node_rows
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
    # In the order in which they are shown.
    rows: list[NodeRow] = []
    pane: Pane | None = None
    problem: str = ""
    # The runs that are running, and also have an open request.
    asking: frozenset[str] = frozenset()

    @property
    def busy(self) -> bool:
        return self.status is not None and self.status.state == "RUNNING"


class SnapshotReader:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._runs: list[RunView | DamagedRun] = []
        self._asking: frozenset[str] = frozenset()
        self._listed = (0, 0.0)
        self._run: Run | None = None
        self._status: Status | None = None
        self._all_rows: list[NodeRow] = []
        self._rows: list[NodeRow] = []
        self._search = ""
        self._followed = ""
        self._detail: tuple[NodeView, Detail, Pending | Revisable | None] | None = None
        self._documents: tuple[Tab, list[Document], int] | None = None

    def read(self, selection: Selection) -> Snapshot:
        try:
            self._list(selection.listed)
            run = self._open(selection.run)
            if run is None:
                return Snapshot(self._runs)
            status = self._catch_up(run, selection.search)
            row = self._pick(selection.node)
            pane = self._pane(run, row, selection) if row else None
            return Snapshot(self._runs, run, status, self._rows, pane, asking=self._asking)
        except (PitonError, OSError) as error:
            return Snapshot(self._runs, self._run, problem=str(error))

    def _list(self, limit: int) -> None:
        if limit != self._listed[0] or time.monotonic() > self._listed[1] or not self._runs:
            self._runs = self._project.runs(limit=limit)
            self._listed = (limit, time.monotonic() + LIST_SECONDS)
            self._asking = frozenset(one.run for one in self._runs if self._asks(one))

    def _asks(self, run: RunView | DamagedRun) -> bool:
        if not (isinstance(run, RunView) and run.state == "RUNNING" and "waiting" in run.counts):
            return False
        # A node that waits for a time is waiting too, but not for a person.
        return any(is_open(node.request) for node in self._project.find(run.run).nodes("waiting"))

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
            self._all_rows = node_rows(status, run.history())
        if status is not self._status or search != self._search:
            self._rows = [row for row in self._all_rows if row.matches(search)]
        self._status, self._search = status, search
        # The sidebar must not lag behind the run that is open.
        self._runs = [status if one.run == status.run else one for one in self._runs]
        return status

    def _pick(self, wanted: str | None) -> NodeRow | None:
        if chosen := next((row for row in self._rows if row.node.id == wanted), None):
            return chosen
        # On a tie, stay on the node last followed, or else take the latest to have started.
        found = max(
            self._rows,
            key=lambda row: (
                row.attention,
                not row.removed,
                row.node.id == self._followed and not row.node.ended_at,
                row.node.started_at or 0,
            ),
            default=None,
        )
        self._followed = found.node.id if found else ""
        return found

    def _pane(self, run: Run, row: NodeRow, selection: Selection) -> Pane:
        node = row.node
        # A running node's files grow with no commit, and an approval expires with none.
        shown = self._detail[2] if self._detail else None
        expires = isinstance(shown, Pending) and shown.expired != has_expired(node.request)
        if (
            self._detail is None
            or self._detail[0] is not node
            or node.status == "running"
            or expires
        ):
            self._detail = (node, detail(run, node.id), _to_answer(run, node))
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


def _to_answer(run: Run, node: NodeView) -> Pending | Revisable | None:
    found: Sequence[Pending | Revisable] = ()
    if node.request:
        found = run.pending(expired=True)
    elif node.status == "failed":
        found = revisable(run)
    return next((one for one in found if one.node == node.id), None)
