"""GraphAgent: its workflow, replan and extend files, and its settings."""

from piton.formats.document import Document

FORMAT = "graphagent"


def recognises(document: Document) -> bool:
    config = document.tree["config"] if "config" in document.keys else None
    starts = isinstance(config, dict) and bool(config.keys() & {"name", "nodes", "blocks"})
    return starts or _lists_work(document)


def is_amendment(document: Document) -> bool:
    """Whether this is a replan or an extend file."""
    return "config" not in document.keys and _lists_work(document)


def _lists_work(document: Document) -> bool:
    nodes = document.tree["nodes"] if "nodes" in document.keys else None
    records = [node for node in nodes if isinstance(node, dict)] if isinstance(nodes, list) else []
    has_workers = any(node.keys() & {"worker_type", "prompt_template"} for node in records)
    return has_workers or bool(document.keys & {"fragment", "blocks"})
