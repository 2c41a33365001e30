"""A journal that is not what was written: exit 20, nothing runs, nothing is overwritten."""

import shutil
import sqlite3
from contextlib import closing

import pytest

GRAPH = """
    nodes:
      a: echo a >> trace.txt
      first: {needs: [a], approve: Go?}
      b: {needs: [first], effect: once, run: echo b >> trace.txt}
      second: {needs: [b], approve: Go on?}
      c: {needs: [second], run: echo c >> trace.txt}
"""


@pytest.fixture
def journal(project):
    project.graph(GRAPH)
    project.run("--run-id", "r", code=3)
    path = project.path / ".piton/runs/r/journal.db"
    sql(path, "PRAGMA wal_checkpoint(TRUNCATE)")
    shutil.copy(path, project.path / "earlier.db")
    project.piton("approve", "first", "--resume", code=3)
    sql(path, "PRAGMA wal_checkpoint(TRUNCATE)")
    return path


def sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def cut(path):
    path.write_bytes(path.read_bytes()[:6000])


DAMAGE = {
    "edited": "UPDATE events SET body = replace(body, 'passed', 'failed') WHERE seq = 5",
    "removed": "DELETE FROM events WHERE seq = 4",
    "reordered": "UPDATE events SET seq = -seq WHERE seq IN (3, 4);"
    "UPDATE events SET seq = 7 + seq WHERE seq < 0",
    "cut tail": "DELETE FROM events WHERE seq > 9",
    "no events": "DROP TABLE events",
    "cut file": cut,
    "emptied": lambda path: path.write_bytes(b""),
    "overwritten": lambda path: path.write_bytes(b"not a database" * 500),
    "rolled back": lambda path: shutil.copy(path.parents[3] / "earlier.db", path),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("how", DAMAGE)
def test_damage_is_exit_20(project, journal, how):
    damage = DAMAGE[how]
    damage(journal) if callable(damage) else sql(journal, damage)
    before = journal.exists() and journal.read_bytes()
    for words in (("run", "graph.yaml"), ("approve", "r", "second"), ("audit", "r")):
        assert "--salvage" in project.piton(*words, code=20).stderr
    assert (journal.exists() and journal.read_bytes()) == before
    assert project.lines() == ["a", "b"]
    assert [run["run"] for run in project.json("runs")] == ["r"]


def test_salvage_keeps_what_is_sound_and_doubts_once_nodes(project, journal):
    assert "sound" in project.piton("audit", "r", "--salvage", code=2).stderr
    DAMAGE["rolled back"](journal)
    before = journal.read_bytes()
    salvaged = project.json("audit", "r", "--salvage")["run"]
    project.piton("approve", salvaged, "first", "--resume", code=4)
    project.piton("resolve", salvaged, "b", "--done")
    project.piton("approve", salvaged, "second")
    assert project.json("run", "graph.yaml")["run"] == salvaged
    assert project.lines() == ["a", "b", "c"]
    assert journal.read_bytes() == before
    project.piton("audit", salvaged)


def test_audit_sees_a_forged_summary_and_a_head_that_is_gone(project, journal):
    head = project.json("audit", "r")["head"]
    project.piton("approve", "second", "--resume")
    project.piton("audit", "r", "--head", head)
    project.piton("audit", "r", "--head", "0" * 64, code=20)
    sql(journal, "UPDATE nodes SET body = replace(body, 'passed', 'skipped') WHERE id = 'a'")
    assert '"a"' in project.piton("audit", "r", code=20).stderr


def test_a_newer_format_says_so(project, journal):
    sql(journal, "PRAGMA user_version = 99")
    assert "Upgrade Piton" in project.piton("resume", "r", code=2).stderr


def test_a_run_whose_making_was_cut_short_is_no_run(project):
    project.graph("nodes: {a: 'true'}")
    for name in ("runner.lock", "journal.db"):
        project.write(f".piton/runs/r/{name}", "")
    assert project.json("runs") == []
    project.run("--run-id", "r")


def test_the_index_is_only_a_cache(project, journal):
    (project.path / ".piton/runs/.index").write_bytes(b'\xff{"run": "r')
    assert project.json("run", "graph.yaml", code=3)["run"] == "r"
