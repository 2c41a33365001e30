"""A graph's goal, order and gates, for the first lines that a run prints."""

from typing import NamedTuple

from piton.graph.plan import Plan


class Outline(NamedTuple):
    goal: str
    size: int
    # Waves only display a graph: a node starts as soon as its own needs have ended.
    waves: list[list[str]]
    # Where it stops for a judge or a person.
    gates: list[str]


def outline(plan: Plan, only: tuple[str, ...] = ()) -> Outline:
    """With `only`, the outline of those nodes and what they need."""
    wanted = {step for name in only for step in plan.leading_to(name)}
    steps = {name: step for name, step in plan.steps.items() if not only or step in wanted}
    waves: dict[int, list[str]] = {}
    gates = []
    for name, step in steps.items():
        node = step.node
        waves.setdefault(step.wave, []).append(name)
        if node.kind == "gate":
            gates.append(f"{name} (review)")
        elif node.kind == "ask":
            gates.append(f"{name} (question)")
        elif node.kind == "approve" or node.risky:
            gates.append(f"{name} (approval)")
        elif name == plan.graph.verify:
            gates.append(f"{name} (verify)")
        if step.inner:
            gates += [f"{name}/{gate}" for gate in outline(step.inner).gates]
    return Outline(plan.graph.goal, len(steps), [waves[n] for n in sorted(waves)], gates)
