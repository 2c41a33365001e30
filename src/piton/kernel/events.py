"""The journal's vocabulary.

An event records a decision, never the means to make it again: replay evaluates no expression
and no scheduling rule. Events are stored as JSON without the fields that are at their defaults,
so names and defaults here are part of the journal format.
"""

from typing import Any, Literal

import msgspec

from piton.graph.config import Config
from piton.graph.model import Brief, Frozen, Graph, Limits
from piton.graph.results import Failure, Purpose, Ref, Result
from piton.graph.variables import Variables

Status = Literal[
    "pending", "ready", "running", "waiting", "passed", "failed", "skipped", "cancelled"
]
RunState = Literal["COMPLETE", "FAILED", "NEEDS_APPROVAL", "BLOCKED", "RUNNING", "INTERRUPTED"]
HaltReason = Literal["cancelled", "failed", "unproven"]
WaitReason = Literal[
    "approval", "turn", "question", "verdict", "reconcile", "conflict", "repair", "time", "signal"
]
# `confirm` runs only a node's checks, after a merge or an effect that is known to have happened.
# `poll` runs the command of a `wait`. The other two launch nothing: `enter` opens an inner graph
# or the candidates of a `best_of`, and `ask` opens a request for approval.
Task = Purpose | Literal["confirm", "poll", "enter", "ask"]


class Author(Frozen, frozen=True):
    """On whose word a decision was made."""

    name: str = ""
    channel: str = ""
    reason: str = ""
    # False for a node's own process or an agent's tool call: it can grant no authority.
    person: bool = True


class Action(Frozen, frozen=True):
    """A rendered node, as it is shown to the person who is asked to allow it."""

    node: str
    digest: str
    access: str
    text: str
    targets: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str | None = None
    # Variables that the run took from its starter's shell: a value, "(set)" or "(not set)".
    inherited: dict[str, str] = {}


class Request(Frozen, frozen=True):
    """What a waiting node waits for."""

    reason: WaitReason
    text: str = ""
    # Names this request: an answer that gives another digest is for an older one.
    digest: str = ""
    actions: tuple[Action, ...] = ()
    deadline: float | None = None
    # An approval of a writer's edits to the tests, which are in its result.
    about_tests: bool = False
    # The answers that a question allows. Empty if it allows any.
    choices: tuple[str, ...] = ()


class Event(
    msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True, tag_field="event", tag=str.lower
):
    at: float = 0.0


class Created(Event, frozen=True):
    run: str
    token: str
    graph: Graph
    config: Config
    workspace: str
    machine: str = ""
    # The real path of the run's own folder, by which a copy of it is told from the original.
    home: str = ""
    inputs: dict[str, Any] = {}
    source: str = ""
    format: str = "piton"
    caller: str = ""
    # The outputs of this graph's last complete run.
    previous: Any = None
    by: Author = Author()
    # The folder that holds the run's worktrees. Empty if they are in the run's own folder.
    worktrees: str = ""
    # With `isolation: run`: the run's branch, and the commit that `workspace.base` named.
    branch: str = ""
    base: str = ""
    # The variables of the shell that began the run. None in runs from before they were recorded.
    variables: Variables | None = None
    # From `--only`: the run is of these nodes and what they need, and is partial.
    only: tuple[str, ...] = ()
    # A salted digest of the variables in `--env-file`. Empty if there are none.
    env_digest: str = ""


class Allowed(Event, frozen=True):
    """Node path -> the fingerprint of the definition that may run unasked."""

    nodes: dict[str, str]
    by: Author


class Resumed(Event, frozen=True):
    """Work may go on, with these options."""

    jobs: int | None = None
    until: str | None = None
    fail_fast: bool = False
    queue: str | None = None
    by: Author = Author()
    no_cache: bool = False
    env_file: str | None = None


class Paused(Event, frozen=True):
    by: Author
    # How many nodes may still start.
    steps: int = 0


class Halted(Event, frozen=True):
    """Only clean-up starts from here on, and these launches are to be stopped."""

    why: HaltReason
    launches: tuple[int, ...] = ()
    by: Author = Author()


class Moved(Event, frozen=True):
    workspace: str
    machine: str
    home: str
    by: Author


class Limited(Event, frozen=True):
    limits: Limits
    by: Author


class Briefed(Event, frozen=True):
    brief: Brief
    by: Author


class Throttled(Event, frozen=True):
    provider: str
    until: float


class Imported(Event, frozen=True):
    """What stands before this came from elsewhere."""

    source: str
    notes: tuple[str, ...] = ()
    # Part of the record is missing, so any `once` node may have run.
    doubt: bool = False
    # Node -> why its attempts failed there, where it was not yet free to start here.
    spent: dict[str, tuple[Failure, ...]] = {}


class Retired(Event, frozen=True):
    """These instances count for nothing now, and new ones take their addresses."""

    why: Literal[
        "loop", "repair", "retry", "rewind", "amend", "proof", "files", "revise", "overrule"
    ]
    nodes: tuple[str, ...]
    # Those maps and inner graphs among them whose other children stay as they are.
    partly: tuple[str, ...] = ()
    # For a loop or a repair: who sent back, which of its loops, and who starts a new round.
    sender: str | None = None
    loop: int = 0
    target: str | None = None
    body: tuple[str, ...] = ()
    feedback: str = ""
    by: Author = Author()
    # The loops and repairs inside this loop whose `max` starts again, as (counter, address).
    resets: tuple[tuple[str, str], ...] = ()
    # The nodes that the work was sent back to, if a person sent it or there are several.
    targets: tuple[str, ...] = ()
    # A person's instruction to them. It stays with them in every later round.
    comment: str = ""
    # In place of `feedback`, for a loop that only goes on with nothing wrong: its sender's output.
    round_note: str = ""


class EnvFileChanged(Event, frozen=True):
    """A runner has read other variables from `--env-file`. Unused approvals are void."""

    digest: str


class Signalled(Event, frozen=True):
    """The signal for a `wait: signal` node, which may not have been reached yet."""

    node: str
    text: str
    by: Author


class Amended(Event, frozen=True):
    graph: Graph
    config: Config
    limits: Limits
    inputs: dict[str, Any] = {}
    # Node paths that lost their `external` or `destructive` access, and still need approval.
    guarded: tuple[str, ...] = ()
    by: Author = Author()
    # Node paths that may be a `once` node that has already started, renamed or made a map.
    doubted: tuple[str, ...] = ()
    # The run's variables, if the new graph names more of them.
    variables: Variables | None = None


class Compared(Event, frozen=True):
    """The workspace's files were compared with what the run knew of them."""

    # The git tree now, and the one that it was compared with.
    tree: str
    before: str = ""
    # The paths whose change no checked writer accounts for, and that make a proof stale.
    changed: tuple[str, ...] = ()
    # None of the run's nodes can have changed them.
    outside: bool = False
    # The passed nodes whose checks run again because of that.
    rechecks: tuple[str, ...] = ()
    # The net diff since the run began, and the diff of the outside changes.
    diff: Ref | None = None
    patch: Ref | None = None


class Settled(Event, frozen=True):
    """The run has ended or parked."""

    state: RunState
    reason: str | None = None
    detail: str = ""
    outputs: dict[str, Any] | None = None


class NodeEvent(Event, frozen=True):
    node: str
    # With the address, this names the instance: 1, then one more each time it is retired.
    take: int = 1


class Ready(NodeEvent, frozen=True, kw_only=True):
    attempt: int = 1
    task: Task = "work"
    not_before: float = 0.0


class Opened(NodeEvent, frozen=True, kw_only=True):
    """A map has its items, an inner graph its inputs, or a `best_of` its candidates."""

    items: tuple[tuple[str, Any], ...] | None = None
    inputs: dict[str, Any] = {}
    env: dict[str, str] = {}
    cwd: str | None = None
    # The inner graph, if an agent planned it.
    graph: Graph | None = None
    # For `best_of`: the files that other writers must leave alone until the winner is merged.
    scope: tuple[str, ...] | None = None


class Shortlisted(NodeEvent, frozen=True, kw_only=True):
    """A gate or a person is to choose among the candidates with these numbers."""

    candidates: tuple[str, ...]


class Picked(NodeEvent, frozen=True, kw_only=True):
    """This candidate's work becomes the node's. The launches of the others are to be stopped."""

    winner: str
    why: str
    launches: tuple[int, ...] = ()


class Started(NodeEvent, frozen=True, kw_only=True):
    """A launch is ordered. Its number is this event's sequence number."""

    attempt: int = 1
    task: Task = "work"
    scope: tuple[str, ...] | None = None
    # Files that it is bound to write, whatever its scope.
    leaves: tuple[str, ...] = ()
    # It has a folder of its own, or it is handed to the caller.
    apart: bool = False
    handed: bool = False
    queue: str | None = None
    provider: str | None = None
    # The agent that does the work because the node's own is out of quota.
    fallback: str | None = None
    # The person who does the work in place of the agent, after `piton takeover`.
    by_hand: str | None = None


class Finished(NodeEvent, frozen=True, kw_only=True):
    launch: int
    result: Result
    attempt: int = 1
    task: Task = "work"


class Waiting(NodeEvent, frozen=True, kw_only=True):
    request: Request


class Answered(NodeEvent, frozen=True, kw_only=True):
    approved: bool
    digest: str
    by: Author


class Resolved(NodeEvent, frozen=True, kw_only=True):
    """It is now known whether an effect happened, or a conflict was merged."""

    done: bool
    by: Author


class Submitted(NodeEvent, frozen=True, kw_only=True):
    ref: Ref
    by: Author


class Sent(NodeEvent, frozen=True, kw_only=True):
    text: str
    by: Author


class Handled(NodeEvent, frozen=True, kw_only=True):
    """This failure no longer fails the run: a later node with `on` or `join: some` has passed."""

    handler: str


class Overruled(NodeEvent, frozen=True, kw_only=True):
    """A person accepts the work, although the gate gave this verdict."""

    verdict: str
    by: Author


class TakenOver(NodeEvent, frozen=True, kw_only=True):
    """A person is to do the node's next attempt. Its running agent, if any, is to be stopped."""

    by: Author
    # The launch whose conversation the person continues.
    continues: int | None = None


class Ended(NodeEvent, frozen=True, kw_only=True):
    status: Status
    failure: Failure | None = None
    # The reason that the run gives if this failure ends it.
    reason: str | None = None
    # The root cause of a skip, or of the failure that clean-up passes on.
    cause: str | None = None
    tainted: bool = False
    # The result of a node that launches nothing itself.
    result: Result | None = None
    # False if a loop or a repair retires it at once.
    final: bool = True
    notify: bool = False


AnyEvent = (
    Created
    | Allowed
    | Resumed
    | Paused
    | Halted
    | Moved
    | Limited
    | Briefed
    | Throttled
    | Imported
    | Retired
    | Amended
    | Compared
    | Settled
    | Ready
    | Opened
    | Started
    | Finished
    | Waiting
    | Answered
    | Resolved
    | Submitted
    | Sent
    | Handled
    | Signalled
    | EnvFileChanged
    | Shortlisted
    | Picked
    | Overruled
    | TakenOver
    | Ended
)
