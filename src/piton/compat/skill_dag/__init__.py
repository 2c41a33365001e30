"""Skill DAG: its database, `skillflow.db`, its command line and its MCP server."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from piton.formats.document import Document

FORMAT = "skill-dag"


def recognises(document: "Document") -> bool:
    """Any SQLite file, since no other format is one. `reader` checks its tables."""
    return document.syntax == "sqlite"
