"""SIGKILL for the runner, the keeper, both, or everything at once as in a power cut."""

import contextlib
import re
import time

import psutil
from support.project import alive, until

from campaign.graphs import random_graph
from campaign.scene import KILLED
from piton.kernel.events import Started

MOST_KILLS = 12
# System calls, and the most of each that a victim is left to make. A kill by the clock seldom
# falls inside a commit or between a receipt and its spawn; one of these always does.
RUNNER_CALLS = {"pwrite64": 60, "fdatasync,?fsync": 6, "write": 8, "read": 8}
KEEPER_CALLS = {"write": 13, "?vfork,clone,?clone3": 3, "wait4": 6, "fsync": 2}


def trial(scene, victim, wanted):
    scene.use(random_graph(scene.dice))
    strike = _strike_runner if victim == "runner" else _strike_keeper
    runner = scene.start()
    while scene.counts["faults"] < min(wanted, MOST_KILLS):
        if strike(scene, runner):
            scene.counts["faults"] += 1
            if victim in ("both", "machine"):
                runner.kill()
            if victim == "machine":
                _cut_the_power(scene)
            if victim == "keeper":
                continue
        if not scene.answer(runner):
            scene.judge()
            return
        runner = scene.start()
    scene.answer(runner)
    scene.finish()


def await_moment(scene, runner, most_lines=8):
    """Until the nodes have got a little further, or for a moment of the runner's start-up."""
    dice = scene.dice
    lines, delay = scene.lines() + dice.randint(1, most_lines), dice.expovariate(200)
    if dice.random() < 0.2:
        lines, delay = 0, dice.uniform(0, 0.4)
    while scene.lines() < lines and runner.poll() is None:
        time.sleep(0.001)
    time.sleep(delay)


def kill_at_work(scene):
    """Start a runner, and kill it once a node has begun."""
    runner, lines = scene.start(), scene.lines()
    while scene.lines() == lines and runner.poll() is None:
        await_moment(scene, runner, most_lines=16)
    runner.kill()
    runner.wait()
    return runner


def _strike_runner(scene, runner):
    if scene.dice.random() < 0.5:
        await_moment(scene, runner)
        runner.kill()
        runner.wait()
    else:
        trap = _random_trap(scene, runner.pid, RUNNER_CALLS)
        runner.wait()
        scene.sprung(trap)
    return runner.wait() == KILLED


def _strike_keeper(scene, runner):
    """False if the runner has left before a keeper could be killed."""
    while runner.poll() is None:
        if not (keeper := scene.keeper()):
            time.sleep(0.01)
            continue
        if scene.dice.random() < 0.5:
            await_moment(scene, runner)
            killed = alive(keeper.pid) and kill(keeper)
        else:
            trap = _random_trap(scene, keeper.pid, KEEPER_CALLS)
            trap.wait(120)
            killed = scene.sprung(trap)
        if killed:
            scene.losses += 1
            return True
    return False


def _random_trap(scene, pid, calls):
    call = scene.dice.choice(list(calls))
    return scene.trap(pid, call, scene.dice.randint(1, calls[call]))


def kill(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        process.kill()
        return True
    return False


def kill_all(scene):
    until(lambda: not [kill(process) for process in scene.processes()])


def _cut_the_power(scene):
    """End every process, and lose some of what was written and never synced."""
    kill_all(scene)
    receipts, dice = scene.folder / "receipts.jsonl", scene.dice
    if not receipts.exists():
        return
    starts = (entry for entry in scene.run().events() if isinstance(entry.event, Started))
    once = {entry.seq for entry in starts if scene.graph.work[entry.event.node].role == "once"}
    data = receipts.read_bytes()
    intents = re.finditer(rb'\{"launch":(\d+),"seal".*\n', data)
    synced = max((found.end() for found in intents if int(found[1]) in once), default=0)
    receipts.write_bytes(data[: dice.randint(max(synced, len(data) - 600), len(data))])
    for log in sorted((scene.folder / "logs").glob("*.out"), key=lambda path: int(path.stem))[-3:]:
        # A large output is its log, which is synced before the journal points at it.
        if log.stat().st_size < 1000 and dice.random() < 0.5:
            log.write_bytes(b"")
