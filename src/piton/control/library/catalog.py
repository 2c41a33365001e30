"""`piton library`: list the graphs, show one, and save one."""

import os
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import msgspec

from piton import formats
from piton.control import library
from piton.control.library import GraphFolder, Scope
from piton.control.library.trust import OWN_GRAPHS, own_edit, require_trust
from piton.control.user_files import write_whole
from piton.errors import InvalidGraph, NotFound, PitonError, Refused, did_you_mean
from piton.formats.config import user_home
from piton.formats.document import read_text
from piton.formats.native.writer import write
from piton.graph.model import Graph, Input


class Entry(msgspec.Struct, frozen=True):
    name: str
    scope: Scope
    # For a built-in graph: patterns, routes, panels or parts.
    group: str
    path: str
    goal: str = ""
    when: str = ""
    inputs: dict[str, Input] = {}
    # The scopes whose graph of this name is hidden by this one.
    shadows: tuple[Scope, ...] = ()
    # Why it cannot be run.
    problem: str = ""


class Shown(msgspec.Struct, frozen=True):
    entry: Entry
    text: str


def list_graphs(workspace: Path, *, parts: bool = False) -> list[Entry]:
    """The graph that each name stands for. Reading one runs nothing, so it needs no trust."""
    return [
        _entry(files, workspace)
        for files in _files_by_name(workspace).values()
        if parts or files[0][0].folder != library.BUILT_IN / "parts"
    ]


def show_graph(workspace: Path, name: str) -> Shown:
    files = _files_by_name(workspace)
    if name not in files:
        raise _unknown(name, workspace)
    return Shown(_entry(files[name], workspace), read_text(files[name][0][1]))


def save_graph(
    workspace: Path, what: str, name: str | None = None, *, user: bool = False, force: bool = False
) -> Entry:
    """Copy a valid graph, a file or one from the library, into the project's or user's library."""
    in_library = library.find(what, workspace)
    source = in_library or workspace / what
    if not source.is_file():
        raise _unknown(what, workspace)
    if in_library:
        # The copy counts as the user's own, which must not be a way round `piton trust`.
        require_trust(workspace)
    name = name or source.stem
    if not library.is_name(name):
        raise PitonError(
            f"{name!r} cannot be a library name. Choose one with --as: up to 64 letters, digits, "
            '"-", "_" and ".", with no file ending.'
        )
    graph = _load(source, workspace)
    folder = user_home() / "graphs" if user else workspace / OWN_GRAPHS
    taken = [file for suffix in library.SUFFIXES if (file := folder / (name + suffix)).exists()]
    if taken and not force:
        raise Refused(
            f"{taken[0]} exists. Choose another name with --as, or replace it with --force."
        )
    target = folder / (name + (source.suffix if source.suffix in library.SUFFIXES else ".yaml"))
    text = read_text(source)
    if not _stands_alone(text, graph, workspace, name):
        text, target = write(msgspec.structs.replace(graph, name=name)), folder / f"{name}.yaml"
    try:
        with nullcontext() if user else own_edit(workspace, replacing=target):
            write_whole(target, text.encode())
            for file in set(taken) - {target}:
                file.unlink()
    except OSError as error:
        raise PitonError(f"{target} cannot be written: {error.strerror}.") from None
    files = _files_by_name(workspace)[name]
    return _entry(files[[file for _, file in files].index(target) :], workspace)


def load_named(name: str, workspace: Path) -> Graph:
    path = library.find(name, workspace)
    if path is None:
        raise _unknown(name, workspace)
    return _load(path, workspace)


def _load(path: Path, workspace: Path) -> Graph:
    return formats.load(path, find=partial(library.find, workspace=workspace)).graph


def _stands_alone(text: str, graph: Graph, workspace: Path, name: str) -> bool:
    """Whether the text means the same away from the files beside it, and under its new name."""

    def find(inner: str) -> Path | None:
        return None if inner == name else library.find(inner, workspace)

    try:
        copy = formats.load_inline(text, folder=Path(os.devnull), find=find).graph
    except InvalidGraph:
        return False
    return msgspec.structs.replace(copy, name=graph.name) == graph


def _files_by_name(workspace: Path) -> dict[str, list[tuple[GraphFolder, Path]]]:
    found: dict[str, list[tuple[GraphFolder, Path]]] = {}
    for place in library.graph_folders(workspace):
        for file in library.files_in(place):
            found.setdefault(file.stem, []).append((place, file))
    return found


def _entry(files: list[tuple[GraphFolder, Path]], workspace: Path) -> Entry:
    (place, file), *hidden = files
    group = place.folder.name if place.scope == "built-in" else ""
    shadows = tuple(other.scope for other, _ in hidden)
    entry = partial(Entry, file.stem, place.scope, group, str(file), shadows=shadows)
    try:
        graph = _load(file, workspace)
    except InvalidGraph as error:
        return entry(problem=str(error.problems[0]))
    when = graph.justification if isinstance(graph.justification, str) else ""
    return entry(graph.goal, when, graph.inputs)


def _unknown(name: str, workspace: Path) -> NotFound:
    hint = did_you_mean(name, library.names(workspace))
    return NotFound(f"there is no graph {name!r}.{hint} `piton library list` shows the library.")
