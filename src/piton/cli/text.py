"""Words for a terminal. Whatever a user or a node wrote goes through `plain` first."""

import os
import sys
from collections.abc import Iterable, Sequence

from piton.control.views.display import counted, duration, first_line, moment, plain
from piton.errors import first_few

__all__ = ["counted", "duration", "first_line", "listed", "moment", "plain", "say", "table", "warn"]


def say(*lines: str) -> None:
    if lines:
        print(plain("\n".join(lines), lines=True), flush=True)


def warn(message: object) -> None:
    print(f"warning: {plain(str(message), lines=True)}", file=sys.stderr)


def on_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def listed(names: Sequence[str], most: int = 8) -> str:
    return plain(first_few(names, most))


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
