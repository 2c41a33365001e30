"""The values given for a graph's inputs, checked against what it declares."""

import math
import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import msgspec
from msgspec import UNSET

from piton.errors import InvalidGraph, Problem, did_you_mean
from piton.graph.expressions.values import as_text, describe, is_number, nests_deeper
from piton.graph.model import MAX_NESTING, Input, InputType

BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_WANTED: dict[InputType, str] = {
    "string": "text",
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
    "list": 'a list, such as ["a", "b"]',
    "object": 'an object, such as {"a": 1}',
}
_CLASSES: dict[InputType, type] = {
    "string": str,
    "integer": int,
    "number": int,
    "boolean": bool,
    "list": list,
    "object": dict,
}


def bind(
    declared: dict[str, Input],
    given: Mapping[str, Any],
    *,
    text: Mapping[str, str] = MappingProxyType({}),
) -> dict[str, Any]:
    """Every input's value: from `text` (as typed after `-i`), else `given`, else its default."""
    problems = []
    for name in {**given, **text}:
        if name not in declared:
            known = f" It takes: {', '.join(declared)}." if declared else " It takes none."
            problems.append(
                f'the graph has no input "{name}".{did_you_mean(name, declared) or known}'
            )
    values = {}
    for name, spec in declared.items():
        value = from_text(spec.type, text[name]) if name in text else given.get(name, spec.default)
        if value is UNSET:
            about = f" ({spec.description})" if spec.description else ""
            problems.append(f'input "{name}"{about} is required. Pass -i {name}=VALUE.')
            continue
        values[name] = value = _coerced(spec.type, value)
        if reason := input_problem(spec, value):
            problems.append(f'input "{name}" {reason}')
    if problems:
        raise InvalidGraph(map(Problem, problems))
    return values


def variable(name: str) -> str:
    """The environment variable in which commands find an input."""
    return "INPUT_" + re.sub(r"\W", "_", name).upper()


def from_text(wanted: InputType, text: str) -> Any:
    """The value that `text` spells, or the text itself if it spells none of that type."""
    word = text.strip()
    if wanted == "boolean":
        return (BOOLEANS | {"1": True, "0": False}).get(word.lower(), text)
    if wanted in ("integer", "number"):
        if re.fullmatch(r"[-+]?[0-9]{1,300}", word):
            return int(word)
        if re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", word):
            return float(word)
    elif wanted != "string":
        try:
            return msgspec.json.decode(text)
        except (ValueError, RecursionError):
            pass
    return text


def input_problem(spec: Input, value: Any) -> str | None:
    """Why an input cannot take this value, as the rest of a sentence."""
    if value is None and spec.default is None:
        return None
    value = _coerced(spec.type, value)
    fraction = spec.type == "number" and isinstance(value, float) and math.isfinite(value)
    if type(value) is not _CLASSES[spec.type] and not fraction:
        return f"must be {_WANTED[spec.type]}, not {describe(value)}."
    if nests_deeper(value, MAX_NESTING):
        return f"is nested deeper than the limit of {MAX_NESTING} levels."
    try:
        msgspec.json.encode(value)
    except (TypeError, ValueError) as error:
        return f"must be JSON data in UTF-8 ({error})."
    if isinstance(value, str) and "\0" in value:
        return "holds a NUL character, which no environment variable can."
    if not spec.choices or value in spec.choices:
        return None
    choices = [as_text(choice) for choice in spec.choices]
    # The choices of a list may be those of its items.
    for each in value if spec.type == "list" else [value]:
        if each not in spec.choices:
            near = did_you_mean(as_text(each), choices)
            return f"must be one of {', '.join(choices)}, not {describe(each)}.{near}"
    return None


def _coerced(wanted: InputType, value: Any) -> Any:
    if wanted == "integer" and is_number(value) and value % 1 == 0:
        return int(value)
    return list(value) if isinstance(value, tuple) else value
