"""Node ids for systems whose names are free text."""

from urllib.parse import quote, unquote

from piton.graph.model import RESERVED_IN_IDS


def node_id(name: str) -> str:
    """The name, with each character that an id cannot hold written as in a URL."""
    return "".join(quote(mark, safe="") if _is_special(mark) else mark for mark in name)


def name_of(node: str) -> str:
    return unquote(node)


def _is_special(mark: str) -> bool:
    return mark in RESERVED_IN_IDS or mark == "%" or mark.isspace() or not mark.isprintable()
