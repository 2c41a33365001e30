"""Checks the fields of other systems' JSON records against tables, and reports every fault."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import msgspec

from piton.errors import InvalidGraph, did_you_mean
from piton.formats.document import Document, Where
from piton.graph.validate.problems import Fault

QUOTED_CHARS = 60


class Rule(NamedTuple):
    """What one field may hold."""

    accepts: Callable[[Any], object]
    # Completes "must be ...".
    wanted: str
    required: bool = True

    @property
    def optional(self) -> "Rule":
        return self._replace(required=False)


Fields = Mapping[str, Rule]

OBJECT = Rule(lambda value: isinstance(value, dict), "an object")
BOOLEAN = Rule(lambda value: isinstance(value, bool), "true or false")
TEXT = Rule(lambda value: isinstance(value, str) and value.strip(), "text that is not blank")
STRING = Rule(lambda value: isinstance(value, str), "text")
ANYTHING = Rule(lambda value: True, "values")


def one_of(*words: str) -> Rule:
    return Rule(lambda value: value in words, "one of " + ", ".join(words))


def matching(pattern: str, wanted: str) -> Rule:
    return Rule(lambda value: isinstance(value, str) and re.fullmatch(pattern, value), wanted)


def integer(least: int, most: int | None = None) -> Rule:
    def accepts(value: Any) -> bool:
        return type(value) is int and least <= value and (most is None or value <= most)

    span = f"of at least {least}" if most is None else f"from {least} to {most}"
    return Rule(accepts, f"a whole number {span}")


def list_of(item: Rule, wanted: str, least: int = 0, most: int | None = None) -> Rule:
    def accepts(value: Any) -> bool:
        sized = isinstance(value, list) and integer(least, most).accepts(len(value))
        return bool(sized) and all(map(item.accepts, value))

    return Rule(accepts, wanted)


def fields_of(struct: type[msgspec.Struct]) -> Fields:
    """The rules of the fields that a struct declares as `Annotated[TYPE, RULE]`."""
    return {
        field.encode_name: get_args(field.type)[1]._replace(required=field.required)
        for field in msgspec.structs.fields(struct)
        if get_origin(field.type) is Annotated
    }


def check_fields(
    record: Any, fields: Fields, subject: str, where: Where = (), *, closed: bool = False
) -> Iterator[Fault]:
    """What is missing or of the wrong type in a record. A `closed` one may hold no other keys."""
    if not isinstance(record, dict):
        yield Fault(f"{subject} must be an object, not {quote(record)}.", where)
        return
    for key, rule in fields.items():
        if key not in record:
            if rule.required:
                yield Fault(f'{subject} lacks "{key}", which must be {rule.wanted}.', where)
        elif not rule.accepts(record[key]):
            message = f'"{key}" of {subject} must be {rule.wanted}, not {quote(record[key])}.'
            yield Fault(message, (*where, key))
    if closed:
        for key in record:
            if key not in fields:
                hint = did_you_mean(key, fields) or " Remove it."
                yield Fault(f"{subject} has the unknown key {quote(key)}.{hint}", (*where, key))


def check_version(record: Any, key: str, known: int, subject: str) -> Fault | None:
    """The fault, if the record's version is newer than the one that Piton knows."""
    if not (isinstance(record, dict) and integer(known + 1).accepts(record.get(key))):
        return None
    newer = f"{subject} {record[key]}, which is newer than the version {known} that Piton reads."
    return Fault(f"{newer} Upgrade Piton.", (key,))


def subject_of(record: Any, noun: str, index: int) -> str:
    """How a message names one item of a list: by its id, or by its place if it has none."""
    name = record.get("id") if isinstance(record, dict) else None
    return f"{noun} {quote(name)}" if TEXT.accepts(name) else f"{noun} {index + 1}"


def quote(value: Any) -> str:
    """A value as a message quotes it: as JSON, and cut short."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= QUOTED_CHARS else f"{text[:QUOTED_CHARS]}…"


def raise_faults(document: Document, faults: Iterable[Fault], exit_code: int) -> None:
    """Raise InvalidGraph if there are any faults."""
    if problems := document.problems(faults):
        raise InvalidGraph(problems, exit_code)
