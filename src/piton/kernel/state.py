"""What is known about a run. `apply` alone changes the facts; the indexes follow from them."""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any, Literal, Protocol

import msgspec
from msgspec import UNSET

from piton.errors import NotFound, did_you_mean
from piton.graph.config import Agent
from piton.graph.model import Node
from piton.graph.plan import Plan, Step
from piton.graph.results import Evidence, Failure, Ref, Result
from piton.kernel.events import Created, Request, Resumed, Settled, Started, Status, Task
from piton.kernel.ready_queue import ReadyQueue
from piton.kernel.tree import Tree
from piton.kernel.working_time import BusyTime

ENDED: frozenset[Status] = frozenset({"passed", "failed", "skipped", "cancelled"})

# Every legal change of status. An ended instance never changes; it is retired instead.
MOVES: dict[Status, frozenset[Status]] = {
    "pending": ENDED | {"ready", "waiting", "running"},
    "ready": frozenset({"ready", "running", "waiting", "failed", "cancelled"}),
    "running": frozenset({"ready", "waiting", "passed", "failed", "cancelled"}),
    "waiting": frozenset({"ready", "waiting", "passed", "failed", "cancelled"}),
}


def path_of(address: str) -> str:
    """An address without its items: `deploy[eu]/smoke` has the path `deploy/smoke`."""
    return re.sub(r"\[[^]]*]", "", address)


class Content(Protocol):
    """Outputs too large for the journal. They are named by digest, so reading them is pure."""

    def load(self, ref: Ref) -> Any: ...
    def keep(self, value: Any) -> tuple[Any, Ref | None]: ...
    def file(self, value: Any, ref: Ref | None) -> str: ...


class Frame(msgspec.Struct, eq=False):
    """The run's graph, or one opened inner graph: where ids and inputs are looked up."""

    plan: Plan
    inputs: dict[str, Any]
    # Put before an id, these give its address and its path, which is the address without items.
    prefix: str = ""
    path: str = ""
    env: dict[str, str] = {}
    cwd: str | None = None


class Instance(msgspec.Struct, eq=False):
    """One node, item or repair, in one round. A recheck runs a passed node's checks again."""

    address: str
    step: Step
    node: Node
    frame: Frame
    # Its place in the file, and the longest path ahead of it.
    position: tuple[int, ...]
    ahead: int
    role: Literal["node", "item", "repair", "recheck"] = "node"
    parent: str | None = None
    item: Any = UNSET
    # In a map: its address by the items' values, which stays the same when they change places.
    alias: str | None = None
    take: int = 1
    round: int = 1
    status: Status = "pending"
    retired: bool = False
    # It runs whatever its `if` and `join` say.
    forced: bool = False
    # It is clean-up, or part of some.
    cleanup: bool = False
    # It or an ancestor has started, so there may be something to clean up.
    begun: bool = False
    # The sequence number at which its present attempt was started or it was opened.
    began: int = 0
    # The sequence number at which its latest launch ended.
    finished: int = 0
    # Needs and waits that have not ended; and, once it is opened, children that have not.
    behind: int = 0
    open: int = 0

    task: Task = "work"
    attempt: int = 1
    losses: int = 0
    not_before: float = 0.0
    launches: tuple[int, ...] = ()
    request: Request | None = None
    granted: str | None = None
    submitted: Ref | None = None
    feedback: str = ""
    # What each earlier round of its loops was sent back for, oldest first.
    reviews: tuple[str, ...] = ()
    messages: tuple[str, ...] = ()
    # The launch whose conversation the next one continues.
    continues: int | None = None
    # Its latest work was done in a folder of its own.
    apart: bool = False
    # The tree before its first attempt.
    since: str | None = None
    # The tree before an earlier instance at this address failed and left its edits in place.
    before_failure: str | None = None

    # Its rendered `writes` if it is checked, and the paths that it has changed in the workspace.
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
    reason: str | None = None
    cause: str | None = None
    tainted: bool = False
    # The dependents that have passed on this gate's veto, and still count.
    handlers: tuple[str, ...] = ()
    started_at: float | None = None
    ended_at: float | None = None
    tokens: int = 0
    cost_usd: float | None = None
    # A memo of the node with its templates rendered, good for one attempt.
    rendered: Node | None = None

    @property
    def path(self) -> str:
        return self.frame.path + self.node.id

    @property
    def marks(self) -> tuple[str, ...]:
        """The names under which its effect is remembered."""
        return (self.address, self.alias) if self.alias else (self.address,)

    @property
    def is_map(self) -> bool:
        return self.role == "node" and self.node.for_each is not None

    @property
    def is_container(self) -> bool:
        return self.node.kind == "graph" or self.is_map

    @property
    def verdict(self) -> str | None:
        return self.result.verdict if self.result else None

    @property
    def handled(self) -> bool:
        return bool(self.handlers)

    @property
    def failing(self) -> bool:
        """Whether it stands between the run and COMPLETE."""
        tolerated = self.node.optional or self.handled
        return self.status == "cancelled" or (self.status == "failed" and not tolerated)


class Launch(msgspec.Struct, eq=False):
    instance: Instance
    event: Started


class Claim(msgspec.Struct, eq=False):
    """What an attempt keeps from others, from its first launch until it is merged or over."""

    pools: tuple[str, ...]
    scope: tuple[str, ...] | None = None
    paths: tuple[str, ...] | None = None
    apart: bool = False
    # The paths outside its scope that earlier attempts changed.
    strays: frozenset[str] = frozenset()
    # The paths of those that worked in the same folder meanwhile. None is an unscoped command.
    beside: set[tuple[str, ...] | None] = set()


# Pools that are not a map or an inner graph. No address can hold a "#".
RISKY = "#risky"
HANDED = "#handed"


class State:
    def __init__(self, created: Created, content: Content) -> None:
        self.created = created
        self.content = content
        self.seq = 0
        self.updated_at = created.at
        self.revision = 1
        self.root = Frame(Plan(created.graph), created.inputs)
        self.config = created.config
        self.limits = created.graph.limits
        self.brief = created.graph.brief
        self.workspace = created.workspace
        self.machine = created.machine
        self.home = created.home

        # How the run stands while nothing can move, else None.
        self.settled: Settled | None = None
        self.terms = Resumed()
        self.paused = False
        self.steps = 0
        self.halt: str | None = None

        self.nodes: dict[str, Instance] = {}
        self.children: dict[str, list[str]] = {}
        self.frames: dict[str, Frame] = {}
        self.history: list[Instance] = []
        self.launches: dict[int, Launch] = {}
        # Launches that are to be stopped. Nothing starts until they are dead.
        self.doomed: set[int] = set()

        # Counts by (what, address). Caps are held against these, and they never go down.
        self.tally: Counter[tuple[str, str]] = Counter()
        self.tokens = 0
        self.cost_usd = 0.0
        self.cost_known = True
        self.busy = BusyTime()
        self.instances_started = 0
        self.high_tier: set[str] = set()

        # The marks of `once` nodes that may have had their effect -> their last result.
        self.fired: dict[str, Result | None] = {}
        # The alias under which each address did, and each map's present aliases by its own mark.
        self.fired_as: dict[str, str | None] = {}
        self.listed: dict[str, set[str | None]] = {}
        # Those of them that a person says did, while they are still to be reached again.
        self.done: set[str] = set()
        # After a salvage any may have, apart from these.
        self.doubt = False
        self.cleared: set[str] = set()
        # The node paths that an amendment put in doubt. `cleared` lifts that too.
        self.doubted: set[str] = set()
        self.allowed: dict[str, str] = {}
        self.guarded: set[str] = set()
        self.covered: dict[str, tuple[Instance, str]] = {}
        self.throttled: dict[str, float] = {}
        self.throttles: Counter[str] = Counter()
        self.locked_out: dict[str, Failure] = {}

        # The newest evidence for each file, and who left it.
        self.files: dict[str, tuple[Instance, Evidence]] = {}
        # Address -> paths that it changed outside its scope -> the tree that holds them unchanged.
        self.strays: dict[str, dict[str, str]] = {}
        self.tree = Tree()
        self.variables = created.variables

        self.agenda: deque[Instance] = deque()
        self.queue: ReadyQueue[Instance] = ReadyQueue()
        self.deadlines: list[tuple[float, str]] = []
        self.counts: Counter[Status] = Counter()
        self.waiting: dict[str, Instance] = {}
        self.claims: dict[Instance, Claim] = {}
        self.scoped: dict[Instance, Claim] = {}
        self.pools: Counter[str] = Counter()
        # A memo of the steps that `--until` lets start, and what it was worked out for.
        self.wanted: tuple[object, set[Step]] = (None, set())
        # Addresses whose view has changed since the read model was last written.
        self.dirty: dict[str, None] = {}

    @property
    def jobs(self) -> int:
        return self.terms.jobs or self.root.plan.graph.jobs

    @property
    def ended(self) -> bool:
        return self.settled is not None and self.settled.state in ("COMPLETE", "FAILED")

    def at(self, frame: Frame, step: Step) -> Instance:
        return self.nodes[frame.prefix + step.node.id]

    def find(self, address: str) -> Instance:
        if address not in self.nodes:
            hint = did_you_mean(address, self.nodes)
            run = self.created.run
            raise NotFound(f'run {run} has no node "{address}".{hint} See `piton status {run}`.')
        return self.nodes[address]

    def inside(self, address: str) -> list[Instance]:
        return [self.nodes[child] for child in self.children.get(address, ())]

    def within(self, instance: Instance) -> list[Instance]:
        """Its children, and theirs."""
        return [one for c in self.inside(instance.address) for one in (c, *self.within(c))]

    def around(self, instance: Instance) -> Iterator[Instance]:
        """The maps and inner graphs that hold an instance, innermost first."""
        while instance.parent is not None:
            instance = self.nodes[instance.parent]
            yield instance

    def agent(self, instance: Instance) -> Agent | None:
        return self.config.resolve(instance.node) if instance.node.uses_model else None

    def is_turn(self, instance: Instance) -> bool:
        agent = self.agent(instance)
        return agent.backend == "host" if agent else instance.node.kind == "turn"

    def is_proof(self, instance: Instance) -> bool:
        verifies = instance.node.id == instance.frame.plan.graph.verify
        return verifies or instance.step.criterion or instance.role == "recheck"

    def proves(self, instance: Instance) -> bool:
        """Whether it is a proof, or a node of an inner graph that is one."""
        if instance.role == "repair":
            return False
        return self.is_proof(instance) or any(map(self.is_proof, self.around(instance)))

    def is_reproof(self, instance: Instance) -> bool:
        """Whether it is a proof or check that is running again, or a part of one."""
        return not self.tree.reproving.isdisjoint((instance, *self.around(instance)))

    def waits_for_proof(self, instance: Instance) -> bool:
        return bool(self.tree.reproving) and not self.is_reproof(instance)

    def at_work(self) -> Iterator[Instance]:
        """The instances that may be changing the workspace's files at this moment."""
        for instance, claim in self.claims.items():
            asking = instance.request is not None and instance.request.about_tests
            elsewhere = claim.apart and instance.task == "work"
            if not (instance.is_container or asking or elsewhere):
                yield instance

    def may_have_fired(self, instance: Instance) -> bool:
        if instance.alias in self.fired:
            return True
        # Another item fired in its place. Unless that one has moved, this may be an edit of it.
        if instance.address in self.fired and not self._is_listed(self.fired_as[instance.address]):
            return True
        doubted = bool(self.doubted) and instance.path in self.doubted and not instance.is_map
        doubted = doubted or (self.doubt and instance.node.once)
        return doubted and instance.address not in self.cleared

    def _is_listed(self, alias: str | None) -> bool:
        if alias is None:
            return False
        items = [alias[: at + 1] for at, mark in enumerate(alias) if mark == "]"]
        return all(item in self.listed[item.rpartition("[")[0]] for item in items)

    def is_halted(self, instance: Instance) -> bool:
        return self.halt is not None and not instance.cleanup
