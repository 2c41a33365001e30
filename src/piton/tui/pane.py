"""The detail pane: its tabs, a tab's documents, and paging through a file of any size."""

from dataclasses import dataclass
from typing import Any

from rich.filesize import decimal
from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.widgets import Static

from piton.control.views.display import plain
from piton.tui.snapshot import PAGE_BYTES, Pane, Selection
from piton.tui.tab_contents import TABS
from piton.tui.text import Line, diff_lines, log_lines, split
from piton.tui.widgets import Pager

DOCUMENTS_NAMED = 3


class DetailPane(Vertical):
    @dataclass
    class PageRequested(Message):
        """Another part of the file is wanted. None is the part that it opens at."""

        span: tuple[int, int] | None

    def __init__(self) -> None:
        super().__init__(id="detail")
        self.pager = Pager(id="pager")
        self._tabs, self._documents = Static(id="tabs"), Static(id="documents")
        self._pane: Pane | None = None
        self._place: Any = None
        self._drawn_at = Size()
        # Where the reader comes into the next page, if they have just turned to it.
        self._enter_at_end: bool | None = None

    def compose(self) -> ComposeResult:
        yield from (self._tabs, self._documents, self.pager)

    def show(self, pane: Pane | None, selection: Selection) -> None:
        before, self._pane = self._pane, pane
        if pane is None:
            self.border_title, self._place = "", None
            self._documents.display = False
            self.pager.show(())
            return
        place = (pane.node.id, pane.node.started_at, pane.tab, pane.shown, pane.document.path)
        if place != self._place:
            self._enter_at_end = pane.document.tail
        elif before and before.window and pane.window and selection.span is None:
            slid = pane.window.start != before.window.start
            if slid and not self.pager.at_end and self._enter_at_end is None:
                # The reader has scrolled back, so the view stops following the file.
                self._pane = before
                self.post_message(self.PageRequested((before.window.start, before.window.end)))
                return
        if (pane, self.size) == (before, self._drawn_at) and self._enter_at_end is None:
            return
        self._place, self._drawn_at = place, self.size
        self.border_title = Content(plain(pane.node.id))
        self._tabs.update(_tabs(pane, self.size.width), layout=False)
        self._documents.update(_documents(pane), layout=False)
        self._documents.display = len(pane.documents) > 1
        self.pager.show(_lines(pane), at_end=self._enter_at_end)
        self._enter_at_end = None

    def on_pager_edge_reached(self, message: Pager.EdgeReached) -> None:
        if self._pane is None or (window := self._pane.window) is None:
            return
        edge, tail = message.edge, self._pane.document.tail
        last = None if tail else (max(window.size - PAGE_BYTES, 0), window.size)
        span: tuple[int, int] | None
        if edge == "first":
            span, at_end = (0, PAGE_BYTES), False
        elif edge == "earlier" and window.start:
            span, at_end = (max(window.start - PAGE_BYTES, 0), window.start), True
        elif edge == "later" and window.end < window.size:
            span, at_end = (window.end, window.end + PAGE_BYTES), False
        elif edge == "last" or (edge == "later" and tail):
            span, at_end = last, True
        else:
            return
        self._enter_at_end = at_end
        self.post_message(self.PageRequested(span))


def _lines(pane: Pane) -> list[Line]:
    if (window := pane.window) is None:
        return list(pane.document.lines)
    lines: list[Line] = []
    if earlier := window.start:
        lines.append(Text(f"↑ {decimal(earlier)} earlier. Home goes to the start.", "dim"))
    lines_of = diff_lines if pane.document.diff else log_lines if pane.document.tail else split
    lines += lines_of(window.text)
    if later := window.size - window.end:
        lines.append(Text(f"↓ {decimal(later)} more. End goes to the end.", "dim"))
    return lines


def _tabs(pane: Pane, width: int) -> Text:
    line = Text()
    for number, tab in enumerate(TABS):
        look = "bold underline" if tab == pane.tab else "dim"
        label = Text.assemble((f"{number + 1} " if width >= 58 else "", "dim"), (tab, look))
        label.stylize(Style(meta={"@click": f"app.tab({number})"}))
        line.append(label).append("  ")
    return line


def _documents(pane: Pane) -> Text:
    count = len(pane.documents)
    first = max(min(pane.shown - 1, count - DOCUMENTS_NAMED), 0)
    line = Text.assemble(("[ ] ", "bold cyan"), (f"{pane.shown + 1}/{count} ", "dim"))
    for index, document in enumerate(pane.documents[first : first + DOCUMENTS_NAMED], first):
        line.append(f" {document.title} ", "reverse" if index == pane.shown else "dim")
    return line
