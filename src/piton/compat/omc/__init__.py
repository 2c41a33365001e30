"""oh-my-claudecode: its graph descriptors, its record of a run, and `omc graph`."""

from piton.formats.document import Document

FORMAT = "omc"


def recognises(document: Document) -> bool:
    own = {"descriptor_version", "entry_node_ids", "terminal_verification_node_id"}
    return bool(own & document.keys)
