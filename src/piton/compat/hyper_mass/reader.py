"""Reads `graph.json`, and finds the `run.jsonl` of its run."""

from pathlib import Path

from piton.compat.checks import raise_faults
from piton.compat.hyper_mass import FORMAT
from piton.compat.hyper_mass.definition import read_definition, run_folder
from piton.compat.hyper_mass.history import read_history
from piton.compat.hyper_mass.nodes import to_graph
from piton.compat.hyper_mass.self_check import check, warnings_for
from piton.errors import Refused
from piton.formats import History, Loaded
from piton.formats.config import config_paths, parse_layer, read_text
from piton.formats.document import Document


def read(document: Document) -> Loaded:
    path = document.path
    home = path.resolve().parent
    # Its paths are relative to the repository that holds `.hyper/mass/<key>/`.
    root = home.parents[2] if home.parts[-3:-1] == (".hyper", "mass") else Path.cwd()
    definition = read_definition(document, root)
    raise_faults(document, check(definition), exit_code=2)

    def history(runs_root: Path | None) -> History | None:
        if root != Path.cwd():
            raise Refused(f"the paths in {path} are relative to {root}. Run it from that folder.")
        journals = (folder / "run.jsonl" for folder in (home, root / run_folder(definition.key)))
        journal = next(filter(Path.exists, journals), None)
        return read_history(definition, journal, root) if journal else None

    graph = to_graph(definition, definition.language or _default_language())
    return Loaded(
        graph, FORMAT, document.problems(warnings_for(definition)), definition.key, history
    )


def _default_language() -> str | None:
    """Korean, as in Hyper Mass. None, which leaves it to the config, if that names a language."""
    paths = config_paths(Path.cwd()).items()
    layers = (parse_layer(name, path, read_text(path)) for name, path in paths)
    return None if any("language" in layer.table for layer in layers) else "ko"
