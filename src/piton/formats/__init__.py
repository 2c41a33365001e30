"""Files to graphs. Each format is a front end that compiles to the one graph model."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from piton import other_systems
from piton.errors import Problem
from piton.graph.model import Graph

if TYPE_CHECKING:
    from piton.formats.document import Document
    from piton.graph.config import Config
    from piton.graph.results import Past

# Gives the file of a library name, or None.
Find = Callable[[str], Path | None]


class History(NamedTuple):
    """Another system's record of a run. The kernel replays each `Past` in order."""

    past: tuple[Past, ...]
    source: str
    notes: tuple[str, ...] = ()
    # The user gave the run up, so nothing more starts until it is retried.
    cancelled: bool = False


class Adapted(NamedTuple):
    graph: Graph
    config: Config
    warnings: tuple[Problem, ...] = ()


class Amendment(NamedTuple):
    """A run's graph as a file changes it, with the running nodes that start anew or go."""

    graph: Graph
    restart: tuple[str, ...] = ()
    stop: tuple[str, ...] = ()
    warnings: tuple[Problem, ...] = ()
    # Set where the file names models, which have to be added to the run's config.
    adapt: Callable[[Config], Adapted] | None = None


class Loaded(NamedTuple):
    graph: Graph
    format: str
    warnings: tuple[Problem, ...] = ()
    # Set where the file names its run.
    run_id: str | None = None
    # Reads the other system's record of this run, given the user's `--runs-root` or None.
    history: Callable[[Path | None], History | None] | None = None
    # Lays the other system's own settings over a config, given the workspace and a test of trust.
    adapt: Callable[[Config, Path, Callable[[Path], bool]], Adapted] | None = None


def load(path: Path, *, find: Find | None = None, config: Config | None = None) -> Loaded:
    """Read and check a graph in any known format, or raise InvalidGraph with every problem.

    `find` resolves the library names of inner graphs. With a `config`, the agents that nodes
    name are checked too.
    """
    from piton.formats.native.sources import Sources

    return Sources(find, config).load(path)


def load_inline(
    source: str | Mapping[str, Any],
    *,
    folder: Path = Path(),
    find: Find | None = None,
    config: Config | None = None,
) -> Loaded:
    """Like `load`, for YAML or JSON text, or for the data that such text would hold.

    The files that it names are relative to `folder`. Unless it has a `name`, it is called "graph".
    """
    from piton.formats.document import inline_document
    from piton.formats.native.sources import Sources

    return Sources(find, config).compile(inline_document(source, folder / "graph"))


def amendment(path: Path, graph: Graph, statuses: Mapping[str, str]) -> Amendment | None:
    """What a file of changes makes of a run's graph. None if the file holds a whole graph."""
    from piton.formats.document import read_document

    document = read_document(path)
    for system in other_systems.with_module("amendments"):
        if other_systems.load(system.name).is_amendment(document):
            reader = other_systems.load(system.name, "amendments")
            return cast(Amendment, reader.read(document, graph, statuses))
    return None


def read_other_system(document: Document) -> Loaded | None:
    """The graph in a file that another system recognises as its own, else None."""
    for system in other_systems.systems():
        if other_systems.load(system.name).recognises(document):
            return cast(Loaded, other_systems.load(system.name, "reader").read(document))
    return None


def exit_code_if_unreadable(path: Path) -> int:
    """Some systems exit 1 on a malformed file, which only its name or its start gives away."""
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
