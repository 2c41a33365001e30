"""One schedule: a graph, a user who steers it, and a crash at a chosen point."""

import random
import shutil
from contextlib import suppress

from support.scenario import CONFIG

from piton.errors import Refused
from piton.folder import RunFolder
from piton.graph.results import Ref
from piton.journal.reader import reading
from piton.journal.store import Journal
from piton.kernel import commands as cmd
from piton.kernel.apply import begin
from piton.kernel.decide import next_alarm
from piton.kernel.events import Author, Created
from piton.kernel.interventions import may_be_overruled
from piton.runner.loop import Runner
from simulation.graphs import compiled, random_edit, random_graph
from simulation.invariants import Watch, facts, top
from simulation.world import Crash, World

MOST_STEPS = 2000


class Scenario:
    """All that a seed fixes before anything runs."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.seed = seed
        self.revisions = [random_graph(rng)]
        # How often the user steers the run, apart from giving the answers that it waits for.
        self.meddling = rng.choice([0, 0, 1, 2, 3])
        for _ in range(self.meddling):
            self.revisions.append(random_edit(rng, self.revisions[-1]))
        self.graphs = [compiled(data) for data in self.revisions]
        self.fail_fast = bool(self.meddling) and rng.random() < 0.2


class Schedule:
    def __init__(self, scenario, path, crash_at=None):
        self.scenario, self.crash_at = scenario, crash_at
        self.rng = random.Random(scenario.seed)
        self.points, self.now = 0, 1000.0
        self.keeper_dies = crash_at is not None and (scenario.seed + crash_at) % 3 == 0
        self.meddling, self.revision = scenario.meddling, 0
        self.watch = Watch(scenario.revisions[0])
        self.world = World(scenario.seed, self.point, self.watch)
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir()
        self.folder = RunFolder(path)

    def point(self):
        self.points += 1
        if self.points == self.crash_at:
            raise Crash

    def play(self):
        """Returns how the run and each of its nodes ended."""
        created = Created("run", "token", self.scenario.graphs[0], CONFIG, "/work", at=self.now)
        Journal.create(self.folder, begin(created, str(self.folder.path)), [created]).close()
        self._restart()
        resume = cmd.Resume(fail_fast=self.scenario.fail_fast)
        self._unless_killed(lambda: self._say(resume))
        for _ in range(MOST_STEPS):
            if self.journal.state.ended and not self.meddling:
                break
            self._unless_killed(self._step)
        else:
            raise AssertionError("the run never ended")
        assert not self.world.running, "the run ended while something still ran"
        live = facts(self.journal.state)
        self._restart()
        assert facts(self.journal.state) == live, "a replay differs from the live state"
        with reading(self.folder) as reader:
            stored = {view.id: view for view in reader.nodes()}
            assert (reader.summary(), stored) == live[:2], "the read model differs from the state"
        self.journal.close()
        return live[0].state, {address: view.status for address, view in live[1].items()}

    def _unless_killed(self, action):
        try:
            action()
        except Crash:
            sound, live = self.journal.sound, facts(self.journal.state)
            if self.keeper_dies:
                self.world.lose_keeper(self.rng)
            self._restart()
            assert not sound or facts(self.journal.state) == live, "a replay differs"

    def _restart(self):
        if hasattr(self, "journal"):
            self.journal.close()
        self.world.forget_runner()
        self.journal = self._open()
        self.runner = Runner(self.journal, self.world, lambda news, own: None, self.world.compare)

    def _open(self):
        journal = Journal.open(self.folder, self.world.receipts)
        write = journal._write

        def write_or_die(db, events):
            self.point()
            write(db, events)
            self.on_commit(events)
            self.point()

        journal._write = write_or_die
        return journal

    def on_commit(self, events):
        self.watch.committed(events)

    def _step(self):
        state, rng = self.journal.state, self.rng
        self.now += 1
        if self.meddling and (state.ended or rng.random() < (0.6 if state.settled else 0.15)):
            self.meddling -= 1
            self._meddle(state)
        elif state.settled or (state.waiting and rng.random() < 0.2):
            self._answer(state)
        elif not state.launches:
            self.now = max(self.now, next_alarm(state, self.now) or 0)
        self.runner.turn(self.world.advance(rng), self.now)
        if self.runner.interrupts and not self.journal.state.launches:
            self._restart()

    def _say(self, command, then=lambda events: None):
        """A verb: from the runner's own process, or from another one."""
        journal = self.journal if self.rng.random() < 0.7 else self._open()

        def on_commit(events):
            then(events)
            self.watch.committed(events)

        self.on_commit = on_commit
        try:
            with suppress(Refused):
                journal.commit([command], self.now)
            assert journal.sound, f"{command} was refused after it had changed the state"
        finally:
            del self.on_commit
            if journal is not self.journal:
                journal.close()
                self.journal.catch_up()

    def _meddle(self, state):
        rng, watch = self.rng, self.watch
        how = rng.choice(
            ["amend"] * 3
            + ["retry"] * 2
            + ["edit"] * 4
            + ["rewind", "pause", "step", "cancel", "^C", "until", "allow", "move", "limit"]
            + ["revise"] * 2
            + ["overrule"] * 2
            + ["takeover"] * 2
        )
        restart, address = rng.random() < 0.5, rng.choice(sorted(state.nodes))
        unfinished = watch.unfinished() | {top(a) for a in state.waiting}
        if how == "amend":
            old, new = watch.nodes, self.scenario.revisions[self.revision + 1]
            graph = self.scenario.graphs[self.revision + 1]

            def amended(events):
                edited = {n for n in old if _essence(old[n]) != _essence(new["nodes"].get(n))}
                watch.asked(edited | unfinished)
                watch.data, self.revision = new, self.revision + 1
                watch.asked(edited)
                watch.allowed -= {
                    n for n in edited if _action(old[n]) != _action(watch.nodes.get(n))
                }

            self._say(cmd.Rerun(required=True, graph=graph, restart=restart), amended)
        elif how == "retry":
            self._say(cmd.Rerun(failed=True), lambda _: watch.asked(unfinished))
        elif how == "rewind":
            command = cmd.Rerun(rewind=(address,), restart=restart)
            self._say(command, lambda _: watch.asked([top(address)]))
        elif how == "edit":
            # Beside a running command, nobody could tell whose edit it is.
            if state.settled and state.settled.state == "NEEDS_APPROVAL" and not state.claims.held:
                self.world.edit()
                watch.edited(state.tree.watched)
        elif how == "^C":
            self.runner.interrupts += 1
        elif how in ("revise", "overrule", "takeover"):
            gates = [a for a, one in state.nodes.items() if may_be_overruled(one)] or [address]
            agents = [a for a, one in state.nodes.items() if one.node.kind == "agent"] or [address]
            command = {
                "revise": cmd.Revise("change it"),
                "overrule": cmd.Answer(gates[0], True, by=Author(reason="it is fine")),
                "takeover": cmd.TakeOver(rng.choice(agents)),
            }[how]
            self._say(command, watch.stepped_in)
        elif how == "until":
            self._say(cmd.Resume(until=rng.choice(sorted(watch.nodes))))
        elif how == "allow":
            name = rng.choice(sorted(watch.nodes))
            self._say(cmd.Allow((name,)), lambda _: watch.allow(name))
        elif how == "move":
            self._say(cmd.Move("/elsewhere", "machine", "/elsewhere/run"))
        elif how == "limit":
            self._say(cmd.Limit({"retries": rng.randint(1, 4)}))
        else:
            self._say({"pause": cmd.Pause(), "step": cmd.Step(), "cancel": cmd.Cancel()}[how])

    def _answer(self, state):
        """A truthful user, whose answer depends only on the question."""
        asking = [i for i in state.waiting.values() if not i.waits_for("repair", "time")]
        if not asking:
            reason = state.settled and state.settled.reason
            if reason == "budget":
                self._say(cmd.Limit({"nodes": state.limits.nodes + 5}))
            elif reason == "verdict":
                self._say(cmd.Cancel())
            elif reason:
                self._say(cmd.Resume())
            return
        instance = self.rng.choice(asking)
        address, reason = instance.address, instance.request.reason
        if reason == "approval":
            dice = random.Random(f"{self.scenario.seed} {address} {instance.round}")
            answer = cmd.Answer(address, dice.random() < 0.85, instance.request.digest)
            # With no comparison, it is an edit just after the answer, which the runner must find.
            if self.rng.random() < 0.7 and (seen := self.world.compare(state)):
                self._say(seen)
            self._say(answer)
        elif reason == "turn":
            self._say(cmd.Submit(address, Ref("content/answer", 1, "0")))
        elif reason == "reconcile":
            self._say(cmd.Resolve(address, bool(self.world.effects[address])))
        else:
            self._say(cmd.Send(address, (*instance.request.choices, "carry on")[0]))


def _action(node):
    return node and node.get("run")


def _essence(node):
    return node and {name: value for name, value in node.items() if name != "title"}


def explore(seed, path):
    """Play a seed unbroken, then with a crash at each of its points. Returns how many plays."""
    scenario = Scenario(seed)
    whole = Schedule(scenario, path)
    crash_at = None
    try:
        unbroken = whole.play()
        for crash_at in range(1, whole.points + 1):
            schedule = Schedule(scenario, path, crash_at)
            ending = schedule.play()
            # With `pick: first`, the order in which results come in decides what is kept.
            races = any(
                node.get("pick") == "first" for node in scenario.revisions[0]["nodes"].values()
            )
            if not (scenario.meddling or schedule.keeper_dies or races):
                assert ending == unbroken, f"a killed runner changed {unbroken} to {ending}"
    except Exception as error:
        error.add_note(f"seed {seed}, crash at {crash_at}: {scenario.revisions}")
        raise
    return whole.points + 1
