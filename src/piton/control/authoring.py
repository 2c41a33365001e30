"""The verbs that check, draw and translate a graph. None of them runs or records anything."""

import json
import os
from pathlib import Path
from typing import Any

from piton import formats
from piton.control import graph_source, library
from piton.control.bash_check import require_bash
from piton.control.project import Project
from piton.control.user_files import write_whole
from piton.errors import NotFound, Problem, Refused
from piton.formats.drawing import Outline, outline
from piton.formats.native.schema import schema as graph_schema
from piton.formats.native.writer import as_data, write
from piton.graph.model import Frozen, Graph
from piton.graph.scope_overlap import contention


class Validation(Frozen, frozen=True, omit_defaults=False):
    """Facts about a valid graph. An invalid one raises InvalidGraph instead."""

    name: str
    format: str
    nodes: int
    warnings: tuple[Problem, ...]
    # Pairs that take turns because their `writes` overlap. (a, a) means the items of the map a.
    in_turn: tuple[tuple[str, str], ...]
    more_in_turn: bool
    # Set where the file names its run.
    run: str | None


class Conversion(Frozen, frozen=True, omit_defaults=False):
    text: str
    # The format that it was read from.
    format: str
    file: str | None
    warnings: tuple[Problem, ...]


def validate(what: graph_source.GraphLike, workspace: Path) -> Validation:
    """Check a graph as `run` would, short of its inputs."""
    source = graph_source.read(what, workspace)
    loaded, graph = source.loaded, source.graph
    warnings = loaded.warnings
    try:
        require_bash(graph)
        graph_source.require_agents(graph, source.config, workspace)
    except (NotFound, Refused) as error:
        # A missing program is a problem of this machine, so the file is still valid.
        warnings += (Problem(str(error)),)
    pairs, more = contention(graph)
    return Validation(
        graph.name, loaded.format, len(graph.nodes), warnings, tuple(pairs), more, loaded.run_id
    )


def show(what: str | None, project: Project) -> Outline:
    """The outline of a file or a library graph, or else of a run, with its statuses."""
    if what is not None and _names_a_graph(what, project.workspace):
        return outline(graph_source.read(what, project.workspace).graph)
    try:
        run = project.find(what)
    except NotFound as error:
        if what is None:
            raise
        raise NotFound(f'there is no file or library graph "{what}", and {error}') from None
    return outline(run.graph(), {node.id: node.status for node in run.nodes()})


def convert(
    what: str, workspace: Path, target: Path | None = None, *, force: bool = False
) -> Conversion:
    """A graph in any format as Piton's own file, which is saved if there is a `target`."""
    path = graph_source.locate(what, workspace)[0]
    # No config is laid over it, since that would tie the new file to this machine.
    loaded = formats.load(path, find=lambda name: library.find(name, workspace))
    text = write(loaded.graph)
    if target is not None:
        target = workspace / target
        _save(_as_json(loaded.graph) if target.suffix == ".json" else text, target, path, force)
    left = (Problem(message, str(path)) for message in _left_behind(loaded, workspace))
    return Conversion(
        text, loaded.format, str(target) if target else None, (*loaded.warnings, *left)
    )


def schema() -> dict[str, Any]:
    """The JSON Schema of the graph file."""
    return graph_schema()


def _names_a_graph(what: str, workspace: Path) -> bool:
    if os.path.lexists(workspace / what) and not os.path.isdir(workspace / what):
        return True
    return library.find(what, workspace) is not None if library.is_name(what) else "/" in what


def _as_json(graph: Graph) -> str:
    return json.dumps(as_data(graph), indent=2, ensure_ascii=False) + "\n"


def _left_behind(loaded: formats.Loaded, workspace: Path) -> list[str]:
    notes = []
    if loaded.history and loaded.run_id:
        notes.append(
            f'the new file starts afresh. To continue the run "{loaded.run_id}", run the old file.'
        )
    config = graph_source.config_for(workspace, None) if loaded.adapt else None
    if loaded.adapt and config and loaded.adapt(config, workspace, lambda _: True).config != config:
        notes.append(
            "agents, models and hooks from that system's own settings are not part of the new "
            "file. Put them in .piton/config.toml."
        )
    return notes


def _save(text: str, target: Path, source: Path, force: bool) -> None:
    if target.exists() and target.samefile(source):
        raise Refused(
            f"{target} is the file being converted, which is never changed. Name another."
        )
    if os.path.lexists(target) and not force:
        raise Refused(f"{target} exists. Name another file, or pass --force to replace it.")
    try:
        write_whole(target, text.encode())
    except OSError as error:
        raise Refused(f"cannot write {target}: {error.strerror}. Name another place.") from None
