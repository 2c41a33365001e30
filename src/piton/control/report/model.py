"""A run's report as one value. `piton report --json` prints it, and every other form is drawn
from it. Nodes are named by address, and paths are absolute unless they are the workspace's own."""

from typing import Any, Literal

import msgspec

from piton.graph.model import Access, Kind, Limits
from piton.graph.results import Failure
from piton.kernel.events import RunState, Status


class Step(msgspec.Struct, frozen=True, kw_only=True):
    """One instance that ran, in one round."""

    node: str
    kind: Kind
    title: str
    round: int
    status: Status
    # A loop, repair, retry or amendment has replaced it, so it counts for nothing.
    replaced: bool
    attempts: int
    verdict: str | None
    reasons: tuple[str, ...]
    model: str | None
    seconds: float
    tokens: int
    cost_usd: float | None
    # The run whose result it reused.
    cached: str | None = None


class Fact(msgspec.Struct, frozen=True, kw_only=True):
    """Something that Piton saw for itself."""

    node: str
    kind: Literal[
        "verify", "criterion", "check", "file", "handoff", "content", "old_tests", "fails_before"
    ]
    # A command, or a file's path in the workspace. For `old_tests`, the tests that were put back.
    name: str
    claim: str = ""
    exit_code: int | None = None
    size: int | None = None
    sha256: str | None = None
    # Where the run keeps the command's output, or its copy of the file.
    kept: str | None = None


class Verification(msgspec.Struct, frozen=True, kw_only=True):
    """The `verify` node, or one of the `criteria`."""

    node: str
    claim: str
    status: Status
    # The git tree that it checked. None outside git.
    tree: str | None


class Change(msgspec.Struct, frozen=True, kw_only=True):
    """What git saw one writer change in one round, over all of its attempts."""

    node: str
    round: int
    status: Status
    files: tuple[str, ...]
    outside: tuple[str, ...]
    # The git ref that holds the work, if it has not reached the workspace.
    unmerged: str | None
    # The file that holds the patch, and its text unless that is too long to show.
    patch: str | None
    diff: str | None


class Candidate(msgspec.Struct, frozen=True, kw_only=True):
    node: str
    status: Status
    agent: str | None
    model: str | None
    files: tuple[str, ...]
    # The file that holds its patch.
    patch: str | None
    patch_bytes: int
    score: float | None
    seconds: float
    cost_usd: float | None
    # The git ref that holds its work.
    ref: str | None
    failure: str


class Contest(msgspec.Struct, frozen=True, kw_only=True):
    """The latest round of a node that has `best_of`."""

    node: str
    round: int
    winner: str | None
    why: str
    candidates: tuple[Candidate, ...]


class Action(msgspec.Struct, frozen=True, kw_only=True):
    """One start of a node with `external` or `destructive` access."""

    node: str
    access: Access
    command: str
    targets: tuple[str, ...]
    outcome: Literal["done", "failed", "not_done", "running", "unknown"]
    allowed_by: str
    at: float


class Decision(msgspec.Struct, frozen=True, kw_only=True):
    """What a person, or an agent on their behalf, told the run."""

    verb: str
    node: str | None
    text: str
    by: str
    channel: str
    reason: str
    at: float


class Unresolved(msgspec.Struct, frozen=True, kw_only=True):
    node: str
    status: Status
    # The node at the root of it. A node that its own `if` skipped is its own cause.
    cause: str | None
    why: str
    failure: Failure | None
    # For an item of a map: its value, unless its address shows that.
    item: str = ""


class Recovery(msgspec.Struct, frozen=True, kw_only=True):
    node: str
    kind: Literal[
        "attempt",
        "repair",
        "loop",
        "quota",
        "fallback",
        "interrupted",
        "lost",
        "reconcile",
        "proof",
        "retry",
        "recheck",
        "ask",
    ]
    # What made it necessary.
    after: str
    at: float


class Spend(msgspec.Struct, frozen=True, kw_only=True):
    model: str | None
    launches: int
    tokens: int
    cost_usd: float | None


class Cost(msgspec.Struct, frozen=True, kw_only=True):
    """Over the run's whole life, failed and replaced work included."""

    # None if some agent did not say. `known_usd` is then the least that was spent.
    cost_usd: float | None
    known_usd: float
    tokens: int
    seconds: float
    models: tuple[Spend, ...]
    limits: Limits
    # The seconds that the critical path spent on work, and on each kind of wait.
    critical_path: dict[str, float] = {}


class Note(msgspec.Struct, frozen=True, kw_only=True):
    """A doubt, or a thing to do. `kind` is for programs; `text` is in the report's language."""

    kind: str
    text: str
    nodes: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()


class Report(msgspec.Struct, frozen=True, kw_only=True):
    run: str
    name: str
    goal: str
    state: RunState
    reason: str | None
    detail: str
    revision: int
    language: str
    workspace: str
    created_at: float
    updated_at: float
    outputs: dict[str, Any] | None
    path: tuple[Step, ...]
    verification: tuple[Verification, ...]
    evidence: tuple[Fact, ...]
    changes: tuple[Change, ...]
    actions: tuple[Action, ...]
    decisions: tuple[Decision, ...]
    unresolved: tuple[Unresolved, ...]
    recoveries: tuple[Recovery, ...]
    cost: Cost
    uncertainty: tuple[Note, ...]
    next: tuple[Note, ...]
    # The hash of the journal's last event, and that event's number.
    head: str
    seq: int
    # What the nodes left in $PITON_FILES.
    files: tuple[str, ...] = ()
    # The net diff of the files whose last change no node's patch shows.
    other_changes: str = ""
    best_of: tuple[Contest, ...] = ()
