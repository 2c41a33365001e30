"""Text as lines for the screen. It is never parsed as markup."""

import re

from rich.ansi import AnsiDecoder
from rich.text import Text

from piton.control.views.display import diff_line_kind, plain

# Most lines need no style, and a string costs far less.
Line = str | Text

_DIFF_STYLES = {"file": "blue", "meta": "dim", "hunk": "cyan", "added": "green", "removed": "red"}
_COLOUR_CODE = re.compile(r"(\x1b\[[0-9;]{0,40}m)")


def split(text: str) -> list[str]:
    return plain(text, lines=True).removesuffix("\n").expandtabs(4).split("\n")


def styled(text: str, style: str = "", indent: str = "") -> list[Text]:
    return [Text(indent + line, style) for line in split(text)]


def diff_lines(text: str) -> list[Line]:
    styles = ((line, _DIFF_STYLES.get(diff_line_kind(line))) for line in split(text))
    return [Text(line, style) if style else line for line, style in styles]


def log_lines(text: str) -> list[Line]:
    """Colour codes become colours. Any other control character is spelled out."""
    if "\x1b[" not in text:
        return list(split(text))
    parts = enumerate(_COLOUR_CODE.split(text.removesuffix("\n").expandtabs(4)))
    safe = "".join(part if index % 2 else plain(part, lines=True) for index, part in parts)
    return list(map(AnsiDecoder().decode_line, safe.split("\n")))


def heading(text: str) -> tuple[Line, Line]:
    return "", Text(plain(text), "bold")


def fact(name: str, value: str) -> Text:
    return Text.assemble((f"  {name:<9}", "dim"), plain(value))
