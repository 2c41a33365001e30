"""Workers, servers and stores that die, freeze or were never there."""

import signal

import pytest
from support.pool import Temporal, free_port
from support.project import alive, hold, until

# Long enough for a worker on a busy machine not to be taken for dead.
LOST_AFTER = 5
# The first time it hangs, with a child that has left its group. After that it passes.
HANGS_ONCE = """|
              echo $PITON_NODE on $GRAPH_WORKER >> HERE/trace
              [ -e HERE/$PITON_NODE ] && exit
              setsid sleep 600 & echo $! > HERE/$PITON_NODE; wait"""


@pytest.fixture
def own_server(pool, tmp_path):
    made = Temporal(tmp_path / "temporal")
    pool.project.env["TEMPORAL_ADDRESS"] = made.address
    yield made
    made.kill()


def test_a_killed_worker_loses_its_attempts_and_each_effect_decides(pool):
    pool.lost_after(LOST_AFTER)
    pool.graph(f"""
        nodes:
          again:
            run: {HANGS_ONCE}
          once:
            effect: once
            run: {HANGS_ONCE}
    """)
    first = pool.worker(slots=2)
    runner = pool.start()
    children = [pool.pid("again"), pool.pid("once")]
    first.signal(signal.SIGKILL)
    until(lambda: not any(map(alive, children)))
    until(lambda: not any(first.attempts.glob("piton-worker-*")))
    second = pool.worker()

    assert runner.wait() == 4
    assert sorted(pool.lines()) == ["again on worker1", "again on worker2", "once on worker1"]
    status = pool.project.status()
    assert (status["reason"], status["nodes"]["once"]["status"]) == ("reconcile", "waiting")
    again = status["nodes"]["again"]
    assert (again["status"], again["attempts"], again["host"]) == ("passed", 1, second.name)


def test_a_frozen_worker_stops_its_work_and_its_late_result_changes_nothing(pool):
    pool.use_git()
    pool.lost_after(LOST_AFTER)
    pool.graph(f"""
        nodes:
          finishes:
            queue: QUEUE
            writes: [src/**]
            run: |
              echo $$ >> HERE/pid; {hold("HERE/go")}
              echo $GRAPH_WORKER | tee -a src/a.txt
          # The second copy fails if the first is alive.
          hangs:
            queue: QUEUE
            run: |
              [ -e HERE/hung ] && {{ ! kill -0 $(cat HERE/hung); exit; }}
              echo $$ > HERE/hung; sleep 600
          frozen: '{hold("HERE/go")}'
          handed_to_the_frozen_worker:
            needs: [frozen]
            queue: QUEUE
            effect: once
            run: echo $GRAPH_WORKER >> HERE/trace
    """)
    first = pool.worker(slots=3)
    runner = pool.project.start("run", "graph.yaml")
    finishing, hung = pool.pid(), pool.pid("hung")
    first.signal(signal.SIGSTOP)
    pool.release()
    until(lambda: not alive(finishing) and not alive(hung))
    pool.worker()
    assert runner.wait() == 0, runner.stdout.read()
    journal = pool.project.piton("journal", "last").stdout

    first.signal(signal.SIGCONT)
    until(lambda: first.log.count("given up by the server") >= 2)
    first.signal()
    assert first.process.wait() == 0
    assert pool.node("finishes")["output"] == "worker2"
    assert pool.project.lines("src/a.txt") == ["old", "worker2"]
    assert pool.lines() == ["worker2"]
    assert pool.project.piton("journal", "last").stdout == journal


def test_a_worker_drains_on_a_signal_and_gives_up_on_a_second(pool):
    pool.graph(f"""
        nodes:
          short: sleep 600 & echo $! > HERE/pid; {hold("HERE/go")}
          after: {{needs: [short], run: echo after on $GRAPH_WORKER >> HERE/trace}}
          long:
            run: {HANGS_ONCE}
    """)
    first = pool.worker(slots=3)
    runner = pool.start()
    long, left_behind = pool.pid("long"), pool.pid()
    first.signal()
    first.says("[draining]")
    pool.release()
    first.says("short of the run")
    until(lambda: pool.node("short")["status"] == "passed")
    assert alive(long) and alive(left_behind)

    first.signal()
    assert first.process.wait() == 0
    assert not alive(long)
    until(lambda: not alive(left_behind))
    second = pool.worker()
    assert runner.wait() == 0
    assert sorted(pool.lines()) == ["after on worker2", "long on worker1", "long on worker2"]
    assert pool.node("short")["host"] == first.name
    second.signal()
    assert second.process.wait() == 0
    assert not any(second.attempts.glob("piton-worker-*"))


def test_the_server_restarts_and_nothing_is_lost(pool, own_server):
    pool.graph(f"""
        defaults: {{effect: once}}
        nodes:
          ends_meanwhile: echo one >> HERE/trace; {hold("HERE/first")}; echo 1
          still_runs: echo two >> HERE/trace; {hold("HERE/go")}; echo 2
          last: {{needs: [ends_meanwhile], run: echo three >> HERE/trace; touch HERE/go}}
    """)
    workers = [pool.worker(), pool.worker()]
    runner = pool.start()
    until(lambda: len(pool.lines()) == 2)
    own_server.kill()
    pool.release("first")
    until(lambda: any("[ended] ends_meanwhile" in worker.log for worker in workers))
    own_server.restart()

    assert runner.wait() == 0, runner.stdout.read()
    assert sorted(pool.lines()) == ["one", "three", "two"]
    assert [pool.node(name)["output"] for name in ("ends_meanwhile", "still_runs")] == ["1", "2"]


def test_without_its_server_a_worker_ends_its_children_and_the_run_can_resume(pool, own_server):
    pool.lost_after(LOST_AFTER)
    pool.graph(f"""
        nodes:
          work:
            run: {HANGS_ONCE}
    """)
    worker = pool.worker()
    runner = pool.start()
    child = pool.pid("work")
    own_server.kill()
    until(lambda: not alive(child))
    said = runner.communicate()[0]
    assert runner.returncode == 1
    assert f"cannot reach the Temporal server at {own_server.address}" in said
    assert pool.project.status()["state"] == "INTERRUPTED"

    own_server.restart()
    pool.run()
    assert pool.lines() == ["work on worker1"] * 2
    assert "[offline]" in worker.log


def test_a_server_that_was_never_reached_leaves_nothing_in_doubt(shared):
    shared.graph("nodes: {deploy: {run: echo ran >> HERE/trace, effect: once}}")
    nowhere = {"TEMPORAL_ADDRESS": f"127.0.0.1:{free_port()}"}
    worker = shared.project.start("worker", "--queue", "any", env=nowhere)
    said = shared.run(code=1, env=nowhere).text
    assert f"server at {nowhere['TEMPORAL_ADDRESS']} (Connection refused)" in said
    assert "cannot reach the Temporal server" in worker.communicate()[0]
    assert worker.returncode == 1

    said = shared.run(code=1, env={"TEMPORAL_NAMESPACE": "mistyped"}).text
    assert "Namespace mistyped is not found. Check TEMPORAL_NAMESPACE" in said
    shared.run()
    assert shared.lines() == ["ran"]


def test_a_store_that_is_missing_on_either_side_leaves_nothing_in_doubt(pool):
    pool.use_git()
    pool.graph("nodes: {edit: {run: echo new >> src/a.txt, writes: [src/**], effect: once}}")
    assert "Set PITON_STORE" in pool.run(code=1, env={"PITON_STORE": ""}).text
    blocked = pool.project.write("../a-file", "") / "store"
    assert "cannot write to the store" in pool.run(code=1, env={"PITON_STORE": str(blocked)}).text

    elsewhere = pool.here / "mount"
    worker = pool.worker(PITON_STORE=str(elsewhere))
    said = pool.run(code=1).text
    assert f'the worker {worker.name} cannot run "edit": the store {elsewhere} does not' in said
    elsewhere.symlink_to(pool.store)
    pool.run()
    assert pool.project.lines("src/a.txt") == ["old", "new"]


def test_finished_work_waits_on_its_worker_for_a_store_that_is_down(shared):
    shared.use_store()
    shared.lost_after(LOST_AFTER)
    shared.graph("nodes: {large: {run: echo ran >> HERE/trace; seq 100000, effect: once}}")
    shared.store.touch()
    assert "keeps trying to hand in its result, but it cannot write to" in shared.run(code=1).text
    shared.store.unlink()
    shared.run()
    assert shared.lines() == ["ran"]
    assert shared.project.piton("logs", "last", "large").stdout.count("\n") >= 100_000
