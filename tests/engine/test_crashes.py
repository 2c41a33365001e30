"""The rules under "Crashes": real runners and keepers, really killed."""

import signal
import subprocess

import pytest
from support.keeper import keepers, kill_keeper
from support.project import PITON, alive, hold, until

import piton


def begin(project, *flags, lines=1):
    runner = project.start("run", "graph.yaml", *flags)
    until(lambda: len(project.lines()) >= lines)
    return runner


def kill(runner):
    runner.kill()
    runner.wait()


@pytest.mark.parametrize("ends_meanwhile", [False, True])
def test_a_node_outlives_its_runner_and_its_real_exit_code_counts(project, ends_meanwhile):
    project.graph(f"nodes:\n  a: echo a >> trace.txt; {hold('go')}; echo out; exit 7")
    kill(begin(project))
    assert project.status()["state"] == "INTERRUPTED"
    if ends_meanwhile:
        project.touch("go")
        until(lambda: not keepers(project.path))
    second = project.start("run", "graph.yaml")
    assert "resumed" in second.stdout.readline()
    project.touch("go")
    assert second.wait() == 1
    node = project.status()["nodes"]["a"]
    assert (node["exit_code"], node["output"], node["attempts"]) == (7, "out", 1)
    assert project.lines() == ["a"]


def test_finished_nodes_never_run_again(project):
    project.graph(f"""
        nodes:
          part:
            for_each: [1, 2, 3, 4, 5]
            run: echo $ITEM >> trace.txt; [ $ITEM != 5 ] || {hold("go")}
    """)
    kill(begin(project, lines=5))
    project.touch("go")
    project.run()
    assert sorted(project.lines()) == list("12345")


def test_a_kill_inside_a_loop_keeps_its_round(project):
    project.graph(f"""
        nodes:
          make:
            env: {{R: "${{{{ round }}}}"}}
            run: echo make $R >> trace.txt; [ $R != 2 ] || {hold("go")}
          check: {{needs: [make], run: "false", back: {{to: make, max: 2}}}}
    """)
    kill(begin(project, lines=2))
    project.touch("go")
    project.run(code=1)
    assert project.lines() == ["make 1", "make 2", "make 3"]


def test_a_timeout_fires_with_no_runner(project):
    project.graph(f"""
        nodes:
          a:
            timeout: 2s
            run: ({hold("never")}) & echo $! >> trace.txt; echo so far; wait
    """)
    kill(begin(project))
    until(lambda: not alive(int(project.lines()[0])))
    project.run(code=1)
    node = project.status()["nodes"]["a"]
    assert (node["failure"]["kind"], node["output"]) == ("timeout", "so far")


def test_with_the_keeper_dead_too_no_two_copies_run_and_three_losses_fail(project):
    project.graph(f"""
        nodes:
          a: |
            for old in $(cut -d' ' -f1 trace.txt); do
              grep -qs '^State:.[RS]' /proc/$old/status && touch overlap
            done
            echo $$ $PITON_ATTEMPT >> trace.txt; {hold("never")}
    """)
    for losses in (1, 2, 3):
        kill(begin(project, lines=losses))
        kill_keeper(project.path)
    project.run(code=1)
    assert [line.split()[1] for line in project.lines()] == ["1", "1", "1"]
    assert project.status()["nodes"]["a"]["failure"]["kind"] == "lost"
    assert not (project.path / "overlap").exists()


def lose_a_once_node(project, more=""):
    project.graph(f"""
        nodes:
          pay:
            effect: once
            attempts: 3
            run: echo pay >> trace.txt; {hold("go")}
            {more}
          after: {{needs: [pay], run: echo after >> trace.txt}}
    """)
    kill(begin(project))
    kill_keeper(project.path)
    project.touch("go")


@pytest.mark.parametrize(
    ("answer", "trace"), [("--done", ["pay", "after"]), ("--redo", ["pay", "pay", "after"])]
)
def test_a_lost_once_node_waits_for_a_person(project, answer, trace):
    lose_a_once_node(project)
    assert "piton resolve" in project.run(code=4).stdout
    project.run("--retry", code=4)
    project.run("--from", "pay", code=4)
    assert project.status()["reason"] == "reconcile" and project.lines() == ["pay"]
    project.piton("resolve", "pay", answer, "--resume")
    assert project.lines() == trace


@pytest.mark.parametrize(
    ("said", "code", "trace"),
    [(0, 0, ["pay", "after"]), (10, 0, ["pay", "pay", "after"]), (1, 4, ["pay"])],
)
def test_reconcile_decides(project, said, code, trace):
    lose_a_once_node(project, f"reconcile: exit {said}")
    project.run(code=code)
    assert project.lines() == trace


def test_allow_never_covers_a_repeat(project):
    project.graph(
        "nodes:\n  ship: {access: external, attempts: 2, run: 'echo x >> trace.txt; false'}"
    )
    project.run("--allow", "ship", code=1)
    project.run("--retry", "--allow", "ship", code=4)
    assert project.lines() == ["x"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_signals_once_and_leaves_clean_up_for_later(project, number):
    project.graph(f"""
        nodes:
          a: |
            trap 'echo signalled >> trace.txt; {hold("tidied")}; exit 0' TERM INT
            echo "start $PITON_ATTEMPT" >> trace.txt; {hold("go")}
          clean: {{needs: [a], join: always, run: echo clean >> trace.txt}}
    """)
    runner = begin(project)
    runner.send_signal(number)
    until(lambda: "signalled" in project.lines())
    project.touch("tidied")
    assert runner.wait() == 130
    assert "clean-up wait for a resume" in runner.stdout.readlines()[-1]
    project.touch("go")
    project.run()
    assert project.lines() == ["start 1", "signalled", "start 1", "clean"]


def test_a_second_interrupt_kills(project):
    project.graph(f"""
        nodes:
          a: trap 'echo signalled >> trace.txt' TERM; echo $$ >> trace.txt; {hold("never")}
    """)
    runner = begin(project)
    runner.send_signal(signal.SIGINT)
    until(lambda: "signalled" in project.lines())
    runner.send_signal(signal.SIGINT)
    assert runner.wait() == 130
    assert not alive(int(project.lines()[0]))


def test_a_closed_pipe_loses_nothing(project):
    project.graph(f"""
        nodes:
          a: echo a >> trace.txt; {hold("go")}
          b: {{needs: [a], run: echo b >> trace.txt}}
    """)
    runner = begin(project)
    runner.stdout.close()
    project.touch("go")
    assert runner.wait() == 141
    project.run()
    assert project.lines() == ["a", "b"]


def test_a_runner_that_is_frozen_for_a_while_times_nothing_out(project):
    project.graph(f"nodes:\n  a:\n    timeout: 30s\n    run: echo a >> trace.txt; {hold('go')}")
    runner = begin(project)
    runner.send_signal(signal.SIGSTOP)
    project.run(code=19)
    project.touch("go")
    runner.send_signal(signal.SIGCONT)
    assert runner.wait() == 0


def test_a_journal_that_cannot_grow_is_a_clear_error_and_the_run_resumes_whole(project):
    names = [f"n{number}" for number in range(60)]
    project.graph("jobs: 2\nnodes:\n" + "".join(f"  {n}: echo {n} >> trace.txt\n" for n in names))
    done = subprocess.run(
        ["sh", "-c", f"ulimit -f 400; exec {PITON} run graph.yaml"],
        cwd=project.path,
        env=project.env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "Nothing is lost" in done.stderr, done.stderr
    assert 0 < len(project.lines()) < len(names)
    project.run()
    assert sorted(project.lines()) == sorted(names)


def test_twenty_runs_with_readers_and_approvers_meet_no_lock(project):
    project.graph(
        "nodes:\n  a: 'true'\n  ask: {needs: [a], approve: Go?}\n  b: {needs: [ask], run: 'true'}"
    )
    ids = [f"r{number}" for number in range(20)]
    runners = [project.start("run", "graph.yaml", "--run-id", id, "--wait") for id in ids]
    here = piton.Project(project.path)
    until(lambda: len(here.runs(state="NEEDS_APPROVAL")) == 20, timeout=150)
    for id in ids:
        here.find(id).approve("ask")
        assert here.find(id).status().nodes["ask"].status == "passed"
    assert [runner.wait() for runner in runners] == [0] * 20
