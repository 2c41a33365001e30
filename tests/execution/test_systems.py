"""Runs in a coding agent's sandbox, on macOS and on network shares. All three are imitated here."""

import errno
import fcntl
import os
import shutil
import signal
import stat
import subprocess
import sys

import psutil
import pytest
from support.imitation import interpreter
from support.keeper import Bench, keepers, kill_keeper, pid_in
from support.project import alive, hold, need, until

from piton.execution.keeper import processes
from piton.execution.receipts import Receipts, launch_hashes
from piton.folder import RunFolder

HELD = f"""
nodes:
  held: {{run: 'echo $$ > pid; echo ran >> trace.txt; {hold("go")}; echo out'}}
  after: {{run: echo after >> trace.txt, needs: held}}
"""


class Elsewhere:
    """The `piton` command on an imitated system."""

    def __init__(self, project, *names):
        self._project = project
        self.python = interpreter(project.home, *names)
        (project.home / "tmp").mkdir(exist_ok=True)
        self._env = project.env | {"TMPDIR": str(project.home / "tmp")}

    def start(self, *args):
        command = [self.python, "-m", "piton", *args]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self._project.path, env=self._env, **streams)

    def piton(self, *args, code=0):
        process = self.start(*args)
        said = process.communicate()[0]
        assert process.returncode == code and "Traceback" not in said, said
        return said


def crash(project, runner):
    """Kill a runner while its node `held` runs. Returns the node's pid."""
    pid = pid_in(project, "pid")
    until(lambda: any('"pid"' in path.read_text() for path in project.path.rglob("receipts.jsonl")))
    runner.kill()
    runner.communicate()
    return pid


@pytest.mark.parametrize("resumed", ["inside", "outside"])
def test_a_node_started_in_a_sandbox_is_adopted(project, resumed):
    project.graph(HELD + f"  probe: {{run: '{hold('next')}'}}")
    sandbox = Elsewhere(project, "agent_sandbox", "macos")
    first = sandbox.start("run", "graph.yaml")
    until(lambda: project.lines() and project.statuses()["probe"] == "running")
    pid = crash(project, first)
    runner = (sandbox if resumed == "inside" else project).start("resume", "last")
    # `held` keeps the keeper alive, so this result can only have come from it.
    project.touch("next")
    until(lambda: project.statuses()["probe"] == "passed")
    assert alive(pid)
    project.touch("go")
    assert runner.wait() == 0, runner.stdout.read()
    assert project.lines() == ["ran", "after"]
    until(lambda: not keepers(project.path))
    assert not list(project.path.rglob("keeper.pipes"))


def test_a_sandboxed_keeper_is_joined_and_its_node_is_cancelled(project):
    project.graph(HELD)
    sandbox = Elsewhere(project, "agent_sandbox", "macos")
    pid = crash(project, sandbox.start("run", "graph.yaml"))
    (pipes,) = project.path.rglob("keeper.pipes")
    # What a runner leaves if it is killed while it joins.
    for name in ("dead.orders", "dead.replies"):
        os.mkfifo(pipes / name)
    until(lambda: not os.listdir(pipes))
    sandbox.piton("cancel", "last")
    assert not alive(pid) and project.lines() == ["ran"]


def test_a_lost_node_is_ended_in_a_sandbox_before_it_runs_again(project):
    project.graph(HELD)
    sandbox = Elsewhere(project, "agent_sandbox", "macos")
    pid = crash(project, sandbox.start("run", "graph.yaml"))
    kill_keeper(project.path)
    runner = sandbox.start("resume", "last")
    until(lambda: project.lines() == ["ran", "ran"])
    assert not alive(pid)
    project.touch("go")
    assert runner.wait() == 0


def test_a_lost_node_that_a_sandbox_hides_is_not_started_again(project):
    project.graph(HELD)
    pid = crash(project, project.start("run", "graph.yaml"))
    kill_keeper(project.path)
    said = Elsewhere(project, "agent_sandbox").piton("resume", "last", code=1)
    assert "outside the sandbox" in said
    assert alive(pid) and project.lines() == ["ran"]
    project.touch("go")
    project.piton("resume", "last")


def test_a_confined_node_cannot_reach_a_keeper_that_has_no_socket(project):
    need(shutil.which("bwrap"), "bubblewrap")
    project.graph(f"""
        sandbox: true
        nodes:
          held:
            run: |
              echo $$ > pid; {hold("go")}
              ls -A .piton/runs/*/keeper.pipes > seen
              cd .piton/runs/*/keeper.pipes && mkfifo mine.draft
        """)
    runner = Elsewhere(project, "agent_sandbox").start("run", "graph.yaml")
    until(lambda: project.lines("pid") or runner.poll())
    assert runner.returncode is None, runner.stdout.read()
    (pipes,) = project.path.rglob("keeper.pipes")
    os.mkfifo(pipes / "runner.draft")
    (keeper,) = keepers(project.path)
    keeper.suspend()
    project.touch("go")
    until(lambda: [child.status() for child in keeper.children()] == [psutil.STATUS_ZOMBIE])
    assert project.lines("seen") == [] and os.listdir(pipes) == ["runner.draft"]
    keeper.resume()
    assert runner.wait() == 0, runner.stdout.read()


def test_a_keeper_that_cannot_start_gives_its_reason(project):
    project.graph("nodes: {one: {run: 'true'}}")
    broken = Elsewhere(project, "broken_keeper")
    assert "Operation not permitted" in broken.piton("run", "graph.yaml", code=1)
    assert "Operation not permitted" in broken.piton("doctor", code=1)
    project.piton("resume", "last")


def test_doctor_refuses_an_old_git(project):
    project.write("bin/git", "#!/bin/sh\necho 'git version 2.24.3 (Apple Git-128)'").chmod(0o755)
    said = project.piton("doctor", code=1, env={"PATH": f"{project.path}/bin:/usr/bin:/bin"})
    assert "git 2.24.3 is too old" in said.stdout


def test_a_timeout_ends_an_orphan_whose_environment_is_hidden(project, monkeypatch):
    orphan = (
        f"{sys.executable} -S -c 'import os, time; os.fork() and os._exit(0); os.setpgid(0, 0); "
        """print(os.getpid(), file=open("orphan", "w"), flush=True); time.sleep(600)'"""
    )
    monkeypatch.setattr(sys, "executable", interpreter(project.home, "macos"))
    bench = Bench(project)
    assert bench.run(f"{orphan}; sleep 600", timeout=2).failure.kind == "timeout"
    bench.executor.close()
    assert not alive(pid_in(project, "orphan"))


def test_a_node_whose_environment_is_hidden_cannot_approve(project):
    macos = Elsewhere(project, "macos")
    project.graph(f"""
        nodes:
          ask: {{approve: Ship}}
          sly:
            run: env -u PITON_LAUNCH -u PITON_NODE {macos.python} -m piton approve last ask
        """)
    macos.start("run", "graph.yaml").communicate()
    assert project.statuses()["sly"] == "failed"
    assert "a node" in project.piton("logs", "last", "sly").text


def test_a_launch_is_found_where_the_list_of_processes_is_refused(monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(psutil, "pids", refuse)
    monkeypatch.setattr(psutil, "Process", refuse)
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as child:
        monkeypatch.setattr(processes, "_MACOS_PIDS", range(child.pid - 50, child.pid + 50))
        family = processes.ProcessTree(b"id", child.pid, child.pid, processes.clock())
        members = family.members(processes.from_psutil())
        child.send_signal(signal.SIGKILL)
    assert [member.pid for member in members] == [child.pid]


@pytest.mark.parametrize("refusal", [errno.ENOTSUP, errno.ENOTTY, errno.EIO])
def test_a_share_that_refuses_a_full_sync_gets_a_plain_one(tmp_path, monkeypatch, refusal):
    synced = []

    def full_sync(*_):
        raise OSError(refusal, os.strerror(refusal))

    def sync(fd):
        if stat.S_ISDIR(os.fstat(fd).st_mode):
            raise OSError(errno.EINVAL, "a share cannot sync a folder")
        synced.append(fd)

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", full_sync)
    monkeypatch.setattr(os, "fsync", sync)
    receipts = Receipts("receipts.jsonl", os.open(tmp_path, os.O_RDONLY))
    if refusal == errno.EIO:
        with pytest.raises(OSError, match="Input/output"):
            receipts.add_intent(1, "seal", sync=True)
        assert not launch_hashes(RunFolder(tmp_path))
    else:
        receipts.add_intent(1, "seal", sync=True)
        assert synced and launch_hashes(RunFolder(tmp_path)) == {1: "seal"}
