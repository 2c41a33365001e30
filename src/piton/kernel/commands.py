"""What can be asked of a run. Commands are not stored; the events that they cause are."""

from typing import Any

from msgspec import UNSET

from piton.graph.config import Config
from piton.graph.model import Brief, Frozen, Graph
from piton.graph.results import Past, Ref, Result
from piton.graph.variables import Variables
from piton.kernel.events import Author


class Comparison(Frozen, frozen=True):
    """How the workspace's files differ from the kernel's record of them, which is a `Tree`."""

    # The git tree now, and the record's `known` tree when the comparison began.
    tree: str
    against: str = ""
    # The paths that are neither as they were nor as a checked node left them.
    changed: tuple[str, ...] = ()
    # Those of them that were not there when the run began, and that no checked writer made.
    by_products: tuple[str, ...] = ()
    # The files, by-products apart, that changed while a proof ran.
    during: tuple[str, ...] = ()
    # The net diff since the run began, and the diff of `changed`.
    diff: Ref | None = None
    patch: Ref | None = None
    # Those of `changed` that changed after all launches had ended, while the run had no runner.
    late: tuple[str, ...] = ()
    # Those of `by_products` that the known tree already had.
    rewritten: tuple[str, ...] = ()


class UseEnvFile(Frozen, frozen=True):
    """The digest of what a runner has read from `--env-file`, before it starts anything."""

    digest: str


class Tick(Frozen, frozen=True):
    """The runner's turn: take these results in, and start what can start."""

    results: tuple[tuple[int, Result], ...] = ()
    start: bool = True
    seen: Comparison | None = None


class Recall(Frozen, frozen=True):
    """Take another system's record of this run as this run's own."""

    past: tuple[Past, ...]
    source: str
    notes: tuple[str, ...] = ()


class Salvage(Frozen, frozen=True):
    """The events so far are the sound part of a damaged journal."""

    source: str


class Verb(Frozen, frozen=True, kw_only=True):
    by: Author = Author()


class Resume(Verb, frozen=True):
    jobs: int | None = None
    until: str | None = None
    fail_fast: bool = False
    queue: str | None = None
    no_cache: bool = False
    env_file: str | None = None


class Pause(Verb, frozen=True):
    pass


class Step(Verb, frozen=True):
    pass


class Cancel(Verb, frozen=True):
    pass


class Allow(Verb, frozen=True):
    nodes: tuple[str, ...]


class Move(Verb, frozen=True):
    workspace: str
    machine: str
    home: str


class Limit(Verb, frozen=True):
    limits: dict[str, float]


class Agree(Verb, frozen=True):
    brief: Brief


class Answer(Verb, frozen=True):
    node: str
    approved: bool
    digest: str | None = None


class Resolve(Verb, frozen=True):
    node: str
    done: bool
    # It may run again whatever its earlier process has done, or does before it is stopped.
    regardless: bool = False
    digest: str | None = None


class Submit(Verb, frozen=True):
    node: str
    ref: Ref
    digest: str | None = None


class Send(Verb, frozen=True):
    node: str
    text: str
    digest: str | None = None
    # For an `ask` with a `schema`: the text read as JSON. The sender has checked it.
    value: Any = UNSET


class Revise(Verb, frozen=True):
    """Send work back with a comment. `node` is an approval or a gate, if one must be named."""

    comment: str
    node: str | None = None
    to: tuple[str, ...] = ()
    digest: str | None = None


class TakeOver(Verb, frozen=True):
    node: str


class Rerun(Verb, frozen=True):
    """Retry, rewind and amend. They differ only in which nodes they begin from."""

    # Run the failed and cancelled nodes again: all, those that fail the run, or these.
    failed: bool = False
    required: bool = False
    retry: tuple[str, ...] = ()
    # Run these again, whatever became of them.
    rewind: tuple[str, ...] = ()
    # Passed nodes whose `reads` someone else has changed -> one such file.
    stale: dict[str, str] = {}
    graph: Graph | None = None
    config: Config | None = None
    inputs: dict[str, Any] | None = None
    restart: bool = False
    expect_revision: int | None = None
    variables: Variables | None = None


Command = Tick | Comparison | UseEnvFile | Recall | Salvage | Verb
