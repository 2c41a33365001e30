"""The front end for oh-my-claudecode's graph descriptors."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from piton.formats import History, Loaded

if TYPE_CHECKING:
    from piton.formats.document import Document

FORMAT = "omc"
RUNS_ROOT = Path(".omc/graph-runs")
STORED = "descriptor.json"


def recognises(document: Document) -> bool:
    own = {"descriptor_version", "entry_node_ids", "terminal_verification_node_id"}
    return bool(own & document.keys)


def compile(document: Document, path: Path) -> Loaded:
    from piton.compat.omc.descriptor import HASH_KEY, read_descriptor
    from piton.compat.omc.lowering import lower
    from piton.compat.omc.structure import check_structure, doubts
    from piton.compat.record_checks import located, refuse

    descriptor = read_descriptor(document)
    refuse(document, check_structure(descriptor), exit_code=1)

    def history(runs_root: Path | None) -> History | None:
        folder = (runs_root or RUNS_ROOT) / descriptor.run_id
        # The copy that omc stored lies in its run's folder, wherever that is.
        if HASH_KEY in document.keys and path.resolve().match(f"{descriptor.run_id}/{STORED}"):
            folder = path.parent
        if not folder.is_dir():
            return None
        from piton.compat.omc.history import read_history

        return read_history(descriptor, folder)

    warnings = located(document, doubts(descriptor))
    return Loaded(lower(descriptor), FORMAT, warnings, descriptor.run_id, history)
