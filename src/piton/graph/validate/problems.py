"""The `Fault` that validation reports, and helpers for wording its message."""

import json
from collections.abc import Collection
from typing import NamedTuple

from piton.errors import did_you_mean

# The keys and indexes that lead from the top of a graph file to one value.
Where = tuple[str | int, ...]

# Validation stops after this many faults.
MAX_FAULTS = 100

_LONGEST_SHOWN = 80
_MOST_COMPARED = 2000


class Fault(NamedTuple):
    message: str
    where: Where = ()


def quote(text: str) -> str:
    """A user's text on one line, cut short, with control characters escaped."""
    short = text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "…"
    return json.dumps(short, ensure_ascii=not short.isprintable())


def suggest(word: str, known: Collection[str]) -> str:
    """`did_you_mean`, at a bounded cost and in any letter case."""
    word = word[:_LONGEST_SHOWN]
    if word.lower() in known:
        return f" Did you mean {quote(word.lower())}?"
    return did_you_mean(word, known) if len(known) <= _MOST_COMPARED else ""


def unknown(name: str, known: Collection[str]) -> str:
    """The end of a sentence that names a node which is not there."""
    advice = " Write several as a list: [a, b]." if "," in name else suggest(name, known)
    return f"{quote(name)}, which does not exist.{advice}"


def path_of(names: list[str]) -> str:
    """Names as `a -> b -> c`, with the middle of a long path left out."""
    shown = names if len(names) <= 20 else [*names[:10], f"({len(names) - 15:,} more)", *names[-5:]]
    return " -> ".join(shown)
