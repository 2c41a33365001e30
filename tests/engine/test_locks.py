"""`lock` and an agent's `jobs`, across runs."""

import time
import uuid

import psutil
from support.project import alive, hold, until


def locked(project, command, timeout="60s"):
    lock = uuid.uuid4().hex
    project.graph(f"nodes:\n  a:\n    lock: {lock}\n    timeout: {timeout}\n    run: {command}")
    return lock


def begin(project, run):
    return project.start("run", "graph.yaml", "--run-id", run)


def waits(project, run):
    return any(file.read_text() for file in project.path.glob(f".piton/runs/{run}/logs/*.where"))


def test_ten_runs_never_overlap_although_their_runners_are_killed(project):
    inside = hold("go-$PITON_RUN")
    locked(project, f"echo +$PITON_RUN >> trace.txt; {inside}; echo -$PITON_RUN >> trace.txt")
    runners = {f"r{n}": begin(project, f"r{n}") for n in range(10)}
    first = until(project.lines)[0][1:]
    until(lambda: all(waits(project, run) for run in runners if run != first))
    for run in [run for run in runners if run != first][:3]:
        runners[run].kill()
        runners[run].wait()
        runners[run] = begin(project, run)
    for turn in range(10):
        holder = until(lambda turn=turn: project.lines()[2 * turn :])[0][1:]
        runners[holder].kill()
        runners[holder].wait()
        if turn == 0:
            # A new run can start and find the lock taken, so it has outlived the runner.
            late = begin(project, "late")
            until(lambda: waits(project, "late"))
            late.terminate()
            assert late.wait() == 130
        project.touch(f"go-{holder}")
    until(lambda: len(project.lines()) == 20)
    trace = project.lines()
    assert [line.replace("+", "-") for line in trace[::2]] == trace[1::2]
    assert sorted(trace[::2]) == [f"+{run}" for run in runners]
    project.run("--run-id", first)
    assert project.lines() == trace


def test_a_lock_outlives_its_keeper_and_a_wait_is_shown_and_is_no_timeout(project):
    lock = locked(project, f"echo $$ $PPID >> trace.txt; {hold('go')}")
    first = begin(project, "first")
    work, keeper = map(int, until(project.lines)[0].split())
    first.kill()
    first.wait()
    psutil.Process(keeper).kill()
    until(lambda: not alive(keeper))

    # The server that it leaves running must not keep the lock.
    project.graph(f"nodes:\n  a: {{lock: {lock}, timeout: 1s, run: 'sleep 600 >/dev/null 2>&1 &'}}")
    second = begin(project, "second")
    until(lambda: waits(project, "second"))
    said = f'waits for the lock "{lock}", held by a of run first'
    assert said in project.piton("status", "second").text
    since = project.status("second")["nodes"]["a"]["started_at"]
    until(lambda: time.time() > since + 1.5)
    psutil.Process(work).kill()
    assert second.wait() == 0
    assert said in second.stdout.read()
    project.run()


def test_an_agents_jobs_are_shared_by_all_runs(project):
    name = f"a{uuid.uuid4().hex}"
    project.write("agent.sh", f"echo in >> trace.txt; {hold('go')}; echo done")
    project.write(
        ".piton/config.toml",
        f'agent = "{name}"\n[agents.{name}]\nbackend = "command"\n'
        'command = ["sh", "agent.sh"]\njobs = 2',
    )
    project.graph("nodes:\n  a: {agent: Look}")
    runners = [begin(project, run) for run in "xy"]
    until(lambda: len(project.lines()) == 2)
    runners.append(begin(project, "z"))
    until(lambda: waits(project, "z"))
    assert len(project.lines()) == 2
    project.touch("go")
    assert [runner.wait() for runner in runners] == [0, 0, 0]


def test_an_approved_node_does_not_meet_files_that_changed_while_it_waited(project):
    lock = locked(project, f"touch held; {hold('go')}")
    first = begin(project, "first")
    until((project.path / "held").exists)
    project.git("init", "-q")
    project.write(".gitignore", ".piton/\ngo\ntrace.txt\n")
    project.write("app", "good\n")
    project.graph(f"""
        verify: test
        nodes:
          test: {{run: grep -q good app}}
          ship: {{needs: [test], run: cat app >> trace.txt, access: external, lock: {lock}}}
    """)
    second = project.start("run", "graph.yaml", "--run-id", "second", "--allow", "ship")
    until(lambda: waits(project, "second"))
    project.write("app", "bad\n")
    project.touch("go")
    assert (first.wait(), second.wait(), project.lines()) == (0, 1, [])
    project.write("app", "good\n")
    project.piton("retry", "second")
    assert project.lines() == ["good"]
