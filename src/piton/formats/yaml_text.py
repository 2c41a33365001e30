"""YAML text to a document's tree.

This reads the parser's events rather than its composed nodes: the composer recurses in C, so deep
nesting would crash it, and events let each limit be refused at the point where it is passed.
Plain scalars follow YAML 1.2, in which `no` and `on` are text.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml
from yaml import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from piton.formats.tree import TOO_DEEP, Scalar, Unreadable, number
from piton.graph.model import MAX_FILE_BYTES, MAX_NESTING
from piton.graph.validate.problems import Where

_WORDS = {
    spelling: Scalar(spelling, value)
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
# A leading zero marks a code, such as 010, rather than a number.
_NUMERAL = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_TAGS = {
    f"tag:yaml.org,2002:{tag}" for tag in ("str", "int", "float", "bool", "null", "map", "seq")
}
# The key that merges a mapping into another. In quotes it is an ordinary key.
_MERGE = Scalar("<<", None)
# What one value adds to the expanded size, besides its text.
_VALUE_BYTES = 16


def parse(text: str) -> tuple[Any, bool]:
    """The tree, and whether any mapping repeats a key."""
    builder = _Builder()
    try:
        return builder.build(_events(text)), builder.repeats_keys
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except yaml.reader.ReaderError as error:
        message = "this holds a control character, which YAML does not allow. Remove it."
        raise Unreadable(message, text.encode().count(b"\n", 0, error.position) + 1) from None


def needs_quotes(text: str) -> bool:
    """Whether text that is written bare would be read as something else."""
    return text in _WORDS or bool(_NUMERAL.fullmatch(text))


def positions(text: str) -> Iterator[tuple[Where, int]]:
    """The line of each key and list item of a valid document, in the order written."""
    return ((where, _line(event)) for where, event, names in _walk(text) if names)


def commented_values(text: str) -> Iterator[tuple[Where, str, str]]:
    """Each unquoted value with a comment after it: its place, its text and the rest of its line."""
    pattern = re.compile(r"[ \t]+#.*")
    lines = re.split("[\n\x85\u2028\u2029]", text)
    for where, event, names in _walk(text):
        if not names and not event.style and event.value:
            end = event.end_mark
            if comment := pattern.match(lines[end.line], end.column):
                yield where, event.value, comment[0]


def _walk(text: str) -> Iterator[tuple[Where, Any, bool]]:
    """The place and event of each key and list item (with True), and of each scalar value."""
    where: list[str | int] = []
    wants_key = False
    for event in _events(text):
        kind = type(event)
        if kind in (MappingEndEvent, SequenceEndEvent):
            where.pop()
        elif kind not in (ScalarEvent, AliasEvent, MappingStartEvent, SequenceStartEvent):
            continue
        elif wants_key:
            where[-1] = event.value if kind is ScalarEvent else f"*{event.anchor}"
            yield tuple(where), event, True
            wants_key = False
            continue
        elif where and isinstance(where[-1], int):
            where[-1] += 1
            yield tuple(where), event, True
        if kind is ScalarEvent and where:
            yield tuple(where), event, False
        if kind in (MappingStartEvent, SequenceStartEvent):
            where.append("" if kind is MappingStartEvent else -1)
        wants_key = bool(where) and isinstance(where[-1], str)


class _Builder:
    def __init__(self) -> None:
        self.repeats_keys = False
        # Each anchor's value, with its expanded size and its levels of nesting.
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._aliased = 0
        self._plain: dict[str, Scalar | str] = {**_WORDS, "<<": _MERGE}

    def build(self, events: Iterator[Any]) -> Any:
        # The values of the open collection (for a mapping, keys and values in turn), and those
        # of the collections around it.
        values: list[Any] = []
        around: list[tuple[list[Any], Any, int, int]] = []
        size = height = 0
        value: Any
        for event in events:
            kind = type(event)
            if kind is ScalarEvent:
                value = self._scalar(event)
                own_size = len(event.value) + _VALUE_BYTES
                size += own_size
                if event.anchor:
                    self._anchors[event.anchor] = value, own_size, 0
                values.append(value)
            elif kind is MappingStartEvent or kind is SequenceStartEvent:
                if event.tag:
                    _check_tag(event)
                if len(around) == MAX_NESTING:
                    raise Unreadable(TOO_DEEP, _line(event))
                around.append((values, event, size, height))
                values, size, height = [], _VALUE_BYTES, 0
            elif kind is MappingEndEvent or kind is SequenceEndEvent:
                outer, start, outer_size, outer_height = around.pop()
                value = self._mapping(values, start) if kind is MappingEndEvent else values
                if start.anchor:
                    self._anchors[start.anchor] = value, size, height + 1
                values, size, height = outer, outer_size + size, max(outer_height, height + 1)
                values.append(value)
            elif kind is AliasEvent:
                value, own_size, own_height = self._alias(event, len(around))
                size, height = size + own_size, max(height, own_height)
                values.append(value)
            elif kind is DocumentStartEvent and values:
                following = next(events)
                if type(following) is not ScalarEvent or following.value:
                    message = "a second YAML document starts here. A file holds one: split it."
                    raise Unreadable(message, _line(event))
        return values[0] if values else _WORDS[""]

    def _scalar(self, event: Any) -> Scalar | str:
        text: str = event.value
        if event.tag:
            _check_tag(event)
            if event.tag.endswith(":str"):
                return text
        elif event.style:
            return text
        if (known := self._plain.get(text)) is None:
            known = self._plain[text] = number(text) if _NUMERAL.fullmatch(text) else text
        return known

    def _mapping(self, values: list[Any], start: Any) -> dict[str, Any]:
        keys = values[::2]
        merges = False
        for index, key in enumerate(keys):
            if type(key) is Scalar:
                keys[index] = key.text
                merges |= key is _MERGE
            elif type(key) is not str:
                message = (
                    "a key must be text. If this is a value that opens with a brace, quote it. "
                    "A template is written ${{ inputs.NAME }}, with the $."
                )
                raise Unreadable(message, _line(start))
        mapping = dict(zip(keys, values[1::2], strict=True))
        if len(mapping) < len(keys):
            self.repeats_keys = True
        if merges:
            merged = mapping.pop("<<")
            for other in merged if isinstance(merged, list) else [merged]:
                if not isinstance(other, dict):
                    raise Unreadable('"<<" merges mappings, such as *name.', _line(start))
                for key, value in other.items():
                    mapping.setdefault(key, value)
        return mapping

    def _alias(self, event: Any, depth: int) -> tuple[Any, int, int]:
        if event.anchor not in self._anchors:
            raise Unreadable(
                f"*{event.anchor} is an alias, but no complete value before it has the anchor "
                f"&{event.anchor}. If it is text, put it in quotes.",
                _line(event),
            )
        value, size, height = self._anchors[event.anchor]
        self._aliased += size
        if self._aliased > MAX_FILE_BYTES:
            raise Unreadable(
                f"its aliases would expand the file past the limit of {MAX_FILE_BYTES >> 20} MiB. "
                "Use `defaults` or `for_each` for what repeats.",
                _line(event),
            )
        if depth + height > MAX_NESTING:
            raise Unreadable(TOO_DEEP, _line(event))
        return value, size, height


def _events(text: str) -> Iterator[Any]:
    return iter(yaml.CBaseLoader(text).get_event, None)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _check_tag(event: Any) -> None:
    # YAML would drop the "!" of `run: ! grep x`, which turns the command into its opposite.
    if event.tag not in _TAGS:
        message = f'YAML reads "{event.tag}" as a tag. If it is text, put the value in quotes.'
        raise Unreadable(message, _line(event))


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> Unreadable:
    mark, context = error.problem_mark, error.context_mark
    assert mark is not None
    if "nesting depth" in (error.problem or ""):
        return Unreadable(TOO_DEEP, mark.line + 1)
    message = f"this is not valid YAML: {error.problem}"
    if context and context.line != mark.line:
        message += f", {error.context} that starts on line {context.line + 1}"
    lines = text.split("\n", mark.line + 1)
    source = lines[mark.line] if mark.line < len(lines) else ""
    if "\t" in source[: mark.column + 1]:
        advice = "Indent with spaces, not tabs."
    elif "\xa0" in source or "\xa0" in "".join(lines[mark.line - 1 : mark.line]):
        advice = "There is a no-break space here, or just above. Type a plain space."
    elif source.startswith("```"):
        advice = "Remove the Markdown fence around the graph."
    elif text.lstrip().startswith(("//", "/*")):
        advice = "JSON has no comments, and YAML's start with #."
    elif "mapping values" in message:
        advice = 'Check the indentation, and quote a value that holds ": ".'
    elif "${{" in source and "flow" in (error.context or ""):
        advice = "Inside [ ] or { }, put a value with ${{ }} in quotes."
    else:
        advice = "Check the indentation and the quotes."
    start = max(0, mark.column - 60)
    shown = "".join(c if c.isprintable() else " " for c in source[start : start + 100]).rstrip()
    caret = f"\n    {shown}\n    {' ' * (mark.column - start)}^" if shown else ""
    return Unreadable(f"{message}. {advice}{caret}", mark.line + 1)
