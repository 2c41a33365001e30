"""Attempts that are forked from a warm Python, with real keepers."""

import os

import psutil
import pytest
from support.keeper import Bench, keepers, kill_keeper, pid_in
from support.project import alive, hold, until

# `produces` needs an attempt's own Python process.
PRODUCES = {"produces": ("child",)}
NOTE_CHILD = "echo $PPID > child"


@pytest.fixture
def bench(project):
    made = Bench(project)
    yield made
    made.executor.close()


def held_attempt(bench, launch=1):
    """Start an attempt that waits for the file `go`. Returns its process and the fork server."""
    (bench.project.path / "child").unlink(missing_ok=True)
    bench.start(f"{NOTE_CHILD}; {hold('go')}; echo done", launch, **PRODUCES)
    child = psutil.Process(pid_in(bench.project, "child"))
    return child, child.parent()


def test_attempts_share_a_server_but_no_group_variable_or_secret(bench, project):
    bench.restart(KEY="sesame-sesame")
    first, server = held_attempt(bench)
    assert server.parent() == keepers(project.path)[0]
    assert (os.getpgid(first.pid), server.num_threads()) == (first.pid, 1)
    project.touch("go")
    assert bench.result().output == "done"

    show = f'{NOTE_CHILD}; echo "$KEY,$OWN,${{PITON_LAUNCH##*:}}"'
    own = {"env": {"OWN": "mine"}}
    second = bench.run(show, 2, order=own, secrets=("KEY",), **PRODUCES)
    assert second.output == "***,mine,2"
    assert bench.run(show, 3, **PRODUCES).output == ",,3"
    (project.path / "go").unlink()
    assert held_attempt(bench, 4)[1] == server
    project.touch("go")
    bench.executor.close()
    until(lambda: not alive(server.pid))


def test_an_attempt_outlives_its_runner_and_its_server(bench, project):
    _, server = held_attempt(bench)
    server.kill()
    until(lambda: not alive(server.pid))
    assert bench.run(NOTE_CHILD, 2, **PRODUCES).outcome == "passed"
    bench.restart()
    bench.executor.attach(1)
    project.touch("go")
    assert bench.result().output == "done"


def test_the_next_keeper_ends_a_forked_attempt(bench, project):
    child, server = held_attempt(bench)
    kill_keeper(project.path)
    assert bench.attach().outcome == "lost"
    assert not alive(child.pid)
    until(lambda: not alive(server.pid))


def test_a_child_whose_keeper_died_before_recording_it_does_nothing(bench, project):
    _, server = held_attempt(bench)
    project.touch("go")
    bench.result()
    server.suspend()
    bench.start("echo ran >> trace.txt", 2, **PRODUCES)
    (keeper,) = keepers(project.path)
    until(lambda: bench.on_record('"seal2"') and keeper.status() == psutil.STATUS_SLEEPING)
    assert not bench.on_record('"launch":2,"pid"')
    kill_keeper(project.path)
    # The system may have hung up on it, as it does on a suspended orphan.
    if alive(server.pid):
        server.resume()
    until(lambda: not alive(server.pid))
    assert bench.result(2).outcome == "lost"
    assert not project.lines()
