"""Node ids for systems whose names are free text."""

import re
from urllib.parse import quote, unquote

from piton.graph.model import RESERVED_IN_IDS

_SPECIAL = re.compile(rf"[{re.escape(RESERVED_IN_IDS)}]|%(?=[0-9a-fA-F]{{2}})|^ | \Z")


def node_id(name: str) -> str:
    """The name, with each character that an id cannot hold written as in a URL."""
    name = _SPECIAL.sub(lambda found: quote(found[0], safe=""), name)
    return "".join(mark if mark.isprintable() else quote(mark) for mark in name)


def name_of(node: str) -> str:
    return unquote(node)
