"""The view on a terminal: what has ended scrolls up, and what runs stays below it."""

from __future__ import annotations

import threading
import time

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from piton.cli import terminal_answers
from piton.cli.event_lines import EventLines
from piton.cli.text import duration, first_line, plain
from piton.control.run import Run
from piton.control.running.drive import Progress, first_active
from piton.control.views import display
from piton.control.views.pending import Pending
from piton.control.views.run_reader import last_line_of
from piton.kernel.events import Event, Started
from piton.kernel.views import NodeView, RunView

FRAME_SECONDS = 0.125
# With nothing running, only the clock would move.
IDLE_SECONDS = 1.0
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
STYLES = {"[ok]": "green", "[join]": "green", "[fail]": "red", "[approval]": "yellow"}


class LiveView:
    """The runner's thread only leaves facts here. Drawing has a thread of its own."""

    def __init__(self, run: Run, silent: bool) -> None:
        self._run, self._silent = run, silent
        self._console = Console(highlight=False, markup=False, emoji=False)
        self._live = self._blank()
        self._lines = EventLines()
        self._unprinted: list[str] = []
        self._now: tuple[RunView, list[NodeView], int] | None = None
        self._room = max(self._console.height - 4, 1)
        self._began = time.monotonic()
        # Held while the screen is in use: for a frame, or for the whole of a question.
        self._screen = threading.Lock()
        self._news = threading.Event()
        self._closed = threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True)

    def __enter__(self) -> LiveView:
        self._painter.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._news.set()
        self._painter.join()
        self._live.stop()
        self._flush()

    def watch(self, events: list[Event], progress: Progress) -> None:
        if not self._silent:
            # A start is shown below, for as long as it is true.
            lasting = [event for event in events if not isinstance(event, Started)]
            self._unprinted.extend(self._lines.of(lasting, progress))
            self._now = (progress.summary(), *first_active(progress, self._room))
            self._news.set()

    def ask(self, request: Pending, withdrawn: threading.Event) -> bool | None:
        with self._screen:
            self._live.stop()
            # One that is started again would erase as many lines as its last frame had.
            self._live = self._blank()
            self._flush()
            return terminal_answers.ask(self._run, request, withdrawn)

    def _blank(self) -> Live:
        return Live(console=self._console, auto_refresh=False, transient=True)

    def _paint(self) -> None:
        while not self._closed.wait(FRAME_SECONDS):
            if self._now is not None:
                with self._screen:
                    self._news.clear()
                    self._flush()
                    self._live.update(self._frame(*self._now))
                    self._live.start()
                    self._live.refresh()
            if self._now is None or not self._now[0].counts.get("running"):
                self._news.wait(IDLE_SECONDS)

    def _flush(self) -> None:
        lines = self._unprinted[:]
        del self._unprinted[: len(lines)]
        styled = (
            Text.assemble((tag, STYLES.get(tag, "dim")), " ", rest) for tag, rest in _split(lines)
        )
        if lines:
            self._console.print(Text("\n").join(styled), soft_wrap=True)

    def _frame(self, summary: RunView, active: list[NodeView], count: int) -> RenderableType:
        ended, total = display.progress(summary)
        facts = [
            f"{ended:,}/{total:,}",
            duration(time.monotonic() - self._began),
            display.cost(summary),
        ]
        facts += [f"{summary.counts['failed']} failed"] if "failed" in summary.counts else []
        top = Table.grid(padding=(0, 1))
        top.add_row(ProgressBar(total, ended, width=24), Text("  ".join(filter(None, facts))))
        self._room = max(self._console.height - 4, 1)
        rows = [self._row(node) for node in active[: self._room]]
        if count > len(rows):
            rows.append(Text(f"  and {count - len(rows):,} more", "dim"))
        return Group(*rows, top)

    def _row(self, node: NodeView) -> Text:
        now = time.time()
        if node.request and node.request.reason == "time":
            mark, style, said = "…", "cyan", display.timer_text(node.request, node.deadline)
        elif node.request:
            mark, style, said = "?", "yellow", f"{node.request.reason}: {node.request.text}"
        else:
            mark, style = SPINNER[int(now / FRAME_SECONDS) % len(SPINNER)], "cyan"
            said = last_line_of(self._run, node.launches[-1])
        again = f" #{node.attempts}" if node.attempts > 1 else ""
        took = f" {duration(now - node.started_at)}" if node.started_at else ""
        return Text.assemble(
            (f"{mark} ", style),
            (plain(node.id), "bold"),
            f"{again}{took}  ",
            (first_line(said), "dim"),
            no_wrap=True,
            overflow="ellipsis",
        )


def _split(lines: list[str]) -> list[list[str]]:
    return [line.split(" ", 1) for line in lines]
