"""Verbs where they meet each other, a dead runner or a moved project, and what they say next."""

import os
import subprocess

import pytest
from support.project import PITON, hold, until

import piton
from piton.control.views.run_reader import handle_of


@pytest.mark.parametrize("index_lost", [False, True])
def test_a_run_is_found_by_its_amended_inputs(project, index_lost):
    project.graph("""
        inputs: {to: {}}
        nodes:
          ask: {approve: "Pay ${{ inputs.to }}?"}
    """)
    first = project.json("run", "graph.yaml", "-i", "to=typo", code=3)["run"]
    project.piton("amend", "graph.yaml", "-i", "to=right")
    if index_lost:
        (project.path / ".piton/runs/.index").unlink()
    assert project.json("run", "graph.yaml", "-i", "to=right", code=3)["run"] == first
    project.run("-i", "to=typo", code=21)


def test_a_second_runner_does_not_lift_until_but_one_that_waits_there_goes_on(project):
    project.graph(f"nodes:\n  a: {hold('go')}\n  b: {{needs: [a], run: echo b}}")
    project.run("--until", "a", "--detach", "--wait")
    project.run("--until", "a", code=19)
    project.run(code=19)
    project.touch("go")
    assert project.json("wait", code=4)["reason"] == "paused"
    project.piton("resume")
    project.piton("wait")


def test_cancel_says_so_when_the_clean_up_fails(project):
    project.graph("""
        nodes:
          up: echo up
          ask: {needs: [up], approve: Go?}
          down: {needs: [ask], join: always, run: echo still up >&2; exit 7}
    """)
    project.run(code=3)
    said = project.piton("cancel", code=1).stdout
    assert "[fail] down — exit code 7" in said and "still up" in said


def test_in_a_moved_project_a_verb_is_refused_whole_or_done(project):
    project.graph("nodes: {ask: {approve: Go?}}")
    project.run(code=3)
    project.path = project.path.rename(project.path.with_name("moved"))
    assert "--moved" in project.piton("approve", "ask", "--resume", code=2).stderr
    assert project.statuses() == {"ask": "waiting"}
    project.piton("cancel")
    assert project.json("resume", "--moved", code=1)["reason"] == "cancelled"


def test_a_node_that_ended_with_no_runner_is_amended_without_restart(project):
    project.graph(f"nodes:\n  a: echo old >> trace.txt; {hold('go')}")
    runner = project.start("run", "graph.yaml")
    until(project.lines)
    runner.kill()
    runner.wait()
    project.graph("nodes:\n  a: echo new >> trace.txt")
    assert "--restart" in project.run("--amend", code=2).stderr
    project.touch("go")
    run = piton.Project(project.path).find()
    until(lambda: not handle_of(run).has_keeper)
    project.run("--amend")
    assert project.lines() == ["old", "new"]


def test_the_next_step_is_one_that_moves_the_run(project):
    project.graph("""
        outputs: {answer: "${{ nodes.a.output.typo }}"}
        nodes: {a: {approve: A?}, b: {approve: B?}}
    """)
    project.run(code=3)
    assert project.piton("approve", "a").stdout.endswith(" b --resume\n")
    last = project.piton("approve", "b", "--resume", code=1).stdout.splitlines()[-1]
    assert "piton amend" in last and "piton retry" not in last


def test_a_failure_before_until_is_offered_a_retry_and_a_backoff_is_shown(project):
    project.graph("nodes: {test: exit 1, other: {run: exit 1, attempts: 2, backoff: 1h}}")
    assert "piton retry" in project.run("--until", "test", code=4).stdout.splitlines()[-1]
    project.piton("resume", "--detach")
    until(lambda: "not before" in project.piton("status").stdout)


def test_an_approval_is_not_made_optional_by_way_of_its_inner_graph(project):
    project.write("inner.yaml", "nodes: {ask: {approve: Go?}}")
    project.graph("nodes: {sign: {graph: inner.yaml, optional: true}}")
    assert "never optional" in project.run(code=2).stderr
    project.graph("defaults: {optional: true}\nnodes: {sign: {graph: inner.yaml}}")
    project.run(code=3)
    project.piton("deny", "sign/ask", "--resume", code=1)


def test_a_dry_run_refuses_what_the_run_would(project):
    project.graph("nodes: {build: echo}")
    assert '"build"' in project.run("--dry-run", "--until", "biuld", code=2).stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_output_to_a_full_disk_is_an_error_and_no_traceback(project):
    project.graph("nodes: {a: echo a >> trace.txt}")
    with open("/dev/full", "w") as full:
        options = {"cwd": project.path, "env": project.env, "stderr": subprocess.PIPE}
        done = subprocess.run([PITON, "run", "graph.yaml"], stdout=full, text=True, **options)
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1
    project.run()
    assert project.lines() == ["a"]
