"""Adopting, stopping and losing launches, with real keepers."""

import os
import shutil
import subprocess
import sys

import psutil
import pytest
from support.keeper import Bench, keepers, kill_keeper, pid_in
from support.project import alive, hold, until

from piton.errors import Unavailable
from piton.execution import receipts
from piton.execution.capture import Log
from piton.execution.keeper import processes
from piton.execution.keeper.launch import Launch
from piton.execution.keeper.processes import ProcessTree
from piton.execution.receipts import DISK_FULL_NOTICE

FOREVER = "sleep 600"
# A process that leaves the group and its parent, so that only its environment gives it away.
DAEMON = (
    f"{sys.executable} -S -c 'import os, time; os.fork() and os._exit(0); os.setsid(); "
    """print(os.getpid(), file=open("daemon", "w"), flush=True); time.sleep(600)'"""
)


@pytest.fixture
def bench(project):
    made = Bench(project)
    yield made
    made.executor.close()


def test_the_keeper_is_nobodys_child_and_leaves_with_its_runner(bench, project):
    bench.executor.fileno()
    bench.run("true")
    (keeper,) = keepers(project.path)
    assert keeper not in psutil.Process().children(recursive=True)
    assert os.getsid(keeper.pid) == keeper.pid
    bench.executor.close()
    until(lambda: not keepers(project.path))
    assert not any(path.is_socket() for path in bench.folder.path.rglob("*"))
    assert (bench.folder.path / "keeper.lock").read_text() == ""


def test_starting_twice_starts_one_process(bench, project):
    for _ in range(2):
        bench.start("echo ran >> trace.txt; exit 4")
    assert bench.result().exit_code == 4
    kill_keeper(project.path)
    bench.restart()
    assert bench.run("echo ran >> trace.txt").exit_code == 4
    assert project.lines() == ["ran"]


def test_a_running_launch_is_adopted(bench, project):
    bench.start(f"echo ran >> trace.txt; {hold('go')}; echo out; exit 7")
    until(project.lines)
    bench.restart()
    bench.executor.attach(1)
    project.touch("go")
    result = bench.result()
    assert (result.exit_code, result.output, project.lines()) == (7, "out", ["ran"])


def test_a_result_outlives_its_keeper_and_a_torn_receipt(bench, project):
    bench.start("echo out; exit 7")
    bench.executor.close()
    until(lambda: bench.on_record('"end"') and not keepers(project.path))
    with bench.folder.receipts.open("a") as file:
        file.write('{"launch":2,"se')
    bench.restart()
    assert bench.attach(1).exit_code == 7
    assert bench.attach(2).outcome == "unstarted"
    assert bench.run("true", 3).outcome == "passed"
    assert receipts.launch_hashes(bench.folder) == {1: "seal1", 3: "seal3"}


def test_a_receipt_without_its_output_is_no_success(bench, project):
    bench.run("echo out")
    bench.folder.stdout(1).write_text("")
    bench.restart()
    assert bench.attach().outcome == "lost"


def test_an_order_still_in_the_old_connection_is_not_called_unstarted(bench, project):
    later = Bench(project)
    later.run("true", 1)
    bench.run("true", 2)
    (keeper,) = keepers(project.path)
    keeper.suspend()
    bench.start("echo ran", 3)
    bench.executor.close()
    later.executor.attach(3)
    keeper.resume()
    assert later.result(3).output == "ran"
    later.executor.close()


@pytest.mark.parametrize("runner_dies", [False, True])
def test_a_lost_launch_is_ended_before_it_is_reported(bench, project, runner_dies):
    bench.start(f"{DAEMON}; env -i {FOREVER} & echo $! > bare; echo $$ > pid; wait")
    pids = [pid_in(project, name) for name in ("pid", "bare", "daemon")]
    kill_keeper(project.path)
    assert all(map(alive, pids))
    if runner_dies:
        bench.restart()
    assert bench.attach().outcome == "lost"
    assert not any(map(alive, pids))
    assert bench.run("echo next", 2).output == "next"


def test_an_order_that_a_dead_keeper_never_read_goes_to_the_next(bench, project):
    bench.run("true")
    keepers(project.path)[0].suspend()
    bench.start("echo ran >> trace.txt", 2)
    kill_keeper(project.path)
    assert bench.result(2).outcome == "passed"
    assert project.lines() == ["ran"]


def test_a_copy_of_the_folder_leaves_the_originals_processes_alone(bench, project):
    bench.start(f"echo $$ > pid; {hold('go')}")
    until(lambda: bench.on_record('"pid"'))
    copy = Bench(project, shutil.copytree(bench.folder.path, project.path / "copy"))
    assert copy.attach().outcome == "lost"
    copy.executor.close()
    project.touch("go")
    assert bench.result().outcome == "passed"


def test_a_reused_pid_is_left_alone():
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as stranger:
        table = processes.snapshot()
        now = processes.clock()
        found = [
            processes.ProcessTree(b"id", stranger.pid, stranger.pid, at).members(table)
            for at in (table[stranger.pid].start, now - 60)
        ]
        stranger.kill()
    assert [len(members) for members in found] == [1, 0]


def test_psutil_finds_a_launch_as_proc_does():
    env = {"PITON_LAUNCH": "outer:1,inner:12"}
    with subprocess.Popen(["/bin/cat"], env=env, stdin=-1, stdout=-1, text=True) as child:
        print(file=child.stdin, flush=True)
        child.stdout.readline()
        for table in (processes.snapshot(), processes.from_psutil()):
            assert [p.pid for p in processes.ProcessTree(b"outer:1").members(table)] == [child.pid]
            assert not processes.ProcessTree(b"inner:1").members(table)


def test_a_timeout_ends_every_descendant_and_keeps_the_output(bench, project):
    stubborn = f"(trap '' TERM; exec {FOREVER}) & echo $! > stubborn"
    result = bench.run(f"echo so far; {stubborn}; {DAEMON}; {FOREVER}", timeout=2)
    assert (result.failure.kind, result.output) == ("timeout", "so far")
    assert not any(alive(pid_in(project, name)) for name in ("stubborn", "daemon"))


def test_stop_signals_once_and_a_trapped_exit_is_no_pass(bench, project):
    clean_up = f"echo signal >> trace.txt; {hold('go')}; echo clean >> trace.txt; exit 0"
    bench.start(f"trap '{clean_up}' TERM; {FOREVER} & echo $$ > pid; wait")
    pid_in(project, "pid")
    bench.executor.stop(1)
    until(project.lines)
    bench.executor.stop(1)
    bench.run("true", 2)
    project.touch("go")
    assert bench.result().outcome == "interrupted"
    assert project.lines() == ["signal", "clean"]


def test_force_kills_what_ignores_the_signal(bench, project):
    bench.start(f"trap '' TERM; echo $$ > pid; {FOREVER}")
    pid = pid_in(project, "pid")
    bench.executor.stop(1)
    bench.executor.stop(1, force=True)
    assert bench.result().outcome == "interrupted"
    assert not alive(pid)


def test_a_command_that_ended_before_the_stop_keeps_its_result(bench, project):
    bench.start(f"echo $$ > pid; {hold('go')}; echo done")
    pid = pid_in(project, "pid")
    (keeper,) = keepers(project.path)
    keeper.suspend()
    project.touch("go")
    until(lambda: not alive(pid))
    bench.executor.stop(1)
    keeper.resume()
    assert bench.result().output == "done"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_refuses_an_order_and_starts_nothing(bench, project):
    bench.attach(9)
    bench.folder.receipts.symlink_to("/dev/full")
    with pytest.raises(Unavailable, match="No space left"):
        bench.run("echo ran >> trace.txt")
    # A new keeper would read from that device for ever.
    bench.folder.receipts.unlink()
    bench.restart()
    assert bench.attach().outcome == "unstarted"
    assert not project.lines()


def test_an_attempt_child_gives_its_result_to_any_runner(bench):
    result = bench.run("echo work", check=("true",), reads=("graph.yaml",))
    assert (result.outcome, result.output, len(result.evidence)) == ("passed", "work", 1)
    bench.restart()
    assert bench.attach() == result


def test_a_timeout_covers_the_checks(bench):
    assert bench.run("true", check=(FOREVER,), timeout=1).failure.kind == "timeout"


def test_a_killed_attempt_child_is_lost_and_its_command_is_ended(bench, project):
    bench.start(f"echo $PPID > parent; echo $$ > pid; {FOREVER}", produces=("pid",))
    pid = pid_in(project, "pid")
    os.kill(pid_in(project, "parent"), 9)
    result = bench.result()
    assert result.outcome == "lost"
    assert "SIGKILL" in result.failure.message
    assert not alive(pid)


@pytest.mark.parametrize("stalled", ["", "No space left on device"])
def test_only_a_fresh_notice_of_a_full_disk_is_passed_on(tmp_path, stalled):
    launch = Launch(ProcessTree(b"launch"), -1, "result.json")
    pipe, child = os.pipe()
    launch.pid, launch.disk_error, launch.pipes[pipe] = 1, stalled, Log(tmp_path / "log")
    os.write(child, DISK_FULL_NOTICE)
    launch.advance(0, {})
    launch.read_pipe(pipe)
    assert launch.child_reported_full == (not stalled)
    os.write(child, DISK_FULL_NOTICE)
    launch.read_pipe(pipe)
    assert launch.child_reported_full
