"""The plain JSON values that expressions work on: their text, size and comparison."""

import json
import re
from collections.abc import Mapping
from typing import Any

from piton.errors import did_you_mean

# What a value adds to the size of what holds it, besides its text.
VALUE_BYTES = 16


class ExpressionError(Exception):
    """An expression is malformed, or cannot be evaluated on these values."""


class Undefined(ExpressionError):
    """A field or item is not there. Only `default` and `is defined` may pass over this."""


def as_text(value: Any) -> str:
    """A string as it is; anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def describe(value: Any) -> str:
    """A value as a message names it."""
    if isinstance(value, str):
        return f"the text {as_text([value if len(value) <= 40 else value[:40] + '…'])[1:-1]}"
    if is_number(value):
        return f"the number {value}"
    if value is None or isinstance(value, bool):
        return as_text(value)
    return "an object" if isinstance(value, Mapping) else "a list"


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def size(value: Any, most: float = float("inf")) -> int:
    """Roughly the bytes that a value takes. Counting stops once it is past `most`."""
    total, rest = VALUE_BYTES, [value]
    while rest and total <= most:
        value = rest.pop()
        if isinstance(value, str):
            total += len(value)
        elif isinstance(value, list | tuple):
            total += VALUE_BYTES * len(value)
            rest += value
        elif isinstance(value, dict):
            total += 2 * VALUE_BYTES * len(value)
            rest += (*value, *value.values())
    return total


def field(value: Any, key: Any, holder: str) -> Any:
    """A field or item of `value`, which messages call `holder`."""
    if isinstance(value, Mapping) and isinstance(key, str):
        try:
            return value[key]
        except KeyError:
            near = did_you_mean(key, value) if len(value) < 1000 else ""
            advice = near or " If it may be absent, add `| default(…)`."
            raise Undefined(f'{holder} has no field "{key}".{advice}') from None
    if isinstance(value, list | tuple | str) and type(key) is int:
        if -len(value) <= key < len(value):
            return value[key]
        raise Undefined(f"{holder} has no item {key}: its length is {len(value)}.")
    advice = ""
    if isinstance(value, str):
        advice = " Write JSON to $PITON_OUTPUT, or read the text with `| fromjson`."
    raise Undefined(f"{holder} is {describe(value)}, which has no {as_text([key])[1:-1]}.{advice}")


def equal(left: Any, right: Any) -> bool:
    """Equality, except that text which spells a number or boolean is never compared with one."""
    text, other = (left, right) if isinstance(left, str) else (right, left)
    if isinstance(text, str) and isinstance(other, int | float):
        spelling = "true|false" if isinstance(other, bool) else r"[-+]?\d+(\.\d+)?"
        if re.fullmatch(spelling, text.strip(), re.IGNORECASE):
            raise _mixed(left, right)
    return bool(left == right)


def check_order(left: Any, right: Any) -> None:
    """Refuse to order two values unless both are numbers, both text, or lists of such."""
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        for pair in zip(left, right, strict=False):
            check_order(*pair)
    elif not (
        (is_number(left) and is_number(right)) or (isinstance(left, str) and isinstance(right, str))
    ):
        raise _mixed(left, right)


def _mixed(left: Any, right: Any) -> ExpressionError:
    advice = ""
    if isinstance(left, str) or isinstance(right, str):
        advice = " Convert the text first, with `| int`, `| float` or `| fromjson`."
    return ExpressionError(f"cannot compare {describe(left)} with {describe(right)}.{advice}")


def nests_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list | tuple):
        return False
    inside = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(nests_deeper(each, levels - 1) for each in inside)
