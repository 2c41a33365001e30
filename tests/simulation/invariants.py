"""The promises, checked from the graph as written and the events, not from the kernel's state."""

import re
from collections import Counter

from piton.kernel import events as ev
from piton.kernel.views import node_view, run_view
from simulation.graphs import ancestors, descendants

ENDED = ("passed", "failed", "skipped", "cancelled")
# Work that is done for a node, and that may come again while the node stands.
_BESIDE = ("/repair", "/check", "/pick")


def top(address):
    return re.match(r"\w+", address)[0]


def is_candidate(order):
    return "PITON_CANDIDATE" in order.env


def _owner(candidate):
    return candidate.address.rpartition("[")[0]


def facts(state):
    """All that a replay must give back."""
    views = {address: node_view(state, one) for address, one in state.nodes.items()}
    held = (
        +state.counters,
        state.effects.started,
        set(state.launches),
        state.launches_to_stop,
        +state.claims.pools,
    )
    return run_view(state), views, held, [(one.address, one.take) for one in state.history]


class Watch:
    def __init__(self, data):
        self.data = self.first = data
        self.last = {}
        self.approved = set()
        # Nodes that `--allow` lets run unasked, and the last node that `--until` lets start.
        self.allowed, self.until = set(), None
        # The winner of each `best_of`, by address and take, and the plans that have been opened.
        self.winners, self.plans = {}, set()
        self.forced = set()
        # Work that has passed, or is under way, and that nobody has asked to have run again.
        self.standing = set()
        self.under_way = set()
        self.counts = Counter()
        self.raised = False
        # Address -> the action that was last shown, and the one that was approved.
        self.shown, self.answered = {}, {}
        # The files have changed since the verify node last saw them.
        self.unproven = False
        # The verify node has started on the files as they are, so a person may resolve it as done.
        self.proving = False

    def edited(self, watched):
        """Someone outside the run has changed the files, which voids every request so far."""
        if watched:
            self.shown, self.answered, self.unproven = {}, {}, True
            self.proving = False

    @property
    def nodes(self):
        return self.data["nodes"]

    def asked(self, names):
        """These nodes, and what follows from them, may now run again."""
        names = descendants(self.nodes, set(names))
        names = descendants(
            self.nodes,
            names | {self.nodes[n]["undoes"] for n in names if "undoes" in self.nodes[n]},
        )
        for work in (self.standing, self.under_way):
            work -= {one for one in work if top(one) in names | {"criteria"}}

    def allow(self, name):
        self.allowed.add(name)

    def stepped_in(self, events):
        """A person has sent work back, overruled a gate or taken a node over."""
        for event in events:
            if isinstance(event, ev.Retired):
                self.asked(set(map(top, event.nodes)) & self.nodes.keys())
                self.forced.update(event.targets)

    def unfinished(self):
        return {top(a) for a, e in self.last.items() if e.status != "passed" or e.tainted}

    def committed(self, events):
        for event in events:
            if isinstance(event, ev.Ended):
                self.last[event.node] = event
            elif isinstance(event, ev.Answered) and event.approved:
                self.approved.add(event.node)
                self.answered[event.node] = self.shown.get(event.node)
            elif isinstance(event, ev.Waiting) and event.request.actions:
                self.shown[event.node] = event.request.actions[0]
            elif isinstance(event, ev.Retired):
                self._retired(event)
            elif isinstance(event, ev.Started) and event.task in ("work", "open"):
                self._may_start(event)
            elif isinstance(event, ev.Resolved) and event.done and self.proving:
                self.unproven &= top(event.node) != self.data.get("verify")
            elif isinstance(event, ev.Resumed):
                self.until = event.until
            elif isinstance(event, ev.Picked):
                assert self.last[event.winner].status == "passed", "a candidate won without passing"
                assert (event.node, event.take) not in self.winners, "two candidates won"
                self.winners[event.node, event.take] = event.winner
            elif isinstance(event, ev.Opened) and event.graph:
                allowed = top(event.node) in self.allowed or event.node in self.plans
                assert allowed or event.node in self.approved, "a plan ran with no approval"
                self.plans.add(event.node)
            elif isinstance(event, ev.Limited):
                self.raised = True
            elif isinstance(event, ev.Amended):
                self._within("amends", self.first.get("limits", {}).get("amends"))
            elif isinstance(event, ev.Settled) and event.state == "COMPLETE":
                self._is_complete()

    def starting(self, order, others):
        address, node = order.address, order.node
        assert address not in [o.address for o in others], f"two live attempts of {address}"
        if node.body == "poll":
            return
        others = [other for other in others if other.node.body != "poll"]
        assert len(others) < self.data["jobs"], "more attempts at once than `jobs`"
        if order.purpose == "merge":
            won = [winner for (owner, _), winner in self.winners.items() if owner == address]
            assert order.changes.unmerged == won[-1], f"{address} merged a loser's work"
        only_checks = node.body == ("true",)
        if order.purpose != "work" or only_checks:
            return
        assert address not in self.standing, f"{address} had passed, and ran again unasked"
        self.under_way.add(address)
        self.proving |= top(address) == self.data.get("verify")
        if node.risky and top(address) not in self.allowed:
            action = self.answered.get(address)
            assert action, f"{address} started on a request for other files"
            same = (action.text, action.env) == (node.body, action.env | node.env)
            assert same, f"{address} started on a request for another command"
        assert order.attempt <= node.attempts, f"{address} went past its attempts"
        working = [other for other in others if other.purpose == "work"]
        assert not (node.risky and any(o.node.risky for o in working)), "two risky nodes at once"
        assert not (node.lock and any(o.node.lock for o in working)), "two hold one lock"
        for other in working if node.writes else ():
            if is_candidate(order) and is_candidate(other) and _owner(other) == _owner(order):
                continue
            clash = other.node.writes == node.writes or "**" in node.writes + other.node.writes
            assert not (other.node.writes and clash), f"{address} shares files with {other.address}"
        if node.jobs == 1 and address.endswith("]") and not is_candidate(order):
            siblings = [o for o in working if top(o.address) == top(address)]
            assert not [o for o in siblings if o.address.endswith("]")], "past a map's `jobs`"

    def ending(self, order, result):
        done = result.outcome == "passed" and result.verdict in (None, "accept")
        if order.node.writes and not is_candidate(order):
            if order.purpose == "work" or (order.purpose == "merge" and done):
                self.unproven, self.proving = True, False
        elif done and top(order.address) == self.data.get("verify"):
            self.unproven = False
        if done and order.address in self.under_way and not order.address.endswith(_BESIDE):
            self.standing.add(order.address)
        self.under_way.discard(order.address)

    def _retired(self, event):
        for address in event.nodes:
            self.last.pop(address, None)
            whole = address not in event.partly
            inside = {a for a in self.approved if a.startswith((f"{address}[", f"{address}/"))}
            self.approved -= {address} | (inside if whole else set())
        if event.why == "loop":
            back = self.nodes[event.sender]["back"]
            self._within(("loop", event.sender), back["max"])
            self.asked([event.target, *event.targets])
            self.forced.update([event.target, *event.targets])
        elif event.why == "proof":
            self.standing -= {one for one in self.standing if top(one) in map(top, event.nodes)}
        elif event.why == "repair":
            self._within(("repair", event.sender), self.nodes[top(event.sender)]["repair"]["max"])
            self.forced.add(top(event.sender))

    def _within(self, what, cap):
        self.counts[what] += 1
        assert cap is None or self.raised or self.counts[what] <= cap, f"{what} went past its cap"

    def _may_start(self, event):
        name = top(event.node)
        if name == "criteria":
            assert all(one in self.last for one in self.nodes), "a criterion before the last node"
            return
        node = self.nodes[name]
        if event.node.endswith(_BESIDE):
            return
        # A loop widens what `--until` needs, and clean-up runs whatever it says.
        plain = not any("back" in one or one.get("join") == "always" for one in self.nodes.values())
        if self.until in self.nodes and plain:
            wanted = {self.until, self.data.get("verify"), *ancestors(self.nodes, self.until)}
            assert name in wanted, f"{event.node} started past --until {self.until}"
        if node.get("access") == "external" and name not in self.allowed:
            assert event.node in self.approved, f"{event.node} started with no approval"
        for need in node.get("needs", ()):
            assert need in self.last, f"{event.node} started before {need} had ended"
            ended = self.last[need]
            excused = name in self.forced or need in node.get("on", ())
            if node.get("join") == "some" and not excused and ended.status == "failed":
                judges = {"gate", "approve"} & self.nodes[need].keys()
                assert not judges and need != self.data.get("verify"), f"{need} was tolerated"
            if node.get("join") not in ("always", "some") and not excused:
                tolerated = ended.status == "failed" and self.nodes[need].get("optional")
                fine = ("passed", "skipped") if node.get("join") == "any" else ("passed",)
                assert ended.status in fine or tolerated, f"{event.node} started after {ended}"

    def _is_complete(self):
        verify = self.nodes.get(self.data.get("verify"))
        if verify and verify.get("for_each") != []:
            assert not self.unproven, "COMPLETE on a proof of other files"
        for name, node in self.nodes.items():
            assert name in self.last, f"COMPLETE, though {name} never ended"
            status = self.last[name].status
            handlers = [n for n, other in self.nodes.items() if name in other.get("on", ())]
            if not ({"gate", "approve"} & node.keys() or name == self.data.get("verify")):
                later = descendants(self.nodes, {name}) - {name}
                handlers += [one for one in later if self.nodes[one].get("join") == "some"]
            excused = status == "failed" and (node.get("optional") or handlers)
            assert status in ("passed", "skipped") or excused, f"COMPLETE, though {name} {status}"
