"""What a parsed YAML or JSON file is made of: dict, list, str and Scalar."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from piton.graph.model import MAX_NESTING

TOO_DEEP = f"values are nested deeper than the limit of {MAX_NESTING} levels. Flatten them."


class Scalar(NamedTuple):
    """A number, boolean or null, with its spelling: a text field wants `1.30`, not 1.3."""

    text: str
    value: bool | int | float | None


class Unreadable(Exception):
    """The text cannot be parsed as YAML or JSON."""

    def __init__(self, message: str, line: int | None = None) -> None:
        self.message = message
        self.line = line


def map_leaves(tree: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of a tree, with `change` applied to all that is no dict or list."""
    if isinstance(tree, dict):
        return {key: map_leaves(value, change) for key, value in tree.items()}
    if isinstance(tree, list):
        return [map_leaves(value, change) for value in tree]
    return change(tree)


def plain(tree: Any) -> Any:
    """A tree with each Scalar replaced by its value."""
    return map_leaves(tree, lambda leaf: leaf.value if isinstance(leaf, Scalar) else leaf)


def number(text: str) -> Scalar | str:
    """A decimal numeral as a Scalar. One too large to compute with stays text."""
    value = float(text)
    if math.isinf(value):
        return text
    return Scalar(text, int(text) if text.lstrip("+-").isdigit() else value)


def is_null(value: Any) -> bool:
    return type(value) is Scalar and value.value is None
