"""A graph made ready to schedule: edges both ways, loop bodies, and the order of work.

A *step* is a node with its edges. Besides its needs it has *waits*, which are implicit edges: a
node that needs part of a loop waits until the loop is over, and a criterion waits for the last
nodes. A step is skipped if one that it waits for fails, but not if that one's `if` was false.
A *sender* is a node with a `back`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from piton.graph.model import Back, Graph, Node
from piton.graph.render import outputs_read

T = TypeVar("T")


class WaitCycle(Exception):
    """A deadlock: each of two or more loops holds a node that waits for another to end."""

    def __init__(self, path: list[str]) -> None:
        super().__init__(" -> ".join(path))
        self.path = path


class Loop(Struct, frozen=True):
    back: Back
    body: set[Step]


class Step:
    __slots__ = (
        "ahead",
        "criterion",
        "dependents",
        "index",
        "inner",
        "loops",
        "needs",
        "node",
        "waiters",
        "waits",
        "wave",
    )

    def __init__(self, node: Node, index: int) -> None:
        self.node = node
        self.index = index
        self.needs: list[Step] = []
        self.dependents: list[Step] = []
        self.waits: list[Step] = []
        self.waiters: list[Step] = []
        self.loops: list[Loop] = []
        self.inner = Plan(with_outer_variables(node.inner, node)) if node.inner else None
        self.criterion = False
        # The lengths of the longest path before this step (`wave`) and after it (`ahead`).
        self.wave = 0
        self.ahead = 0

    def __hash__(self) -> int:
        # Sets of steps then iterate in the same order in every process.
        return self.index


class Plan:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._leading_to: dict[str, set[Step]] = {}
        self.steps = {
            n.id: Step(_with_graph_settings(n, graph), i) for i, n in enumerate(graph.nodes)
        }
        for step in self.steps.values():
            for name in dict.fromkeys(step.node.needs):
                step.needs.append(self.steps[name])
                self.steps[name].dependents.append(step)
        self._measure()
        senders = [step for step in self.steps.values() if step.node.back]
        if senders:
            self._add_loops(senders)
        if graph.criteria:
            self._add_criteria()
        if senders or graph.criteria:
            self._measure()

    @cached_property
    def outputs_read(self) -> set[str]:
        return outputs_read(self.graph)

    @cached_property
    def planned_by(self) -> dict[str, list[Step]]:
        """The id of each planner -> the steps with `graph: {from: ID}`."""
        found: dict[str, list[Step]] = {}
        for step in self.steps.values():
            if step.node.plan_from:
                found.setdefault(step.node.plan_from, []).append(step)
        return found

    @cached_property
    def verifiers(self) -> dict[str, set[Step]]:
        """The id of the `verify` node -> the steps after it.

        A join does no work, so for a `verify` that is one, these are its needs that can run again.
        """
        found = [self.steps[self.graph.verify]] if self.graph.verify else []
        if found and found[0].node.kind == "join":
            needs = reach(found, lambda step: step.needs if _passes_through(step) else ())
            found = [step for step in self.steps.values() if step in needs and _is_check(step)]
        return {step.node.id: reach(followers(step), followers) for step in found}

    def leading_to(self, name: str) -> set[Step]:
        """A step and all that must end before it starts. Empty if there is no such step."""
        if name not in self._leading_to:
            last = [self.steps[name]] if name in self.steps else []
            self._leading_to[name] = reach(last, lambda step: step.needs + step.waits)
        return self._leading_to[name]

    def _measure(self) -> None:
        behind = {step: len(step.needs) + len(step.waits) for step in self.steps.values()}
        order = [step for step, count in behind.items() if not count]
        for step in order:
            for later in followers(step):
                later.wave = max(later.wave, step.wave + 1)
                behind[later] -= 1
                if not behind[later]:
                    order.append(later)
        if len(order) < len(behind):
            raise WaitCycle(_cycle(step for step, count in behind.items() if count))
        for step in reversed(order):
            step.ahead = max((later.ahead + 1 for later in followers(step)), default=0)

    def _add_loops(self, senders: list[Step]) -> None:
        around: dict[Step, list[tuple[Step, Loop]]] = {}
        for sender in senders:
            for back in sender.node.back:
                loop = Loop(back, between([self.steps[to] for to in back.targets], [sender]))
                sender.loops.append(loop)
                for member in loop.body:
                    around.setdefault(member, []).append((sender, loop))
        edges = {
            (later, sender): None
            for first in senders
            for loop in first.loops
            for member in loop.body
            for later in member.dependents
            if later not in loop.body
            for sender in _senders_that_rerun(first, later, around)
            if not descends(later, sender)
        }
        for later, sender in edges:
            # Routes exclude each other, so two that lead back need not wait for each other.
            if not (sender.node.routes and sender in reach([later], followers)):
                _add_wait(later, sender)

    def _add_criteria(self) -> None:
        last = [step for step in self.steps.values() if not step.dependents]
        for number, criterion in enumerate(self.graph.criteria, 1):
            name, shell = f"criteria[{number}]", criterion.shell
            node = Node(name, "run", criterion.check, shell=shell, title=criterion.claim)
            step = self.steps[node.id] = Step(
                _with_graph_settings(node, self.graph), len(self.steps)
            )
            step.criterion = True
            for earlier in last:
                _add_wait(step, earlier)


def followers(step: Step) -> list[Step]:
    return step.dependents + step.waiters if step.waiters else step.dependents


def reach(starts: Iterable[T], edges: Callable[[T], Iterable[T]]) -> set[T]:
    """`starts` and every step that `edges` leads to from them."""
    found = set(starts)
    stack = list(found)
    while stack:
        for step in edges(stack.pop()):
            if step not in found:
                found.add(step)
                stack.append(step)
    return found


def between(firsts: list[Step], lasts: list[Step]) -> set[Step]:
    """Every step on a path of needs from one of `firsts` to one of `lasts`."""
    floor = min(step.wave for step in firsts)
    behind = reach(lasts, lambda step: (n for n in step.needs if n.wave >= floor))
    starts = (step for step in firsts if step in behind)
    return reach(starts, lambda step: (d for d in step.dependents if d in behind))


def descends(later: Step, earlier: Step) -> bool:
    return earlier in later.needs or bool(between([earlier], [later]))


def _senders_that_rerun(
    first: Step, later: Step, around: dict[Step, list[tuple[Step, Loop]]]
) -> set[Step]:
    """`first`, and the senders of the outer loops that can rerun it without rerunning `later`."""
    return reach([first], lambda at: (s for s, loop in around[at] if later not in loop.body))


def _add_wait(later: Step, earlier: Step) -> None:
    later.waits.append(earlier)
    earlier.waiters.append(later)


def _cycle(stuck: Iterable[Step]) -> list[str]:
    edges = {step.node.id: [s.node.id for s in step.needs + step.waits] for step in stuck}
    try:
        TopologicalSorter(edges).prepare()
    except CycleError as error:
        return list(error.args[1])
    raise AssertionError("steps that cannot be ordered hold a cycle")


def _passes_through(step: Step) -> bool:
    return step.node.kind == "join" or step.node.join == "always"


def _is_check(step: Step) -> bool:
    """Whether a step does work that must pass, and that can be repeated."""
    node = step.node
    works = node.traits.runs_code or node.uses_model or step.inner is not None
    return works and not (node.optional or _passes_through(step)) and _can_repeat(step)


def _can_repeat(step: Step) -> bool:
    node = step.node
    inside = step.inner.steps.values() if step.inner else ()
    changes = node.scope or node.shared or node.once or node.plan_from
    return not changes and all(map(_can_repeat, inside))


def _with_graph_settings(node: Node, graph: Graph) -> Node:
    """The node with its default tier and the graph's variables filled in."""
    if node.tier is None and (node.kind == "gate" or (node.uses_model and node.id == graph.verify)):
        node = replace(node, tier="high")
    if (graph.env or graph.inherit_env or graph.secrets) and node.accepts("env"):
        node = replace(
            node,
            env=graph.env | node.env,
            inherit_env=graph.inherit_env + node.inherit_env,
            secrets=graph.secrets + node.secrets,
        )
    return node


def with_outer_variables(inner: Graph, node: Node) -> Graph:
    # `env` is left out: its templates belong to the outer graph, so it is rendered first.
    return replace(
        inner,
        inherit_env=node.inherit_env + inner.inherit_env,
        secrets=node.secrets + inner.secrets,
    )
