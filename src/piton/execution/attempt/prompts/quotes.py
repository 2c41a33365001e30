"""Quoting what other nodes and commands wrote: marked as data, and within a budget."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from piton.errors import first_few
from piton.execution.attempt.context import Failed
from piton.execution.attempt.evidence import measure
from piton.execution.capture import was_cut
from piton.folder import RunFolder
from piton.graph.expressions import FENCED, as_data, as_text
from piton.graph.results import Ref, encoded, ref_to

# Bytes of one quoted text, of one patch, and of all quotations in a prompt.
QUOTE_BYTES = 12 << 10
PATCH_BYTES = 48 << 10
TOTAL_BYTES = 128 << 10
MAX_LISTED = 50


class Quotes:
    """Quotes texts within one budget. Whatever is cut can be read at the path that is given."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._left = TOTAL_BYTES
        # The digests of the files that are quoted within the task.
        self._in_task: set[str] = set()

    def path(self, ref: Ref) -> Path:
        return self._folder.path / ref.path

    def with_named_files(self, task: str, *, can_open: bool) -> str:
        """The task, with each stored output quoted below the line that ends in its path.

        Such a path comes from `nodes.ID.file`. A model that can open files gets no excerpts.
        """
        stored = re.escape(f"{self._folder.path}/") + r"(content/[0-9a-f]{64}|logs/\d+\.out)"

        def quote(match: re.Match[str]) -> str:
            name = match[match.re.groups]
            if not name or not (path := self._folder.path / name).is_file():
                return match[0]
            size, digest = measure(path)
            if not size:
                return f"{match[0]} (it is empty)"
            if digest in self._in_task:
                return match[0]
            if can_open and size > min(QUOTE_BYTES, self._left):
                return f"{match[0]} ({size:,} bytes: open it)"
            self._in_task.add(digest)
            # A stored file is named by its digest, so a change to it shows.
            ref = Ref(name, size, path.name if name.startswith("content/") else digest)
            return f"{match[0]}\n{self.file('that file', ref, PATCH_BYTES)}"

        # A fence is matched only so that the paths inside it are passed over.
        return re.sub(f"{FENCED}|{stored}$", quote, task, flags=re.MULTILINE)

    def is_in_task(self, value: Any, ref: Ref | None) -> bool:
        return bool(self._in_task) and (ref or ref_to(encoded(value))).sha256 in self._in_task

    def output(self, source: str, value: Any, ref: Ref | None) -> str:
        if ref is None:
            text = _readable(value)
            if (size := len(text.encode())) <= min(QUOTE_BYTES, self._left):
                self._left -= size
                return as_data(source, text)
            ref = self._folder.store(text.encode())
        return self.file(source, ref)

    def file(self, source: str, ref: Ref, limit: int = QUOTE_BYTES) -> str:
        room, path = min(limit, self._left, ref.size), self.path(ref)
        _require_intact(path, ref, source)
        whole = f"All {ref.size:,} bytes of {source} are in {path}"
        if was_cut(path):
            whole = f"The middle of {source} is lost: it passed 256 MiB. Its two ends are in {path}"
        if room < min(ref.size, 200):
            return whole
        self._left -= room
        with path.open("rb") as file:
            if room == ref.size:
                text = file.read(room).decode(errors="replace")
                return as_data(source, _readable(_list_in(text) or text))
            # Both ends: a document opens with its point, and a log closes with it.
            head = file.read(room // 2)
            file.seek(ref.size - room // 2)
            ends = head + b"\n[...]\n" + file.read(room // 2)
        return f"{as_data(source, ends.decode(errors='replace'))}\nThat is an excerpt. {whole}"


def _readable(value: Any) -> str:
    """The answers of a map's agents are set out as text, since JSON would escape their lines."""
    is_texts = isinstance(value, list) and all(isinstance(one, str) for one in value)
    if not (is_texts and any("\n" in one for one in value)):
        return as_text(value)
    return "\n\n".join(f"[{n} of {len(value)}]\n{text}" for n, text in enumerate(value, 1))


def _list_in(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text) if text.startswith('["') else None
    return None


def _require_intact(path: Path, ref: Ref, source: str) -> None:
    # A log may go on past the part that is its output.
    if not path.is_file() or measure(path, ref.size) != (ref.size, ref.sha256):
        raise Failed(
            "evidence",
            f"{path}, which holds {source}, is missing or has changed since it was recorded. "
            "Have it made again with `piton rewind`.",
        )


def listed(names: Iterable[str]) -> str:
    """Names in quotes, since a file's name is text that someone else chose."""
    return first_few(map(as_json, names), MAX_LISTED)


def as_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
