"""The machine that launches run on. It outlives runners, and knows what really happened."""

import random
from collections import Counter

from msgspec.structs import replace

from piton.graph.results import Changes, Failure, Ref, Result, Usage, failed
from piton.kernel.commands import Comparison
from piton.kernel.comparisons import depends_on_tree
from simulation.graphs import plan
from simulation.invariants import is_candidate

FILE = "a/file"
PLAN = plan()


class Crash(BaseException):
    """The process is killed here."""


class World:
    """Both the pool of executors and the one executor in it."""

    def __init__(self, seed, point, watch):
        self.seed, self._point, self._watch = seed, point, watch
        self.running = {}
        self.ended = {}
        self.receipts = {}
        self.effects = Counter()
        self._owed = set()
        self._stopping = set()
        self._quotas = set()
        self._timeouts = set()
        # Each git tree so far, as path -> the number of its edits. Its name is its place here.
        self._trees = [Counter()]

    @property
    def tree(self):
        return str(len(self._trees) - 1)

    def edit(self, path=FILE):
        self._trees.append(self._trees[-1] + Counter([path]))

    def compare(self, state):
        if not (state.tree.watched or depends_on_tree(state)):
            return None
        record, files = state.tree, self._trees[-1]
        expected = dict(self._trees[int(record.known or self.tree)])
        for tree, paths in record.written:
            held = self._trees[int(tree)] if tree.isdigit() else files
            expected |= {path: held[path] for path in paths}
        changed = tuple(path for path in files if expected.get(path) != files[path])
        return Comparison(self.tree, record.known, changed)

    def serving(self, queue):
        return self

    def start(self, order):
        self._point()
        self._owed.add(order.launch)
        if order.launch not in self.receipts:
            self._watch.starting(order, list(self.running.values()))
            self.receipts[order.launch] = order.seal
            self.running[order.launch] = order
        self._point()

    def attach(self, launch):
        self._owed.add(launch)
        if launch not in self.receipts:
            self.ended[launch] = Result("unstarted")

    def stop(self, launch, *, force=False):
        self._stopping.add(launch)

    def forget_runner(self):
        self._owed.clear()

    def lose_keeper(self, rng):
        for launch in list(self.running):
            self._end(launch, Result("lost"), took_effect=rng.random() < 0.5)

    def advance(self, rng):
        """Let some launches end, and return the results that the runner is owed."""
        for launch in rng.sample(list(self.running), min(len(self.running), rng.randint(1, 2))):
            order = self.running[launch]
            if launch in self._stopping and rng.random() < 0.8:
                self._end(launch, Result("interrupted"), took_effect=rng.random() < 0.5)
            else:
                self._end(launch, *self._outcome(order))
        results = tuple((n, self.ended[n]) for n in sorted(self._owed) if n in self.ended)
        self._owed.difference_update(self.ended)
        return results

    def _end(self, launch, result, took_effect):
        order = self.running.pop(launch)
        before, own = self.tree, "".join(order.node.writes[:1]).replace("**", "file")
        if is_candidate(order) and order.node.writes:
            patch = Ref("patch", len(repr(result)) % 7, "")
            changes = Changes(before, "apart", (own,), patch, unmerged=order.address)
            result = replace(result, changes=changes, score=patch.size)
        elif order.purpose == "merge":
            # A merge is atomic: one that is cut short has changed nothing.
            if result.outcome == "passed":
                self.edit(*order.changes.files)
        elif order.node.writes and order.purpose == "work":
            self.edit(own)
            changes = Changes(before, self.tree, (own,))
            result = replace(result, changes=changes)
        elif order.node.scope is not None:
            result = replace(result, changes=Changes(before, before))
        if order.proof and result.outcome in ("passed", "failed"):
            result = replace(result, tree=before)
        self.ended[launch] = result
        self._watch.ending(order, result)
        if order.purpose == "work" and order.node.once and took_effect:
            self.effects[order.address] += 1
            assert self.effects[order.address] == 1, f"{order.address} had its effect twice"

    def _outcome(self, order):
        """It depends on what is run, not on when, so a crash need not change how a run ends."""
        node = order.node
        key = (self.seed, order.address, node.body, order.attempt, order.env.get("ROUND"))
        dice = random.Random(repr(key))
        if order.purpose == "open":
            return Result("blocked"), False
        if order.purpose == "merge":
            return Result("passed"), False
        if node.routes:
            return Result("passed", verdict=dice.choice(node.routes)), False
        if order.purpose == "reconcile":
            if dice.random() < 0.2:
                return Result("failed", Failure("exit", "unknown"), exit_code=1), False
            if self.effects[order.address]:
                return Result("passed", exit_code=0), False
            return Result("failed", Failure("exit", "no"), exit_code=10), False
        usage = Usage(10, 0.01) if order.agent else None
        if order.purpose == "work" and order.agent and key not in self._quotas:
            self._quotas.add(key)
            if random.Random(repr(key) + "quota").random() < 0.1:
                return failed("quota", "over quota"), False
        if node.kind == "gate":
            verdict = dice.choice(["accept"] * 5 + ["revise"] * 3 + ["reject", "blocked"])
            verdict = "accept" if order.messages else verdict
            return Result("passed", output={"verdict": verdict}, verdict=verdict, usage=usage), True
        roll, side = dice.random(), dice.choice(["heads", "tails"])
        if roll < 0.2:
            # Only once, or a user who always says --redo would go on for ever.
            kind = "timeout" if roll < 0.05 and key not in self._timeouts else "exit"
            self._timeouts.add(key)
            return failed(kind, f"it failed at {roll}"), dice.random() < 0.5
        if node.kind == "agent" and roll < 0.3 and not (order.messages or order.by_hand):
            return Result("blocked", question="which?", usage=usage), False
        result = Result("passed", exit_code=0, output=side, usage=usage, duration=1.0)
        return replace(result, plan=PLAN if node.kind == "agent" else None), True
