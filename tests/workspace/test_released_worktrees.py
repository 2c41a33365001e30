"""A run of the first release has a `git worktree` inside its own folder. It must still work."""

import json
import shutil
import subprocess
import sys

import pytest

# That release recorded no folder, branch or base when a run began.
START = """
import sys
from piton.control.store import isolation
from piton.cli import main
isolation.with_worktrees = lambda created: created
sys.argv = ["piton", "run", "graph.yaml", "--run-id", "r"]
main()
"""


@pytest.fixture
def worktree(repo):
    """The worktree of a parked run, rebuilt as the first release left it."""
    repo.write("kept.log", "tracked, though ignored\n")
    repo.git("add", "-f", "kept.log")
    repo.git("commit", "-qm", "Keep a log")
    repo.write("notes.txt", "private\n")
    repo.graph("""
        isolation: run
        nodes:
          edit: {run: echo 1 > src/b.txt, writes: [src/**]}
          loose: {needs: [edit], run: echo new > made.txt}
          ask: {needs: [loose], approve: Go on}
          last: {needs: [ask], run: git branch --show-current > seen, writes: [seen]}
    """)
    assert subprocess.call([sys.executable, "-c", START], cwd=repo.path, env=repo.env) == 3
    (note,) = repo.path.glob(".piton/runs/r/worktrees/*.json")
    path = note.with_suffix("")
    shutil.rmtree(path)
    shutil.rmtree(path.with_suffix(".state"))
    repo.git("worktree", "add", "-q", str(path), "piton/r")
    (path / "made.txt").write_text("new\n")
    (path / "notes.txt").write_text("private\n")
    note.write_text(json.dumps({"links": [], "base": "", "work": "", "branch": "piton/r"}))
    for ref in repo.git("for-each-ref", "--format=%(refname)", "refs/piton").split():
        if ref.endswith(("/start", "/latest")):
            repo.git("update-ref", "-d", ref)
    return path


def test_it_goes_on_to_its_end(repo, worktree):
    repo.piton("approve", "r", "ask", "--resume")
    assert repo.git("diff", "--name-only", "..piton/r") == "made.txt\nseen\nsrc/b.txt"
    assert repo.git("show", "piton/r:seen") == "piton/r"
    assert len(repo.git("worktree", "list").splitlines()) == 1


def test_gc_sees_its_work_and_then_removes_all_of_it(repo, worktree):
    repo.piton("cancel", "r")
    assert str(worktree) in repo.piton("gc", "r", code=1).text
    repo.piton("gc", "r", "--unmerged")
    assert not worktree.exists()
    assert repo.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert len(repo.git("worktree", "list").splitlines()) == 1
