"""The rules under "Scheduling", through the real command."""

import pytest
from support.project import hold, until

LOG = 'echo "$PITON_NODE" >> trace.txt'


def graph(project, text):
    project.graph(text.replace("LOG", LOG))


def test_the_demo_has_a_retry_a_loop_and_a_join(project):
    out = project.piton("demo").stdout
    for line in ("flaky attempt #2", "sends the work back", "[join] counted", "primes: 2262"):
        assert line in out
    assert all(line.startswith("[") for line in out.splitlines())
    assert [path.name for path in project.path.iterdir()] == [".piton"]


def test_a_node_waits_for_its_own_needs_and_for_no_wave(project):
    project.graph(f"""
        nodes:
          slow: {hold("second-ran")}
          first: "true"
          second: {{needs: [first], run: touch second-ran}}
    """)
    project.run()


def test_ready_nodes_go_by_priority_then_path_then_file(project):
    graph(
        project,
        """
        jobs: 1
        nodes:
          short1: LOG
          short2: LOG
          long: LOG
          after:
            needs: [long]
            run: LOG
          urgent:
            priority: 1
            run: LOG
        """,
    )
    project.run()
    assert project.lines() == ["urgent", "long", "short1", "short2", "after"]


def test_a_failure_stops_only_its_descendants_and_each_skip_names_the_root(project):
    project.graph("""
        nodes:
          bad: echo the last words >&2; exit 7
          child: {needs: [bad], run: "true"}
          grandchild: {needs: [child], run: "true"}
          other: "true"
    """)
    out = project.run(code=1).stdout
    status = project.status()
    assert (status["state"], status["reason"]) == ("FAILED", "node_failed")
    assert status["nodes"]["grandchild"]["cause"] == "bad"
    assert status["nodes"]["other"]["status"] == "passed"
    assert "the last words" in out and "piton retry" in out.splitlines()[-1]


def test_fail_fast_stops_all_but_clean_up(project):
    project.graph(f"""
        nodes:
          slow: touch began; {hold("never")}
          bad: {hold("began")}; exit 1
          clean: {{needs: [slow], join: always, run: touch cleaned}}
    """)
    project.run("--fail-fast", code=1)
    assert project.statuses() == {"slow": "cancelled", "bad": "failed", "clean": "passed"}
    assert project.status()["reason"] == "node_failed"


@pytest.mark.parametrize(
    ("other", "join", "expected"),
    [
        ('{run: "true", if: "false"}', "all", "skipped"),
        ('{run: "true", if: "false"}', "any", "passed"),
        ('"false"', "any", "skipped"),
        ('"false"', "always", "passed"),
        ('{run: "false", optional: true}', "all", "passed"),
    ],
)
def test_joins(project, other, join, expected):
    project.graph(f"""
        nodes:
          good: "true"
          other: {other}
          last: {{needs: [good, other], join: {join}, run: "true"}}
    """)
    project.run(code=int(other == '"false"'))
    assert project.statuses()["last"] == expected


def test_clean_up_passes_a_failure_on_and_a_retry_redoes_what_it_undid(project):
    graph(
        project,
        """
        nodes:
          up: LOG
          test:
            needs: [up]
            run: LOG; test -e fixed
          down:
            needs: [test]
            join: always
            undoes: up
            run: LOG
          deploy:
            needs: [down]
            run: LOG
        """,
    )
    project.run(code=1)
    assert project.lines() == ["up", "test", "down"]
    project.touch("fixed")
    project.run("--retry")
    assert project.lines()[3:] == ["up", "test", "down", "deploy"]


def test_a_retry_of_a_diamond_leaves_no_node_unrun(project):
    graph(
        project,
        """
        jobs: 1
        nodes:
          top: LOG
          left:
            needs: [top]
            run: LOG; test -e fixed
          right:
            needs: [top]
            run: LOG
          bottom:
            needs: [left, right]
            run: LOG
        """,
    )
    project.run("--fail-fast", code=1)
    project.touch("fixed")
    project.piton("retry")
    assert project.lines() == ["top", "left", "left", "right", "bottom"]


def test_a_slip_in_a_condition_fails_the_node(project):
    project.graph("""
        nodes:
          count: echo 3
          big: {needs: [count], if: "nodes.count.output > 5", run: touch ran}
    """)
    project.run(code=1)
    assert project.status()["nodes"]["big"]["failure"]["kind"] == "expression"
    assert not (project.path / "ran").exists()


def test_a_loop_holds_back_outside_dependents_and_its_cap_never_resets(project):
    graph(
        project,
        """
        nodes:
          make: LOG
          publish:
            needs: [make]
            run: LOG
          check:
            needs: [make]
            run: LOG; false
            back: {to: make, max: 2}
        """,
    )
    project.run(code=1)
    assert project.lines() == ["make", "check"] * 3
    assert project.status()["reason"] == "exhausted"
    project.run("--retry", code=1)
    assert project.lines()[6:] == ["check"]
    history = project.json("status", "--all")["history"]
    assert [node.get("round", 1) for node in history if node["id"] == "make"] == [1, 2]


def test_attempts_timeouts_and_the_same_key(project):
    project.graph(f"""
        nodes:
          flaky:
            attempts: 3
            backoff: 10ms
            timeout: 1s
            key: order-${{{{ run.id }}}}
            run: |
              echo "$PITON_ATTEMPT $GRAPH_IDEMPOTENCY_KEY" >> trace.txt
              case $PITON_ATTEMPT in 1) exit 1;; 2) {hold("never")};; esac
    """)
    assert "timed out after 1s" in project.run("--run-id", "r").stdout
    assert project.lines() == ["1 order-r", "2 order-r", "3 order-r"]
    assert project.status()["nodes"]["flaky"]["attempts"] == 3


def test_a_skipped_verify_node_leaves_the_run_unproven(project):
    project.graph("""
        verify: proof
        nodes:
          proof: {run: "true", if: "false"}
    """)
    project.run(code=1)
    assert project.status()["reason"] == "unproven"


def test_values_arrive_byte_for_byte_and_never_run(project):
    nasty = "a 'b' \"c\" `touch pwned` $(touch pwned) ${{ 1 + 1 }} 한글\n;second\\n"
    project.graph("""
        inputs: {text: {}}
        outputs: {echoed: "${{ nodes.third.output }}"}
        nodes:
          first: printf %s "$INPUT_TEXT"
          second: {needs: [first], env: {V: "${{ nodes.first.output }}"}, run: printf %s "$V"}
          third: {needs: [second], run: [printf, "%s", "${{ nodes.second.output }}"]}
    """)
    assert project.json("run", "graph.yaml", "-i", f"text={nasty}")["outputs"] == {"echoed": nasty}
    assert not (project.path / "pwned").exists()


def test_an_expression_sees_a_large_output_whole(project):
    project.graph("""
        outputs: {size: "${{ nodes.big.output | length }}"}
        nodes:
          big: head -c 300000 /dev/zero | tr '\\0' x
    """)
    status = project.json("run", "graph.yaml")
    reference = status["nodes"]["big"]["output"]
    assert status["outputs"] == {"size": 300000} and reference["size"] == 300000
    with open(reference["path"]) as file:
        assert file.read() == "x" * 300000


def test_a_secret_is_in_no_file_and_a_withheld_variable_is_named(project):
    project.graph("""
        secrets: [TOKEN]
        inputs: {note: {default: ""}}
        nodes:
          leak: echo "$TOKEN"; echo "$TOKEN" >&2
          ask: {approve: Go?}
          lacks: test -n "$DATABASE_URL"
    """)
    env = {"TOKEN": "hunter2-hunter2", "DATABASE_URL": "x"}
    assert "DATABASE_URL was withheld" in project.run(env=env, code=3).stdout
    project.piton("approve", "ask", "--reason", "it is hunter2-hunter2", env=env)
    assert "secret" in project.run("-i", "note=hunter2-hunter2", env=env, code=2).stderr
    for path in (project.path / ".piton").rglob("*"):
        assert not path.is_file() or b"hunter2" not in path.read_bytes(), path


def test_which_run_the_same_command_means(project):
    graph(project, "inputs: {n: {default: a}}\nnodes:\n  one: LOG\n  ask: {approve: Go?}\n")
    first = project.json("run", "graph.yaml", code=3)["run"]
    assert f"{first} resumed" in project.run("-i", "n=a", code=3).stdout
    assert project.json("run", "graph.yaml", "-i", "n=b", code=3)["run"] != first
    assert "more than one run" in project.piton("approve", "ask", code=2).stderr
    project.piton("approve", first, "ask")
    assert project.json("run", "graph.yaml")["run"] == first
    assert project.json("run", "graph.yaml", "--run-id", first)["state"] == "COMPLETE"
    assert len(project.lines()) == 2
    assert project.json("run", "graph.yaml", code=3)["run"] != first
    assert [run["state"] for run in project.json("runs")].count("COMPLETE") == 1


def test_a_failure_after_a_once_node_is_not_started_over_unasked(project):
    graph(
        project, "nodes:\n  pay:\n    effect: once\n    run: LOG\n  b: {needs: [pay], run: 'false'}"
    )
    project.run(code=1)
    said = project.run(code=1).stderr
    assert "--retry" in said and "--fresh" in said
    assert project.lines() == ["pay"]
    project.run("--fresh", code=1)
    assert project.lines() == ["pay", "pay"]


def test_an_edit_is_exit_21_but_comments_and_layout_are_none(project):
    project.graph("nodes:\n  a: 'true'\n  ask: {approve: Go?}\n")
    project.run(code=3)
    project.graph("# mine\nnodes:\n  ask:\n    approve: Go?\n  a: {run: 'true'}\n")
    project.run(code=3)
    project.graph("nodes:\n  a: 'false'\n  b: 'true'\n  ask: {approve: Go?}\n")
    said = project.run(code=21).stderr
    assert 'node "a": run changed' in said and 'node "b" was added' in said


def test_a_second_runner_is_exit_19(project):
    project.graph(f"nodes:\n  a: echo a >> trace.txt; {hold('go')}")
    runners = [project.start("run", "graph.yaml") for _ in range(2)]
    loser = until(lambda: [runner for runner in runners if runner.poll() is not None])[0]
    assert loser.returncode == 19
    project.piton("resume", code=19)
    project.touch("go")
    assert sorted(runner.wait() for runner in runners) == [0, 19]
    assert project.lines() == ["a"]
