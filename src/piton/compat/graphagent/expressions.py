"""Conditions and input mappings, read as GraphAgent reads them and written as Piton expressions."""

import json
import re
from collections.abc import Container
from typing import Any, NamedTuple

from piton.compat.graphagent.tasks import Task
from piton.compat.node_ids import node_id
from piton.formats.tree import Scalar, number
from piton.graph.expressions.syntax import spell
from piton.graph.expressions.values import is_number

_WORDS = {"true": True, "false": False, "null": None}
_NUMERAL = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


class Source(NamedTuple):
    """`NODE.output.a.b`. The path is None if something other than `output` follows the id."""

    node: str
    path: tuple[str, ...] | None


class Comparison(NamedTuple):
    source: Source
    sign: str
    value: Any


def read_source(text: str, ids: Container[str]) -> Source:
    text = text.strip()
    if text in ids:
        return Source(text, ())
    dotted, _, rest = f"{text}.".partition(".output.")
    if dotted in ids:
        return Source(dotted, tuple(rest.split(".")[:-1]))
    return Source(text.partition(".")[0], None)


def read_condition(text: str, ids: Container[str]) -> Comparison | None:
    left, *rest = (part.strip() for part in re.split(r"(==|!=|>=|<=|>|<)", text, maxsplit=1))
    if not (left and rest and rest[1]):
        return None
    return Comparison(read_source(left, ids), rest[0], _read_literal(rest[1]))


def test(comparison: Comparison, source: Task, may_be_absent: bool) -> str:
    """Equality is strict in type, and a missing value equals nothing."""
    (_, path), sign, value = comparison
    if sign not in ("==", "!="):
        if path is None or not is_number(value):
            return failure(f'"{sign}" compares a number in an output with a number.')
        found = _found(source, path)[0]
        if may_be_absent and not source.required:
            found = f"({found} if {_passed(source)} else null)"
        return f"{found} {sign} {value}"
    equal = "false" if path is None else _equality(source, path, value)
    # A node that failed after it had answered keeps its answer, and a skipped one gives null.
    if may_be_absent and (not source.required or value is None):
        equal = f"{_passed(source)} and {equal}"
    return equal if sign == "==" else f"not ({equal})"


def text_of(source: Task, path: tuple[str, ...], may_be_absent: bool, on_null: str | None) -> str:
    """A mapped value as a prompt shows it. With `on_null`, a null fails the node in those words."""
    if not path and source.schema is None:
        text = _field(source, "output")
    else:
        text, schema = _found(source, path)
        kind = schema.get("type")
        if kind in ("object", "array"):
            text = f"{text} | tojson(indent=2)"
        elif kind not in ("string", "integer", "number", "boolean"):
            other = f"{text} | tojson(indent=2)"
            if on_null:
                other = f"{failure(on_null)} if {text} is none else {other}"
            text = f"({text} if {text} is string else {other})"
    if not may_be_absent:
        return text
    note = f"{quoted(f'Node {source.id} has no output. Its status: ')} ~ {_field(source, 'status')}"
    return f"{text} if {_passed(source)} else {note}"


def value_of(source: Task, path: tuple[str, ...]) -> str:
    return _found(source, path)[0]


def packages_of(plan: Task) -> str:
    """The plan's work packages, if there are several and each lists relative paths. Else none."""
    packages = f"({value_of(plan, ('packages',))} | default([]))"
    paths = f"({packages} | map(attribute='write_set', default=[]) | list)"
    tests = (
        _passed(plan),
        f"{packages} is sequence and {packages} | length > 1",
        f"{packages} | reject('mapping') | list == []",
        f"{paths} | reject | list == []",
        f"'..' not in {paths} | tojson and '\"/' not in {paths} | tojson",
    )
    return f"{packages} if {' and '.join(tests)} else []"


def failure(message: str) -> str:
    return f"fail({quoted(message)})"


def quoted(text: str) -> str:
    plain = text.isprintable() and not {"'", "\\"} & set(text)
    return f"'{text}'" if plain else json.dumps(text, ensure_ascii=False)


def _read_literal(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    read = number(text) if re.fullmatch(_NUMERAL, text, re.ASCII) else text
    return read.value if isinstance(read, Scalar) else read


def _equality(source: Task, path: tuple[str, ...], value: Any) -> str:
    found = _found(source, path)[0]
    if value is None:
        return f"{found} | default(0) is none"
    maybe = f"{found} | default(null)"
    if isinstance(value, bool):
        return f"{maybe} is {json.dumps(value)}"
    if is_number(value):
        return f"{maybe} is number and {found} is not boolean and {found} == {value}"
    # Piton refuses to compare a number or a boolean with text that spells one.
    if re.fullmatch(rf"{_NUMERAL}|true|false", value.strip(), re.IGNORECASE):
        return f"{maybe} is string and {found} == {quoted(value)}"
    return f"{maybe} == {quoted(value)}"


def _found(source: Task, path: tuple[str, ...]) -> tuple[str, dict[str, Any]]:
    """The expression for a place in a node's output, and what its schema says of that place."""
    found, schema = _field(source, "output"), source.schema or {}
    if source.schema is None:
        found = f"({found} | fromjson | default({found}))"
    for index, key in enumerate(path):
        fields = schema.get("properties")
        named = fields.get(key) if isinstance(fields, dict) else None
        if named is None and key == "length" and index == len(path) - 1:
            if schema.get("type") in ("array", "string"):
                return f"({found} | length)", {"type": "integer"}
            sized = f"{found} is string or {found} is sequence"
            return f"({found} | length if {sized} else {found}.length)", {}
        if named is None and re.fullmatch(r"[0-9]{1,9}", key):
            found, named = f"{found}[{int(key)}]", schema.get("items")
        else:
            found += f".{key}" if key.isidentifier() else f"[{quoted(key)}]"
        schema = named if isinstance(named, dict) else {}
    return found, schema


def _passed(source: Task) -> str:
    return f"{_field(source, 'status')} == 'passed'"


def _field(source: Task, name: str) -> str:
    return spell(("nodes", node_id(source.id), name))
