"""On a Mac's disk, `widget.cs` and `Widget.cs` are one file. That disk is imitated with FUSE."""

import os
import subprocess
from pathlib import Path

import pytest
from support.project import need, until

DEBIAN_PYTHON = "/usr/bin/python3"
DISK = Path(__file__).parents[1] / "support/caseless_disk.py"
# Linux's `mv` refuses two names of one file, so the rename takes two steps.
RENAME = "mv src/widget.cs src/new && mv src/new src/Widget.cs"
COMMIT = "git mv src/widget.cs src/Widget.cs && git -c user.name=a -c user.email=a commit -qm a"


@pytest.fixture
def mac(project):
    """A repository on such a disk, with src/widget.cs committed."""
    need(os.access("/dev/fuse", os.R_OK | os.W_OK), "FUSE")
    need(subprocess.run([DEBIAN_PYTHON, "-c", "import fusepy"]).returncode == 0, "fusepy")
    files, mount = project.path, project.path.with_name("disk")
    mount.mkdir()
    project.path = mount / "project"
    with subprocess.Popen([DEBIAN_PYTHON, "-P", DISK, files, mount]) as disk:
        try:
            until(lambda: mount.is_mount() or disk.poll() is not None)
            project.write("src/widget.cs", "class Widget {}\n")
            project.write(".gitignore", "/graph.yaml\n/.piton/\n")
            project.git("init", "-q")
            project.git("add", ".")
            project.git("commit", "-qm", "Start")
            assert project.git("config", "core.ignoreCase") == "true"
            yield project
        finally:
            disk.terminate()


def run(mac, graph, code=0):
    mac.graph(graph)
    # The imitation has no named pipes, which a run's folder needs.
    return mac.run("--runs-root", mac.home / "runs", code=code).text


@pytest.mark.parametrize(
    ("how", "worktrees"),
    [(RENAME, "disk/worktrees"), (COMMIT, "disk/worktrees"), (RENAME, "keeps-case")],
)
def test_a_rename_that_changes_only_the_case_is_merged(mac, how, worktrees):
    mac.write(".piton/config.toml", f'worktrees = "{mac.home.parent / worktrees}"')
    run(mac, f"isolation: node\nnodes: {{rename: {{run: {how}, writes: [src/**]}}}}")
    assert os.listdir(mac.path / "src") == ["Widget.cs"]
    assert mac.lines("src/Widget.cs") == ["class Widget {}"]


def test_such_a_rename_outside_the_scope_is_caught(mac):
    said = run(mac, f"nodes: {{rename: {{run: {RENAME}, writes: [docs/**]}}}}", code=1)
    assert "src/Widget.cs" in said


def test_a_repository_copied_from_a_mac_hides_no_file_on_a_disk_that_keeps_case(repo):
    repo.git("config", "core.ignoreCase", "true")
    repo.graph("nodes: {sly: {run: echo new > src/A.txt, writes: [docs/**]}}")
    assert "src/A.txt" in repo.run(code=1).text
