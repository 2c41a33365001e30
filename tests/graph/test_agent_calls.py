"""The least and most agent calls, held against what the kernel really orders."""

import random
from collections import Counter

import pytest

from piton.control import graph_source
from piton.graph.agent_calls import agent_calls
from piton.graph.config import Agent, Config
from piton.graph.plan import Plan
from piton.graph.results import Result, failed
from piton.kernel import commands as cmd
from piton.kernel.apply import begin
from piton.kernel.decide import decide
from piton.kernel.events import Created

LOOPS = """
    fix: {agent: x, attempts: 2, tier: [low, low, medium]}
    test: {needs: [fix], run: x, back: {to: fix, max: 2}}
    review: {needs: [test], gate: x, back: {to: fix, max: 1}}
"""
# A graph's nodes, its version, and its least and most calls by tier.
CASES = {
    "nested loops": (LOOPS, 2, {"low": (1, 2), "medium": (0, 10), "high": (1, 2)}),
    "nested loops that share one max": (
        LOOPS,
        1,
        {"low": (1, 2), "medium": (0, 6), "high": (1, 2)},
    ),
    "repairs and conditions": (
        """
    build: {run: x, attempts: 2, repair: {agent: x, max: 3}}
    docs: {needs: [build], if: inputs.docs, agent: x, tier: low}
    check: {needs: [docs], gate: x}
    """,
        2,
        {"default": (0, 3), "low": (0, 1), "high": (0, 1)},
    ),
    "candidates in a map": (
        """
    tune:
      for_each: inputs.parts
      agent: x
      writes: [src/**]
      best_of: [{tier: low}, {tier: medium}]
      attempts: 2
      pick: {gate: x}
    """,
        2,
        {"low": (3, 6), "medium": (3, 6), "high": (0, 6)},
    ),
    "an inner graph in a loop": (
        """
    part:
      graph:
        version: 2
        nodes:
          write: {agent: x, tier: [low, medium]}
          test: {needs: [write], run: x, back: {to: write, max: 1}}
    review: {needs: [part], gate: x, back: {to: part, max: 2}}
    """,
        2,
        {"low": (1, 3), "medium": (0, 6), "high": (1, 3)},
    ),
}
INPUTS = {"parts": ["a", "b", "c"], "docs": False}


def simulated(graph, luck):
    """The calls of one run in which each launch passes with this chance, and whether it passed."""
    config = Config("stub", agents={"stub": Agent("stub")})
    state = begin(Created("run", "", graph, config, "", inputs=INPUTS), "")
    calls, results = Counter(), []
    while not state.settled:
        decide(state, cmd.Tick(tuple(results)), 0.0)
        results = []
        for number, launch in state.launches.items():
            one, passes = launch.instance, random.random() < luck
            if one.node.uses_model:
                calls[one.node.at_try(one.tries).tier or "default"] += 1
            result = Result("passed", verdict=next(iter(one.node.routes), None))
            if one.node.kind == "gate":
                result = Result("passed", verdict="accept" if passes else "revise")
            elif not passes:
                result = failed("exit", str(random.random()))
            results.append((number, result))
    return calls, state.settled.state == "COMPLETE"


@pytest.mark.parametrize(("nodes", "version", "expected"), CASES.values(), ids=CASES)
def test_every_run_is_between_the_least_and_the_most(tmp_path, nodes, version, expected):
    inputs = "inputs: {parts: {type: list}, docs: {type: boolean}}"
    (tmp_path / "g.yaml").write_text(f"version: {version}\n{inputs}\nnodes:{nodes}")
    graph = graph_source.read(tmp_path / "g.yaml", tmp_path, "host").graph
    counted = agent_calls(Plan(graph), INPUTS)
    least = sum((one.least for one in counted), Counter())
    most = sum((one.most for one in counted), Counter())
    assert {tier: (least[tier], most[tier]) for tier in most} == expected
    random.seed(0)
    for luck in (1, 0, *[0.5] * 60):
        calls, complete = simulated(graph, luck)
        assert calls <= most and (least <= calls or not complete)
