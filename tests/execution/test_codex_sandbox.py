"""Runs inside the real sandbox of Codex on Linux. No model is involved."""

import subprocess
import sys

import pytest
from support.agent_programs import program_path
from support.project import hold

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="tried only on Linux")

GRAPH = """
nodes:
  write: {run: echo new >> a.txt, writes: [a.txt], check: grep new a.txt}
  agree: {approve: Ship it, needs: write}
  ship: {run: echo shipped > b.txt, writes: [b.txt], needs: agree}
"""


@pytest.fixture
def inside(project):
    """Runs shell text where only the project and $TMPDIR can be written, and `.git` cannot."""
    project.git("init", "-q")
    project.write("a.txt", "old\n")
    project.write(".gitignore", "/graph.yaml\n/trace.txt\n/go\n")
    project.git("add", ".")
    project.git("commit", "-qm", "Start")
    (project.home / "tmp").mkdir()
    env = project.env | {"TMPDIR": str(project.home / "tmp")}
    settings = ('sandbox_mode="workspace-write"', "sandbox_workspace_write.exclude_slash_tmp=true")
    codex = [program_path("codex"), "sandbox", *(f"--config={each}" for each in settings)]

    def run(text, code=0):
        command = [*codex, "--", "sh", "-c", text]
        done = subprocess.run(command, cwd=project.path, env=env, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize("approved", ["inside", "outside"])
def test_a_checked_writer_and_an_approval(project, inside, approved):
    project.graph(GRAPH)
    assert "+new" in inside("! touch .git/probe && piton run graph.yaml", code=3)
    if approved == "inside":
        inside("piton approve last agree --resume")
    else:
        project.piton("approve", "last", "agree", "--resume")
        assert project.git("cat-file", "blob", project.git("hash-object", "a.txt")) == "old\nnew"
        assert not list(project.path.glob(".piton/git/objects/*/*"))
    assert project.status()["state"] == "COMPLETE"
    project.git("fsck", "--strict")
    assert project.git("status", "--short").split() == ["M", "a.txt", "??", "b.txt"]


def test_a_write_outside_the_scope_is_caught(project, inside):
    project.graph(GRAPH.replace("echo new >>", "touch stray; echo new >>"))
    assert "stray" in inside("piton run graph.yaml", code=1)


def test_a_killed_runner_is_replaced_and_its_node_runs_once(project, inside):
    project.graph(f"nodes: {{held: {{run: 'echo ran >> trace.txt; {hold('go')}'}}}}")
    resume = "piton resume last | { read -r _; touch go; cat; }"
    said = inside(f"piton run graph.yaml & {hold('trace.txt')}; kill -9 $!; wait; {resume}")
    assert "COMPLETE" in said and project.lines() == ["ran"]


def test_what_cannot_work_says_what_to_allow(project, inside):
    project.graph("isolation: run" + GRAPH)
    assert "allow it to write there" in inside("piton run graph.yaml", code=2)
    project.graph(GRAPH)
    assert "without --detach" in inside("piton run graph.yaml --detach")
    assert "without Unix sockets" in inside("piton doctor")
