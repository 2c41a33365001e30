"""Words for a terminal. Whatever a user or a node wrote goes through `plain` first."""

import sys
import time
from collections.abc import Iterable, Sequence

# Control characters, and those that reorder a line, would let text act on the terminal.
_ACTIVE = (*range(0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_SPELLED = {code: ascii(chr(code))[1:-1] for code in _ACTIVE}
_SPELLED_IN_LINES = {code: text for code, text in _SPELLED.items() if chr(code) not in "\n\t"}


def plain(text: str, *, lines: bool = False) -> str:
    """Text with its control characters spelled out. `lines` keeps line ends and tabs."""
    if text.isprintable():
        return text
    if lines:
        return text.replace("\r\n", "\n").translate(_SPELLED_IN_LINES)
    return text.translate(_SPELLED)


def say(*lines: str) -> None:
    if lines:
        print(plain("\n".join(lines), lines=True), flush=True)


def warn(message: object) -> None:
    print(f"warning: {plain(str(message), lines=True)}", file=sys.stderr)


def first_line(text: str, limit: int = 200) -> str:
    line, _, rest = text.strip().partition("\n")
    return plain(line[:limit]) + ("…" if rest or len(line) > limit else "")


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(plain, names[:most])) + more


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{max(seconds, 0):.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{rest:02}s"
    return f"{minutes // 60}h{minutes % 60:02}m"


def moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))


def table(rows: Iterable[Sequence[str]]) -> list[str]:
    """Columns that line up, with wide characters too."""
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(c + " " * (w - _width(c)) for c, w in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
