"""The built-in patterns and routes, run for real with only the agent scripted."""

import json

import pytest
from support.prompt_files import compare_prompts
from support.stock_agent import TEST, asked, overrule, sample

from piton import formats
from piton.control import library

pytestmark = pytest.mark.usefixtures("in_process")

BUILT_IN = {path.stem: path for path in sorted(library.BUILT_IN.glob("*/*.yaml"))}
WORKERS = [name for name, path in BUILT_IN.items() if path.parent.name in ("patterns", "routes")]
# These need a remote and a list of items, so they have tests of their own.
WORKERS = [name for name in WORKERS if name not in ("pull-request", "backlog")]
GIVEN = {
    "task": "Add a --json flag. Keep `$(touch injected)` and ${{ 1 }} as text",
    "test": TEST,
    "probe": "cat app.py",
    "version": "1.0",
    "action": "echo once >> .git/published",
    "publish": 'echo "$RELEASE_VERSION $(cat "$RELEASE_NOTES")" >> .git/published',
    "confirm": "test -e .git/published",
}


def load(name):
    return formats.load(BUILT_IN[name], find=BUILT_IN.get)


def run(project, name, *flags, code=0, **inputs):
    given = {key: value for key, value in GIVEN.items() if key in load(name).graph.inputs}
    (project.home / "inputs.json").write_text(json.dumps(given | inputs))
    return project.json("run", name, "--inputs", project.home / "inputs.json", *flags, code=code)


@pytest.fixture(autouse=True)
def repository(project):
    sample(project)


def test_every_graph_is_valid_without_a_warning_and_explains_itself():
    for name in BUILT_IN:
        loaded = load(name)
        assert loaded.warnings == (), name
        assert loaded.graph.goal, name
        assert "version: 2" in BUILT_IN[name].read_text().splitlines()[:3], name
        assert all(spec.description for spec in loaded.graph.inputs.values()), name
    assert len(WORKERS) == 9 + 8 * 2


@pytest.mark.parametrize("name", WORKERS)
def test_a_graph_runs_to_complete(project, name):
    if name.startswith("code-review"):
        project.write("new.py", "x = 1\n")
    if name == "design-lite":
        revise = {"verdict": "revise", "reasons": ["No rollback section."]}
        drafts = [{"sh": f"echo {text} > design.md"} for text in ("draft", "text")]
        overrule(project, review=[revise], write=drafts)
    if name.startswith(("release", "human-gate")):
        parked = run(project, name, code=3)
        assert not (project.path / ".git/published").exists()
        node = next(node for node in parked["nodes"] if node.endswith("approve"))
        status = project.json("approve", "last", node, "--resume")
        said = "once" if name == "human-gate" else "1.0 What notes found."
        assert project.lines(".git/published") == [said]
    else:
        status = run(project, name)
    assert status["state"] == "COMPLETE"
    assert status["outputs"]
    assert not (project.path / "injected").exists()
    if name != "monitoring":  # Its first look asks no model.
        compare_prompts(project, name)
    if "findings" in status["outputs"]:
        assert {(f["quote"], f["line"]) for f in status["outputs"]["findings"]} == {
            ("import os", 1)
        }
        assert "made up" in asked(project, "report")[0]
    if name.startswith(("planning", "design")):
        assert project.lines(status["outputs"]["file"]) == ["text"]
    if name == "design-lite":
        assert "No rollback section." in asked(project, "write")[1]


def test_a_repair_runs_only_after_a_failure_and_only_once(project):
    project.write("tests/regression", "")
    overrule(project, make=[{"sh": "touch first"}], repair=[{"sh": "touch second"}])
    status = run(project, "bounded-repair", code=1)
    assert status["nodes"]["reverify"]["status"] == "failed"
    assert len(asked(project, "repair")) == 1
    compare_prompts(project, "bounded-repair-failing", only="repair")


def test_a_test_that_does_not_fail_is_no_reproduction(project):
    overrule(project, reproduce=[{"sh": "touch one"}, {"sh": "touch two"}])
    status = run(project, "debugging-lite", code=1)
    assert "they do not reproduce the bug" in asked(project, "reproduce")[1]
    assert status["nodes"]["fix"]["status"] == "skipped"


def test_a_change_needs_a_test_that_fails_without_it_unless_it_is_a_refactoring(project):
    overrule(project, build=[{"sh": f"echo {n} >> app.py"} for n in range(3)])
    status = run(project, "development-lite", code=1)
    assert "prove nothing" in status["nodes"]["change/build"]["failure"]["message"]
    overrule(project, review=[{"verdict": "revise", "reasons": ["Name it better."]}])
    assert run(project, "development-lite", new_test=False)["outputs"]["report"]
    assert "Name it better." in asked(project, "finish")[1]


def test_a_test_command_fails_if_any_part_of_its_pipe_does(project):
    status = run(project, "sequential", code=1, test="false | cat")
    assert status["nodes"]["verify"]["status"] == "failed"


def test_a_lite_route_stops_before_building_what_needs_the_full_one(project):
    overrule(project, fits=[{"verdict": "reject", "reasons": ["Use development-full."]}])
    status = run(project, "development-lite", code=1)
    assert status["reason"] == "rejected"
    assert "development-full" in status["detail"]
    assert project.git("status", "--porcelain") == ""


def test_monitoring_calls_no_model_until_something_changes(project):
    notify = 'printf %s "$REPORT" > .git/alert'
    for _ in range(2):
        assert run(project, "monitoring", "--fresh", notify=notify)["outputs"]["changed"] is False
    run(project, "monitoring", "--fresh", probe="echo another monitor")
    assert not asked(project, "classify")
    project.write("app.py", "down\n")
    run(project, "monitoring", "--fresh", notify=notify, code=3)
    assert not (project.path / ".git/alert").exists()
    project.piton("approve", "last", "notify", "--resume")
    assert project.lines(".git/alert") == ["What analyze found."]
    compare_prompts(project, "monitoring")


def test_a_release_refuses_a_checkout_that_changed_while_it_waited(project):
    run(project, "release-lite", code=3)
    project.git("commit", "-qm", "Untested", "--allow-empty")
    done = project.piton("approve", "last", "publish/approve", "--resume", code=1)
    assert "has changed since it was tested" in done.text
    assert not (project.path / ".git/published").exists()


def test_a_review_of_nothing_says_so_before_any_agent_is_paid(project):
    nodes = run(project, "code-review-lite", code=1)["nodes"]
    assert "Nothing differs from HEAD" in nodes["diff/diff"]["failure"]["tail"]
    assert not asked(project, "find")
