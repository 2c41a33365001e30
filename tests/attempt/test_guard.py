"""`tests`, `fails_before`, and the files that checks leave behind."""

import subprocess
import sys

import pytest
from support.project import hold
from support.scripted_agent import prompts, script

from piton.graph.model import Workspace

SUITE = "for test in tests/*.sh; do sh $test || exit 1; done"
FIX = "echo new > src/a.txt"
NEW_TEST = "echo 'grep new src/a.txt' > tests/new.sh"
WRITES = ("src/**", "tests/**")


@pytest.fixture
def suite(project, repository):
    project.write("tests/old.sh", "test -s src/a.txt\n")
    project.write(".gitignore", "deps\nnode_modules\n")
    project.git("add", "tests", ".gitignore")
    project.git("commit", "-qm", "Add a test")


def write(child, sh, check=SUITE, **fields):
    return child("run", sh, writes=WRITES, check=(check,), **fields)


def test_fails_before_wants_a_test_that_the_old_code_fails(project, suite, child):
    result = write(child, f"{FIX}; echo true > tests/new.sh", fails_before=True)
    assert "its tests prove nothing" in result.failure.message
    # The next attempt is still compared with the code before the first.
    result = write(child, NEW_TEST, fails_before=True, since=result.changes.before)
    assert (result.outcome, result.tests.failed_before.exit_code) == ("passed", 1)
    assert project.lines("src/a.txt") == ["new"]


def test_a_failure_for_lack_of_ignored_files_is_no_proof(project, suite, child):
    project.write("deps/tool", "")
    project.write("node_modules/tool", "")

    def attempt(folder, **fields):
        project.git("checkout", "src")
        check = f"test -e {folder}/tool && {SUITE}"
        return write(child, f"{FIX}; {NEW_TEST}", check, fails_before=True, **fields)

    failure = attempt("deps").failure
    assert "cannot be shown" in failure.message and "workspace.link" in failure.message
    assert attempt("deps", worktrees=Workspace(link=("deps",))).outcome == "passed"
    assert (
        attempt("deps", worktrees=Workspace(setup="mkdir deps; : > deps/tool")).outcome == "passed"
    )
    assert attempt("node_modules").outcome == "passed"


def test_the_old_code_is_what_an_editable_install_imports(project, suite, child):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.path / ".venv"])
    project.write(".venv/.gitignore", "*")
    (site,) = project.path.glob(".venv/lib/*/site-packages")
    (site / "calc.pth").write_text(f"{project.path}/src\n")
    project.write("src/calc.py", "ANSWER = 0\n")
    sh = "echo ANSWER=42 > src/calc.py; echo 'import calc; assert calc.ANSWER' > tests/t.py"
    result = write(child, sh, ".venv/bin/python -B tests/t.py", fails_before=True)
    assert result.outcome == "passed", result.failure
    assert "AssertionError" in child.folder.load(result.tests.failed_before.ref)


def test_a_new_test_may_need_a_changed_helper_or_be_named_by_the_check(project, suite, child):
    sh = "echo 'helper() { :; }' >> tests/old.sh; echo '. tests/old.sh; helper' > tests/new.sh"
    edits = write(child, sh, tests=("tests/**",)).tests
    assert (edits.files, edits.weakened, edits.passed_old) == (("tests/old.sh",), (), True)
    sh = "echo true >> tests/old.sh; echo true > tests/named.sh"
    assert write(child, sh, "sh tests/named.sh", tests=("tests/**",)).tests.passed_old


def test_old_tests_that_cannot_be_run_are_not_taken_to_pass(project, suite, child):
    project.write("deps/tool", "")
    result = write(child, ": > tests/old.sh", "test -e deps/tool", tests=("tests/**",))
    assert result.outcome == "passed" and "workspace.link" in result.tests.failure.message
    result = child("run", "rm tests/old.sh", writes=WRITES, tests=("tests/**",))
    assert "no `check`" in result.tests.failure.message


BREAKS = ": > src/a.txt; echo true > tests/old.sh"


def test_an_inner_node_with_no_check_is_judged_by_the_outer_proof(project, suite):
    script(project, {"part/fix": [{"sh": BREAKS}]})
    project.write("part.yaml", "nodes: {fix: {agent: Fix it, writes: [src/**, tests/**]}}")
    project.graph(f"""
        tests: [tests/**]
        verify: test
        criteria: [{{claim: It is noted, check: test -e noted}}]
        nodes:
          part: {{graph: part.yaml}}
          note: {{needs: [part], run: touch noted}}
          test: {{needs: [note], run: '{SUITE}'}}
    """)
    assert "tests/old.sh" in project.run(code=3).text
    project.piton("approve", "last", "part/fix", "--resume")
    # A criterion that waits for a later node is not held against an honest edit.
    project.git("checkout", "src", "tests")
    (project.path / "noted").unlink()
    script(project, {"part/fix": [{"sh": "echo 'grep . src/a.txt' > tests/old.sh"}]})
    project.run()


def test_a_repair_is_judged_by_the_node_that_it_mends(project, suite):
    project.write("src/a.txt", "")
    script(project, {"test/repair": [{"sh": BREAKS}]})
    project.graph(f"tests: [tests]\nnodes: {{test: {{run: '{SUITE}', repair: {{agent: Mend}}}}}}")
    assert "tests/old.sh" in project.run(code=3).text


@pytest.mark.parametrize("isolation", ["none", "run", "node"])
def test_fails_before_holds_over_the_rounds_of_a_loop(project, suite, isolation):
    fixes = [{"sh": f"{FIX}; {NEW_TEST}"}, {"sh": "echo newer > src/a.txt"}]
    script(project, fix=fixes, review=["revise", "accept"])
    project.graph(f"""
        isolation: {isolation}
        tests: [tests/**]
        nodes:
          fix: {{agent: Fix, writes: [src, tests], check: '{SUITE}', fails_before: true}}
          review: {{needs: [fix], gate: Judge, back: {{to: fix}}}}
    """)
    project.run()
    assert "the old code fails the check" in prompts(project, "review")[1]
    facts = project.json("report", "last")["evidence"]
    assert [fact["exit_code"] for fact in facts if fact["kind"] == "fails_before"] == [1]


@pytest.mark.parametrize("isolation", ["none", "run", "node"])
def test_what_a_check_leaves_is_in_no_patch_or_merge_and_fails_nobody(project, suite, isolation):
    project.graph(f"""
        isolation: {isolation}
        nodes:
          fix:
            run: echo $PITON_ATTEMPT > src/a.txt
            writes: [src/**]
            check: echo $PITON_ATTEMPT | tee coverage.xml src/cache | grep 2
            attempts: 2
          more: {{needs: [fix], run: echo b > src/b.txt, writes: ['**']}}
    """)
    project.run()
    report = project.json("report", "last")
    assert [change["files"] for change in report["changes"]] == [["src/a.txt"], ["src/b.txt"]]
    (note,) = (note for note in report["uncertainty"] if note["kind"] == "left_by_checks")
    assert "`coverage.xml`, `src/cache`" in note["text"]
    assert (project.path / "src/cache").exists() == (isolation == "none")
    assert "cache" not in project.git("log", "--branches", "--name-only")


def test_a_file_that_a_command_makes_during_a_check_still_reaches_the_branch(project, suite):
    checking = project.home / "checking"
    project.graph(f"""
        isolation: run
        jobs: 2
        nodes:
          fix:
            run: {FIX}
            writes: [src/**]
            check: touch {checking}; {hold("made.txt")}
          make: {hold(checking)}; echo made > made.txt
    """)
    project.run("--run-id", "r")
    assert project.git("show", "piton/r:made.txt").strip() == "made"


def test_a_check_may_not_change_a_tracked_file_or_hide_the_nodes_own(project, suite, child):
    check = "echo x >> .gitignore; echo x >> stray; echo x >> src/new.txt; touch made"
    result = write(child, "touch stray src/new.txt", check, produces=("made",))
    changes = result.changes
    assert (changes.outside, changes.left_by_checks) == ((".gitignore", "stray"), ())
    assert changes.files == ("made", "src/new.txt")


def test_an_agent_has_made_progress_if_its_patch_or_the_checks_output_differs(suite, child):
    def progress(sh, printed):
        child.script({"sh": sh})
        check = f"echo {printed}; seq 100; exit 1"
        result = child("agent", "Fix", writes=WRITES, check=(check,), since="HEAD^{tree}")
        return result.failure.progress

    first = progress(FIX, "3 failed in 0.5s")
    assert progress(FIX, "3 failed in 0.7s") == first
    assert progress(FIX, "2 failed in 0.5s") != first
    assert progress(NEW_TEST, "3 failed in 0.5s") != first


def test_a_failure_says_whether_the_work_had_begun(child):
    assert child("run", "true", cwd="missing", check=("true",)).failure.before_work
    assert not child("run", "true", check=("false",)).failure.before_work
