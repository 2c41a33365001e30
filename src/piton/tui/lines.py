"""One line each for a run and for a node. Text is only ever assembled, never parsed as markup."""

import time
from collections.abc import Mapping

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from piton.control.project import DamagedRun
from piton.control.views import display
from piton.control.views.display import duration, first_line, plain
from piton.kernel.events import Status
from piton.kernel.views import NodeView, RunView
from piton.tui.node_rows import NodeRow

# Each has a sign of its own, so that colour is never the only difference.
NODE_STYLES: dict[Status, tuple[str, str]] = {
    "passed": ("✓", "green"),
    "failed": ("✗", "red"),
    "cancelled": ("■", "magenta"),
    "skipped": ("–", "dim"),
    "running": ("●", "cyan"),
    "waiting": ("?", "yellow"),
    "ready": ("○", "dim"),
    "pending": ("·", "dim"),
}
# A `wait` for a time or a check needs no answer.
TIMER_STYLE = ("◷", "cyan")
RUN_STYLES = {
    "COMPLETE": ("✓", "green"),
    "FAILED": ("✗", "red"),
    "RUNNING": ("●", "cyan"),
    "NEEDS_APPROVAL": ("?", "yellow"),
    "BLOCKED": ("‖", "yellow"),
    "INTERRUPTED": ("■", "magenta"),
    "DAMAGED": ("!", "red"),
}
# Below this width, the columns that the detail pane repeats are left out.
WIDE = 84


def fit(text: str, width: int) -> str:
    """Exactly `width` cells, wide characters or not."""
    if cell_len(text) > width > 0:
        return set_cell_size(text, width - 1) + "…"
    return set_cell_size(text, max(width, 0))


def run_line(run: RunView | DamagedRun, asks: bool, width: int) -> Text:
    """`asks` says that it is running, and also has an open request."""
    sign, style = RUN_STYLES["NEEDS_APPROVAL" if asks else run.state]
    done = _progress(run) if isinstance(run, RunView) else ""
    if isinstance(run, RunView) and run.only:
        done = "partial"
    facts = f" {done} {_age(run.created_at):>3}" if width > 24 else f" {done}"
    name = fit(plain(run.name or run.run), width - len(facts) - 3)
    return Text.assemble(" ", (sign, style), " ", name, (facts, "dim"))


def heading(run: RunView, width: int) -> Text:
    style = RUN_STYLES[run.state][1]
    state = display.state_of(run)
    # Working time counts only attempts that have ended, so it would stand still while one runs.
    going = run.state == "RUNNING"
    took = f"began {duration(time.time() - run.created_at)} ago" if going else duration(run.seconds)
    facts = [_progress(run), took, display.cost(run)]
    if run.tokens:
        facts.append(f"{run.tokens:,} tokens")
    if run.revision > 1:
        facts.append(f"revision {run.revision}")
    top = Text.assemble((f" {state} ", f"bold reverse {style}"), " ", (plain(run.run), "bold"))
    top.append(f"  {first_line(run.detail or run.goal, 300)}", "dim")
    below = _bar(run.counts, min(width // 4, 32))
    below.append(f"  {' · '.join(filter(None, facts))}")
    for line in (top, below):
        line.truncate(width, overflow="ellipsis")
    return Text("\n").join([top, below])


def node_name(node: NodeView) -> str:
    return f"  {plain(node.id)}" if len(node.position) > 1 else plain(node.id)


def columns(name_width: int, width: int) -> Text:
    cells = ("WAVE" if width >= WIDE else "W", "", "NODE", "KIND", "STATUS", "TRY", "TIME", "COST")
    return _columns([(cell, "dim") for cell in (*cells, "")], name_width, width)


def node_line(row: NodeRow, wave: str, name_width: int, width: int) -> Text:
    node = row.node
    is_timer = node.request and node.request.reason == "time"
    sign, style = TIMER_STYLE if is_timer else NODE_STYLES[node.status]
    # A node that was removed while it ran has no end.
    now = (node.ended_at or node.started_at or 0) if row.removed else time.time()
    took = duration((node.ended_at or now) - node.started_at) if node.started_at else ""
    notes = display.remarks(node)
    if row.removed:
        style, notes = "dim", ["no longer part of the run"]
    if node.round > 1:
        notes.insert(0, f"round {node.round}")
    left = 0 if row.removed else (node.deadline or now) - now
    unpriced = "?" if node.tokens else ""
    cells = [
        (wave, "dim"),
        (sign, style),
        (node_name(node), "dim" if style == "dim" else ""),
        (node.kind, "dim"),
        (node.status, style),
        (str(node.attempts or ""), "yellow" if node.attempts > 1 else "dim"),
        (took, ""),
        (f"${row.cost_usd:.2f}" if row.cost_usd is not None else unpriced, ""),
        (f"{duration(left)} left  " if left > 0 else "", "yellow"),
    ]
    line = _columns(cells, name_width, width)
    line.append(plain("; ".join(notes)), style if node.request or node.failure else "dim")
    line.truncate(width, overflow="ellipsis")
    return line


def _columns(cells: list[tuple[str, str]], name_width: int, width: int) -> Text:
    wide = width >= WIDE
    name_width = min(name_width, max(width - (62 if wide else 38), 10))
    wave, sign, name, kind, status, tries, took, spent, rest = cells
    return Text.assemble(
        (f"{wave[0]:>{5 if wide else 2}} ", wave[1]),
        (f"{sign[0]:1} ", sign[1]),
        (f"{fit(name[0], name_width)}  ", name[1]),
        (f"{kind[0]:<8}" if wide else "", kind[1]),
        (f"{status[0]:<9}" if wide else "", status[1]),
        (f"{tries[0]:>3}", tries[1]),
        (f"{took[0]:>8}", took[1]),
        (f"{spent[0]:>7}  ", spent[1]),
        rest,
    )


def _progress(run: RunView) -> str:
    ended, total = display.progress(run)
    return f"{ended}/{total}"


def _bar(counts: Mapping[Status, int], width: int) -> Text:
    bar, seen, total = Text(), 0, sum(counts.values()) or 1
    for status, (_, style) in NODE_STYLES.items():
        seen += counts.get(status, 0)
        bar.append("━" * (seen * width // total - len(bar)), style)
    return bar


def _age(at: float) -> str:
    minutes = max(int(time.time() - at) // 60, 0)
    if minutes < 60:
        return f"{minutes}m" if minutes else "now"
    return f"{minutes // 60}h" if minutes < 48 * 60 else f"{minutes // (24 * 60)}d"
