"""One reader of YAML and JSON for every graph format, within the limits on size and nesting.

A document is read without positions. Lines are found by a second pass, and only when there is a
problem to report, so that a valid file loads faster.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, Literal

from piton.errors import InvalidGraph, Problem
from piton.formats.tree import TOO_DEEP, Scalar, Unreadable, number, plain
from piton.graph.model import MAX_FILE_BYTES, MAX_NESTING
from piton.graph.validate.problems import MAX_FAULTS, quote
from piton.graph.validate.problems import Where as Where

_SQLITE = b"SQLite format 3\0"


class Document:
    """A parsed file. A database has no text: its `tree` and `data` are None."""

    def __init__(
        self,
        path: Path,
        syntax: Literal["yaml", "json", "sqlite"],
        text: str = "",
        tree: Any = None,
        repeats_keys: bool = False,
    ) -> None:
        self.path = path
        self.syntax = syntax
        self.text = text
        # Made of dict, list, str and Scalar. Keys are text; of repeated ones the last counts.
        self.tree = tree
        self._repeats_keys = repeats_keys

    @cached_property
    def data(self) -> Any:
        """The content as `json.loads` would give it. In YAML `no`, `on` and `010` stay text."""
        return plain(self.tree)

    @property
    def keys(self) -> frozenset[str]:
        """The top-level keys, by which a format is recognised."""
        return frozenset(self.tree if isinstance(self.tree, dict) else ())

    def problem(self, message: str, *where: str | int) -> Problem:
        """A problem at the line of `where`, or of the nearest thing around it that is written."""
        return self.problems([(message, where)])[0]

    def problems(self, found: Iterable[tuple[str, Where]]) -> tuple[Problem, ...]:
        """Like `problem`, for many messages with one pass over the text."""
        found = list(found)
        wanted = {where[: end + 1] for _, where in found for end in range(len(where))}
        lines = {at: line for at, line in self._positions() if at in wanted} if wanted else {}
        problems = []
        for message, where in found:
            while where and where not in lines:
                where = where[:-1]
            problems.append(Problem(message, str(self.path), lines.get(where)))
        return tuple(problems)

    def duplicates(self) -> list[Problem]:
        """A problem for each key that a mapping holds twice."""
        if not self._repeats_keys:
            return []
        problems: list[Problem] = []
        # The keys seen so far in each mapping that is open, by depth.
        seen: list[dict[str | int, int]] = []
        for where, line in self._positions():
            del seen[len(where) :]
            if len(seen) < len(where):
                seen.append({})
            if (key := where[-1]) in seen[-1]:
                message = (
                    f"duplicate key {quote(str(key))}: it is already on line {seen[-1][key]}. "
                    "Rename or remove one."
                )
                problems.append(Problem(message, str(self.path), line))
                if len(problems) == MAX_FAULTS:
                    break
            seen[-1].setdefault(key, line)
        return problems

    def _positions(self) -> Iterator[tuple[Where, int]]:
        if self.syntax == "yaml":
            from piton.formats.yaml_text import positions

            return positions(self.text)
        return _json_positions(self.text)


def read_document(path: Path) -> Document:
    """Parse a file as JSON or YAML, whichever it holds, or raise InvalidGraph."""
    try:
        content = _read_bytes(path)
        if content.startswith(_SQLITE):
            return Document(path, "sqlite")
        return parse_document(_decode(content), path)
    except Unreadable as error:
        raise InvalidGraph([Problem(error.message, str(path), error.line)]) from None


def inline_document(source: str | Mapping[str, Any], path: Path) -> Document:
    """Text or data as if it were the file at `path`, or raise InvalidGraph. Data has no lines."""
    try:
        if isinstance(source, str):
            return parse_document(_decode(source.encode(errors="surrogatepass")), path)
        return Document(path, "json", "", _parse_json(_decode(_encode(source)))[0])
    except Unreadable as error:
        raise InvalidGraph([Problem(error.message, str(path), error.line)]) from None


def parse_document(text: str, path: Path) -> Document:
    """Parse text, or raise Unreadable."""
    if re.match(r"\s*[{\[]", text):
        try:
            return Document(path, "json", text, *_parse_json(text))
        except json.JSONDecodeError as error:
            # YAML may open with a bracket too.
            if path.suffix.lower() == ".json":
                message = f"this is not valid JSON: {error.msg} (column {error.colno})."
                if re.search(r",\s*[\]}]$", text[: error.pos + 1]):
                    message += " JSON allows no comma after the last item. Remove it."
                raise Unreadable(message, error.lineno) from None
    from piton.formats.yaml_text import parse

    return Document(path, "yaml", text, *parse(text))


def read_text(path: Path) -> str:
    """A UTF-8 file's text with plain newlines, or raise Unreadable."""
    return _decode(_read_bytes(path))


def _read_bytes(path: Path) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise Unreadable("there is no such file. Check the path.") from None
    except IsADirectoryError:
        raise Unreadable("this is a folder. Name a file in it.") from None
    except (OSError, ValueError) as error:
        raise Unreadable(f"cannot read it: {getattr(error, 'strerror', error)}.") from None


def _encode(data: Mapping[str, Any]) -> bytes:
    """As JSON, stopping at the limit: data that holds one list many times can be vast."""
    content = bytearray()
    try:
        for piece in json.JSONEncoder(allow_nan=False, default=_as_data).iterencode(data):
            content += piece.encode()
            if len(content) > MAX_FILE_BYTES:
                break
    except RecursionError:
        raise Unreadable(TOO_DEEP) from None
    except (TypeError, ValueError) as error:
        raise Unreadable(f"a graph is made of JSON data: {error}.") from None
    return bytes(content)


def _as_data(value: Any) -> Any:
    if isinstance(value, Mapping | PurePath):
        return dict(value) if isinstance(value, Mapping) else str(value)
    raise TypeError(f"it cannot hold a {type(value).__name__}")


def _decode(content: bytes) -> str:
    if len(content) > MAX_FILE_BYTES:
        raise Unreadable(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB. Split it.")
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Unreadable("this is not UTF-8 text. Save the file as UTF-8.", line) from None


_JSON_WORDS = {value: Scalar(json.dumps(value), value) for value in (True, False, None)}


def _parse_json(text: str) -> tuple[Any, bool]:
    repeats_keys = False

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal repeats_keys
        result = dict(pairs)
        repeats_keys |= len(result) < len(pairs)
        return result

    def refuse(word: str) -> None:
        raise Unreadable(f"this is not valid JSON: {word} is not a number. Put it in quotes.")

    numerals = _Numerals().__getitem__
    try:
        tree = json.loads(
            text,
            object_pairs_hook=mapping,
            parse_int=numerals,
            parse_float=numerals,
            parse_constant=refuse,
        )
    except RecursionError:
        raise Unreadable(TOO_DEEP) from None
    _spell_words(tree, 1)
    if re.search(r"\\u[dD][89a-fA-F]", text):
        try:
            json.dumps(tree, ensure_ascii=False).encode()
        except UnicodeEncodeError as error:
            half = f"\\u{ord(error.object[error.start]):04x}"
            raise Unreadable(f"{half} is half of a character. Complete or remove it.") from None
    return tree, repeats_keys


class _Numerals(dict[str, Scalar | str]):
    """Shares one Scalar among equal numerals."""

    def __missing__(self, text: str) -> Scalar | str:
        return self.setdefault(text, number(text))


def _spell_words(tree: Any, depth: int) -> None:
    """Make Scalars of true, false and null, for which the JSON parser has no hook."""
    if depth > MAX_NESTING:
        raise Unreadable(TOO_DEEP)
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        if value is None or isinstance(value, bool):
            tree[key] = _JSON_WORDS[value]
        elif isinstance(value, dict | list):
            _spell_words(value, depth + 1)


def _json_positions(text: str) -> Iterator[tuple[Where, int]]:
    """The line of each key and list item of valid JSON, in the order written."""
    where: list[str | int] = []
    line, before = 1, ""
    for match in re.finditer(r'"(?:[^"\\]++|\\.)*+"|[^\s"\[\]{},:]+|[\n\[\]{},:]', text):
        token = match[0]
        if token == "\n":
            line += 1
            continue
        if token in "]}":
            where.pop()
        elif before in ("[", "{", ","):
            where[-1] = where[-1] + 1 if isinstance(where[-1], int) else json.loads(token)
            yield tuple(where), line
        if token in "[{":
            where.append(-1 if token == "[" else "")
        before = token
