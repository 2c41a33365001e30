"""Loads a graph file: detects its format, and reads the prompts and inner graphs that it names."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from piton import other_systems
from piton.errors import InvalidGraph, Problem
from piton.formats.document import Document, read_document, read_text
from piton.formats.loaded import Find, Loaded
from piton.formats.native.forms import BadValue
from piton.formats.native.keys import GRAPH
from piton.formats.native.reader import Reader, ReadingStopped, is_annotation
from piton.formats.native.versions import LATEST
from piton.formats.tree import Unreadable, is_null
from piton.graph.config import Config
from piton.graph.model import MAX_FILE_BYTES, Graph
from piton.graph.planned import RUN_WIDE, is_run_wide
from piton.graph.validate import Fault, faults, first_of
from piton.graph.validate.problems import path_of, quote

FORMAT = "piton"
# A run stores a copy of a prompt file, an inner graph or a default for each node that uses it.
MAX_STORED_BYTES = 4 * MAX_FILE_BYTES
_SUFFIXES = (".yaml", ".yml", ".json")


class Loader:
    """One load. Each file is read once, however many nodes name it."""

    default_version = 1

    def __init__(self, find: Find | None, config: Config | None) -> None:
        self._find, self._config = find, config
        # The files being read, outermost first.
        self._open: list[Path] = []
        self._texts: dict[Path, str] = {}
        self._documents: dict[Path, Document] = {}
        # Each inner graph with its stored size, or None if it is invalid.
        self._graphs: dict[Path, tuple[Graph, int] | None] = {}
        self._validated: set[int] = set()
        self._stored_bytes = 0
        self._problems: list[Problem] = []
        self._warnings: list[Problem] = []

    def load(self, path: Path) -> Loaded:
        try:
            document = read_document(path)
        except InvalidGraph as error:
            raise InvalidGraph(error.problems, _exit_code_if_unreadable(path)) from None
        return self.compile(document)

    def compile(self, document: Document) -> Loaded:
        try:
            loaded = self._compile(document)
        except InvalidGraph as error:
            raise InvalidGraph((*error.problems, *self._problems), error.exit_code) from None
        return loaded._replace(warnings=(*loaded.warnings, *self._warnings))

    def text(self, name: str) -> str:
        path = self._relative_file(name)
        if path not in self._texts:
            with _as_bad_value(path):
                self._texts[path] = read_text(path)
        self.count_bytes(len(self._texts[path]))
        return self._texts[path]

    def data(self, name: str) -> Any:
        path = self._relative_file(name)
        if path not in self._documents:
            with _as_bad_value(path):
                self._documents[path] = read_document(path)
        self.count_bytes(len(self._documents[path].text))
        return self._documents[path].tree or ""

    def graph(self, name: str, depth: int) -> Graph:
        path = self._graph_file(name)
        real = _real(path)
        if real in (opened := [_real(each) for each in self._open]):
            cycle = [each.name for each in (*self._open[opened.index(real) :], path)]
            raise BadValue(f"would hold itself: {path_of(cycle)}. Use `back` to repeat work.")
        if real not in self._graphs:
            self._graphs[real] = self._inner(path, depth)
        if (found := self._graphs[real]) is None:
            raise BadValue(f"names {quote(name)}, which is not a valid graph.")
        self.count_bytes(found[1])
        return found[0]

    def count_bytes(self, size: int) -> None:
        self._stored_bytes += size
        if self._stored_bytes > MAX_STORED_BYTES:
            self._stored_bytes -= size
            raise BadValue(
                f"would expand the graph past the limit of {MAX_STORED_BYTES >> 20} MiB. "
                "Use `for_each` for what repeats."
            )

    def _inner(self, path: Path, depth: int) -> tuple[Graph, int] | None:
        before = self._stored_bytes
        try:
            document = read_document(path)
            loaded = self._compile(document, depth)
            size = self._stored_bytes - before + len(document.text)
        except InvalidGraph as error:
            self._problems[:0] = error.problems
            return None
        finally:
            self._stored_bytes = before
        self._warnings += loaded.warnings
        self._validated.add(id(loaded.graph))
        return loaded.graph, size

    def _compile(self, document: Document, depth: int = 0) -> Loaded:
        for system in () if _is_plainly_native(document) else other_systems.systems():
            if other_systems.load(system.name).recognises(document):
                loaded: Loaded = other_systems.load(system.name, "reader").read(document)
                # A fault's place is given in Piton's keys, so it has no line in this file.
                if found := first_of(faults(loaded.graph, self._config)):
                    raise InvalidGraph(Problem(each.message, str(document.path)) for each in found)
                return loaded
        if not document.keys & GRAPH.keys():
            raise InvalidGraph([document.problem(_no_graph(document))])
        self._open.append(document.path)
        try:
            return self._native(document, depth)
        finally:
            self._open.pop()

    def _native(self, document: Document, depth: int) -> Loaded:
        reader = Reader(document, self, depth)
        reader.version = self.default_version
        try:
            graph = reader.read()
        except ReadingStopped:
            raise InvalidGraph(_with_lines(document, reader.faults)) from None
        broken = (
            f
            for f in faults(graph, self._config, self._validated)
            if not reader.repeats_a_read_error(f)
        )
        if problems := _with_lines(document, chain(reader.faults, broken), document.duplicates()):
            raise InvalidGraph(problems)
        return Loaded(graph, FORMAT, _with_lines(document, reader.warnings()))

    def _relative_file(self, name: str) -> Path:
        path = self._open[-1].parent / os.path.expanduser(name)
        if not os.path.isfile(path):
            raise BadValue(
                f"names the file {quote(str(path))}, which does not exist. "
                "A path is relative to the graph's own file."
            )
        return path

    def _graph_file(self, name: str) -> Path:
        if "${{" in name:
            raise BadValue("is read before the run, so it takes no ${{ }} values.")
        if "/" in name or name.endswith(_SUFFIXES):
            return self._relative_file(name)
        if path := self._find and self._find(name):
            return path
        if os.path.isfile(self._open[-1].parent / name):
            return self._relative_file(name)
        raise BadValue(
            f"names {quote(name)}, which is neither a file nor in the library. "
            "`piton library list` shows the names."
        )


class PlanLoader(Loader):
    """Loads a graph that an agent wrote. It may name no file, which could leak a private one."""

    default_version = LATEST

    def _compile(self, document: Document, depth: int = 0) -> Loaded:
        if not document.keys & {"nodes"}:
            raise InvalidGraph([Problem("it must be a mapping with `nodes`.")])
        # The model cannot tell `sandbox: false` from no `sandbox`, so the keys are checked here.
        if run_wide := sorted(document.keys & set(RUN_WIDE)):
            raise InvalidGraph(Problem(is_run_wide(key)) for key in run_wide)
        return self._native(document, depth)

    def _relative_file(self, name: str) -> Path:
        raise BadValue(f"names {quote(name)}, but a plan cannot name files. Write it in place.")

    _graph_file = _relative_file


def _is_plainly_native(document: Document) -> bool:
    return (
        "nodes" in document.keys
        and isinstance(document.tree["nodes"], dict)
        and all(key in GRAPH or is_annotation(key) for key in document.keys)
    )


def _exit_code_if_unreadable(path: Path) -> int:
    """Some other systems exit 1 on a malformed file. Recognise theirs by its name or its start."""
    start = b""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            start = file.read(1 << 16)
    for system in other_systems.systems():
        if path.name in system.exit_1_names or any(
            t.encode() in start for t in system.exit_1_texts
        ):
            return 1
    return 2


def _no_graph(document: Document) -> str:
    if is_null(document.tree) or document.tree == {}:
        return "the file is empty. A graph needs `nodes:`, and under it `hello: echo hello`."
    titles = ", ".join(system.title for system in other_systems.systems())
    others = f", and the files of these systems: {titles}" if titles else ""
    return (
        f"this file is in no known format. Piton reads its own graphs, which have `nodes:`{others}."
    )


def _with_lines(
    document: Document, found: Iterable[Fault], others: Iterable[Problem] = ()
) -> tuple[Problem, ...]:
    """Problems in the order of their lines. Nodes that share a default may repeat one."""
    unique = dict.fromkeys(chain(others, document.problems(first_of(found))))
    return tuple(sorted(unique, key=lambda problem: problem.line or float("inf")))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


@contextmanager
def _as_bad_value(path: Path) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise BadValue(f"names {quote(str(path))}, but {error.message}") from None
    except InvalidGraph as error:
        raise BadValue(f"names a file that cannot be read. {error}") from None
