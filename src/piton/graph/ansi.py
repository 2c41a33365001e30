"""Take a terminal's escape sequences out of what a program printed."""

import re

_SEQUENCE = re.compile(
    r"\x1b(?:"
    r"\[[0-?]*[ -/]*[@-~]"  # a colour, or a move of the cursor
    r"|\][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # a link or a window title
    r"|[ -/]+[0-~]|[78=>]"  # a character set, as `tput sgr0` prints, or a saved cursor
    r")"
)


def without_colour(text: str) -> str:
    return _SEQUENCE.sub("", text)
