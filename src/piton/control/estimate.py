"""What `--dry-run` expects a run to take: agent calls from the graph, the rest from past runs."""

from collections import Counter
from itertools import islice
from statistics import median
from typing import Any, get_args

from piton.control.stats import grouped, past_runs
from piton.control.store.handles import ProjectHandle
from piton.graph.agent_calls import NO_TIER, agent_calls
from piton.graph.model import Frozen, Tier
from piton.graph.plan import Plan

RUNS_READ = 10


class Range(Frozen, frozen=True, omit_defaults=False):
    least: int
    # None if it depends on a map's items or on a planned graph.
    most: int | None


class Estimate(Frozen, frozen=True, omit_defaults=False):
    # By tier.
    calls: dict[str, Range]
    # A map whose items are not known yet -> the most calls for each item, by tier.
    per_item: dict[str, dict[str, int]]
    # The nodes whose inner graph an agent plans.
    planned: list[str]
    # How many past runs of the graph were read.
    runs: int
    # The median running time of those that are complete. None if none is.
    seconds: float | None
    # The sum of each agent node's mean cost in a run. None if no node has one.
    cost_usd: float | None
    # The agent nodes that this leaves out: they have never run, or their agents gave no cost.
    no_history: list[str]
    no_cost: list[str]


def estimate(
    project: ProjectHandle, plan: Plan, inputs: dict[str, Any], only: tuple[str, ...]
) -> Estimate:
    nodes = [one for one in agent_calls(plan, inputs, only) if one.most or one.planned]
    planned = [one.path for one in nodes if one.planned]
    per_item: dict[str, Counter[str]] = {}
    for one in nodes:
        if one.per_item_of:
            per_item.setdefault(one.per_item_of[-1], Counter()).update(one.most)
    unbounded = {tier for calls in per_item.values() for tier in calls}
    calls = {
        tier: Range(
            sum(one.least[tier] for one in nodes), None if planned or tier in unbounded else most
        )
        for tier in (NO_TIER, *get_args(Tier))
        if (most := sum(one.most[tier] for one in nodes))
    }

    runs = list(islice(past_runs(project, plan.graph.name), RUNS_READ))
    alike = (run.summary for run in runs if set(run.summary.only) == set(only))
    times = [run.seconds for run in alike if run.state == "COMPLETE"]
    paths = {one.path for one in nodes}
    worked = (one for run in runs for one in run.attempts if one.agent)
    history = grouped(worked, lambda one: _owner(one.path, paths))
    costs = {}
    for path, attempts in history.items():
        if known := [one.usage.cost_usd for one in attempts if one.usage.cost_usd is not None]:
            attempts_a_run = len(attempts) / len({one.run for one in attempts})
            costs[path] = sum(known) / len(known) * attempts_a_run
    return Estimate(
        calls,
        {path: dict(most) for path, most in per_item.items()},
        planned,
        len(runs),
        median(times) if times else None,
        sum(costs.values()) if costs else None,
        [one.path for one in nodes if one.path not in history],
        [path for path in history if path not in costs],
    )


def _owner(path: str, paths: set[str]) -> str | None:
    """The one of `paths` that a node belongs to, as `fix/repair` belongs to `fix`."""
    while path and path not in paths:
        path = path.rpartition("/")[0]
    return path or None
