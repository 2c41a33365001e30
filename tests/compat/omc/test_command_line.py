"""`piton graph run`: its lines, its exit codes, routes, and the same trace after `convert`."""

import re
import subprocess

import pytest
from support.descriptors import approval, chooser, command, descriptor, save
from support.project import hold, until


def run(project, *flags, **options):
    return project.piton("graph", "run", "descriptor.json", *flags, **options)


def test_the_lines_are_omcs_and_a_second_run_only_replays(project):
    flaky = command("b", "echo b >> trace.txt; [ $(grep -c b trace.txt) = 2 ]", attempts=2)
    edges = "a ask, ask s, s b <j, s c <j, b j, c j, j z"
    save(project, descriptor(edges, approval("ask"), flaky))
    done = "[done] succeeded — graph succeeded (8 committed transitions)"
    assert run(project, stdin="maybe\n YES \r\n").stdout.splitlines() == [
        "[run] trial — Try it",
        "[replay] 0 record(s) @ epoch 1",
        *("[node] a attempt #1 started", "[ok] a", ""),
        "[approval] ask: Carry on?",
        "Approve? [y/n] Approve? [y/n] [approved] ask",
        *("[node] s attempt #1 started", "[ok] s"),
        *("[node] b attempt #1 started", "[fail] b", "[node] b attempt #2 started", "[ok] b"),
        *("[node] c attempt #1 started", "[ok] c", "[join] j"),
        *("[node] z attempt #1 started", "[ok] z", done),
    ]
    _, replay, last = run(project).stdout.splitlines()
    assert (replay.startswith("[replay] 8 record(s)"), last) == (True, done)
    assert project.lines() == ["a", "s", "b", "b", "c", "z"]


def test_a_failed_run_stays_failed_until_it_is_retried_and_an_edit_is_21(project):
    data = descriptor("a z", command("z", "echo z >> trace.txt; echo no luck >&2; test -e fixed"))
    save(project, data)
    for _ in range(2):
        done = run(project, code=1)
        assert done.stdout.endswith("[done] failed — no schedulable activations\n")
        assert "no luck" in done.stderr
        assert "no luck" not in done.stdout
    save(project, data | {"revision_id": "r2"})
    assert run(project, code=21).stderr.startswith("Error: ")
    save(project, data)
    project.touch("fixed")
    project.piton("run", "descriptor.json", "--retry")
    assert project.lines() == ["a", "z", "z"]


def test_omcs_quirks_are_not_reproduced(project):
    """Two piped answers, a gate next to its join, a long command, a long id and a long key."""
    name = "n" * 128
    long = command(name, "echo ${#GRAPH_IDEMPOTENCY_KEY} >> trace.txt #" + "x" * 3000)
    long["effect_policy"] = {"policy": "idempotent", "idempotency_key_template": "{node_id}" * 5}
    data = descriptor("s p <j, s q <j, p j, q j, j z", approval("p"), approval("q"))
    data["nodes"][-1], data["edges"][-1]["to"] = long, name
    save(project, data | {"terminal_verification_node_id": name})
    run(project, stdin="y\ny")
    assert project.lines() == ["s", "640"]


def test_a_route_is_named_in_the_output_file_or_the_last_line(project):
    by_file = command("b", """echo b >> trace.txt; echo '{"route": "on"}' > "$PITON_OUTPUT" """)
    edges = "a b far, a z near, b c on, b z off, c a again 2, c z done"
    nodes = chooser("a", "far", "far"), by_file, chooser("c", "again", "done")
    save(project, descriptor(edges, *nodes))
    run(project)
    assert project.lines() == ["a", "b", "c", "a", "b", "c", "z"]


@pytest.mark.parametrize(
    ("routes", "said", "trace"),
    [
        (["elsewhere"], "(route_required)", ["a"]),
        (["again"] * 3, "(exhausted)", ["a", "a"]),
    ],
)
def test_a_wrong_route_or_a_spent_back_edge_fails_the_run(project, routes, said, trace):
    save(project, descriptor("a a again 1, a z done", chooser("a", *routes)))
    done = run(project, code=1)
    assert (said in done.stderr, "[fail] a" in done.stdout, project.lines()) == (True, True, trace)


@pytest.mark.parametrize(
    "words",
    [
        "run missing.json",
        "run broken.json",
        "run graph.yaml",
        "run descriptor.json --approval-mode email",
        "run descriptor.json --approval-timeout 0",
        "run descriptor.json --checkpoint",
        "approvals decide trial ask-act0 approved",
    ],
)
def test_bad_files_and_flags_exit_1_and_start_nothing(project, words):
    save(project, descriptor("a z"))
    project.write("broken.json", '{"descriptor_version": 1,')
    project.graph("nodes: {a: echo a >> trace.txt}")
    done = project.piton("graph", *words.split(), code=1)
    assert ("Error: " in done.stderr, done.stdout, project.lines()) == (True, "", [])


def test_a_second_runner_exits_19_and_a_killed_one_is_taken_over_at_once(project):
    save(project, descriptor("a z", command("a", f"echo a >> trace.txt; {hold('go')}")))
    first = project.start("graph", "run", "descriptor.json")
    until(project.lines)
    assert run(project, code=19).stdout == "[done] failed — another writer owns this run\n"
    first.kill()
    first.wait()
    project.touch("go")
    run(project)
    assert project.lines() == ["a", "z"]


def test_a_question_on_an_open_pipe_can_be_interrupted_or_answered_elsewhere(project):
    save(project, descriptor("ask z", approval("ask")))
    for act, code in ((lambda runner: runner.terminate(), 130), (None, 0)):
        runner = project.start("graph", "run", "descriptor.json", stdin=subprocess.PIPE)
        until(lambda runner=runner: runner.stdout.readline().startswith("[approval]"))
        act(runner) if act else project.piton("approve", "trial", "ask")
        assert runner.wait() == code
    assert project.lines() == ["z"]


def test_a_descriptor_with_every_field_gives_the_same_trace_after_convert(project):
    project.write(
        "agent", """#!/bin/sh\ngrep -c -e 'Read ${{ it }}' -e "${GRAPH_X:-Try it}"\n"""
    ).chmod(0o755)
    project.write(
        ".piton/config.toml",
        'agent = "mine"\n[agents.mine]\nbackend = "command"\ncommand = ["./agent"]',
    )
    keyed = command(
        "k",
        "echo k $GRAPH_IDEMPOTENCY_KEY '${{ x }}' >> trace.txt",
        policy="idempotent",
        idempotency_key_template="{attempt_id}/{other}",
    )
    reader = command("r") | {"kind": "agent", "instructions": "Read ${{ it }}"}
    del reader["command"]
    edges = "s k <j, s r <j, k j, r j, j t, t s redo 1, t u on, u t back 1, u ask on, ask z"
    nodes = (keyed, reader, approval("ask"), command("z", policy="reconcile"))
    choosers = chooser("t", "redo", "on", "on"), chooser("u", "back", "on")
    save(project, descriptor(edges, *nodes, *choosers))
    # omc keeps an inherited GRAPH_ variable from its agents.
    run(project, stdin="y\n", env={"GRAPH_X": "leaked"})
    trace = project.lines()
    assert [re.sub(r" \$.*", "", line) for line in trace] == [
        *("s", "k k-act0-t1/{other}", "t", "s", "k k-act1-t1/{other}", "t", "u", "t", "u", "z")
    ]
    assert trace[1].endswith(" ${{ x }}")
    assert project.status()["nodes"]["r"]["output"] == "2"

    (project.path / "trace.txt").unlink()
    project.graph("").write_text(project.piton("convert", "descriptor.json").stdout)
    project.run(code=3)
    project.piton("approve", "last", "ask", "--resume")
    assert project.lines() == trace
