"""The results that the real omc gave, and where Piton differs from them on purpose."""

import json
import re
import shutil
from pathlib import Path

import pytest

CASES = Path(__file__).parent / "cases"
RECORDED_WITH = {"TERM": "xterm", "SHELL": "/bin/sh", "TMPDIR": "/tmp", "CASE_PRIVATE": "1"}
PASSES = ["done", "node", "ok", "replay", "run"]
DIFFERENCES = {
    "invalid-already-sealed": {"exit": 0, "trace": ["a", "b"], "tags": PASSES},
    "reconcile-never-runs": {"exit": 0, "trace": ["first", "settle", "last"], "tags": PASSES},
    "route-without-chooser": {"exit": 1, "tags": ["done", "fail", "node", "replay", "run"]},
    "two-entries-converge": {"trace": ["left", "right", "shared shared-act0"]},
}


def check(project, name, *verb):
    expected = json.loads((CASES / name / "expected.json").read_text()) | DIFFERENCES.get(name, {})
    shutil.copy(CASES / name / "descriptor.json", project.path)
    stdin, code = expected["stdin"] or "", expected["exit"]
    done = project.piton(*verb, "descriptor.json", stdin=stdin, env=RECORDED_WITH, code=code)
    trace = project.lines()
    assert (trace if expected["ordered"] else sorted(trace)) == expected["trace"]
    tags = re.findall(r"(?:^|(?<=\[y/n\] ))\[([a-z]+)\]", done.stdout, re.MULTILINE)
    assert sorted(set(tags)) == expected["tags"]
    assert not (project.path / ".omc").exists()
    assert (project.path / ".piton").exists() == bool(tags)


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_graph_run_gives_the_recorded_result(project, name):
    check(project, name, "graph", "run")


@pytest.mark.parametrize("name", ["approval-yes", "approval-eof", "invalid-plain-diamond"])
def test_run_keeps_the_same_rules(project, name):
    check(project, name, "run")
