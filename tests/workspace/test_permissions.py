"""Files and folders that refuse their owner, as they do for everyone but root."""

import os
import shutil
import subprocess

import pytest
from support.project import PITON, need


@pytest.fixture
def piton(repo):
    powerless = []
    if os.geteuid() == 0:
        setpriv = need(shutil.which("setpriv"), "setpriv")
        powerless = [setpriv, "--bounding-set=-dac_override,-dac_read_search"]

    def run(*args, code=0):
        command = [*powerless, PITON, *args]
        done = subprocess.run(command, cwd=repo.path, env=repo.env, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def test_an_unreadable_file_in_a_worktree_fails_one_attempt_and_its_work_is_kept(repo, piton):
    repo.graph("""
        isolation: node
        nodes:
          fix:
            run: |
              echo $PITON_ATTEMPT > src/new
              [ $PITON_ATTEMPT = 2 ] && chmod 555 src || chmod 0 src/new
            writes: [src/**]
            attempts: 2
    """)
    assert "src/new cannot be read" in piton("run", "graph.yaml")
    assert repo.lines("src/new") == ["2"]
    # Not even a folder that `rm` cannot empty outlasts the run.
    assert not list(repo.path.glob(".piton/runs/*/**/src"))
    refs = repo.git("for-each-ref", "--format=%(refname)", "refs/piton/runs/*/work/*").split()
    assert sorted(repo.git("show", f"{ref}:src/new") for ref in refs) == ["1", "2"]


def test_a_folder_that_refuses_a_merge_parks_the_run_with_nothing_merged(repo, piton):
    repo.graph("""
        isolation: node
        nodes:
          fix: {run: echo more | tee -a docs/guide.md src/b.txt, writes: [docs/**, src/**]}
    """)
    (repo.path / "src").chmod(0o555)
    assert "src cannot be written" in piton("run", "graph.yaml", code=4)
    assert repo.git("status", "--short") == ""
    (repo.path / "src").chmod(0o755)
    piton("resolve", "last", "fix", "--done", "--resume")
    assert repo.lines("docs/guide.md") == ["guide", "more"]
    assert repo.lines("src/b.txt") == ["b", "more"]
