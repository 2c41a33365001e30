"""A report as Markdown. What others wrote stays text, on a page and on a terminal."""

import re
from collections.abc import Iterable

from piton.control.report.model import Report
from piton.control.report.sections import (
    Block,
    Code,
    Items,
    Line,
    Mono,
    Paragraph,
    Section,
    sections,
    title,
)

# An underscore inside a word starts no emphasis, and a bracket alone no link.
_MARKUP = re.compile(r"[\\`*<~]|(?<!\w)_|_(?!\w)|&(?=#?\w+;)|(?<=\])[(\[:]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def markdown(report: Report) -> str:
    return markdown_of(sections(report), f"# {_line((title(report),))}")


def markdown_of(shown: Iterable[Section], *opening: str) -> str:
    parts = list(opening)
    for section in shown:
        parts += [f"## {section.title}", *map(_block, section.blocks)]
    text = "\n\n".join(parts).replace("\r\n", "\n") + "\n"
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _block(block: Block) -> str:
    if isinstance(block, Paragraph):
        return _line(block.line)
    if isinstance(block, Items):
        return "\n".join(f"- {_line(line)}" for line in block.lines)
    if isinstance(block, Code):
        fence = _fence(block.text, 3)
        return f"{fence}{block.syntax}\n{block.text.rstrip(chr(10))}\n{fence}"
    cells = [[_line(cell).replace("|", "\\|") for cell in row] for row in block.rows]
    rows = [block.heads, ["---"] * len(block.heads), *cells]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _line(line: Line) -> str:
    return "".join(map(_span, line))


def _span(text: str) -> str:
    flat = " ⏎ ".join(text.strip("\n").splitlines())
    if not isinstance(text, Mono):
        return _MARKUP.sub(r"\\\g<0>", flat)
    fence, space = _fence(flat, 1), " " if "`" in flat else ""
    return f"{fence}{space}{flat}{space}{fence}"


def _fence(text: str, least: int) -> str:
    """More backticks in a row than the text holds."""
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))
