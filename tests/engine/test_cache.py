"""`cache: true`."""

import os
import time

import pytest
from support import scripted_agent
from support.project import Project

from piton.execution.cache import files
from piton.execution.cache.entries import Cache
from piton.graph.scopes import covers
from piton.workspace import reads

BUILD = """
    nodes:
      build:
        run: echo ran >> ~/trace; tr a-z A-Z < in.txt > out.txt; chmod +x out.txt; echo built
        reads: [in.txt]
        produces: [out.txt]
        cache: true
"""


def times_run(project):
    return len((project.home / "trace").read_text().split())


def test_a_hit_starts_no_process_names_its_run_and_survives_damage(project):
    project.graph(BUILD)
    project.write("in.txt", "one")
    out, runs = project.path / "out.txt", project.path / ".piton/runs"
    project.run("--run-id", "maker")
    assert "[ok] build (cached from maker)" in project.run("--run-id", "hit").text
    assert not (runs / "hit/receipts.jsonl").exists()
    assert "cached from maker" in project.piton("status", "hit").text
    assert "cached from maker" in project.piton("report", "hit").text
    project.piton("audit", "hit")

    out.unlink()
    assert project.json("run", "graph.yaml")["nodes"]["build"]["output"] == "built"
    assert (out.read_text(), os.access(out, os.X_OK), times_run(project)) == ("ONE", True, 1)
    for count, part in enumerate(("blobs", "entries"), 2):
        for file in (runs / ".cache" / part).iterdir():
            file.write_bytes(file.read_bytes().replace(b"ONE", b"BAD").replace(b"built", b"wrong"))
        out.unlink()
        project.run()
        assert (out.read_text(), times_run(project)) == ("ONE", count)
    project.run("--no-cache")
    project.run("--from", "build")
    assert times_run(project) == 5

    assert Cache(runs).prune(0, dry_run=True) == 0
    assert Cache(runs).prune(0, dry_run=True, most=10) == 1
    assert "Removed 1 cached result" in project.piton("gc", "--older-than", "0s").text
    assert not list(runs.glob(".cache/*/*"))


def test_a_team_shares_an_agents_work_and_its_checks_run_again(project, tmp_path):
    (tmp_path / "other").mkdir()
    other = Project(tmp_path / "other")
    scripted_agent.script(project, fix=[{"sh": "echo fixed > a.py", "say": "I fixed it"}])
    for one in (project, other):
        one.env["PITON_STORE"] = str(tmp_path / "store")
        one.write(".piton/config.toml", (project.path / ".piton/config.toml").read_text())
        one.graph("""
            isolation: node
            nodes:
              fix: {agent: Fix it, reads: [a.py], writes: [a.py], check: ls ~/ok, cache: true}
        """)
        one.write("a.py", "broken")
        one.git("init", "-q")
        one.git("add", "a.py")
        one.git("commit", "-qm", "Begin")
    (project.home / "ok").touch()
    project.run("--run-id", "maker")
    assert "[fail] fix (cached from maker)" in other.run(code=1).text
    (other.home / "ok").touch()
    status = other.json("run", "graph.yaml")
    fix = status["nodes"]["fix"]
    assert (fix["cached"], fix["output"], fix["changes"]["files"]) == (
        "maker",
        "I fixed it",
        ["a.py"],
    )
    assert other.lines("a.py") == ["fixed"]
    assert status["cost_known"]
    assert len(scripted_agent.prompts(project, "fix")) == 1


def test_what_must_not_be_reused(project):
    project.git("init", "-q")
    project.write("in.txt", "one")
    project.env["TOKEN"] = "opensesame"
    project.graph("""
        verify: proof
        defaults: {cache: true, reads: [in.txt]}
        nodes:
          leak: {run: echo $TOKEN > key.txt, produces: [key.txt], secrets: [TOKEN]}
          proof: {needs: [leak], run: echo ran >> ~/trace}
    """)
    project.run()
    nodes = project.json("run", "graph.yaml")["nodes"]
    assert ("cached" in nodes["leak"], "cached" in nodes["proof"]) == (False, True)
    project.write("unrelated.txt", "new")
    project.run()
    assert times_run(project) == 2

    # Only the kernel knows that this node fails, after its attempt has passed.
    project.graph("nodes:\n  a: {run: date +%N > stray, reads: [in.txt], writes: [y], cache: true}")
    project.run(code=1)
    project.run(code=1)
    project.graph("nodes:\n  a: {run: echo ran >> ~/trace, reads: [typo], cache: true}")
    project.run()
    project.run()
    assert times_run(project) == 4
    project.graph("nodes:\n  a: {run: pay, effect: once, reads: [x], cache: true}")
    assert "must really happen" in project.run(code=None).text
    project.graph("nodes:\n  a: {run: make, cache: true}")
    assert "Add `reads`" in project.run(code=None).text


def test_every_variable_of_an_env_file_is_in_the_key(project):
    project.write("in.txt", "one")
    project.graph("nodes: {a: {run: echo $USERNAME >> ~/trace, reads: [in.txt], cache: true}}")
    for name in ("alice", "bob", "bob"):
        project.write("a.env", f"USERNAME={name}")
        project.run("--env-file", "a.env")
    assert (project.home / "trace").read_text().split() == ["alice", "bob"]


def test_what_a_prompt_shows_of_a_patch_or_a_failure_is_in_the_key(project):
    project.git("init", "-q")
    scripted_agent.script(project, review=["accept"], why=["The disk"])
    project.graph("""
        nodes:
          fix: {run: echo new > app.txt, writes: [app.txt]}
          review: {needs: [fix], gate: Is it safe?, reads: [app.txt], cache: true}
          test: {needs: [review], run: cat ~/error >&2; exit 1, optional: true}
          why: {needs: [test], agent: Explain, reads: [app.txt], cache: true}
    """)

    def hits(before, error):
        project.write("app.txt", before)
        (project.home / "error").write_text(error)
        nodes = project.json("run", "graph.yaml")["nodes"]
        return [name for name in ("review", "why") if "cached" in nodes[name]]

    assert hits("old", "disk") == []
    assert hits("old", "network") == ["review"]
    assert hits("check_password", "disk") == ["why"]


def test_a_digest_is_remembered_only_once_the_file_has_settled(tmp_path, monkeypatch):
    def state(allowance):
        seen = files.Files(tmp_path, tmp_path / "runs", tmp_path / "memo")
        seen.allowance = allowance
        found = seen.states(["a"])
        seen.save()
        return found

    (file := tmp_path / "a").write_text("one")
    monkeypatch.setattr(time, "time_ns", lambda: file.stat().st_ctime_ns + 10**9)
    first = state(3)
    with pytest.raises(files.TooMuchToRead):
        state(0)
    monkeypatch.setattr(time, "time_ns", lambda: file.stat().st_ctime_ns + 10**10)
    assert state(3) == state(0) == first
    memo = tmp_path / "memo"
    memo.write_bytes(memo.read_bytes().replace(first["a"][:8].encode(), b"00000000"))
    assert state(3) == first


def test_reads_matches_the_files_that_a_scope_would(tmp_path):
    paths = sorted(
        ["a", "ab/c.py", "s/.h.py", "s/c.py", "s/d.py/e", "s/t/c.py", "s/[id]/x", "sx/c"]
    )
    globs = ["a", "s", "s/", "s/*", "s/**", "s/*.py", "s/*/", "s/**/*.py", "./s/*", "s//t", "**"]
    for glob in (*globs, "s/{t,c.py}", "s/[id]", "s/?.py", "s*/c", "s/t/"):
        assert reads.matches(tmp_path, glob, paths) == [p for p in paths if covers([glob], p)], glob
