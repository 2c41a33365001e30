"""A run that omc left half done is continued, and omc's files are only read."""

import json
import os
import shutil
from pathlib import Path

import pytest

from piton.errors import PitonError
from piton.formats import load

CASE = Path(__file__).parent / "half-done"
EXPECTED = json.loads((CASE / "expected.json").read_text())["trace"]
RUN = ("graph", "run", "descriptor.json", "--runs-root", "runs")


@pytest.fixture
def theirs(project):
    """omc's folder for the run."""
    shutil.copytree(CASE, project.path, dirs_exist_ok=True)
    folder = project.path / "runs/half-done"
    # Whatever has the recorded pid today began after this.
    os.utime(folder / "owner.lock", (0, 0))
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit_journal(folder, change):
    journal = folder / "journal.jsonl"
    journal.write_bytes(b"".join(change(journal.read_bytes().splitlines(keepends=True))))


def history(project):
    return load(project.path / "descriptor.json").history(project.path / "runs")


def test_the_recorded_run_is_continued(project, theirs):
    before = contents(theirs)
    lines = project.piton(*RUN).stdout.splitlines()
    assert lines[1:] == [
        "[replay] 6 record(s) @ epoch 2",
        *("[node] slow attempt #1 started", "[ok] slow", "[join] meet"),
        *("[node] verify attempt #1 started", "[ok] verify"),
        "[done] succeeded — graph succeeded (9 committed transitions)",
    ]
    project.piton(*RUN)
    assert (project.lines(), contents(theirs)) == (EXPECTED, before)
    nodes = project.json("status", "half-done", "--runs-root", "runs")["nodes"]
    assert (nodes["bumpy"]["attempts"], nodes["quick"]["output"]) == (2, "café ready")


def test_it_is_found_in_omcs_default_place(project, theirs):
    (project.path / ".omc").mkdir()
    theirs.parent.rename(project.path / ".omc/graph-runs")
    before = contents(project.path / ".omc")
    project.piton("run", "descriptor.json")
    assert (project.lines(), contents(project.path / ".omc")) == (EXPECTED, before)


def test_import_runs_nothing_and_a_torn_line_is_left_out(project, theirs):
    edit_journal(theirs, lambda lines: [*lines, lines[0][:40]])
    done = project.piton("import", "runs/half-done/journal.jsonl")
    assert ("half a record" in done.stderr, "piton resume half-done" in done.stdout) == (True, True)
    assert "already" in project.piton("import", "runs/half-done").stdout
    assert project.lines() == EXPECTED[:-2]
    project.piton("resume", "half-done")
    assert project.lines() == EXPECTED


def test_an_approval_that_omc_left_open_is_listed_and_decided(project, theirs):
    edit_journal(theirs, lambda lines: lines[:1])
    pending = {"run_id": "half-done", "node_id": "gate", "activation_id": "gate-act0"}
    pending |= {"prompt_text": "Carry on?", "created_at": "2026-01-02T03:04:05.000Z"}
    project.write("runs/half-done/approvals/pending/gate-act0.json", json.dumps(pending))
    before, root = contents(theirs), ("--runs-root", "runs")
    assert project.json("graph", "approvals", "list", *root) == [pending]
    project.piton("graph", "approvals", "decide", "half-done", "gate-act0", "approved", *root)
    assert project.json("graph", "approvals", "list", *root) == []
    assert "[approval]" not in project.piton(*RUN).stdout
    assert contents(theirs) == before


def test_a_decision_file_that_omc_had_not_read_counts(project, theirs):
    edit_journal(theirs, lambda lines: lines[:1])
    path = "runs/half-done/approvals/decisions/gate-act0.json"
    project.write(path, '{"decision": "perhaps"}')
    assert [past.node for past in history(project).past] == ["prepare"]
    project.write(path, '{"decision": "denied", "decided_by": "ops"}')
    last = history(project).past[-1]
    assert (last.node, last.result.failure.kind, last.by) == ("gate", "denied", "ops")


def test_a_missing_journal_is_a_run_in_which_nothing_has_ended(project, theirs):
    (theirs / "journal.jsonl").unlink()
    assert history(project).past == ()


@pytest.mark.parametrize(
    "change",
    [
        lambda lines: [lines[0].replace(b"exit=0", b"exit=1"), *lines[1:]],
        lambda lines: [*lines[:2], *lines[3:]],
        lambda lines: [lines[1], lines[0], *lines[2:]],
        lambda lines: [lines[0][:40] + b"\n", *lines[1:]],
    ],
    ids=["edited", "removed", "reordered", "cut"],
)
def test_a_damaged_journal_is_20(project, theirs, change):
    edit_journal(theirs, change)
    project.piton(*RUN, code=20)
    assert project.lines() == EXPECTED[:-2]
    assert not list(project.path.rglob("journal.db"))


@pytest.mark.parametrize(
    ("name", "old", "new", "code"),
    [
        ("descriptor.json", "Step slow", "Renamed", 21),
        ("runs/half-done/descriptor.json", "Step slow", "Renamed", 1),
        ("runs/half-done/owner.lock", "28251", "PID", 19),
    ],
)
def test_another_descriptor_or_a_live_owner_is_refused(project, theirs, name, old, new, code):
    path = project.path / name
    path.write_text(path.read_text().replace(old, new.replace("PID", str(os.getpid()))))
    with pytest.raises(PitonError) as caught:
        history(project)
    assert caught.value.exit_code == code
