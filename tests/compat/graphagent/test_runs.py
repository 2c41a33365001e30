"""Spec files run by the real command, with a scripted agent."""

import re

import pytest
from support.project import hold
from support.scripted_agent import prompts, script

REMARKS = {"summary": "fine", "findings": [], "required_actions": []}


def change(fingerprint):
    return {"summary": "done", "changed_files": ["a.py"], "fingerprint": fingerprint}


STEPS = {
    "nodes.yaml": {
        "survey": ["It is in units.py."],
        "prior-art": [{"exit": 1}],
        "design": [{"verdict": "continue", "risks": ["rounding", "zero"]}],
        "write": [{"sh": "touch units.py", "say": {"fingerprint": "f1", "diff": "+a < b"}}],
        "test": [{"verdict": "PASS"}],
        "judge": [{"verdict": "ACCEPT", "implementation_fingerprint": "f1"}],
        "close": ["Shipped."],
    },
    "blocks.yaml": {
        **{name: ["Seen."] for name in ("map", "cause--evidence", "cause", "design", "tell")},
        **{f"{a}--{b}": ["None."] for a in ("gate", "judge") for b in ("standards", "intent")},
        "gate": [{"verdict": "ACCEPT", **REMARKS}],
        "mend": [change("m")],
        "spike": [change("s")],
        "judge--aggregate": [change("both")],
        "prove": [{"verdict": "PASS", "summary": "ran", "evidence": []}],
        "judge": [{"verdict": "ACCEPT", "implementation_fingerprint": "both", **REMARKS}],
    },
}


def trace(project, file):
    """The progress lines, without the run's id and time."""
    lines = project.piton("run", file).stdout.splitlines()
    return [line for line in lines if re.match(r"\[(node|ok|fail|skip)\]", line)]


@pytest.mark.parametrize("name", STEPS)
def test_every_field_runs_and_gives_the_same_trace_after_convert(specs, project, name):
    specs.example(name)
    script(project, STEPS[name])
    converted = project.piton("convert", name)
    assert ("models and hooks" in converted.stderr) == (name == "nodes.yaml")
    project.write("native.yaml", converted.stdout)
    first = trace(project, name)
    statuses = project.statuses()
    assert trace(project, "native.yaml") == first
    for node in STEPS[name]:
        before, after = (re.sub(r"runs/[\w-]+", "", text) for text in prompts(project, node))
        assert before == after

    others = {node: status for node, status in statuses.items() if status != "passed"}
    asked = {node: prompts(project, node)[0] for node in STEPS[name]}
    if name == "blocks.yaml":
        assert not others and len(statuses) == 15
        assert "dropping {{rows}}\n\nStart at import.py\n\nUse these skills" in asked["map"]
        return
    skipped = dict.fromkeys(("design--replan", "mitigate", "brief-team"), "skipped")
    assert others == {"prior-art": "failed", **skipped}
    assert 'the years {\n  "from": 2019\n}' in asked["prior-art"]
    assert "Node prior-art has no output. Its status: failed" in asked["design"]
    assert "Node brief-team has no output. Its status: skipped" in asked["write"]
    assert "\n+a < b\n" in asked["judge"] and "Miles can be shown" in asked["judge"]
    assert "Which mile?" not in asked["judge"]
    assert "from=\"nodes['prior-art']\"" in asked["design"], "a fence names its node, not the code"


def test_writers_run_side_by_side_and_a_required_failure_stops_only_its_descendants(specs, project):
    project.git("init", "-q")
    node = specs.node
    specs.start(node("a", required=True), node("b"), node("after", "a", "b"))
    meet = {"sh": f"touch a; {hold('b')}", "exit": 1}
    script(project, a=[meet], b=[{"sh": f"touch b; {hold('a')}"}])
    project.run(code=1)
    assert project.statuses() == {"a": "failed", "b": "passed", "after": "skipped"}
    assert len(prompts(project, "a")) == 1


@pytest.mark.parametrize(
    ("verdict", "fingerprint", "code", "status"),
    [("REJECT", "m", 0, "passed"), ("ACCEPT", "older", 1, "failed")],
)
def test_a_diff_review_lets_through_only_the_change_that_it_accepted(
    specs, project, verdict, fingerprint, code, status
):
    node, review = specs.node, {"implementation_node_id": "mend", "verification_node_id": "prove"}
    judge = node("judge", "prove", required=True, output_schema={"type": "object"})
    judge |= {
        "review": {"phase": "diff", **review},
        "input_mapping": {"f": "mend.output.fingerprint"},
    }
    ship = node("ship", "judge", condition="judge.output.verdict == ACCEPT")
    specs.start(node("mend"), node("prove", "mend"), judge, ship)
    answer = {"verdict": verdict, "implementation_fingerprint": fingerprint}
    script(project, mend=[change("m")], prove=["Fine."], judge=[answer])
    project.run(code=code)
    assert list(project.statuses().values())[2:] == [status, "skipped"]


def test_deep_mode_starts_nothing_without_a_ready_brief(specs, project):
    file = specs.example("nodes.yaml")
    file.write_text(file.read_text().replace("WAIVED", "NOT_READY"))
    script(project, STEPS["nodes.yaml"])
    assert "Which mile?" in project.piton("run", "nodes.yaml", code=4).stderr
    assert project.status()["reason"] == "brief" and not prompts(project, "survey")


def test_a_workflow_of_the_library_runs_by_name_once_trusted(specs, project):
    for folder, node in ((project.home / ".config/opencode", "user"), (".opencode", "project")):
        specs.write(
            {"config": {"name": "x", "nodes": [specs.node(node)]}}, f"{folder}/workflows/{node}.yml"
        )
    script(project, user=["Done."], project=["Done."])
    assert "piton trust" in project.piton("run", "project", code=2).stderr
    project.piton("trust")
    for name in ("project", "user"):
        assert f"[ok] {name}" in project.piton("run", name).stdout


def test_a_missing_template_fails_only_its_node_and_can_be_supplied(specs, project):
    specs.start(specs.node("a", prompt_template={"id": "own"}, required=True))
    script(project, a=["Done."])
    assert 'there is no template "own"' in project.run(code=1).stdout
    project.write(".opencode/dag-prompts/own.md", "My words.")
    project.run("--amend")
    assert [text[:9] for text in prompts(project, "a")] == ["My words."]
