"""The moments of a full disk that the campaign has shown to matter, met on purpose."""

import shutil
import subprocess

import pytest
from support.project import need

# Each fills the disk that holds the run, and only then gives its answer.
FILL = "echo start >> trace.txt; cat /dev/zero > disk/filler 2> /dev/null; yes answer | head -20000"
NODES = {
    "agent": "{agent: Work., use: filling}",
    "checked command": f"{{run: '{FILL}', check: echo fine}}",
    "check": f"{{run: 'true', check: '{FILL}'}}",
}


def on_a_small_disk(project, script):
    (project.path / "disk").mkdir()
    bwrap = need(shutil.which("bwrap"), "bubblewrap")
    disk = ["--size", str(4 << 20), "--tmpfs", project.path / "disk"]
    command = [bwrap, "--dev-bind", "/", "/", *disk, "sh", "-c", script]
    return subprocess.check_output(command, cwd=project.path, env=project.env, text=True)


@pytest.mark.parametrize("kind", NODES)
def test_work_that_is_done_waits_for_space_and_is_not_done_again(project, kind):
    config = f'[agents.filling]\nbackend = "command"\ncommand = ["sh", "-c", "{FILL}"]'
    project.write(".piton/config.toml", config)
    project.graph(f"nodes:\n  a: {NODES[kind]}")
    run = "piton run graph.yaml --run-id r --runs-root disk 2>&1; echo exit $?"
    said = on_a_small_disk(project, f"{run}; rm disk/filler; {run}")
    stopped, resumed = said.split("exit 1\n")
    assert "free some space" in stopped.lower() and resumed.endswith("exit 0\n")
    assert project.lines() == ["start"]


def test_a_run_can_be_read_on_a_full_disk(project):
    project.graph("nodes: {a: echo its output}")
    said = on_a_small_disk(
        project,
        "piton run graph.yaml --runs-root disk --run-id r > /dev/null;"
        # SQLite needs these two for reading, and leaves them behind only now and then.
        "[ -s disk/r/journal.db-wal ] || rm -f disk/r/journal.db-*; cat /dev/zero > disk/filler;"
        "for verb in status logs runs report audit; do piton $verb --runs-root disk || exit; done",
    )
    assert "COMPLETE" in said and "its output" in said
