"""A database that Skill DAG made: as the record of its runs, and as a graph file."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from piton import formats
from piton.errors import InvalidGraph

RECORDED = Path(__file__).parent / "recorded"
OUTPUTS = {
    "show.json": "show",
    "runs.json": "runs",
    "diff-1-2.json": "diff 1 2",
    "dry-run.json": "run --dry-run",
    "status-run1.txt": "status --run 1",
    **{f"status-run{n}.json": f"status --run {n} --json" for n in (1, 2, 3, 4)},
}


def sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def outcomes(record):
    return [
        (row["name"], row["status"], row["exit_code"], row["output"]) for row in record["nodes"]
    ]


@pytest.mark.parametrize("name", OUTPUTS)
def test_the_recorded_outputs_are_matched_byte_for_byte(skillflow, name):
    skillflow.restore()
    assert skillflow(*OUTPUTS[name].split()).stdout == (RECORDED / name).read_text()


def test_new_runs_continue_the_numbering_and_leave_the_database_as_it_was(skillflow, project):
    skillflow.restore()
    before = skillflow.db.read_bytes()
    failed = skillflow.record("run", code=1)
    assert failed["run"]["id"] == 5
    assert outcomes(failed) == outcomes(skillflow.record("status", "--run", 1, "--json"))
    project.touch("token.txt")
    assert skillflow.record("run", "--retry")["run"]["id"] == 6
    assert not any(node["changed"] for node in skillflow.record("diff", 2, 6)["nodes"])
    assert project.statuses("skillflow-6") == {"publish": "passed", "notify": "passed"}
    assert skillflow.db.read_bytes() == before


def test_the_database_is_a_graph_file_that_runs_the_same_after_convert(skillflow, project):
    trace = 'echo "$PITON_NODE $MODE $OUTER ${PWD##*/}" >> "$TRACE"'
    (project.path / "sub").mkdir()
    skillflow.define({"z": trace, "a/b #1": trace + " # ${{ x }}", "nothing": ""})
    skillflow.define({"m": trace}, "m z", timeout_s=float("inf"), env={"MODE": "${{"}, cwd="sub")
    before = skillflow.db.read_bytes()
    project.piton("validate", "skillflow.db")
    assert "needs no import" in project.piton("import", "skillflow.db", code=2).stderr
    project.write("graph.yaml", project.piton("convert", "skillflow.db").stdout)
    for file in ("skillflow.db", "graph.yaml"):
        project.piton("run", file, env={"OUTER": "o", "TRACE": str(project.path / f"{file}.txt")})
    expected = ["a%2Fb %231  o project", "m ${{ o sub", "z  o project"]
    assert project.lines("skillflow.db.txt") == project.lines("graph.yaml.txt") == expected
    assert skillflow.db.read_bytes() == before
    listed = skillflow("status").stdout.splitlines()
    assert listed == ["run 1: ok", "  a/b #1: ok", "  nothing: ok", "  m: ok", "  z: ok"]


def test_runs_are_found_from_any_folder_and_after_a_move(skillflow, project):
    skillflow.define({"a": "true"})
    skillflow("run")
    moved = shutil.move(project.path, project.home / "moved")
    project.path.mkdir()
    assert skillflow.record("run", env={"SKILLFLOW_DB": f"{moved}/skillflow.db"})["run"]["id"] == 2
    assert not list(project.path.iterdir())


def test_a_new_database_at_the_same_path_has_no_runs(skillflow):
    skillflow.define({"a": "true"})
    skillflow("run")
    skillflow.db.unlink()
    assert skillflow("status", code=1).stderr == "error: no runs yet\n"
    assert skillflow.record("run")["run"]["id"] == 1


def test_a_damaged_journal_is_reported_and_does_not_stand_in_the_way_of_a_new_run(skillflow):
    skillflow.define({"a": "true"})
    skillflow("run")
    for file in skillflow.project.path.glob(".piton/runs/skillflow-1/journal.db*"):
        file.write_bytes(b"scribble" * 1024)
    assert "damaged" in skillflow("run", "--retry", code=1).stderr
    assert skillflow.record("run")["run"]["id"] == 2


def test_a_damaged_index_of_names_is_refused(skillflow):
    skillflow.define({"first": "", "other": ""}, "first other")
    head, _, tail = skillflow.db.read_bytes().rpartition(b"other")
    skillflow.db.write_bytes(head + b"otter" + tail)
    with pytest.raises(InvalidGraph, match="damaged"):
        formats.load(skillflow.db)


def test_a_retry_of_an_old_run_takes_up_all_that_it_left_undone(skillflow):
    skillflow.restore()
    sql(skillflow.db, "DELETE FROM node_results WHERE run_id = 4; DELETE FROM runs WHERE id = 4")
    skillflow.project.touch("data.txt")
    ran = skillflow.statuses("run", "--retry", code=1)
    assert ran == {"count": "ok", "lint": "ok", "merge": "ok", "publish": "failed"}


def test_an_early_database_is_read_as_it_is_and_gains_its_columns_with_a_node(skillflow):
    skillflow.define({"a": "echo a"})
    columns = ("timeout_s", "env", "cwd")
    sql(skillflow.db, "".join(f"ALTER TABLE nodes DROP COLUMN {name};" for name in columns))
    assert formats.load(skillflow.db).graph.nodes[0].timeout == 3600
    skillflow("add-node", "b", "--timeout", "2")
    assert [node["timeout_s"] for node in skillflow.record("show")["nodes"]] == [None, 2.0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("DELETE FROM nodes", "has no nodes"),
        ("INSERT INTO edges VALUES (9, 2, 1)", "contains a cycle"),
        ("UPDATE nodes SET env = '{'", "cannot open database"),
        ("UPDATE nodes SET timeout_s = 'soon'", "timeout_s"),
        ("DROP TABLE edges", "no known format"),
    ],
)
def test_a_database_that_holds_no_sound_graph_says_why(skillflow, damage, message):
    skillflow.define({"a": "", "b": ""}, "a b")
    sql(skillflow.db, damage)
    with pytest.raises(InvalidGraph, match=message):
        formats.load(skillflow.db)
