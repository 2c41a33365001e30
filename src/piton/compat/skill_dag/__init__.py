"""The front end for Skill DAG, whose graph file is its database, `skillflow.db`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from piton.errors import InvalidGraph, Problem, Refused
from piton.formats import Loaded

if TYPE_CHECKING:
    from piton.formats.document import Document

FORMAT = "skill-dag"


def recognises(document: Document) -> bool:
    if document.syntax != "sqlite":
        return False
    from piton.compat.skill_dag.database import TABLES, opened

    try:
        with opened(document.path) as database:
            return database.tables() >= TABLES.keys()
    except Refused as error:
        raise InvalidGraph([Problem(str(error), str(document.path))]) from None


def compile(document: Document, path: Path) -> Loaded:
    from piton.compat.skill_dag.database import opened
    from piton.compat.skill_dag.lowering import lower, serial_order

    try:
        with opened(path) as database:
            nodes, edges = database.graph()
        if not nodes:
            raise Refused("the graph has no nodes. Add one with `piton skillflow add-node`.")
        return Loaded(lower(path, serial_order(nodes, edges), edges), FORMAT)
    except Refused as error:
        raise InvalidGraph([Problem(str(error), str(path))]) from None
