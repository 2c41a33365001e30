"""Changing a run without starting over."""

import json

import pytest
from support.project import alive, hold, until

CHAIN = """
    nodes:
      a: echo a >> trace.txt
      b: {needs: [a], run: echo b >> trace.txt}
      c: {needs: [b], run: echo c >> trace.txt}
      side: {needs: [a], run: echo side >> trace.txt}
"""
HELD = f"""
    nodes:
      a: echo $$ >> trace.txt; {hold("go")}
      b: {{needs: [a], run: touch b}}
      clean: {{needs: [b], join: always, run: touch cleaned}}
"""


def head(project):
    return project.json("audit")["head"]


def held(project, *flags, graph=HELD):
    project.graph(graph)
    runner = project.start("run", "graph.yaml", *flags)
    until(project.lines)
    return runner


def test_an_amendment_reruns_a_corrected_node_and_its_descendants_only(project):
    project.graph(CHAIN)
    project.run()
    project.graph(CHAIN.replace("echo b", "echo B").replace("side: {", "side: {title: New, "))
    before = head(project)
    effect = project.json("amend", "graph.yaml", "--dry-run")
    assert effect["rerun"] == {"b": "run changed", "c": 'it needs "b"'}
    assert effect["kept"] == ["a", "side"] and head(project) == before
    project.piton("amend", "graph.yaml", "--expect-revision", "1", "--resume")
    assert project.lines()[4:] == ["B", "c"] and project.status()["revision"] == 2
    project.graph(CHAIN)
    assert (
        "revision 2" in project.piton("amend", "graph.yaml", "--expect-revision=1", code=2).stderr
    )


def test_an_amendment_adds_and_drops_nodes_and_changes_inputs(project):
    project.graph(
        "inputs: {v: {}}\nnodes:\n  old: echo $INPUT_V >> trace.txt\n  ask: {approve: Go?}"
    )
    project.run("-i", "v=1", code=3)
    project.graph("inputs: {v: {}}\nnodes:\n  old: echo $INPUT_V >> trace.txt\n  new: 'true'")
    project.run("--amend")
    assert project.statuses() == {"old": "passed", "new": "passed"}
    project.run("--amend", "-i", "v=2")
    assert project.lines() == ["1", "2"] and len(project.json("runs")) == 1


def test_a_running_node_is_changed_only_with_restart_and_its_late_result_is_nothing(project):
    graph = f"nodes:\n  a: trap 'exit 0' TERM; echo $$ >> trace.txt; {hold('never')}"
    runner = held(project, graph=graph)
    project.graph("nodes:\n  a: echo second; exit 5")
    before = head(project)
    assert "--restart" in project.piton("amend", "graph.yaml", code=2).stderr
    assert head(project) == before
    project.run("--amend", "--restart", code=None)
    assert runner.wait() == 1
    assert project.status()["nodes"]["a"]["exit_code"] == 5
    assert not alive(int(project.lines()[0]))


def test_an_amendment_can_neither_reset_a_cap_nor_drop_an_approval(project):
    text = "limits: {amends: %d}\nnodes:\n  ship: {%s run: echo shipped >> trace.txt}"
    project.graph(text % (1, "access: external,"))
    project.run(code=3)
    project.graph(text % (9, ""))
    project.run("--amend", code=3)
    project.graph(text % (9, "title: again,"))
    assert "limits.amends" in project.run("--amend", code=2).stderr
    assert not project.lines()


def test_a_person_can_raise_a_spent_budget(project):
    project.graph("    limits: {nodes: 2}" + CHAIN)
    assert "piton limit" in project.run("--jobs", "1", code=4).stdout
    assert project.status()["reason"] == "budget" and len(project.lines()) == 2
    project.piton("limit", "nodes=lots", code=2)
    project.piton("limit", "nodes=4", "time=1h", "--resume")
    assert len(project.lines()) == 4


def test_pause_lets_running_nodes_end_and_step_starts_one(project):
    runner = held(project)
    project.piton("pause", "--reason", "lunch")
    project.touch("go")
    assert runner.wait() == 4
    assert project.status()["reason"] == "paused" and project.statuses()["b"] == "ready"
    project.piton("step", code=4)
    assert project.statuses() == {"a": "passed", "b": "passed", "clean": "ready"}
    project.piton("resume")


def test_resume_lifts_the_pause_of_a_live_runner(project):
    runner = held(project, "--wait")
    project.piton("pause")
    project.touch("go")
    until(lambda: project.status()["reason"] == "paused")
    project.piton("resume")
    assert runner.wait() == 0


@pytest.mark.parametrize("runner_lives", [True, False])
def test_cancel_stops_the_work_and_cleans_up(project, runner_lives):
    runner = held(project)
    if not runner_lives:
        runner.kill()
        runner.wait()
    project.piton("cancel")
    assert runner.wait() == (1 if runner_lives else -9)
    assert project.status()["reason"] == "cancelled"
    assert project.statuses() == {"a": "cancelled", "b": "cancelled", "clean": "passed"}
    assert not alive(int(project.lines()[0]))
    project.touch("go")
    project.piton("retry")


def test_until_from_and_rewind(project):
    project.graph(CHAIN)
    project.run("--until", "nope", code=2)
    assert project.json("runs") == []
    project.run("--until", "b", code=4)
    assert project.lines() == ["a", "b"]
    project.run("--jobs", "1")
    project.run("--from", "b")
    project.piton("rewind", "c", "--resume")
    assert project.lines()[2:] == ["c", "side", "b", "c", "c"]


@pytest.mark.parametrize(
    "words",
    [
        ("approve", "a"),
        ("retry", "last", "a"),
        ("rewind", "nope"),
        ("resolve", "ask", "--done"),
        ("submit", "ask"),
        ("send", "ask", "hello"),
        ("limit", "speed=3"),
        ("resume", "--allow", "ask"),
    ],
)
def test_a_refused_verb_changes_nothing(project, words):
    project.graph("nodes: {a: 'true', ask: {approve: Go?}}")
    project.run(code=3)
    before = head(project)
    refused = project.piton(*words, "--json", code=2)
    assert json.loads(refused.stdout)["error"] in refused.stderr
    assert head(project) == before


def test_one_failed_item_of_a_hundred_is_retried_alone(project):
    project.graph("""
        outputs: {all: "${{ nodes.each.output }}"}
        nodes:
          list: python3 -c 'print(list(range(100)))' > "$PITON_OUTPUT"
          each:
            needs: [list]
            for_each: nodes.list.output
            jobs: 4
            run: echo $ITEM >> trace.txt; [ $ITEM != 42 ] || [ -e fixed ] && echo $ITEM
          none: {for_each: [], run: "false"}
    """)
    project.run(code=1)
    project.touch("fixed")
    assert project.json("retry")["outputs"]["all"] == [str(n) for n in range(100)]
    assert project.lines()[100:] == ["42"]


def test_a_matrix_of_inner_graphs_is_sealed_and_amended_inside(project):
    inner = """
        inputs: {os: {}, py: {type: integer}}
        outputs: {made: "${{ nodes.last.output }}"}
        nodes:
          first: echo first >> trace.txt
          last: {needs: [first], run: echo "WORD $INPUT_OS $INPUT_PY"}
    """
    project.write("inner.yaml", inner.replace("WORD", "old"))
    project.graph("""
        outputs: {all: "${{ nodes.each.output | map(attribute='made') | list }}"}
        nodes:
          each:
            for_each: {os: [a, b], py: [1]}
            graph: inner.yaml
            with: {os: "${{ item.os }}", py: "${{ item.py }}"}
    """)
    assert project.json("run", "graph.yaml")["outputs"]["all"] == ["old a 1", "old b 1"]
    project.write("inner.yaml", inner.replace("WORD", "new"))
    project.run("--retry", code=21)
    assert project.json("run", "graph.yaml", "--amend")["outputs"]["all"] == ["new a 1", "new b 1"]
    assert project.lines() == ["first", "first"]


def test_previous_outputs_are_those_of_the_last_complete_run(project):
    project.graph("""
        outputs: {count: "${{ (previous.outputs.count if previous.outputs else 0) + 1 }}"}
        nodes: {a: test ! -e broken}
    """)
    assert project.json("run", "graph.yaml")["outputs"] == {"count": 1}
    project.touch("broken")
    project.run(code=1)
    (project.path / "broken").unlink()
    assert project.json("run", "graph.yaml")["outputs"] == {"count": 2}


def test_wait_wakes_a_caller_and_its_cursor_misses_nothing(project):
    project.graph(f"""
        nodes:
          a: {{notify: true, run: echo found}}
          b:
            needs: [a]
            notify: true
            optional: true
            run: {hold("go")}; exit 3
          ask: {{needs: [b], approve: Go?}}
    """)
    assert project.json("run", "graph.yaml", "--detach", "--wait")["state"] == "RUNNING"
    first = project.json("wait")
    assert first["notified"] == [{"node": "a", "status": "passed", "output": "found"}]
    assert project.json("wait", "--cursor", first["cursor"], "--timeout=10ms", code=124)
    project.touch("go")
    second = project.json("wait", "--cursor", first["cursor"], code=3)
    assert [(one["node"], one["failure"]) for one in second["notified"]] == [("b", "exit")]
    assert [one["node"] for one in second["waiting"]] == ["ask"]
    waiter = project.start("wait", "--cursor", second["cursor"])
    project.piton("approve", "ask")
    assert waiter.wait() == 0 and "COMPLETE" in waiter.stdout.read()


def test_hooks_get_events_as_json_and_a_failing_one_harms_nothing(project):
    project.write(
        ".piton/config.toml",
        """
        [hooks]
        approval = "cat >> trace.txt"
        node_failed = "cat >> trace.txt; exit 9"
        run_parked = ["no-such-program"]
        run_ended = "cat >> trace.txt"
        """,
    )
    project.graph("nodes: {a: {run: 'false', optional: true}, ask: {needs: [a], approve: Go?}}")
    assert "node_failed hook failed" in project.run(code=3).stderr
    project.piton("approve", "ask", "--resume")
    told = [json.loads(line) for line in project.lines()]
    assert [(one["event"], one.get("node")) for one in told] == [
        ("node_failed", "a"),
        ("approval", "ask"),
        ("run_ended", None),
    ]
