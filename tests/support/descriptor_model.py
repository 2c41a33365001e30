"""Random omc descriptors, and a model of omc's rules that says what each one does.

The model passes control along edges, as omc does. It shares nothing with the front end, which
turns edges into needs. It has Piton's one change: arrivals at a node merge into a single run.
"""

from collections import Counter
from itertools import count, permutations
from typing import NamedTuple

from support.descriptors import approval, command, descriptor


class Trial(NamedTuple):
    descriptor: dict
    # (node, visit from 1, attempt from 1) -> None for a failure, else the route or "".
    answer: object


class Outcome(NamedTuple):
    succeeded: bool
    # (node, visit, attempt) in the order of starting, with one slot.
    trace: list
    # Two entries brought control to one loop at different places. Merging has no one right order.
    contested: bool


def random_trial(rng, entries=1, routes=True, failures=0.08, size=7):
    """A valid descriptor with every kind of edge, and what each of its attempts will do."""
    names = (f"{rng.choice('abYZ')}{number}" for number in count())
    edges, nodes = [], []

    def work():
        nodes.append(command(name := next(names), attempts=rng.choice((1, 1, 3))))
        return name

    def unit(nested):
        """The node by which it is entered, the one by which it is left, and if that can choose."""
        draw = rng.random()
        if draw < 0.1:
            nodes.append(approval(name := next(names)))
            return name, name, False
        if draw < 0.25 and not nested:
            source, join = work(), next(names)
            for _ in range(rng.randint(2, 3)):
                first = chain(rng.randint(1, 4), join, nested=True)[0]
                edges.append(f"{source} {first} <{join}")
            return source, join, False
        return (name := work()), name, routes

    def chain(length, end, nested):
        """Units that lead to `end`. Returns the heads that have to be entered, then the others."""
        units = [unit(nested) for _ in range(length)]
        heads = [head for head, _, _ in units] + [end]
        # The units from which each one can be reached.
        behind = {index: {index} for index in range(length + 1)}
        loose = [0]
        for index, (_, tail, chooses) in enumerate(units):
            ahead = range(index + 1, length + 1)
            targets = [index + 1]
            if len(behind[index + 1]) > 1 and rng.random() < 0.5:
                targets = [rng.choice(ahead)]
            elif not nested and index + 1 < length and len(loose) < entries and rng.random() < 0.5:
                loose.append(index + 1)
                targets = [rng.choice(ahead[1:])]
            if chooses and rng.random() < 0.6:
                targets += rng.choices(ahead, k=rng.randint(0, 2))
                backs = rng.choices(sorted(behind[index]), k=rng.choice((0, 1, 1, 2)))
                edges.extend(f"{tail} {heads[to]} on{n}" for n, to in enumerate(targets))
                edges.extend(
                    f"{tail} {heads[to]} back{n} {rng.randint(1, 4)}" for n, to in enumerate(backs)
                )
            else:
                edges.append(f"{tail} {heads[targets[0]]}")
            for to in targets:
                behind[to] |= behind[index]
        if not nested and len(loose) < entries:
            loose.append(rng.randint(0, length))
        return [heads[index] for index in dict.fromkeys(loose)]

    terminal = work()
    starts = chain(rng.randint(1, size), terminal, nested=False)
    rng.shuffle(edges)
    data = descriptor(",".join(edges), *nodes, entries=starts)
    answers = {}

    def answer(node, visit, attempt):
        choices = [edge.get("route", "") for edge in data["edges"] if edge["from"] == node]
        drawn = None if rng.random() < failures else rng.choice(choices or [""])
        return answers.setdefault((node, visit, attempt), drawn)

    return Trial(data, answer)


def predict(trial):
    data = trial.descriptor
    nodes = {node["id"]: node for node in data["nodes"]}
    leaving = {name: [e for e in data["edges"] if e["from"] == name] for name in nodes}

    forward = {n: [e for e in edges if e["kind"] != "back_edge"] for n, edges in leaving.items()}
    joins = {
        name: edge["owner_join_id"]
        for edge in data["edges"]
        if edge["kind"] == "fan_out"
        for name in _ahead([edge], leaving, edge["owner_join_id"])
    }

    def leads(one, other):
        """Whether control at one node can come to another. A branch ends at its join."""
        end = joins[other] if other in joins and joins[other] == joins.get(one) else None
        return other in _ahead(leaving[one], leaving, end) and one != joins.get(other)

    def circles(one, other):
        """Whether control at one node can come round to another that is in a loop."""
        straight = other in _ahead(forward[one], forward, None)
        return leads(one, other) and leads(other, other) and not straight

    def turn(name):
        """Approvals and joins take no slot. Other work goes in the order of activation ids."""
        return "max_attempts" in nodes[name], f"{name}-act"

    ready, dead = set(data["entry_node_ids"]), set()
    visits, traversals, trace = Counter(), Counter(), []
    while True:
        places = ready | dead
        if any(circles(one, other) for one, other in permutations(places, 2)):
            return Outcome(False, trace, contested=True)
        choices = [n for n in ready if not any(leads(other, n) for other in places - {n})]
        if not choices:
            return Outcome(not dead, trace, contested=False)
        name = min(choices, key=turn)
        ready.remove(name)
        visits[name] += 1
        route = ""
        if nodes[name]["kind"] != "join":
            for attempt in range(1, nodes[name].get("max_attempts", 1) + 1):
                trace.append((name, visits[name], attempt))
                if (route := trial.answer(*trace[-1])) is not None:
                    break
        taken = [edge for edge in leaving[name] if edge.get("route", "") == route]
        traversals.update(edge["id"] for edge in taken)
        if route is None or any(traversals[e["id"]] > e.get("max_traversals", 1e9) for e in taken):
            dead.add(name)
        else:
            ready.update(edge["to"] for edge in taken)


def _ahead(edges, leaving, short_of):
    found, stack = set(), list(edges)
    while stack:
        if (name := stack.pop()["to"]) not in found and name != short_of:
            found.add(name)
            stack += leaving[name]
    return found
