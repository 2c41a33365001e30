"""Graph Mode: its checkpoint, `state.json`, read and written."""

from piton.formats.document import Document

FORMAT = "graph-mode"
FILE_NAME = "state.json"


def recognises(document: Document) -> bool:
    own = {"schema_version", "run_id", "task", "status"} & document.keys
    return len(own) > 1 or document.path.name == FILE_NAME
