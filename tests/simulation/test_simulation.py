from functools import cache

import pytest
from msgspec.structs import replace

from piton.graph.results import Result
from piton.journal import database
from piton.journal.store import Journal
from piton.kernel import advance, candidates, flow, loops, outcomes, proofs, schedule
from piton.kernel.apply import instances
from piton.kernel.joins import JoinResult
from piton.kernel.state import State
from piton.kernel.state.effects import Effects
from piton.kernel.state.grants import Grants
from piton.runner.loop import Runner
from simulation.schedule import Scenario, Schedule, explore
from simulation.world import World


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The disk is not what is simulated, so its syncs are not waited for."""
    writer = database.writer

    def unsynced(*args, **options):
        db = writer(*args, **options)
        db.execute("PRAGMA synchronous = OFF")
        return db

    monkeypatch.setattr(database, "writer", unsynced)
    monkeypatch.setattr("os.sched_yield", lambda: None)
    return tmp_path / "run"


@pytest.mark.parametrize("first", range(0, 16, 8))
def test_a_crash_at_every_commit_and_dispatch_keeps_every_invariant(folder, first):
    assert sum(explore(seed, folder) for seed in range(first, first + 8)) > 80


def _forget_replayed_counts(monkeypatch):
    replayed = Journal.open.__func__

    def forgetful(cls, *args):
        journal = replayed(cls, *args)
        journal.state.counters.clear()
        return journal

    monkeypatch.setattr(Journal, "open", classmethod(forgetful))


def _rerun_what_was_running(monkeypatch):
    """A new runner takes open launches for lost, where it should attach to them."""
    begin = Runner.__init__

    def hasty(self, journal, *rest):
        begin(self, journal, *rest)
        lost = tuple((number, Result("lost")) for number in journal.state.launches)
        for number, result in lost:
            self._open[number] = None
            self.turn(((number, result),), journal.state.updated_at)

    monkeypatch.setattr(Runner, "__init__", hasty)


def _replacing(owner, name, fault):
    return lambda monkeypatch: monkeypatch.setattr(owner, name, fault)


def _signal_twice(signal=instances.notify_dependents):
    return lambda state, instance, change: signal(state, instance, change * 2)


def _ask_nobody(monkeypatch):
    for module in (flow, schedule):
        monkeypatch.setattr(module, "request_for", lambda *_: None)


def _sees_no_edit(compare=World.compare):
    return lambda world, state: (seen := compare(world, state)) and replace(seen, changed=())


def _choose_any(decision, owner, passed, last):
    if last.status in ("passed", "failed"):
        candidates._pick(decision, owner, last, "it came last")


def _is_approved_once(grants, action):
    return any(not one.retired for one in grants._approved.get(action.node, ()))


# Every fault is tried on the same graphs, which cost more to make than to play.
_scenario = cache(Scenario)
FAULTS = {
    "once is forgotten": (
        _replacing(Effects, "may_have_happened", lambda *_: False),
        "effect twice",
    ),
    "nobody is asked": (_ask_nobody, "no approval"),
    "an approval outlives its files": (
        _replacing(World, "compare", _sees_no_edit()),
        "for other files|of other files",
    ),
    "an approval covers every attempt": (
        _replacing(Grants, "is_approved", _is_approved_once),
        "for another command",
    ),
    "a stale proof counts": (_replacing(proofs, "is_stale", lambda *_: False), "of other files"),
    "--until is ignored": (_replacing(schedule, "is_wanted", lambda *_: True), "past --until"),
    "a failed candidate wins": (_replacing(candidates, "_choose", _choose_any), "without passing"),
    "loops have no cap": (_replacing(loops, "has_rounds", lambda *_: True), "past its cap"),
    "scopes are ignored": (_replacing(schedule, "_scope_lane", lambda *_: None), "shares files"),
    "one need is enough": (
        _replacing(instances, "notify_dependents", _signal_twice()),
        "before|left over",
    ),
    "jobs is ignored": (_replacing(State, "jobs", 99), "than `jobs`"),
    "a pass is not kept": (
        _replacing(outcomes, "finish", lambda decision, one, *_, **__: flow.proceed(decision, one)),
        "ran again unasked|past its attempts|never ended",
    ),
    "a failure is a pass": (
        _replacing(advance, "check_join", lambda *_: JoinResult(True)),
        "started after",
    ),
    "a replay forgets": (_forget_replayed_counts, "replay differs"),
    "a restart reruns": (_rerun_what_was_running, "two live|than `jobs`|ran again|replay differs"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(name, folder, monkeypatch):
    plant, complaint = FAULTS[name]
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(2000):
            Schedule(_scenario(seed), folder, crash_at=seed % 11 + 3).play()
