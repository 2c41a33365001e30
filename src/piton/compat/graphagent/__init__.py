"""The front end for GraphAgent's spec files. Written from a description of them, not its code."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from piton.formats import Amendment, Loaded
    from piton.formats.document import Document
    from piton.graph.model import Graph

FORMAT = "graphagent"


def recognises(document: Document) -> bool:
    if not document.keys:
        return False
    config = document.tree.get("config")
    starts = isinstance(config, dict) and bool(config.keys() & {"name", "nodes", "blocks"})
    return starts or _amends(document)


def compile(document: Document, path: Path) -> Loaded:
    from piton.compat.graphagent.workflow import read_workflow

    return read_workflow(document, path)


def amendment(
    document: Document, path: Path, graph: Graph, statuses: Mapping[str, str]
) -> Amendment | None:
    """A run's graph as a replan or extend file changes it. None for any other file."""
    if "config" in document.keys or not _amends(document):
        return None
    from piton.compat.graphagent.amendments import read_amendment

    return read_amendment(document, path, graph, statuses)


def _amends(document: Document) -> bool:
    if document.keys & {"fragment", "blocks"}:
        return True
    nodes = document.tree["nodes"] if "nodes" in document.keys else None
    return isinstance(nodes, list) and any(
        isinstance(node, dict) and node.keys() & {"worker_type", "prompt_template"}
        for node in nodes
    )
