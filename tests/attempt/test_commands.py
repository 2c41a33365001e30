"""The steps around a command or a function."""

import hashlib
import signal

import pytest
from support.project import hold, until

from piton.execution.order import Expected


def test_a_command_behaves_as_a_plain_one(child):
    result = child("run", "cat; echo out; echo err >&2; exit 3", check=("touch checked",))
    assert (result.outcome, result.exit_code, result.output) == ("failed", 3, "out")
    assert (result.failure.kind, result.failure.tail) == ("exit", "out\nerr")
    assert sorted(child.log.split()) == ["err", "out"]
    assert not (child.project.path / "checked").exists()


def test_a_large_output_is_kept_whole(child):
    result = child("run", 'seq 100000; echo \'{"route": "on"}\'', routes=("on",))
    assert (result.output, result.verdict) == (None, "on")
    assert child.folder.load(result.ref).count("\n") == 100_000


def test_a_background_process_neither_holds_the_node_nor_dies_before_its_check(child):
    server = f"({hold('asked')}; echo serving; echo more >&2; touch served; sleep 600) & echo up"
    result = child("run", server, check=(f"touch asked; {hold('served')}",))
    assert (result.outcome, result.output) == ("passed", "up")


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ('echo \'{"route": "b"}\' > "$PITON_OUTPUT"; echo noise', "b"),
        ('echo \'{"n": 1}\' > "$PITON_OUTPUT"; echo \'{"route": "a"}\'', "a"),
        ("echo nothing", None),
    ],
)
def test_routes(child, body, verdict):
    result = child("run", body, routes=("a", "b"))
    assert result.verdict == verdict
    assert (result.failure and result.failure.kind) == (None if verdict else "route_required")


def test_checks_stop_at_the_first_failure_and_keep_their_output(child):
    checks = ("echo fine", "echo broken; echo why >&2; exit 4", "touch third")
    result = child("run", "true", check=checks)
    assert (result.failure.kind, result.failure.tail) == ("check", "broken\nwhy")
    assert [(fact.exit_code, child.folder.load(fact.ref)) for fact in result.evidence] == [
        (0, "fine\n"),
        (4, "broken\nwhy\n"),
    ]
    assert not (child.project.path / "third").exists()


def test_a_missing_program_is_named(child):
    result = child("run", "true", check=(("no-such-program", "x"),))
    assert result.failure.kind == "start"
    assert '"no-such-program" was not found' in result.failure.message


def test_produces_takes_files_globs_and_folders(child):
    for name in ("dist/a b.whl", "dist/é.whl", "pages/[id].tsx", "site/x/.hidden"):
        child.project.write(name, "abc")
    result = child("run", "true", produces=("dist/*.whl", "./pages/[id].tsx", "site/", "*.no"))
    digest = hashlib.sha256(b"abc").hexdigest()
    assert [(fact.name, fact.size, fact.sha256) for fact in result.evidence] == [
        (name, 3, digest)
        for name in ("dist/a b.whl", "dist/é.whl", "pages/[id].tsx", "site/x/.hidden")
    ]
    assert result.failure.kind == "evidence"
    assert "*.no" in result.failure.message


def test_evidence_is_found_under_cwd_and_named_from_the_workspace(child):
    (child.project.path / "sub").mkdir()
    result = child("run", "echo x | tee out note", cwd="sub", produces=("out",), handoff="note")
    assert [fact.name for fact in result.evidence] == ["sub/out", "sub/note"]


@pytest.mark.parametrize(
    ("body", "problem"),
    [("rm note", "not written"), ("true", "left over"), ("printf ' \\n' > note", "is empty")],
)
def test_a_handoff_must_be_written_by_this_attempt(child, body, problem):
    child.project.write("note", "from last time")
    failure = child("run", body, handoff="note").failure
    assert failure.kind == "evidence"
    assert problem in failure.message


def test_a_handoff_is_copied_and_rechecked(child):
    child.project.write("note", "same\n")
    [fact] = child("run", "echo same > note", handoff="note").evidence
    expects = (Expected("plan[a b]", fact),)
    assert child("run", "rm note", expects=expects).outcome == "passed"
    assert child.folder.load(fact.ref) == "same\n"
    failure = child("run", "touch ran", expects=expects).failure
    assert failure.kind == "evidence"
    assert "note" in failure.message and "is missing" in failure.message
    assert "piton rewind r1 'plan[a b]'" in failure.message
    assert not (child.project.path / "ran").exists()


def test_changes_are_collected_on_failure(child, repository):
    result = child("run", "echo new > src/a.txt; touch stray; exit 1", writes=("src/**",))
    assert result.failure.kind == "exit"
    assert (result.changes.files, result.changes.outside) == (("src/a.txt",), ("stray",))
    assert "+new" in child.folder.load(result.changes.patch)


def test_a_stop_lets_the_command_clean_up_and_reports_its_changes(child, repository):
    body = f"trap 'echo bye; touch src/cleaned; exit 0' TERM; touch src/began; {hold('never')}"
    child.start("run", body, writes=("src/**",), check=("touch src/checked",))
    until((child.project.path / "src/began").exists)
    child.signal()
    result = child.wait()
    assert (result.outcome, result.failure) == ("interrupted", None)
    assert result.changes.files == ("src/began", "src/cleaned")
    assert "bye" in child.log


def test_a_kill_leaves_the_starting_tree_and_no_raw_output(child, repository):
    body = f'echo "$KEY" > "$PITON_OUTPUT"; touch src/began; {hold("never")}'
    child.start("run", body, {"KEY": "hunter2-secret"}, secrets=("KEY",), writes=("src/**",))
    until((child.project.path / "src/began").exists)
    child.signal(signal.SIGKILL)
    result = child.wait()
    assert result.outcome == "lost"
    assert child.project.git("show", f"{result.changes.before}:src/a.txt") == "old"
    assert not list(child.folder.logs.glob("*.json"))


FUNCTIONS = """
    import asyncio, dataclasses, os, pathlib, sys

    @dataclasses.dataclass
    class Total:
        sum: int
        where: pathlib.Path

    def add(a, b):
        print("adding")
        return Total(a + b, pathlib.Path("here"))

    async def later():
        await asyncio.sleep(0)

    def broken():
        return len(3)

    def opaque():
        return object()

    def quits():
        sys.exit(0)

    def vanishes():
        os._exit(0)
"""


def test_a_function_takes_arguments_and_returns_json(child):
    child.project.write("pkg/jobs.py", FUNCTIONS)
    result = child("call", "pkg.jobs:add", args={"a": 1, "b": 2}, schema={"required": ["sum"]})
    assert result.output == {"sum": 3, "where": "here"}
    assert child.log == "adding\n"
    result = child("call", "pkg.jobs:later")
    assert (result.outcome, result.output) == ("passed", None)
    assert not (child.project.path / "pkg/__pycache__").exists()


@pytest.mark.parametrize(
    ("target", "kind", "said"),
    [
        ("jobs:broken", "exit", "return len(3)"),
        ("jobs:opaque", "output", "type object"),
        ("jobs:quits", "exit", "SystemExit"),
        ("jobs:vanishes", "exit", "did not return"),
        ("jobs:add", "start", "`with` does not fit"),
        ("jobs:nothing", "start", 'no function "nothing"'),
        ("job:add", "start", 'no module "job"'),
    ],
)
def test_a_function_that_does_not_return_json_fails(child, target, kind, said):
    child.project.write("jobs.py", FUNCTIONS)
    failure = child("call", target).failure
    assert failure.kind == kind
    assert said in failure.message + failure.tail


def test_the_workspace_cannot_stand_in_for_a_module_of_a_built_in_function(child):
    child.project.write("difflib.py", "open('ran', 'w')")
    result = child("call", "piton.errors:did_you_mean", args={"word": "tset", "known": ["test"]})
    assert result.output == ' Did you mean "test"?'
    assert not (child.project.path / "ran").exists()
