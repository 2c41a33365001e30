"""The front end for Hyper Mass: `graph.json`, and the `run.jsonl` beside it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from piton.errors import Refused
from piton.formats import History, Loaded

if TYPE_CHECKING:
    from piton.formats.document import Document

FORMAT = "hyper-mass"


def recognises(document: Document) -> bool:
    return "success_criteria" in document.keys or document.keys >= {"key", "nodes"}


def compile(document: Document, path: Path) -> Loaded:
    from piton.compat.hyper_mass.definition import read_definition, run_folder
    from piton.compat.hyper_mass.lowering import lower
    from piton.compat.hyper_mass.self_check import check, doubts
    from piton.compat.record_checks import located, refuse

    home = path.resolve().parent
    # Its paths are relative to the repository that holds `.hyper/mass/<key>/`.
    root = home.parents[2] if home.parts[-3:-1] == (".hyper", "mass") else Path.cwd()
    definition = read_definition(document, root)
    refuse(document, check(definition), exit_code=2)

    def history(runs_root: Path | None) -> History | None:
        from piton.compat.hyper_mass.history import read_history

        if root != Path.cwd():
            raise Refused(f"the paths in {path} are relative to {root}. Run it from that folder.")
        journals = (folder / "run.jsonl" for folder in (home, root / run_folder(definition.key)))
        journal = next(filter(Path.exists, journals), None)
        return read_history(definition, journal, root) if journal else None

    graph = lower(definition, _language(definition.language))
    return Loaded(graph, FORMAT, located(document, doubts(definition)), definition.key, history)


def _language(stated: str | None) -> str | None:
    """The file's language; else None, for the config's, if that names one; else Korean."""
    from piton.formats.config import config_paths, parse_layer, read_text

    paths = config_paths(Path.cwd()).items()
    layers = (parse_layer(name, path, read_text(path)) for name, path in paths)
    return stated or (None if any("language" in layer.table for layer in layers) else "ko")
