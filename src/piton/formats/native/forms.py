"""The forms that a value can take in a graph file. Each reads it, writes it and describes it.

`keys.py` gives each key its form, so the reader, the writer and the JSON Schema cannot disagree.
"""

import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, Protocol

from msgspec import Struct, to_builtins

from piton.formats.tree import Scalar, is_null, plain
from piton.graph.inputs import BOOLEANS
from piton.graph.model import Command, Graph
from piton.graph.validate.problems import Where, quote, suggest

Schema = dict[str, Any]

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_SPAN = r"(\d{1,12}(?:\.\d{1,12})?) ?(ms|[dhms]) ?"
_SCALAR: Schema = {"type": ["string", "number", "boolean"]}


class BadValue(Exception):
    """A value has the wrong form. The message follows the key's name, as in "must be text"."""


class Reading(Protocol):
    """What a form needs of the file that it is read from."""

    version: int

    def report(self, rest: str, where: Where, at: Where | None = None) -> None: ...

    def report_unknown(self, key: str, known: Collection[str], where: Where) -> None: ...

    def text_of(self, name: str) -> str: ...

    def data_of(self, name: str) -> Any: ...

    def inner_graph(self, value: Any, where: Where) -> Graph: ...


Read = Callable[[Any, Reading, Where], Any]


class Form(Struct, frozen=True):
    read: Read
    schema: Schema
    # How the reference describes it, such as "true or false".
    label: str
    write: Callable[[Any], Any] = lambda value: value


class Key(Struct, frozen=True):
    """A key of the file. `name` is the model's name for it."""

    name: str
    form: Form
    about: str


Keys = Mapping[str, Key]


def wanted(what: str, value: Any) -> BadValue:
    if is_null(value):
        return BadValue(f"is empty, but must be {what}.")
    if isinstance(value, dict):
        # YAML takes `run: echo a: b` or `- echo a: b` for a mapping.
        advice = ' If this is text that holds ": " or opens with "{", put it in quotes.'
        return BadValue(f"must be {what}, not a mapping.{advice * ('text' in what)}")
    if isinstance(value, list):
        return BadValue(f"must be {what}, not a list.")
    found = value.text[:40] if isinstance(value, Scalar) else f"the text {quote(value)}"
    return BadValue(f"must be {what}, not {found}.")


def text(value: Any, *_: Any) -> str:
    """Text as it was spelled, even where YAML would see a number or a boolean."""
    if type(value) is str:
        return value
    if type(value) is Scalar and value.value is not None:
        return value.text
    raise wanted("text", value)


def command(value: Any, *_: Any) -> Command:
    if isinstance(value, list):
        try:
            return tuple(word.text if is_null(word) else text(word) for word in value)
        except BadValue as error:
            raise BadValue(f"has an argument that {error}") from None
    if isinstance(value, dict) or is_null(value):
        raise wanted("shell text or a list of arguments", value)
    return text(value)


def _boolean(value: Any, *_: Any) -> bool:
    word = value.text if type(value) is Scalar else value
    if isinstance(word, str) and word.lower() in BOOLEANS:
        return BOOLEANS[word.lower()]
    raise wanted("true or false", value)


def _numeral(value: Any) -> float | None:
    """A number, in quotes or not."""
    if type(value) is Scalar:
        return float(value.text) if type(value.value) in (int, float) else None
    quoted = isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,20}(\.[0-9]+)?", value)
    return float(value) if quoted else None


def _integer(value: Any, *_: Any) -> int:
    if (found := _numeral(value)) is None or found % 1:
        raise wanted("a whole number", value)
    return int(found)


def _number(value: Any, *_: Any) -> float:
    if (found := _numeral(value)) is None:
        raise wanted("a number", value)
    return found


def read_duration(value: Any, *_: Any) -> float:
    if (found := _numeral(value)) is not None:
        return found
    if isinstance(value, str) and len(value) < 100 and re.fullmatch(f"(?:{_SPAN})+", value):
        spans = ((float(count), unit) for count, unit in re.findall(_SPAN, value))
        return sum(n / 1000 if unit == "ms" else n * _SECONDS[unit] for n, unit in spans)
    raise wanted("a duration, such as 500ms, 90s or 1h30m", value)


def _write_duration(seconds: float) -> str | float:
    if seconds % 1 or seconds <= 0:
        short = f"{seconds * 1000:.0f}ms"
        return short if 0 < seconds < 10 and read_duration(short) == seconds else seconds
    rest, spans = int(seconds), []
    for unit, length in _SECONDS.items():
        count, rest = divmod(rest, length)
        if count:
            spans.append(f"{count}{unit}")
    return "".join(spans)


def _mapping(value: Any, *_: Any) -> Any:
    if not isinstance(value, dict):
        raise wanted("a mapping", value)
    return plain(value)


def one_of(*words: str) -> Form:
    def read(value: Any, *_: Any) -> str:
        if value in words:
            # Return the model's own string, since msgspec recognises a default by identity.
            return words[words.index(value)]
        error = wanted(f"one of {', '.join(words)}", value)
        raise BadValue(f"{error}{suggest(value, words) if isinstance(value, str) else ''}")

    return Form(read, {"enum": list(words)}, ", ".join(f"`{word}`" for word in words))


def list_of(item: Form, *, lone: bool = False) -> Form:
    """One item may stand for a list of it. With `lone`, that is how it is written too."""

    def read(value: Any, reading: Reading, where: Where) -> tuple[Any, ...]:
        if not isinstance(value, list):
            return (item.read(value, reading, where),)
        items = []
        for index, each in enumerate(value):
            try:
                items.append(item.read(each, reading, (*where, index)))
            except BadValue as error:
                reading.report(str(error), (*where, index))
        return tuple(items)

    def write(values: tuple[Any, ...]) -> Any:
        items = [item.write(each) for each in values]
        return items[0] if lone and len(items) == 1 and not isinstance(items[0], list) else items

    schema = either(item.schema, {"type": "array", "items": item.schema})
    return Form(read, schema, f"list of {item.label}" if "enum" in item.schema else "list", write)


def mapping_of(item: Form) -> Form:
    def read(value: Any, reading: Reading, where: Where) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise wanted("a mapping of NAME: VALUE", value)
        found = {}
        for key, each in value.items():
            try:
                found[key] = item.read(each, reading, (*where, key))
            except BadValue as error:
                reading.report(str(error), (*where, key))
        return found

    def write(values: dict[str, Any]) -> dict[str, Any]:
        return {key: item.write(each) for key, each in values.items()}

    schema = {"type": "object", "additionalProperties": item.schema}
    return Form(read, schema, f"name → {item.label}", write)


def record(model: Any, keys: Keys, *required: str) -> Form:
    def read(value: Any, reading: Reading, where: Where) -> Any:
        found = read_fields(keys, value, reading, where)
        for key in required:
            if keys[key].name not in found:
                raise BadValue(f'lacks "{key}".' if is_null(value.get(key, NULL)) else "")
        return model(**found)

    return Form(read, schema_of(keys, *required), "mapping", partial(write_fields, keys))


def read_fields(keys: Keys, value: Any, reading: Reading, where: Where) -> dict[str, Any]:
    """The valid fields of a mapping, by the model's names. Nulls are left out."""
    if not isinstance(value, dict):
        raise wanted(f"a mapping of {', '.join(list(keys)[:8])}", value)
    found = {}
    for key, each in value.items():
        field = keys.get(key)
        if field is None:
            reading.report_unknown(key, keys, where)
        elif type(each) is not Scalar or each.value is not None:
            try:
                found[field.name] = field.form.read(each, reading, (*where, key))
            except BadValue as error:
                reading.report(str(error), (*where, key))
    return found


def write_fields(keys: Keys, value: Any) -> dict[str, Any]:
    """The fields of a model's value that are not at their defaults."""
    changed = to_builtins(value)
    return {
        key: field.form.write(getattr(value, field.name))
        for key, field in keys.items()
        if field.name in changed
    }


def schema_of(keys: Keys, *required: str) -> Schema:
    described = {
        key: (field.form.schema if key in required else either(field.form.schema, _NULL))
        | {"description": field.about}
        for key, field in keys.items()
    }
    closed = {"type": "object", "properties": described, "additionalProperties": False}
    return closed | ({"required": list(required)} if required else {})


def either(*schemas: Schema) -> Schema:
    return {"anyOf": [each for schema in schemas for each in schema.get("anyOf", [schema])]}


NULL = Scalar("", None)
_NULL: Schema = {"type": "null"}

TEXT = Form(text, _SCALAR, "text")
TEXTS = list_of(TEXT)
BOOLEAN = Form(_boolean, {"type": "boolean"}, "true or false")
INTEGER = Form(_integer, {"type": "integer"}, "integer")
NUMBER = Form(_number, {"type": "number"}, "number")
MAPPING = Form(_mapping, {"type": "object"}, "mapping")
DURATION = Form(
    read_duration,
    {"type": ["number", "string"], "pattern": rf"^(\d+(\.\d+)?|({_SPAN})+)$"},
    "duration",
    _write_duration,
)
COMMAND = Form(
    command,
    either(_SCALAR, {"type": "array", "items": _SCALAR}),
    "command",
    lambda value: value if isinstance(value, str) else list(value),
)
