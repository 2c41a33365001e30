"""Hyper Mass: its `graph.json`, and the `run.jsonl` beside it."""

from piton.formats.document import Document

FORMAT = "hyper-mass"


def recognises(document: Document) -> bool:
    return "success_criteria" in document.keys or document.keys >= {"key", "nodes"}
