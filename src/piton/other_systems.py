"""The registry of other systems: the only way from the rest of Piton into `compat/`.

Each folder of `compat/` that holds a `system.toml` is a system. That file states facts, so that
they can be looked up without importing the system's code. The code is in modules with fixed names:

- `__init__`: `recognises(document)`, which says whether a file is this system's.
- `reader`: `read(document)`, which gives that file as a `Loaded` graph.
- `amendments`, optional: `read(document, graph, statuses)`, for a file that changes a run.
  `__init__` then has `is_amendment(document)`.
- `export`, optional: writes a run in this system's form (see `control/exchange.py`).
- `cli`, `mcp_server`, optional: stand-ins for this system's command line and MCP server.
- `progress`, optional: `drive`, which `piton run` uses in place of its own progress lines.
"""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

_COMPAT = Path(__file__).with_name("compat")


class System(NamedTuple):
    """The content of a `system.toml`."""

    # The name of the format, as runs store it. The folder has this name, with _ for -.
    name: str
    title: str
    # Where two systems recognise one file, the lower number gets it.
    order: int
    # The verb that `cli` defines, and the flag of `piton mcp` that starts `mcp_server`.
    verb: str = ""
    # The graph's file in the system's folder for a run, where `piton import` looks for it.
    run_file: str = ""
    # What `piton import` answers, if this system's runs are never imported.
    no_import: str = ""
    # A file that cannot be parsed exits 1, not 2, if it has such a name or such text near its top.
    exit_1_names: Sequence[str] = ()
    exit_1_texts: Sequence[str] = ()
    # Scripts read what its validator prints, so `piton validate` keeps to one line.
    validates_in_one_line: bool = False
    # Paths from the top of a workspace: folders of library graphs, and config files to be trusted.
    project_graphs: Sequence[str] = ()
    project_configs: Sequence[str] = ()
    # The user's folder of library graphs: the first of these whose $VARIABLE is set, if it has one.
    user_graphs: Sequence[str] = ()
    # Variables that name a folder of skills, and other names for Piton's panels.
    skill_variables: Sequence[str] = ()
    panel_aliases: Mapping[str, str] = {}

    def user_graph_folder(self) -> Path | None:
        for path in self.user_graphs:
            first, _, rest = path.partition("/")
            if top := os.environ.get(first[1:]) if first[0] == "$" else os.path.expanduser(first):
                return Path(top, rest)
        return None


@cache
def systems() -> tuple[System, ...]:
    import tomllib

    found = (System(**tomllib.loads(f.read_text("utf-8"))) for f in _COMPAT.glob("*/system.toml"))
    return tuple(sorted(found, key=lambda system: system.order))


def has_module(name: str, module: str) -> bool:
    """Whether the format of this name is another system's, and that system has this module."""
    return (_COMPAT / name.replace("-", "_") / f"{module}.py").is_file()


def with_module(module: str) -> list[System]:
    return [system for system in systems() if has_module(system.name, module)]


def load(name: str, module: str = "") -> ModuleType:
    """Import a system's package, or one of its modules."""
    return import_module(f"piton.compat.{name.replace('-', '_')}.{module}".rstrip("."))
