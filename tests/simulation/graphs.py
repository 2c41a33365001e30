"""Random graphs, and random edits to them, as a user would write them."""

import copy
from pathlib import Path

from piton.errors import InvalidGraph
from piton.formats import load_inline

KINDS = ["run"] * 8 + ["agent"] * 2 + ["gate"] * 2 + ["approve", "join", "turn", "graph"]
KINDS += ["agent", "ask", "wait", "planned"]
WAITS = [
    {"wait": "5s"},
    {"wait": "signal"},
    {"wait": {"check": "poll", "every": "3s"}, "timeout": "10s"},
]
PICKS = ["smallest", "first", "person", {"run": "score"}, {"gate": "which?"}]
# An action whose command differs in each attempt.
BY_ATTEMPT = {
    "access": "external",
    "effect": "repeatable",
    "attempts": 2,
    "env": {"ROUND": "${{ round }}", "TRY": "${{ attempt }}"},
}


def random_graph(rng):
    """The data of a valid graph."""
    while True:
        data = {"jobs": rng.choice([1, 2, 3, 8]), "nodes": {}}
        for number in range(rng.randint(2, 7)):
            data["nodes"][f"n{number}"] = _node(rng, data["nodes"])
        if rng.random() < 0.3:
            names = rng.sample(["retries", "amends", "nodes"], rng.randint(1, 2))
            data["limits"] = {name: rng.randint(1, 3) for name in names}
        if rng.random() < 0.15:
            data["criteria"] = [{"claim": "it holds", "check": "criterion"}]
        commands = [name for name, node in data["nodes"].items() if "run" in node]
        if commands and rng.random() < 0.5:
            data["verify"] = rng.choice(commands)
        if compiled(data):
            return data


def plan():
    """What every planner plans."""
    parts = {name: {"run": f"part {name}", "writes": [f"{name}/**"]} for name in "ab"}
    return compiled({"nodes": parts})


def random_edit(rng, data):
    while True:
        edited = copy.deepcopy(data)
        nodes = edited["nodes"]
        name = rng.choice(list(nodes))
        node, how = nodes[name], rng.randrange(8)
        if how == 0:
            nodes[f"x{rng.randrange(1000)}"] = _node(rng, dict(nodes))
        elif how == 1:
            del nodes[name]
        elif how == 2 and "for_each" in node:
            node["for_each"] = rng.sample("abcd", rng.randint(0, 3))
        elif how == 3:
            node["title"] = f"title {rng.randrange(1000)}"
        elif how == 4:
            node["needs"] = rng.sample(list(nodes), 1)
        elif how == 5 and "repair" in node:
            node["repair"] = {"run": "mend better", "max": rng.randint(1, 2)}
        elif how == 6 and "run" in node:
            if not node.pop("reconcile", None):
                node["reconcile"] = "reconcile"
        elif body := next((k for k in ("run", "agent", "gate", "turn") if k in node), None):
            node[body] += "+"
        if edited != data and compiled(edited):
            return edited


def compiled(data):
    try:
        return load_inline(data, folder=Path(__file__).parent).graph
    except InvalidGraph:
        return None


def ancestors(nodes, name):
    found, todo = set(), [name]
    while todo:
        new = set(nodes[todo.pop()].get("needs", ())) - found
        found |= new
        todo += new
    return found


def descendants(nodes, names):
    return {one for one in nodes if one in names or ancestors(nodes, one) & set(names)}


def _node(rng, earlier):
    def chance(odds):
        return rng.random() < odds

    kind = rng.choice(KINDS)
    needs = rng.sample(list(earlier), rng.randint(0, min(len(earlier), 2)))
    node = {"needs": needs} if needs else {}
    planners = [
        need for need in needs if "agent" in earlier[need] and "for_each" not in earlier[need]
    ]
    if kind == "planned":
        kind = "graph" if planners else "join"
        node |= {"graph": {"from": planners[0]}, "writes": ["**"]} if planners else {}
    elif kind == "wait":
        node |= rng.choice(WAITS)
    elif kind != "join":
        node[kind] = "inner.yaml" if kind == "graph" else f"work {rng.randrange(10**6)}"
    if needs and chance(0.25):
        node["join"] = rng.choice(["any", "some", "always"])
    if needs and chance(0.2):
        node["if"] = f"nodes.{needs[0]}.output {rng.choice(['==', '!='])} 'heads'"
    gates = [need for need in needs if "gate" in earlier[need]]
    if gates and chance(0.4):
        node["on"] = {gates[0]: rng.sample(["accept", "revise", "reject", "blocked"], 2)}
    if kind in ("run", "agent", "gate", "graph") and chance(0.2):
        node["for_each"] = rng.sample("abc", rng.randint(0, 3))
        node |= {"jobs": 1} if chance(0.4) else {}
    if kind in ("run", "agent", "turn"):
        node |= {"attempts": rng.randint(2, 3)} if chance(0.3) else {}
        node |= {"optional": True} if chance(0.1) else {}
    if kind in ("run", "agent", "gate"):
        node["env"] = {"ROUND": "${{ round }}"}
    if kind == "agent" and chance(0.4):
        node |= {"best_of": rng.randint(2, 3), "pick": rng.choice(PICKS), "writes": ["a/**"]}
    if kind == "agent" and chance(0.3):
        node |= rng.choice([{"tier": ["low", "high"]}, {"use": "cheap"}])
    if kind == "run":
        node |= {"lock": "db"} if chance(0.2) else {}
        node |= {"backoff": "2s"} if "attempts" in node and chance(0.4) else {}
        node |= {"repair": {"run": "mend", "max": rng.randint(1, 2)}} if chance(0.2) else {}
        node |= {"writes": [rng.choice(["a/**", "b/**", "**"])]} if chance(0.3) else {}
        node |= {"check": "check"} if "writes" in node and chance(0.5) else {}
        if chance(0.35):
            node |= rng.choice([{"effect": "once"}, {"access": "external"}, BY_ATTEMPT])
            node |= {"reconcile": "reconcile"} if chance(0.5) else {}
        if node.get("join") == "always" and chance(0.5):
            node["undoes"] = needs[0]
    if needs and kind != "join" and chance(0.5 if kind == "gate" else 0.15):
        behind = sorted(ancestors(earlier | {"new": node}, "new"))
        to = rng.sample(behind, 2) if kind == "gate" and behind[1:] and chance(0.3) else None
        node["back"] = {"to": to or rng.choice(behind), "max": rng.randint(1, 2)}
    return node
