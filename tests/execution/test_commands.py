"""What a plain command gets, and what comes back from it."""

import hashlib
import json
import os

import pytest
from support.keeper import Bench, keepers, pid_in
from support.project import alive, hold, until

from piton.execution import capture, receipts


@pytest.fixture
def bench(project):
    made = Bench(project)
    yield made
    made.executor.close()


def test_output_is_stdout_less_one_newline(bench):
    result = bench.run("printf 'a\\n\\n'; echo noise >&2")
    assert (result.outcome, result.exit_code, result.output) == ("passed", 0, "a\n")
    assert bench.folder.stderr(1).read_text() == "noise\n"
    assert receipts.launch_hashes(bench.folder) == {1: "seal1"}


def test_a_silent_command_leaves_no_log(bench):
    assert bench.run("true").output == ""
    assert not list(bench.folder.logs.iterdir())


@pytest.mark.parametrize(
    ("written", "output"),
    [('{"a": [1]}', {"a": [1]}), ("\\357\\273\\277[2]\\r\\n", [2]), ("null", None), ("", "text")],
)
def test_json_output_wins_over_stdout(bench, written, output):
    assert bench.run(f"""echo text; printf '{written}' > "$PITON_OUTPUT" """).output == output


def test_invalid_json_output_fails_but_an_exit_code_comes_first(bench):
    failure = bench.run('echo a=1 > "$PITON_OUTPUT"').failure
    assert failure.kind == "output"
    assert "$PITON_OUTPUT" in failure.message
    assert "a=1" in failure.message
    assert bench.run('echo a=1 > "$PITON_OUTPUT"; exit 3', 2).failure.kind == "exit"


def test_a_large_output_is_referred_to_in_place(bench):
    result = bench.run("seq 100000")
    whole = "\n".join(map(str, range(1, 100001)))
    assert (result.output, result.ref.path) == (None, "logs/1.out")
    assert result.ref.sha256 == hashlib.sha256(whole.encode()).hexdigest()
    assert bench.folder.load(result.ref) == whole


def test_bytes_that_are_not_utf8_are_kept(bench):
    result = bench.run("printf 'a\\377b'; exit 1")
    assert result.output == result.failure.tail == "a\ufffdb"
    assert (bench.folder.path / result.ref.path).read_bytes() == b"a\xffb"


def test_a_gigabyte_on_both_streams_takes_flat_memory(bench, project):
    flood = "head -c 1000000000 /dev/zero"
    result = bench.run(f"echo first; {flood} >&2 & {flood}; wait; echo; echo last; exit 1")
    (keeper,) = keepers(project.path)
    assert keeper.memory_info().rss < 100 << 20
    assert "\nlast" in result.failure.tail
    assert len(result.failure.tail.encode()) <= 4096
    assert result.ref.summary.startswith("[cut")
    for log in (bench.folder.stdout(1), bench.folder.stderr(1)):
        assert capture.LIMIT < log.stat().st_size < capture.LIMIT + 200
        log.unlink()


@pytest.mark.parametrize(
    ("body", "fields", "kind", "words"),
    [
        ("exit 3", {}, "exit", "exit code 3"),
        ("kill -SEGV $$", {}, "exit", "SIGSEGV"),
        (("no-such-program",), {}, "start", '"no-such-program" was not found'),
        (("./data",), {}, "start", "chmod +x"),
        (("",), {}, "start", "names no program"),
        ("true", {"shell": "no-such-shell"}, "start", "no-such-shell"),
        ("true", {"cwd": "nowhere"}, "start", "nowhere"),
        ("true", {"secrets": ("UNSET_TOKEN",)}, "start", "UNSET_TOKEN is not set"),
        ("true", {"order": {"env": {"BIG": "x" * 3_000_000}}}, "start", "too large"),
        ("true", {"order": {"env": {"ODD": "a\0b"}}}, "start", "ODD holds a NUL"),
    ],
)
def test_a_failure_names_its_cause(bench, project, body, fields, kind, words):
    project.touch("data")
    failure = bench.run(body, **fields).failure
    assert failure.kind == kind
    assert words in failure.message
    assert bench.run("echo next", 2).output == "next"


def test_programs_are_found_on_the_nodes_own_path(bench, project):
    project.write("sub/bin/greet", '#!/bin/sh\necho "$1"\n').chmod(0o755)
    result = bench.run(("greet", "$HOME é"), cwd="sub", order={"env": {"PATH": "bin"}})
    assert result.output == "$HOME é"


def test_a_shell_may_carry_flags(bench):
    assert bench.run("false; true", shell="sh -e").exit_code == 1


def test_a_child_gets_end_of_input_default_signals_and_no_stray_descriptors(bench):
    stray = os.dup(1)
    os.set_inheritable(stray, True)
    result = bench.run("cat; yes | head -n 1; ls /dev/fd")
    os.close(stray)
    assert result.output.split() == ["y", "0", "1", "2", "3"]
    assert not bench.folder.stderr(1).exists()


def test_a_withheld_variable_is_named(bench):
    bench.restart(API_URL="there", REGION="eu", UNRELATED="x")
    message = bench.run('echo "REGION is not set" >&2; test -n "$API_URL"').failure.message
    assert "REGION, API_URL were withheld" in message
    assert "UNRELATED" not in message
    assert bench.run('test -n "$API_URL"', 2, inherit_env=("API_*",)).outcome == "passed"


def test_each_launch_inherits_from_the_present_runner(bench, project):
    bench.restart(GRAPH_WHO="first")
    bench.start(f"touch began; {hold('go')}; echo $GRAPH_WHO")
    until((project.path / "began").exists)
    bench.restart(GRAPH_WHO="second")
    assert bench.run("echo $GRAPH_WHO", 2).output == "second"
    project.touch("go")
    assert bench.attach(1).output == "first"


def test_no_secret_reaches_the_run_folder(bench, project):
    secret = 'hun"ter2-é'
    project.write("value.json", json.dumps({"key": secret, "other": "elsewhere"}))
    bench.restart(TOKEN=secret, OTHER="elsewhere")
    body = 'echo "<$TOKEN>"; echo "$TOKEN$OTHER" >&2; cp value.json "$PITON_OUTPUT"; exit 1'
    bench.start(body, secrets=("TOKEN",), order={"masked": ("OTHER",)})
    until(lambda: bench.on_record('"end"'))
    bench.restart()
    result = bench.attach()
    assert result.output == {"key": "***", "other": "***"}
    assert result.failure.tail == "<***>\n***"
    for path in bench.folder.path.rglob("*.*"):
        assert b"ter2" not in path.read_bytes()


def test_a_background_child_neither_holds_the_node_nor_dies_with_the_keeper(bench, project):
    server = f"{hold('go')}; seq 100000; echo served > served; {hold('never')}"
    result = bench.run(f"({server}) & echo $! > pid; echo done")
    assert (result.outcome, result.output) == ("passed", "done")
    bench.executor.close()
    until(lambda: not keepers(project.path))
    project.touch("go")
    until(lambda: project.lines("served"))
    assert alive(pid_in(project, "pid"))


def test_hundreds_run_at_once(bench, project):
    os.mkfifo(project.path / "gate")
    gate = os.open(project.path / "gate", os.O_RDWR)
    for launch in range(1, 301):
        bench.start(f"exec < gate; echo >> began; cat; echo {launch}", launch)
    until(lambda: len(project.lines("began")) == 300)
    os.close(gate)
    assert [bench.result(n).output for n in range(1, 301)] == [str(n) for n in range(1, 301)]
