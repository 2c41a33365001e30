"""Commands on workers that stay well: what a user sees, and what a runner's death changes."""

import signal

from support.project import alive, hold, until


def test_local_and_remote_nodes_mix_and_no_payload_holds_a_secret(shared, pair, server):
    shared.graph(f"""
        nodes:
          near: echo "here${{GRAPH_WORKER}}, 世界"
          far:
            needs: [near]
            queue: QUEUE
            for_each: [1, 2]
            secrets: [TOKEN]
            env: {{SAID: "${{{{ nodes.near.output }}}}"}}
            run: |
              echo $GRAPH_WORKER >> HERE/trace
              {hold("HERE/go")}
              echo "$SAID $TOKEN"
    """)
    shared.project.env["TOKEN"] = "the-runners-own-secret"
    runner = shared.project.start("run", "graph.yaml")
    until(lambda: len(shared.lines()) == 2)
    shared.release()
    assert runner.wait() == 0, runner.stdout.read()

    nodes = shared.project.status()["nodes"]
    assert sorted(shared.lines()) == ["a", "b"]
    assert nodes["far"]["output"] == ["here, 世界 ***"] * 2
    assert {nodes[f"far[{item}]"]["host"] for item in (1, 2)} == {worker.name for worker in pair}
    assert not nodes["near"].get("host")
    stored = server.stored()
    assert "here, 世界".encode() in stored
    assert shared.secret.encode() not in stored and b"the-runners-own-secret" not in stored


def test_a_killed_runner_is_replaced_and_nothing_runs_twice(shared, pair):
    shared.graph(f"""
        nodes:
          ends_meanwhile:
            run: echo one >> HERE/trace; {hold("HERE/first")}; echo 1
            effect: once
          still_runs:
            run: echo two >> HERE/trace; {hold("HERE/go")}; echo 2
            effect: once
          last: {{needs: [ends_meanwhile, still_runs], run: echo three >> HERE/trace}}
          adopted: {{needs: [ends_meanwhile], run: touch HERE/go}}
    """)
    runner = shared.start()
    until(lambda: len(shared.lines()) == 2)
    runner.kill()
    runner.wait()
    shared.release("first")
    until(lambda: any("[ended] ends_meanwhile" in worker.log for worker in pair))

    shared.run()
    assert sorted(shared.lines()) == ["one", "three", "two"]
    nodes = shared.project.status()["nodes"]
    assert (nodes["ends_meanwhile"]["output"], nodes["still_runs"]["output"]) == ("1", "2")


def test_status_says_where_an_attempt_is_and_its_log_streams(pool):
    pool.graph(f"""
        nodes:
          slow:
            for_each: [1, 2]
            run: echo early; echo warning >&2; {hold("HERE/go")}; seq 5000
    """)
    project = pool.project

    def shows(text, *verb):
        return until(lambda: text in project.piton(*verb, code=None).text)

    runner = pool.start()
    unserved = f'the queue "{pool.queue}" has no worker'
    assert any(line.startswith(f"warning: {unserved}") for line in runner.stdout)
    shows(unserved, "status")
    worker = pool.worker()
    shows(f"on {worker.name}", "status")
    shows("waiting for a free slot", "status")
    shows("early", "logs", "last")
    shows("warning", "logs", "last")
    pool.release()
    assert runner.wait() == 0
    assert unserved not in runner.stdout.read()
    whole = "early\n" + "\n".join(map(str, range(1, 5001)))
    assert pool.node("slow")["output"] == [whole, whole]
    assert whole in project.piton("logs", "last", "slow[1]").stdout


def test_a_timeout_and_a_cancel_reach_the_remote_processes(shared):
    shared.graph("""
        nodes:
          late: {run: sleep 600 & echo $! > HERE/late; echo so far; wait, timeout: 1s}
          long: trap 'echo cleaned >> HERE/trace; exit 1' TERM; sleep 600 & echo $! > HERE/pid; wait
          unserved: {run: echo never >> HERE/trace, queue: nobody}
    """)
    runner = shared.start()
    late, long = shared.pid("late"), shared.pid()
    until(lambda: shared.node("late")["status"] == "failed")
    assert not alive(late) and alive(long)

    shared.project.piton("cancel", "last", code=None)
    said = runner.communicate()[0]
    assert runner.returncode == 1 and "timed out after 1s" in said
    assert not alive(long)
    assert shared.lines() == ["cleaned"]
    statuses = shared.project.statuses()
    assert statuses == {"late": "failed", "long": "cancelled", "unserved": "cancelled"}


def test_a_second_interrupt_kills_what_ignores_the_first(shared):
    shared.graph("""
        nodes:
          stubborn: |
            [ -e HERE/pid ] && exit
            trap 'touch HERE/asked' TERM
            echo $$ > HERE/pid
            while :; do sleep 0.1; done
    """)
    runner = shared.start()
    pid = shared.pid()
    runner.send_signal(signal.SIGINT)
    until((shared.here / "asked").exists)
    runner.send_signal(signal.SIGINT)
    assert runner.wait() == 130
    until(lambda: not alive(pid), timeout=5)
    shared.run()
    assert shared.node("stubborn")["attempts"] == 1


def test_with_no_store_small_things_travel_and_the_rest_is_explained(shared):
    shared.project.write("script.sh", "true")
    shared.graph("""
        nodes:
          medium: seq 30000
          reader:
            needs: [medium]
            env: {FILE: "${{ nodes.medium.file }}"}
            run: case "$FILE" in */attempts/*) tail -n 1 "$FILE";; esac
          noisy: seq 500000 >&2; echo fine
          large: seq 500000
          blind: sh script.sh
          keyless: {run: "true", secrets: [LOCAL_ONLY]}
          litter: touch left-behind
          writer: {run: touch x, writes: [x]}
    """)
    said = " ".join(shared.run(code=1, env={"LOCAL_ONLY": "a secret"}).text.split())
    nodes = shared.project.status()["nodes"]
    assert (nodes["reader"]["output"], nodes["noisy"]["output"]) == ("30000", "fine")
    failed = {name for name, node in nodes.items() if node["status"] == "failed"}
    assert failed == {"large", "blind", "keyless", "writer"}
    assert f"on the worker {nodes['keyless']['host']}, the secret LOCAL_ONLY is not set" in said
    assert "too large to come back from a worker without a store. Set PITON_STORE" in said
    assert "It ran in an empty folder" in said
    assert "is not in a git repository. Run `git init`" in said
    logs = shared.project.piton("logs", "last").text
    assert "only the end of this log came back" in logs and "500000" in logs
    assert "The files that this node wrote were not kept" in logs
