"""The inspector: one loop reads a snapshot for the user's selection, and the widgets show it."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from rich.cells import cell_len
from rich.terminal_theme import TerminalTheme
from rich.text import Text
from textual import on, work
from textual.app import App, ComposeResult
from textual.color import Color
from textual.containers import Horizontal, Vertical
from textual.theme import Theme
from textual.widgets import Input, Static

from piton.control.project import DamagedRun, Project
from piton.control.views.display import plain
from piton.errors import PitonError
from piton.kernel.views import RunView
from piton.tui import keys, lines
from piton.tui.dialogs import Dialog
from piton.tui.pane import DetailPane
from piton.tui.snapshot import RUNS_LISTED, Selection, Snapshot, SnapshotReader
from piton.tui.tab_contents import TABS
from piton.tui.verbs import Unsent, Verbs
from piton.tui.widgets import Rows

# The screen is polled, since logs and clocks change without any event in the journal.
BUSY_SECONDS = 0.25
IDLE_SECONDS = 1.0
NO_RUNS = "There are no runs here yet. Start one with `piton run FILE`, or try `piton demo`."

_THEME = Theme(
    "piton",
    primary="#5b9cf5",
    foreground="#d8dee9",
    background="#14171d",
    surface="#1b1f27",
    panel="#39414f",
    warning="#e9bd62",
    error="#f47a7a",
    success="#72cf8e",
)
_COLOURS = ("#14171d", "#f47a7a", "#72cf8e", "#e9bd62", "#5b9cf5", "#c795e8", "#62c6e0", "#d8dee9")


def _clock(snapshot: Snapshot) -> float:
    """The time, as finely as the screen shows it."""
    ticking = snapshot.busy or any(row.node.deadline for row in snapshot.rows)
    return time.time() if ticking else time.time() // 60


class Inspector(App[None]):
    TITLE = "Piton"
    CSS_PATH = "inspector.tcss"
    BINDINGS = keys.BINDINGS
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "#nodes"
    HORIZONTAL_BREAKPOINTS = [(0, "tiny"), (70, "narrow"), (115, "wide")]
    VERTICAL_BREAKPOINTS = [(0, "short"), (32, "tall")]

    def __init__(self, project: Project, run: str | None = None) -> None:
        super().__init__()
        self.register_theme(_THEME)
        self.theme = _THEME.name
        colours = [Color.parse(colour).rgb for colour in _COLOURS]
        self.ansi_theme_dark = TerminalTheme(colours[0], colours[-1], colours)
        self.selection, self.snapshot = Selection(run), Snapshot([])
        self._reader, self._stale = SnapshotReader(project), asyncio.Event()
        self._deciding = False
        self._unsent: Unsent = {}
        self._runs, self._detail = Rows("runs", self._run_picked), DetailPane()
        self._table = Rows("nodes", lambda node: self._select(node=node))
        self._heading, self._columns = Static(id="heading"), Static(id="columns")
        self._help = Static(id="help")
        self._search = Input(placeholder="Find by id, title or status", id="search", compact=True)

    def compose(self) -> ComposeResult:
        with Horizontal(id="body"):
            self._runs.border_title = "Runs"
            yield self._runs
            with Vertical():
                yield self._heading
                with Vertical(id="table"):
                    yield from (self._columns, self._table, self._search)
                yield self._detail
        yield self._help

    def on_mount(self) -> None:
        self._watch()

    def on_resize(self) -> None:
        self.call_after_refresh(self._stale.set)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """The arrows belong to a dialog or a text field while there is one."""
        return action != "other_run" or (len(self.screen_stack) == 1 and not self._search.has_focus)

    @work
    async def _watch(self) -> None:
        drawn: object = None
        while True:
            selection, asked = self.selection, self._stale.is_set()
            self._stale.clear()
            snapshot = await asyncio.to_thread(self._reader.read, selection)
            # With nothing new, nothing is drawn, and the terminal's own selection stays.
            frame = (snapshot, _clock(snapshot), self._heading.size, self._detail.size)
            if selection is self.selection and self.is_running and (asked or frame != drawn):
                self._show(snapshot)
                drawn = frame
            pause = BUSY_SECONDS if snapshot.busy else IDLE_SECONDS
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stale.wait(), pause)

    def _select(self, **changes: Any) -> None:
        self.selection = self.selection._replace(document=None, span=None)._replace(**changes)
        self._stale.set()

    def _show(self, snapshot: Snapshot) -> None:
        before, self.snapshot = self.snapshot.pane, snapshot
        status, pane = snapshot.status, snapshot.pane
        if before and pane and (before.node.id, before.tab) != (pane.node.id, pane.tab):
            self._forget_page()
        if status:
            heading = lines.heading(status, self._heading.size.width)
        else:
            heading = Text(plain(snapshot.problem or NO_RUNS), "red" if snapshot.problem else "")
        self._heading.update(heading, layout=self._heading.has_class("note") or not status)
        self._heading.set_class(not status, "note")
        self._show_runs(snapshot)
        self._show_nodes(snapshot)
        self._detail.show(pane, self.selection)
        self._help.update(keys.help_line(status, self.size.width), layout=False)

    def _forget_page(self) -> None:
        if self.selection.document is not None or self.selection.span:
            self._select()

    def _show_runs(self, snapshot: Snapshot) -> None:
        groups: dict[str, list[RunView | DamagedRun]] = {}
        for run in snapshot.runs:
            groups.setdefault(run.caller if isinstance(run, RunView) else "damaged", []).append(run)
        rows = [row for caller, runs in groups.items() for row in ("", caller, *runs)][1:]

        def line(index: int, width: int) -> Text:
            if isinstance(row := rows[index], str):
                return Text(f" {lines.fit(plain(row), width - 1)}", "bold blue")
            return lines.run_line(row, row.run in snapshot.asking, width)

        ids = [None if isinstance(row, str) else row.run for row in rows]
        self._runs.show(ids, line, snapshot.run.id if snapshot.run else self.selection.run)

    def _show_nodes(self, snapshot: Snapshot) -> None:
        rows = snapshot.rows
        names = max((cell_len(lines.node_name(row.node)) for row in rows), default=0)
        names = max(names, len("NODE"))

        def line(index: int, width: int) -> Text:
            row = rows[index]
            first = index == self._table.scroll_offset.y or rows[index - 1].wave != row.wave
            return lines.node_line(row, str(row.wave + 1) * first, names, width)

        cursor = snapshot.pane.node.id if snapshot.pane else None
        self._table.show([row.node.id for row in rows], line, cursor)
        self._columns.update(lines.columns(names, self._table.viewport.width), layout=False)

    def _run_picked(self, run: str) -> None:
        listed = self.selection.listed
        # Coming to the end of a group lists older runs.
        following = self._runs.keys[self._runs.keys.index(run) + 1 :][:1]
        more = not any(following) and len(self.snapshot.runs) == listed
        self._select(run=run, node=None, listed=listed + RUNS_LISTED * more)

    @on(DetailPane.PageRequested)
    def _page_requested(self, message: DetailPane.PageRequested) -> None:
        self._pin(span=message.span)

    @on(Input.Changed, "#search")
    def _searched(self, message: Input.Changed) -> None:
        self._select(search=message.value)

    @on(Input.Submitted, "#search")
    def _search_ended(self) -> None:
        self._table.focus()

    def _pin(self, **changes: Any) -> None:
        """Keep this node, tab and document on screen, instead of following the run."""
        if pane := self.snapshot.pane:
            # Keys can come faster than snapshots, so what was chosen goes before what is shown.
            node, tab = self.selection.node or pane.node.id, self.selection.tab or pane.tab
            document = pane.shown if (node, tab) == (pane.node.id, pane.tab) else None
            self._select(**{"node": node, "tab": tab, "document": document} | changes)

    def action_other_run(self, by: int) -> None:
        self._runs.action_move(by)

    def action_tab(self, number: int) -> None:
        self._pin(tab=TABS[number], document=None)

    def action_document(self, by: int) -> None:
        if pane := self.snapshot.pane:
            self._pin(document=(pane.shown + by) % len(pane.documents))

    def action_next(self) -> None:
        rows = self.snapshot.rows
        at = next((i + 1 for i, row in enumerate(rows) if row.node.id == self._table.cursor), 0)
        if found := next((row for row in rows[at:] + rows[:at] if row.attention), None):
            self._table.pick(found.node.id)

    def action_enlarge(self) -> None:
        if self._runs.has_focus:
            self._table.focus()
            return
        self.screen.toggle_class("enlarged")
        self.on_resize()
        (self._detail.pager if self.screen.has_class("enlarged") else self._table).focus()

    def action_search(self) -> None:
        self.screen.remove_class("enlarged")
        self._search.display = True
        self._search.focus()

    def action_escape(self) -> None:
        if self.screen.has_class("enlarged"):
            self.screen.remove_class("enlarged")
        elif self._search.display:
            self._search.display, self._search.value = False, ""
            self._select(node=self._table.cursor)
        else:
            self._select(node=None, tab=None)
        self._table.focus()

    def action_help(self) -> None:
        self.push_screen(Dialog("Keys", keys.help_page()))

    def action_decide(self, verb: str) -> None:
        run, status = self.snapshot.run, self.snapshot.status
        # A key that comes before a newly chosen run is on screen must not act on the old one.
        if run and status and self._runs.cursor == run.id and not self._deciding:
            self._deciding = True
            node = status.nodes.get(self._table.cursor or "")
            self._decide(Verbs(run, node, self.push_screen_wait, self._unsent), verb)

    @work
    async def _decide(self, verbs: Verbs, verb: str) -> None:
        try:
            if said := await verbs.press(verb):
                self.notify(plain(said), markup=False, timeout=3)
        except (PitonError, OSError) as error:
            self.notify(plain(str(error), lines=True), severity="error", markup=False, timeout=10)
        finally:
            self._deciding = False
            self._stale.set()
