"""A run's events, replayed into the flat record from which exports are written."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from piton.control.run import Run
from piton.control.views.run_reader import handle_of
from piton.folder import RunFolder
from piton.graph.model import Graph, Node
from piton.graph.results import Result
from piton.kernel import events as ev
from piton.kernel.apply import apply, begin
from piton.kernel.state import ENDED, Instance, State


class Take(NamedTuple):
    """One instance of a node. A loop, a repair or a retry makes the next take of its address."""

    address: str
    number: int
    node: Node
    role: Literal["node", "item", "repair", "container", "proof"]
    status: str
    # Whether a later take, or an amendment, has replaced it.
    retired: bool
    # The address and number of each take that it follows.
    after: tuple[tuple[str, int], ...]
    # How many attempts have started.
    attempts: int
    result: Result | None = None
    # Why it waits, or the class of its failure.
    reason: str = ""
    # Whether a failure counts against the run, or is the cause of a skip.
    failing: bool = False


class Change(NamedTuple):
    """Something that happened. `at` is in seconds since the epoch."""

    at: float
    what: Literal[
        "resumed", "started", "passed", "failed", "sent", "cancelled", "amended", "settled"
    ]
    # The node that it happened to; or those that an amendment changed or a resume kept.
    nodes: tuple[str, ...] = ()
    # A failure, a message or a reason.
    text: str = ""
    result: Result | None = None
    state: str = ""


class RunRecord(NamedTuple):
    run: str
    # The format that the run's graph was written in.
    format: str
    graph: Graph
    created_at: float
    state: str
    reason: str | None
    takes: tuple[Take, ...]
    changes: tuple[Change, ...]


def timestamp(at: float) -> str:
    """A time as JavaScript writes it, such as 2026-01-02T03:04:05.000Z."""
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def evidence_of(result: Result | None) -> list[str]:
    """Short pointers to what Piton observed, with the bulk left in the run's folder."""
    if result is None:
        return []
    found = [
        f"{item.name}: exit {item.exit_code}"
        if item.kind == "check"
        else f"{item.name}: {item.size} bytes, sha256 {item.sha256}"
        for item in result.evidence
    ]
    if result.exit_code is not None:
        found.append(f"exit {result.exit_code}")
    if result.verdict:
        found.append(f"verdict: {result.verdict}")
    if result.changes and result.changes.files:
        found.append(f"changed {len(result.changes.files)} file(s)")
    return found


_WORK = ("work", "open")


def record_of(run: Run) -> RunRecord:
    return replay((entry.event for entry in run.events()), handle_of(run).folder)._replace(
        run=run.id
    )


def replay(events: Iterable[ev.Event], folder: RunFolder) -> RunRecord:
    created, *later = events
    assert isinstance(created, ev.Created)
    replayer = _Replayer(begin(created, str(folder.path)))
    for event in later:
        replayer.follow(event)
    state, settled = replayer.state, replayer.state.settled
    return RunRecord(
        created.run,
        created.format,
        state.root.plan.graph,
        created.at,
        settled.state if settled else "RUNNING",
        settled.reason if settled else None,
        tuple(map(replayer.take, [*state.history, *state.nodes.values()])),
        tuple(replayer.changes),
    )


class _Replayer:
    def __init__(self, state: State) -> None:
        self.state = state
        self.changes: list[Change] = []
        # What each instance followed, noted at the time: a later round has the same addresses.
        self.after: dict[Instance, list[Instance]] = {}
        # What an instance was made to answer: the one that sent work back, or the repair.
        self.answers: dict[Instance, list[Instance]] = {}
        self.attempts: Counter[Instance] = Counter()
        # Those whose latest attempt has been recorded as a failure.
        self.failed: set[Instance] = set()
        self.amended: tuple[str, ...] = ()
        self.begun = False

    def follow(self, event: ev.Event) -> None:
        state = self.state
        if isinstance(event, ev.Finished):
            self._finished(state.launches[event.launch].instance, event)
        elif isinstance(event, ev.NodeEvent):
            self._on_node(state.nodes[event.node], event)
        elif isinstance(event, ev.Retired) and event.sender and event.target:
            causes = state.inside(event.sender) if event.why == "repair" else []
            causes = causes or [state.nodes[event.sender]]
            apply(state, event)
            self.answers[state.nodes[event.target]] = causes
            return
        else:
            self._on_run(event)
        apply(state, event)

    def take(self, instance: Instance) -> Take:
        role: Any = instance.role
        if instance.is_container:
            role = "container"
        elif role == "node" and self.state.is_proof(instance):
            role = "proof"
        after = self.after.get(instance)
        if after is None:
            after = [] if instance.retired else self._before(instance)
        waits, failure = instance.request, instance.failure
        owners = () if instance.retired else self.state.around(instance)
        tolerated = any(owner.status in ENDED and not owner.failing for owner in owners)
        return Take(
            instance.address,
            instance.take,
            instance.node,
            role,
            instance.status,
            instance.retired,
            tuple(dict.fromkeys((earlier.address, earlier.take) for earlier in after)),
            self.attempts[instance],
            instance.result,
            waits.reason if waits else failure.kind if failure else "",
            (instance.failing or instance.tainted) and not tolerated,
        )

    def _before(self, instance: Instance) -> list[Instance]:
        state, step = self.state, instance.step
        owner = state.nodes[instance.parent] if instance.parent else None
        if owner and instance.role == "repair":
            return [owner]
        earlier = step.needs + step.waits if instance.role == "node" else []
        found = [state.at(instance.frame, one) for one in earlier]
        if owner and not found:
            # A map or inner graph is recorded after its children, so they follow its needs.
            found = [one for one in self._before(owner) if one is not instance]
        return found + self.answers.get(instance, [])

    def _on_node(self, instance: Instance, event: ev.NodeEvent) -> None:
        if instance not in self.after:
            self.after[instance] = self._before(instance)
        match event:
            case ev.Started() if event.task in _WORK:
                self.begun = True
                self.attempts[instance] = event.attempt
                self.failed.discard(instance)
                self._note(event, "started")
            case ev.Sent():
                self._note(event, "sent", event.text)
            case ev.Ended():
                self._ended(instance, event)

    def _finished(self, instance: Instance, event: ev.Finished) -> None:
        failure = event.result.failure
        if failure and event.task != "reconcile" and failure.kind not in ("quota", "conflict"):
            self.failed.add(instance)
            self._note(event, "failed", failure.message)

    def _ended(self, instance: Instance, event: ev.Ended) -> None:
        if instance.is_container:
            self.after[instance] += self.state.inside(instance.address)
        if event.status == "passed":
            result = event.result or instance.result
            self.changes.append(Change(event.at, "passed", (event.node,), result=result))
        elif event.status == "cancelled":
            self._note(event, "cancelled")
        elif event.failure and instance not in self.failed:
            self._note(event, "failed", event.failure.message)

    def _on_run(self, event: ev.Event) -> None:
        nodes, at = self.state.nodes, event.at
        match event:
            case ev.Resumed() if self.begun:
                kept = tuple(name for name, node in nodes.items() if node.status == "passed")
                self.changes.append(Change(at, "resumed", kept))
            case ev.Retired() if event.why == "amend":
                self.amended = event.nodes
            case ev.Amended():
                before = {node.id: node for node in self.state.root.plan.graph.nodes}
                edited = [node.id for node in event.graph.nodes if before.get(node.id) != node]
                changed = tuple(dict.fromkeys([*edited, *self.amended]))
                reason = event.by.reason or "the graph was edited"
                self.changes.append(Change(at, "amended", changed, reason))
                self.amended = ()
            case ev.Settled():
                text = ": ".join(filter(None, (event.reason, event.detail)))
                self.changes.append(Change(at, "settled", text=text, state=event.state))

    def _note(self, event: ev.NodeEvent, what: Any, text: str = "") -> None:
        self.changes.append(Change(event.at, what, (event.node,), text))
