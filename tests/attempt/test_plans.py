"""`graph: {from: NODE}`: an agent's answer becomes the inner graph, within its node's bounds."""

import pytest
from support.scripted_agent import prompts, script

from piton.execution.attempt.answers import BadAnswer
from piton.execution.attempt.plans import read_plan
from piton.execution.order import Planning
from piton.graph.model import Node

HOLDER = Node("work", "graph", writes=("src/**", "notes.md"), plan_from="plan")
GRAPH = """
    version: 2
    nodes:
      plan: {agent: Split the work, attempts: 2}
      work: {needs: [plan], graph: {from: plan}, writes: [src/**]}
"""
GOOD = "nodes:\n  a: {run: mkdir -p src; echo a > src/a; test -e go.log, writes: [src/a]}"


def read(text):
    return read_plan(Planning((HOLDER,), ("known",)), text)


@pytest.mark.parametrize(
    ("plan", "reason"),
    [
        ("nodes: {a: {run: x, writes: [docs/**]}}", "outside the plan's scope"),
        ("nodes: {a: {run: x, writes: ['**']}}", "outside the plan's scope"),
        ("nodes: {a: {run: x, writes: [src/../docs]}}", "outside the workspace"),
        ("nodes: {a: x}", "outside the plan's scope"),
        ("nodes: {a: {agent: x, shared: true}}", "outside the plan's scope"),
        ("nodes: {a: {agent: x, produces: [.env]}}", "outside the plan's scope"),
        ("nodes: {a: {wait: {check: x}}}", "outside the plan's scope"),
        ("nodes: {a: {run: x, writes: ['${{ item }}'], for_each: [docs]}}", "outside the plan's"),
        ("nodes: {a: {graph: {nodes: {b: x}}}}", "outside the plan's scope"),
        ("nodes: {a: {run: x, access: read, repair: y}}", "not be held to a scope"),
        ("nodes: {a: {run: x, access: external}}", "has `access: external`"),
        (
            "nodes: {ok: {approve: x, covers: [a]}, a: {needs: [ok], run: x, access: external}}",
            "external",
        ),
        ("nodes: {a: {agent: x, secrets: [KEY]}}", "lacks: KEY"),
        ("nodes: {a: {agent: x, cwd: ..}}", "inside the workspace"),
        ("nodes: {a: {agent: {file: /etc/hostname}}}", "cannot name files"),
        ("nodes: {a: {graph: development-lite}}", "cannot name files"),
        ("nodes: {a: {agent: x, use: other}}", "not configured"),
        ("limits: {cost_usd: 1000}\nnodes: {a: {agent: x}}", "`limits` is set for the whole run"),
        ("sandbox: false\nnodes: {a: {agent: x}}", "`sandbox` is set for the whole run"),
        ("nodes: {a: {agent: x, needs: [b]}}", 'needs "b"'),
        ("I could not think of one.", "not a plan"),
    ],
)
def test_a_plan_that_asks_for_too_much_is_refused_with_the_reason(plan, reason):
    with pytest.raises(BadAnswer) as refusal:
        read(plan)
    assert reason in str(refusal.value)


def test_a_plan_may_stand_in_prose_and_runs_in_bash():
    text = "Here:\r\n```yaml\r\nnodes: {a: {run: x, writes: [src/a/*.py, notes.md]}}\r\n```\r\nOK?"
    assert read(text).nodes[0].shell == "bash -eo pipefail"


def test_a_refused_plan_goes_back_and_a_sealed_one_is_approved_and_made_once(project):
    project.git("init", "-q")
    project.write(".gitignore", "*.log\n")
    script(project, plan=["nodes: {a: {run: x, writes: [docs/**]}}"] * 2 + [GOOD])
    project.graph(GRAPH)
    said = project.run(code=3).text
    assert "echo a > src/a" in said and "echo a > src/a" in project.piton("next").text
    asked = prompts(project, "plan")
    assert "within src/**" in asked[0] and "outside the plan's scope" in asked[-1]
    project.piton("approve", "last", "work", "--resume", code=1)
    project.touch("go.log")
    project.piton("retry")
    assert project.lines("src/a") == ["a"] and prompts(project, "plan") == asked
    assert "work/a" in project.piton("report").text


def test_a_command_may_plan_and_allow_skips_the_question(project):
    project.write("plan.yaml", "nodes: {a: {run: echo planned, access: read}}")
    project.graph("nodes: {plan: cat plan.yaml, work: {needs: [plan], graph: {from: plan}}}")
    project.write("stubs.yaml", "{}")
    assert "COMPLETE" in project.run("--dry-run", "--stub", "stubs.yaml").text
    project.run("--allow", "work")
    assert project.status()["nodes"]["work/a"]["output"] == "planned"
