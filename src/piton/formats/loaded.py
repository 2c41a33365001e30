"""What the readers of graph files return."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from piton.errors import Problem
from piton.graph.config import Config
from piton.graph.model import Graph
from piton.graph.results import Past

# Gives the file of a library name, or None.
Find = Callable[[str], Path | None]


class History(Struct, frozen=True):
    """Another system's record of a run. The kernel replays each `Past` in order."""

    past: tuple[Past, ...]
    source: str
    notes: tuple[str, ...] = ()
    # The user gave the run up, so nothing more starts until it is retried.
    cancelled: bool = False


class Adapted(NamedTuple):
    """A graph and a config with another system's own settings applied."""

    graph: Graph
    config: Config
    warnings: tuple[Problem, ...] = ()


class Amendment(Struct, frozen=True):
    """A run's graph as a file changes it, with the running nodes that start anew or go."""

    graph: Graph
    restart: tuple[str, ...] = ()
    stop: tuple[str, ...] = ()
    warnings: tuple[Problem, ...] = ()
    # Set where the file names models, which have to be added to the run's config.
    adapt: Callable[[Config], Adapted] | None = None


class Loaded(NamedTuple):
    graph: Graph
    format: str
    warnings: tuple[Problem, ...] = ()
    # Set where the file names its run.
    run_id: str | None = None
    # Reads the other system's record of this run, given the user's `--runs-root` or None.
    history: Callable[[Path | None], History | None] | None = None
    # Applies the other system's settings, given a config, the workspace and `is_trusted(path)`.
    adapt: Callable[[Config, Path, Callable[[Path], bool]], Adapted] | None = None
