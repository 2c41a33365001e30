"""An instance: one node, item or repair of a run, and all that is known of it."""

import re
from typing import Any, Literal

import msgspec
from msgspec import UNSET

from piton.graph.fingerprint import digest
from piton.graph.model import Node
from piton.graph.plan import Plan, Step
from piton.graph.results import Failure, Ref, Result
from piton.kernel.events import Overruled, Request, Started, Status, Task

ENDED: frozenset[Status] = frozenset({"passed", "failed", "skipped", "cancelled"})

# Every legal change of status. An ended instance never changes: a new one replaces it.
MOVES: dict[Status, frozenset[Status]] = {
    "pending": ENDED | {"ready", "waiting", "running"},
    "ready": frozenset({"ready", "running", "waiting", "failed", "cancelled"}),
    "running": frozenset({"ready", "waiting", "passed", "failed", "cancelled"}),
    "waiting": frozenset({"ready", "waiting", "passed", "failed", "cancelled"}),
}


def path_of(address: str) -> str:
    """An address without its items: `deploy[eu]/smoke` has the path `deploy/smoke`."""
    return re.sub(r"\[[^]]*]", "", address)


class Frame(msgspec.Struct, eq=False):
    """The run's graph, or one opened inner graph. Node ids and inputs are looked up in a frame."""

    plan: Plan
    inputs: dict[str, Any]
    # What goes before a node's id to give its address ("deploy[eu]/") and its path ("deploy/").
    prefix: str = ""
    path: str = ""
    env: dict[str, str] = {}
    cwd: str | None = None


class Instance(msgspec.Struct, eq=False):
    address: str
    step: Step
    node: Node
    frame: Frame
    # Its place in the file, and the length of the longest path from it to the graph's end.
    position: tuple[int, ...]
    ahead: int
    # A recheck runs the checks of a passed node again, after someone else changed its files.
    # A pick is the gate or question that chooses among the candidates of a `best_of`.
    role: Literal["node", "item", "repair", "recheck", "candidate", "pick"] = "node"
    parent: str | None = None
    item: Any = UNSET
    # In a map: an address made from the item's value, which survives a reordering of the list.
    alias: str | None = None
    # How many instances have had this address, this one included.
    take: int = 1
    round: int = 1
    status: Status = "pending"
    # A retry, rewind, amendment or loop has replaced it.
    retired: bool = False
    # A loop sent the work back to it, so it runs whatever its `if` and `join` say.
    forced: bool = False
    # It is a `verify` node that runs again, although nodes after it have already been let through.
    repeats_proof: bool = False
    # It has `join: always`, or is inside a node that has.
    cleanup: bool = False
    # It or an ancestor has started, so there may be something to clean up.
    begun: bool = False
    # The numbers of the events at which its latest launch began and ended.
    began: int = 0
    finished: int = 0
    unfinished_needs: int = 0
    unfinished_children: int = 0

    # What it does next, or is doing.
    task: Task = "work"
    attempt: int = 1
    # The attempts of its earlier rounds and retries, which set its place in a list of tiers.
    earlier_tries: int = 0
    # How many of its launches were lost with their keeper or worker.
    losses: int = 0
    not_before: float = 0.0
    launches: tuple[int, ...] = ()
    request: Request | None = None
    # The answer that the caller handed in for a turn.
    submitted: Ref | None = None
    # Why the last attempt or round failed.
    feedback: str = ""
    # Why this round began, if nothing was wrong with the last.
    round_note: str = ""
    # What each earlier round of its loops was sent back for, oldest first.
    reviews: tuple[str, ...] = ()
    # What `piton send` has said to it since its last launch.
    messages: tuple[str, ...] = ()
    # Its latest launch that did the work, as opposed to merging or checking it.
    worked: int | None = None
    # The launch whose conversation the next one continues.
    continues: int | None = None
    # The agent that did its latest work because its own was out of quota.
    fallback: str | None = None
    # The person who does its next attempt.
    by_hand: str | None = None
    # For a gate: a person has accepted the work despite its verdict.
    overruled: Overruled | None = None
    # For `best_of`: the address of the candidate that was chosen.
    winner: str | None = None

    # Its latest work was done in a worktree of its own, or on a remote worker.
    apart: bool = False
    # The git tree before its first attempt.
    since: str | None = None
    # The git tree before an earlier instance at this address failed and left its edits in place.
    before_failure: str | None = None
    # Its rendered `writes` if its changes are checked, and the paths that it has changed.
    scope: tuple[str, ...] | None = None
    wrote: frozenset[str] = frozenset()
    # A person has approved its edits to the tests.
    tests_approved: bool = False
    # Its files have changed since its checks saw them, so the checks run again before it passes.
    unconfirmed: bool = False

    result: Result | None = None
    # Why the present attempt failed, and why the earlier ones did.
    failure: Failure | None = None
    failures: tuple[Failure, ...] = ()
    # `reason`, `cause` and `tainted` are those of its `Ended` event.
    reason: str | None = None
    cause: str | None = None
    tainted: bool = False
    # The later nodes that have dealt with its failure, and the failures that it has dealt with.
    handlers: tuple[str, ...] = ()
    handles: tuple[str, ...] = ()
    started_at: float | None = None
    ended_at: float | None = None
    tokens: int = 0
    cost_usd: float | None = None
    # A cache of the node with its templates rendered, valid for one attempt.
    rendered: Node | None = None

    @property
    def path(self) -> str:
        return self.frame.path + self.node.id

    @property
    def tries(self) -> int:
        """How many attempts came before the present one, in all its rounds."""
        return self.earlier_tries + self.attempt - 1

    @property
    def gives_up_at(self) -> float | None:
        """When a `wait` that polls reaches its `timeout`."""
        timeout, began = self.node.timeout, self.started_at
        return None if timeout is None or began is None else began + timeout

    @property
    def failure_digest(self) -> str | None:
        """A failed node has no request. This names its failure, for an answer such as `revise`."""
        return digest([self.address, self.take])[:12] if self.status == "failed" else None

    @property
    def has_candidates(self) -> bool:
        return bool(self.node.best_of) and not self.is_map

    @property
    def is_map(self) -> bool:
        return self.role == "node" and self.node.for_each is not None

    @property
    def is_container(self) -> bool:
        """Whether it has children in place of work of its own."""
        return self.node.kind == "graph" or self.is_map

    @property
    def verdict(self) -> str | None:
        return self.result.verdict if self.result else None

    @property
    def handled(self) -> bool:
        return bool(self.handlers)

    @property
    def failing(self) -> bool:
        """Whether it keeps the run from ending as COMPLETE."""
        if self.role == "candidate":
            return False
        tolerated = self.node.optional or self.handled
        return self.status == "cancelled" or (self.status == "failed" and not tolerated)

    def waits_for(self, *reasons: str) -> bool:
        return self.request is not None and self.request.reason in reasons


class Launch(msgspec.Struct, eq=False):
    """A process that has been ordered, and whose result has not come in."""

    instance: Instance
    event: Started
