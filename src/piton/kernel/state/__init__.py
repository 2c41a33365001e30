"""What is known about a run. Only `apply` changes it.

`State` holds the instances and the scheduler's indexes. Each other subject has a small owner in
this package, such as `budget` and `effects`.
"""

from collections import Counter, deque
from collections.abc import Iterator

from piton.errors import NotFound, did_you_mean
from piton.graph.config import Agent
from piton.graph.model import Limits
from piton.graph.plan import Plan, Step
from piton.graph.results import Evidence
from piton.kernel.events import Created, Resumed, Settled, Status
from piton.kernel.state.budget import Budget
from piton.kernel.state.claims import Claims
from piton.kernel.state.effects import Effects
from piton.kernel.state.grants import Grants
from piton.kernel.state.instance import ENDED, Frame, Instance, Launch
from piton.kernel.state.large_outputs import LargeOutputs
from piton.kernel.state.providers import Providers
from piton.kernel.state.ready_queue import ReadyQueue
from piton.kernel.state.tree import Tree

__all__ = ["ENDED", "Frame", "Instance", "Launch", "State"]


class State:
    def __init__(self, created: Created, folder: str) -> None:
        self.created = created
        # The number and time of the latest event.
        self.seq = 0
        self.updated_at = created.at
        # What an amendment or a move can change.
        self.revision = 1
        self.root = Frame(Plan(created.graph), created.inputs)
        self.config = created.config
        self.variables = created.variables
        self.env_digest = created.env_digest
        self.brief = created.graph.brief
        self.workspace = created.workspace
        self.machine = created.machine
        self.home = created.home

        # Whether some results came from another system's record, or from a damaged journal.
        self.imported = False
        # How the run stands if it has parked or ended, else None.
        self.settled: Settled | None = None
        # The options of the latest `run` or `resume`, such as `--jobs`.
        self.options = Resumed()
        # None unless the run is paused. Then it is how many more nodes may start, after `step`.
        self.steps_left: int | None = None
        # Why only clean-up may start, after a cancel or a failure with `--fail-fast`.
        self.halt: str | None = None

        # The present instances by address, and the ones that they replaced.
        self.nodes: dict[str, Instance] = {}
        self.history: list[Instance] = []
        self.history_at: dict[str, list[Instance]] = {}
        # By the address of a map, an inner graph or a node under repair.
        self.children: dict[str, list[str]] = {}
        self.frames: dict[str, Frame] = {}
        self.launches: dict[int, Launch] = {}
        # Nothing starts until these launches are dead.
        self.launches_to_stop: set[int] = set()
        # Counts that outlive an instance, by (what, address), such as ("retries", "test").
        self.counters: Counter[tuple[str, str]] = Counter()
        # The newest evidence for each file, and the instance that left it.
        self.files: dict[str, tuple[Instance, Evidence]] = {}
        # By address: what people have told a node with `revise`, and signals not yet used.
        self.comments: dict[str, tuple[str, ...]] = {}
        self.signals: dict[str, str] = {}

        self.budget = Budget(created.graph.limits)
        self.claims = Claims()
        self.effects = Effects()
        self.grants = Grants()
        self.large_outputs = LargeOutputs(folder)
        self.providers = Providers()
        self.tree = Tree()

        # Indexes, so that a step costs the same in a graph of any size. `agenda` holds the
        # instances to look at again, because a need or a child of theirs has ended.
        self.agenda: deque[Instance] = deque()
        self.queue: ReadyQueue[Instance] = ReadyQueue()
        self.deadlines: list[tuple[float, str]] = []
        self.counts: Counter[Status] = Counter()
        self.waiting: dict[str, Instance] = {}
        # The `wait` nodes whose command is ready or running. They take no slot.
        self.polling: set[Instance] = set()
        # Addresses whose view has changed since the journal last stored it.
        self.dirty: dict[str, None] = {}

    @property
    def limits(self) -> Limits:
        return self.budget.limits

    @property
    def paused(self) -> bool:
        return self.steps_left is not None

    @property
    def jobs(self) -> int:
        return self.options.jobs or self.root.plan.graph.jobs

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
        # An amendment may have removed the parent of an instance that is still being stopped.
        while instance.parent is not None and instance.parent in self.nodes:
            instance = self.nodes[instance.parent]
            yield instance

    def agent(self, instance: Instance) -> Agent | None:
        """The agent of an instance's present attempt."""
        agent = self.own_agent(instance)
        if agent and instance.fallback in self.config.agents:
            return self.config.stand_in(agent, str(instance.fallback))
        return agent

    def own_agent(self, instance: Instance) -> Agent | None:
        """The same, if no `fallback` stands in for it."""
        node = instance.node
        return self.config.resolve(node.at_try(instance.tries)) if node.uses_model else None

    def comments_on(self, instance: Instance) -> tuple[str, ...]:
        """What people have told this instance, or a map or `best_of` that holds it."""
        holders = (*reversed(list(self.around(instance))), instance) if self.comments else ()
        return tuple(text for one in holders for text in self.comments.get(one.address, ()))

    def is_turn(self, instance: Instance) -> bool:
        agent = self.agent(instance)
        return agent.backend == "host" if agent else instance.node.kind == "turn"

    def is_proof(self, instance: Instance) -> bool:
        verifies = instance.node.id in instance.frame.plan.verifiers
        return verifies or instance.step.criterion or instance.role == "recheck"

    def proves(self, instance: Instance) -> bool:
        """Whether it is a proof, or a node of an inner graph that is one."""
        if instance.role in ("repair", "pick"):
            return False
        return self.is_proof(instance) or any(map(self.is_proof, self.around(instance)))

    def proofs_before(self, instance: Instance) -> Iterator[Instance]:
        """The `verify` nodes that it comes after, in its own graph and in those around that."""
        for holder in (instance, *self.around(instance)):
            for name, later in holder.frame.plan.verifiers.items() if holder.role == "node" else ():
                if holder.step in later:
                    yield self.nodes[holder.frame.prefix + name]

    def repeated_proofs(self, instance: Instance) -> list[Instance]:
        """Those of `proofs_before` that were run again, and have not passed."""
        before = self.proofs_before(instance)
        return [one for one in before if one.repeats_proof and one.status != "passed"]

    def is_reproof(self, instance: Instance) -> bool:
        """Whether it is a proof or check that is running again, or a part of one."""
        return not self.tree.reproving.isdisjoint((instance, *self.around(instance)))

    def waits_for_proof(self, instance: Instance) -> bool:
        return bool(self.tree.reproving) and not self.is_reproof(instance)

    def is_halted(self, instance: Instance) -> bool:
        """Whether it may start nothing more.

        The run has halted, a repeated proof before it has failed, or another candidate has won.
        """
        if instance.role == "candidate" and any(one.winner for one in self.around(instance)):
            return True
        unproven = any(one.status in ENDED for one in self.repeated_proofs(instance))
        return (self.halt is not None or unproven) and not instance.cleanup
