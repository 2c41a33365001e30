"""The least and the most times that a graph can call an agent, by tier.

The least is for a run that completes with every first attempt passing, and every node that can be
skipped, skipped. The most has every attempt, repair and round used. What a person adds with
`retry` or `revise` is not counted.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from piton.graph.expressions import ExpressionError, reads, template_reads
from piton.graph.model import Node
from piton.graph.plan import Plan, Step
from piton.graph.render import items_of, node_sites

NO_TIER = "default"
# How often the gate that picks among candidates may try.
PICK_ATTEMPTS = 2


class Calls(NamedTuple):
    """Those of one node, with its items, candidates and repair."""

    path: str
    least: Counter[str]
    # Each tier's own worst case. With a list of tiers, they may not all happen in one run.
    most: Counter[str]
    # The maps whose items are known only once the run reaches them. `most` is for one item.
    per_item_of: tuple[str, ...] = ()
    # An agent plans its inner graph, so nothing is known of its calls.
    planned: bool = False


class _Place(NamedTuple):
    """Where a graph stands in the run."""

    path: str = ""
    # How many copies of it the maps around it make.
    least: int = 1
    most: int = 1
    # How many times each copy may be entered, because of the loops around it.
    entries: int = 1
    per_item_of: tuple[str, ...] = ()


def agent_calls(plan: Plan, inputs: dict[str, Any], only: tuple[str, ...] = ()) -> list[Calls]:
    wanted = {step for name in only for step in plan.leading_to(name)}
    return list(_in_graph(plan, wanted or set(plan.steps.values()), {"inputs": inputs}, _Place()))


def _in_graph(
    plan: Plan, wanted: set[Step], names: dict[str, Any], outer: _Place
) -> Iterator[Calls]:
    rounds, certain = _rounds(plan, outer.entries), _certain(plan)
    for step in filter(wanted.__contains__, plan.steps.values()):
        node, path = step.node, outer.path + step.node.id
        items = _item_count(node, names)
        place = _Place(
            f"{path}/",
            outer.least * (items or 0) * (step in certain),
            outer.most * (1 if items is None else items),
            rounds[step],
            outer.per_item_of + (path,) * (items is None),
        )
        if step.inner:
            yield from _in_graph(step.inner, set(step.inner.steps.values()), {}, place)
        elif node.plan_from:
            yield Calls(path, Counter(), Counter(), planned=True)
        elif node.needs_agent or node.pick.how == "gate":
            # Items, candidates and inner nodes start a list of tiers again when they are replaced.
            has_children = node.best_of or node.for_each is not None
            fresh_starts = place.entries if has_children else outer.entries
            least, most = _least(node), _most(node, place.entries, fresh_starts)
            yield Calls(
                path, _times(least, place.least), _times(most, place.most), place.per_item_of
            )


def _rounds(plan: Plan, entries: int) -> dict[Step, int]:
    """The most times that each step may run."""
    rounds = dict.fromkeys(plan.steps.values(), entries)
    loops = [loop for step in plan.steps.values() for loop in step.loops]
    sent_back: list[tuple[set[Step], int]] = []
    for loop in sorted(loops, key=lambda loop: -len(loop.body)):
        count = loop.back.max
        if loop.back.per_round:
            count *= entries + sum(times for body, times in sent_back if loop.body < body)
        sent_back.append((loop.body, count))
        for step in loop.body:
            rounds[step] += count
    return rounds


def _certain(plan: Plan) -> set[Step]:
    """The steps that no condition can skip."""
    certain: set[Step] = set()
    for step in sorted(plan.steps.values(), key=lambda step: step.wave):
        node, met = step.node, [need in certain for need in step.needs]
        reached = all(met) if node.join == "all" else any(met) or not met
        if reached and node.condition is None and not node.on:
            certain.add(step)
    return certain


def _item_count(node: Node, names: dict[str, Any]) -> int | None:
    """None if a map's items depend on more than `names`."""
    if node.for_each is None:
        return 1
    for site in node_sites(node):
        if site.where[-1] == "for_each":
            read = (template_reads if site.is_template else reads)(site.text)
            if any(path[0] not in names for path in read):
                return None
    try:
        return len(items_of(node, names))
    except ExpressionError:
        return None


def _least(node: Node) -> Counter[str]:
    if node.cache or not node.uses_model:
        return Counter()
    # With `pick: first`, one candidate may pass before the others have started.
    workers = node.candidates()[: 1 if node.pick.how == "first" else None]
    return Counter(_tier(worker, 0) for worker in workers)


def _most(node: Node, rounds: int, fresh_starts: int) -> Counter[str]:
    most: Counter[str] = Counter()
    repair = node.repair
    repairs = repair.max * (rounds if repair.per_round else 1) if repair else 0
    tries = (rounds + repairs) * node.attempts
    for worker in node.candidates():
        # The last of a list of tiers repeats.
        listed = min(worker.listed_tries, tries)
        tiers = Counter(_tier(worker, n) for n in range(listed))
        tiers[_tier(worker, listed)] += tries - listed
        for tier, count in (+tiers).items():
            most[tier] += min(count * fresh_starts, tries) if node.uses_model else 0
        if repair and repair.kind == "agent":
            # A repair has the tier of the last attempt before it.
            lasts = range(min(node.attempts, listed) - 1, listed)
            most.update(dict.fromkeys((_tier(worker, n) for n in lasts), repairs))
    if node.pick.how == "gate":
        most["high"] += rounds * PICK_ATTEMPTS
    return most


def _tier(node: Node, number: int) -> str:
    return str(node.at_try(number).tier or NO_TIER)


def _times(calls: Counter[str], factor: int) -> Counter[str]:
    return +Counter({tier: count * factor for tier, count in calls.items()})
