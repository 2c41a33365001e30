"""Facts as text for a terminal, the same on the command line and in the inspector."""

from __future__ import annotations

import json
import time
from typing import TYPE_CHECKING, Any

from piton.kernel.state import ENDED, Instance

if TYPE_CHECKING:
    from piton.kernel.events import Request
    from piton.kernel.views import NodeView, RunView

# Control characters, and those that reorder a line, would let text act on the terminal.
_ACTIVE = (*range(0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_SPELLED = {code: ascii(chr(code))[1:-1] for code in _ACTIVE}
_SPELLED_IN_LINES = {code: text for code, text in _SPELLED.items() if chr(code) not in "\n\t"}
_DIFF_LINES = {"diff ": "file", "+++ ": "meta", "--- ": "meta", "index ": "meta", "@@": "hunk"}
_DIFF_LINES |= {"+": "added", "-": "removed"}
# These waits end by themselves.
NOBODY_ANSWERS = ("repair", "time")


def diff_line_kind(line: str) -> str:
    """One of "file", "meta", "hunk", "added" and "removed", or "" for a line of context."""
    return next((kind for start, kind in _DIFF_LINES.items() if line.startswith(start)), "")


def plain(text: str, *, lines: bool = False) -> str:
    """Text with its control characters spelled out. `lines` keeps line ends and tabs."""
    if text.isprintable():
        return text
    if lines:
        return text.replace("\r\n", "\n").translate(_SPELLED_IN_LINES)
    return text.translate(_SPELLED)


def first_line(text: str, limit: int = 200) -> str:
    line, _, rest = text.strip().partition("\n")
    return plain(line[:limit]) + ("…" if rest or len(line) > limit else "")


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{max(seconds, 0):.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{rest:02}s"
    return f"{minutes // 60}h{minutes % 60:02}m"


def moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def state_of(summary: RunView) -> str:
    reason = "cancelling" if summary.cancelling else summary.reason
    if summary.only and reason != "partial":
        reason = f"{reason}, partial" if reason else "partial"
    return f"{summary.state} ({reason})" if reason else summary.state


def item_text(instance: Instance) -> str:
    """The value of a map's item, or "" if its address shows that, as `test[linux]` does."""
    if instance.role != "item":
        return ""
    item = instance.item
    text = item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)
    return "" if instance.address.endswith(f"[{text}]") else text


def stored_output_text(output: Any) -> str | None:
    """For an output that is kept in a file: its summary, and where the file is."""
    if isinstance(output, dict) and output.keys() == {"path", "size", "sha256", "summary"}:
        return f"{output['summary']}\n(The whole is in {output['path']})"
    return None


def progress(summary: RunView) -> tuple[int, int]:
    """How many nodes have ended, and how many there are."""
    counts = summary.counts
    return sum(counts.get(status, 0) for status in ENDED), sum(counts.values())


def cost(summary: RunView) -> str:
    if not summary.cost_known:
        return f"${summary.cost_usd:.2f} and some unknown" if summary.cost_usd else "cost unknown"
    return f"${summary.cost_usd:.2f}" if summary.tokens or summary.cost_usd else ""


def has_expired(request: Request | None) -> bool:
    """Its timeout has passed. The journal shows it as waiting until a runner records that."""
    if request is None or request.deadline is None or request.reason == "time":
        return False
    return request.deadline <= time.time()


def is_open(request: Request | None) -> bool:
    """Whether someone can answer it."""
    return request is not None and request.reason not in NOBODY_ANSWERS and not has_expired(request)


def timer_text(request: Request, gives_up: float | None = None) -> str:
    """What a `wait` for a time or a check waits for. `gives_up` is when a check times out."""
    due = moment(request.deadline or 0)
    if not request.text:
        return f"until {due}"
    last = f", giving up at {moment(gives_up)}" if gives_up else ""
    return f"for its check to pass ({first_line(request.text, 80)}); next try at {due}{last}"


def remarks(node: NodeView) -> list[str]:
    """Where a node runs, and why it stands as it does."""
    where = node.whereabouts or (node.queue and f"queue {node.queue}")
    notes = [where] if where else []
    if node.host and not node.queue:
        notes.append(f"on {node.host}")
    if node.cached:
        notes.append(f"cached from {plain(node.cached)}")
    if node.by_hand:
        notes.append(f"taken over by {plain(node.by_hand)}")
    if node.winner:
        notes.append(f"{plain(node.winner)} won")
    if node.tolerated:
        notes.append("tolerated")
    if node.request and has_expired(node.request):
        notes.append(f"its {node.request.reason} has expired")
    elif node.request and node.request.reason == "time":
        notes.append(timer_text(node.request, node.deadline))
    elif node.request:
        notes.append(f"{node.request.reason}: {first_line(node.request.text, 80)}".rstrip(": "))
        notes += [f"until {moment(node.request.deadline)}"] if node.request.deadline else []
    elif node.not_before:
        notes.append(f"not before {moment(node.not_before)}")
    elif node.failure:
        notes.append(f"{node.failure.kind}: {first_line(node.failure.message, 100)}")
    elif node.cause == "--only":
        notes.append("left out by --only")
    elif node.status == "skipped":
        notes.append(
            "its condition is false" if node.cause == node.id else f"because of {node.cause}"
        )
    elif node.overruled_by is not None:
        notes.append(f"overruled by {plain(node.overruled_by)}")
    elif node.verdict or node.title:
        notes.append(first_line(node.verdict or node.title, 80))
    if node.changes and node.changes.unattributed:
        notes.append(f"unattributed changes: {', '.join(node.changes.unattributed[:5])}")
    if node.changes and node.changes.unchecked:
        notes.append(f"not checked: {node.changes.unchecked}")
    return notes
