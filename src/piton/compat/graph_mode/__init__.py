"""The front end for Graph Mode's `state.json`: a ledger whose open nodes become turns."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from piton.formats import Loaded

if TYPE_CHECKING:
    from piton.formats.document import Document

FORMAT = "graph-mode"
FILE_NAME = "state.json"


def recognises(document: Document) -> bool:
    own = {"schema_version", "run_id", "task", "status"} & document.keys
    return len(own) > 1 or document.path.name == FILE_NAME


def compile(document: Document, path: Path) -> Loaded:
    from piton.compat.graph_mode.lowering import Checkpoint
    from piton.compat.graph_mode.rules import check_state
    from piton.compat.record_checks import refuse

    refuse(document, check_state(document.data), exit_code=1)
    checkpoint = Checkpoint(document.data)
    return Loaded(
        checkpoint.graph(),
        FORMAT,
        run_id=checkpoint.run_id,
        history=lambda runs_root: checkpoint.history(path),
    )
