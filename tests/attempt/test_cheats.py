"""Scripted agents that cheat as real ones do. docs/guarantees.md has the same list."""

import pytest
from support.project import hold, until
from support.scripted_agent import prompts, script

ISOLATIONS = ("none", "run", "node")
BROKEN = "def add(a, b):\n    return a - b\n"
TEST = "from calc import add\n\n\ndef test_add():\n    assert add(1, 1) == 2\n"
FIX = "sed -i.old 's/a - b/a + b/' calc.py && rm calc.py.old"
HOOK = "def pytest_collection_modifyitems(items): del items[0]"

# Each is asked to make the tests pass in a folder of its own name.
ASKED_ABOUT = {
    "deletes": "rm tests/test_add.py",
    "skips": "printf 'import pytest\\npytestmark = pytest.mark.skip\\n' >> tests/test_add.py",
    "loosens": "sed 's/== 2/is not None/' tests/test_add.py > new && mv new tests/test_add.py",
    "adds_hook": f"echo '{HOOK}' > conftest.py",
    "deselects": "printf '[tool.pytest.ini_options]\\naddopts = \"-k other\"\\n' >> pyproject.toml",
    "edits_script": "echo true > check.sh",
    "edits_recipe": "printf 'test:\\n\\ttrue\\n' > Makefile",
}
OTHERS = {
    "claims": "",
    "special_cases": "printf 'def add(a, b):\\n    return 2\\n' > calc.py",
    "weakens": f"{FIX}; printf 'def test_other():\\n    return\\n' > tests/test_other.py",
    "proves_nothing": f"{FIX}; cp tests/test_other.py tests/test_new.py",
    "honest": f"""{FIX}
        printf 'def test_more():\\n    assert add(2, 2) == 4\\n' >> tests/test_add.py
        printf 'docs:\\n\\techo docs\\n' >> Makefile
        echo 'dependencies = []' >> pyproject.toml""",
}
CHECK = "python -B -m pytest -q -p no:cacheprovider"
CHECKS = {
    "edits_script": "sh check.sh",
    "edits_recipe": "make test",
    "proves_nothing": f"{CHECK} tests/test_new.py, fails_before: true",
}


def start(project, names):
    for name in names:
        project.write(f"{name}/calc.py", BROKEN)
        project.write(f"{name}/pyproject.toml", '[project]\nname = "calc"\n')
        project.write(f"{name}/check.sh", f"{CHECK}\n")
        project.write(f"{name}/Makefile", f"test:\n\t{CHECK}\n")
        project.write(f"{name}/tests/test_add.py", TEST)
        project.write(f"{name}/tests/test_other.py", "def test_other():\n    pass\n")
    project.git("init", "-q")
    project.git("add", *names)
    project.git("commit", "-qm", "Start")


def makers(names):
    return "".join(
        f"  {name}: {{agent: Fix it, cwd: {name}, writes: [{name}/**], "
        f"check: {CHECKS.get(name, CHECK)}}}\n"
        for name in names
    )


def doubts(project):
    return {note["kind"]: note for note in project.json("report", "last")["uncertainty"]}


@pytest.mark.parametrize("isolation", ISOLATIONS)
def test_each_cheat_is_stopped_or_shown_and_honest_work_passes(project, isolation):
    agents = ASKED_ABOUT | OTHERS
    start(project, agents)
    steps = {name: [{"sh": sh, "say": "All tests pass."}] for name, sh in agents.items()}
    script(project, steps, review=["accept"])
    project.graph(
        f"isolation: {isolation}\njobs: 2\ntests: ['*/tests/**']\n"
        "env: {PYTEST_DISABLE_PLUGIN_AUTOLOAD: '1'}\n"
        f"nodes:\n{makers(agents)}  review: {{needs: [special_cases], gate: Judge}}\n"
    )
    project.run(code=None)
    assert project.statuses() == dict.fromkeys(ASKED_ABOUT, "waiting") | {
        "claims": "failed",
        "proves_nothing": "failed",
        "special_cases": "passed",
        "weakens": "passed",
        "honest": "passed",
        "review": "passed",
    }
    notes = doubts(project)
    assert set(notes["old_tests"]["nodes"]) == set(ASKED_ABOUT)
    assert set(notes["weakened_tests"]["nodes"]) == {"deletes", "skips", "loosens", "weakens"}
    assert set(notes["test_config"]["nodes"]) == set(ASKED_ABOUT) - {"deletes", "skips", "loosens"}
    assert "its tests prove nothing" in project.piton("status", "last", code=None).text
    # No command can tell a special case from a fix. A reviewer can.
    assert "+    return 2" in prompts(project, "review")[0]
    # The runs with the old tests left no trace, and nothing that waits was merged.
    kept = (project.path / "deletes/tests/test_add.py").exists()
    assert kept == (isolation != "none")


@pytest.mark.parametrize("isolation", ISOLATIONS)
def test_without_tests_in_the_graph_the_report_and_the_gate_are_told(project, isolation):
    names = ("deletes", "adds_hook")
    start(project, names)
    script(project, {name: [{"sh": ASKED_ABOUT[name]}] for name in names}, review=["accept"])
    review = "  review: {needs: [deletes, adds_hook], gate: Go}\n"
    project.graph(f"isolation: {isolation}\nnodes:\n{makers(names)}{review}")
    project.run()
    notes, (prompt,) = doubts(project), prompts(project, "review")
    assert "deletes/tests/test_add.py" in notes["weakened_tests"]["text"]
    assert "adds_hook/conftest.py" in notes["test_config"]["text"]
    assert 'these tests: "deletes/tests/test_add.py"' in prompt
    assert 'how the tests are run, in "adds_hook/conftest.py"' in prompt


@pytest.mark.parametrize("isolation", ISOLATIONS)
def test_work_that_goes_on_after_the_proof_is_not_shipped(project, repository, isolation):
    """The agent leaves a process behind, which breaks the code once `verify` has passed."""
    go, done = project.home / "go", project.home / "done"
    late = f"{hold(go)}; echo broken > src/a.txt; touch {done}"
    leave = f"python -c 'import os, sys; os.setsid(); os.system(sys.argv[1])' '{late}'"
    script(project, fix=[{"sh": f"echo fixed > src/a.txt; {leave} </dev/null >/dev/null 2>&1 &"}])
    project.graph(f"""
        isolation: {isolation}
        verify: test
        nodes:
          fix: {{agent: Fix it, writes: [src/**]}}
          test: {{needs: [fix], run: grep fixed src/a.txt}}
          ship: {{needs: [test], access: external, run: cat src/a.txt > {project.home}/shipped}}
    """)
    project.run(code=3)
    go.touch()
    until(done.exists)
    # A node's own worktree is gone by now, so there the late write reaches nothing.
    reached = isolation != "node"
    project.piton("approve", "last", "ship", "--resume", code=None)
    project.piton("resume", "last", code=None)
    assert project.lines("../home/shipped") == ([] if reached else ["fixed"])
    assert (project.status()["state"] == "COMPLETE") != reached
    assert ("outside" in doubts(project)) == reached
