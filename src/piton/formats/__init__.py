"""Files to graphs. Every format compiles to the one graph model.

The readers are imported on first use, since most commands read no graph file.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from piton import other_systems
from piton.formats.loaded import Adapted, Amendment, Find, History, Loaded
from piton.graph.config import Config
from piton.graph.model import Graph

__all__ = [
    "Adapted",
    "Amendment",
    "Find",
    "History",
    "Loaded",
    "amendment",
    "load",
    "load_inline",
    "load_plan",
]


def load(path: Path, *, find: Find | None = None, config: Config | None = None) -> Loaded:
    """Read and check a graph in any known format, or raise InvalidGraph with every problem.

    `find` resolves the library names of inner graphs. With a `config`, the agents that nodes
    name are checked too.
    """
    from piton.formats.native.loader import Loader

    return Loader(find, config).load(path)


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
    from piton.formats.native.loader import Loader

    return Loader(find, config).compile(inline_document(source, folder / "graph"))


def load_plan(source: str | Mapping[str, Any], config: Config) -> Graph:
    """Read a graph that an agent wrote. It is version 2 by default, and it may name no file."""
    from piton.formats.document import inline_document
    from piton.formats.native.loader import PlanLoader

    return PlanLoader(None, config).compile(inline_document(source, Path("plan"))).graph


def amendment(path: Path, graph: Graph, statuses: Mapping[str, str]) -> Amendment | None:
    """What a file of changes makes of a run's graph. None if the file holds a whole graph."""
    from piton.formats.document import read_document

    document = read_document(path)
    for system in other_systems.with_module("amendments"):
        if other_systems.load(system.name).is_amendment(document):
            reader = other_systems.load(system.name, "amendments")
            return cast(Amendment, reader.read(document, graph, statuses))
    return None
