"""SIGKILL in a git repository, during a `best_of`, a planned graph or the `backlog` graph.

Snapshots, merges and commits are all calls of git. So the victims are killed as a call begins, and
the calls are drawn from the whole length of a run. Each run's last kill is aimed at a merge.
"""

import json
import shutil
import time
from pathlib import Path

from campaign import kills
from campaign.scene import COMPLETE, FAILED, KILLED, RUN
from piton.kernel import events as ev

GIT = '#!/bin/sh\nprintf . >> {calls}\nexec {git} "$@"\n'
ITEMS = ("one", "two", "three")
KILLS = 3
MERGE_CALLS = 20
# A node that is lost a third time fails. The trials in `kills` cover that.
MOST_LOSSES = 2


def best_of(scene, _, wanted):
    isolation = scene.dice.choice(("none", "node", "run"))
    pick = scene.dice.choice(("smallest", "first", {"run": "echo $PITON_CANDIDATE"}))
    tune = {"agent": "Tune it.", "writes": ["src/**"], "best_of": 3, "pick": pick}
    _begin(scene, {"isolation": isolation, "nodes": {"tune": tune | {"check": "test ! -e src/1"}}})
    _harm(scene, wanted, calls=160 if isolation == "run" else 110)

    nodes, branch = scene.run().status().nodes, f"piton/{RUN}"
    (picked,) = _events(scene, ev.Picked)
    assert picked.winner == nodes["tune"].winner != "tune[1]"
    if isolation == "run":
        assert len(scene.project.git("rev-list", branch).split()) == 2, "not one commit"
        scene.project.git("merge", "-q", branch)
    # Each copy of each candidate adds its own token to src/all, and to a file of its own.
    number, token = picked.winner[-2], nodes["tune"].output
    files = {path.name: path.read_text() for path in (scene.project.path / "src").iterdir()}
    assert files == {"all": f"{token}\n", number: f"{token}\n"}, f"{number} won, but: {files}"
    assert (picked.winner, token) in _ledger(scene)


def planned(scene, _, wanted):
    work = {"needs": ["plan"], "graph": {"from": "plan"}, "writes": ["src/**"]}
    _begin(scene, {"isolation": "node", "nodes": {"plan": {"agent": "Plan it."}, "work": work}})
    _harm(scene, wanted, 80, "run", "graph.json", "--run-id", RUN, "--allow", "work")

    asked = [token for node, token in _ledger(scene) if node == "plan"]
    assert len(asked) <= 1 + scene.losses, f"the planner was asked {len(asked)} times"
    launches = [e for e in _events(scene, ev.Started | ev.Finished) if e.node == "plan"]
    sealed = [e for e in launches if isinstance(e, ev.Finished) and e.result.plan]
    assert sealed == launches[-1:], "the planner ran again after its plan was sealed"
    # Each copy of the planner writes a plan that holds its own token.
    assert scene.project.lines("src/all") == [f"a {asked[-1]}", f"b {asked[-1]}"]


def backlog(scene, _, wanted):
    scene.project.write("BACKLOG.md", "".join(f"- [ ] Item-{item}\n" for item in ITEMS))
    _begin(scene, {"nodes": {}})
    _harm(scene, wanted, 170, "run", "backlog", "-i", "test=true", "--run-id", RUN)

    project, items = scene.project, [f"Item-{item}" for item in ITEMS]
    assert project.lines("src/all") == items, f"the work done: {project.lines('src/all')}"
    assert project.lines("BACKLOG.md") == [f"- [x] {item}" for item in items]
    assert project.git("log", "--reverse", "--format=%s").splitlines() == ["Start", *items]
    assert not project.git("status", "--short")
    assert len(_ledger(scene)) <= len(items) + scene.losses, "an agent was asked again"


def _begin(scene, graph):
    project, wrapper = scene.project, scene.scratch / "bin/git"
    command = ["sh", str(Path(__file__).with_name("agent.sh")), str(scene.ledger)]
    agent = f'backend = "command"\ncommand = {json.dumps(command)}\n'
    project.write(".piton/config.toml", f'agent = "scripted"\n[agents.scripted]\n{agent}')
    project.write("graph.json", json.dumps(graph))
    project.write(".gitignore", ".piton/\n")
    project.write("src/all", "")
    project.git("init", "-q", "-b", "main")
    project.git("config", "user.name", "Tester")
    project.git("config", "user.email", "tester@example.com")
    project.git("add", ".")
    project.git("commit", "-qm", "Start")
    project.piton("trust")
    project.write(wrapper, GIT.format(calls=scene.scratch / "calls", git=shutil.which("git")))
    wrapper.chmod(0o755)
    (scene.scratch / "calls").touch()
    project.env["PATH"] = f"{wrapper.parent}:{project.env['PATH']}"


def _harm(scene, wanted, calls, *words):
    """See a run to its end. `calls` is about how often it calls git if nothing disturbs it."""
    dice, runner = scene.dice, scene.start(*words)
    for moment in [*sorted(dice.sample(range(calls), min(wanted, KILLS) - 1)), None]:
        _await_call(scene, runner, moment)
        # One loss is kept for the merge.
        keeper = scene.keeper() if scene.losses < MOST_LOSSES - (moment is not None) else None
        victim = dice.choice(("runner", "keeper", "both", "machine")) if keeper else "runner"
        if runner.poll() is not None:
            break
        if victim != "runner":
            scene.losses += kills.kill(keeper)
        if victim != "keeper":
            runner.kill()
        if victim == "machine":
            kills.kill_all(scene)
        scene.counts.update(("faults", victim))
        if victim != "keeper" and runner.wait() == KILLED:
            runner = scene.start(*words)
    if runner.wait() == FAILED and "backlog" in words and ".lock': File exists" in runner.said():
        # `backlog` commits with the user's own git. Killed, that leaves a lock for them to delete.
        for lock in (scene.project.path / ".git").glob("**/*.lock"):
            lock.unlink()
        scene.counts["git locks deleted"] += 1
        runner = scene.start("retry", RUN)
    assert runner.wait() == COMPLETE, runner.said()
    assert scene.run().audit().exit_code == 0
    merges = [one for one in _events(scene, ev.Finished) if one.task == "merge"]
    scene.counts["merges cut short"] += sum(one.result.outcome != "passed" for one in merges)
    scene.counts["runs judged"] += 1


def _await_call(scene, runner, number):
    """Until git has been called `number` times. With None, until some call of the next merge."""
    calls = scene.scratch / "calls"
    if number is None:
        while "is being merged" not in runner.said() and runner.poll() is None:
            time.sleep(0.001)
        number = calls.stat().st_size + scene.dice.randrange(MERGE_CALLS)
    while calls.stat().st_size < number and runner.poll() is None:
        time.sleep(0.001)


def _events(scene, kind):
    return [entry.event for entry in scene.run().events() if isinstance(entry.event, kind)]


def _ledger(scene):
    return [tuple(line.split()) for line in scene.ledger.read_text().splitlines()]
