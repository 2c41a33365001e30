"""Checks the fields of other systems' JSON records against tables, and reports every breach."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from piton.errors import InvalidGraph, Problem, did_you_mean
from piton.formats.document import Document, Where

SHOWN_CHARS = 60


class Breach(NamedTuple):
    message: str
    where: Where = ()


class Shape(NamedTuple):
    accepts: Callable[[Any], object]
    # Completes "must be ...".
    wanted: str
    required: bool = True


Fields = Mapping[str, Shape]

OBJECT = Shape(lambda value: isinstance(value, dict), "an object")
BOOLEAN = Shape(lambda value: isinstance(value, bool), "true or false")
TEXT = Shape(lambda value: isinstance(value, str) and value.strip(), "text that is not blank")
ANYTHING = Shape(lambda value: True, "values")


def optional(shape: Shape) -> Shape:
    return shape._replace(required=False)


def one_of(*words: str) -> Shape:
    return Shape(lambda value: value in words, "one of " + ", ".join(words))


def matching(pattern: str, wanted: str) -> Shape:
    return Shape(lambda value: isinstance(value, str) and re.fullmatch(pattern, value), wanted)


def integer(least: int, most: int | None = None) -> Shape:
    def accepts(value: Any) -> bool:
        return type(value) is int and least <= value and (most is None or value <= most)

    span = f"of at least {least}" if most is None else f"from {least} to {most}"
    return Shape(accepts, f"a whole number {span}")


def list_of(item: Shape, wanted: str, least: int = 0, most: int | None = None) -> Shape:
    def accepts(value: Any) -> bool:
        sized = isinstance(value, list) and integer(least, most).accepts(len(value))
        return bool(sized) and all(map(item.accepts, value))

    return Shape(accepts, wanted)


def check_fields(
    record: Any, fields: Fields, subject: str, where: Where = (), *, closed: bool = False
) -> Iterator[Breach]:
    """What is missing or misshapen in a record. A `closed` one may hold no other keys."""
    if not isinstance(record, dict):
        yield Breach(f"{subject} must be an object, not {shown(record)}.", where)
        return
    for key, shape in fields.items():
        if key not in record:
            if shape.required:
                yield Breach(f'{subject} lacks "{key}", which must be {shape.wanted}.', where)
        elif not shape.accepts(record[key]):
            message = f'"{key}" of {subject} must be {shape.wanted}, not {shown(record[key])}.'
            yield Breach(message, (*where, key))
    if closed:
        for key in record:
            if key not in fields:
                hint = did_you_mean(key, fields) or " Remove it."
                yield Breach(f"{subject} has the unknown key {shown(key)}.{hint}", (*where, key))


def subject_of(record: Any, noun: str, index: int) -> str:
    """How a message names one item of a list: by its id, or by its place if it has none."""
    name = record.get("id") if isinstance(record, dict) else None
    return f"{noun} {shown(name)}" if TEXT.accepts(name) else f"{noun} {index + 1}"


def shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= SHOWN_CHARS else f"{text[:SHOWN_CHARS]}…"


def located(document: Document, breaches: Iterable[Breach]) -> tuple[Problem, ...]:
    return document.problems(breaches)


def refuse(document: Document, breaches: Iterable[Breach], exit_code: int) -> None:
    """Raise InvalidGraph if there are any breaches."""
    if problems := located(document, breaches):
        raise InvalidGraph(problems, exit_code)
