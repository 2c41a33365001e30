"""Random graphs of every kind of work, and what each must do if nothing disturbs it."""

from typing import NamedTuple

NODE = "sh ../node.sh"
CONFIG = """
[agents.scripted]
backend = "command"
command = ["sh", "../node.sh", "agent"]
"""
KINDS = ("plain", "loud", "flaky", "failing", "once", "check", "agent", "map", "loop", "approve")


class Work(NamedTuple):
    """What is expected of one node, or of one item."""

    role: str
    # The addresses that must have ended before it begins.
    after: tuple[str, ...]
    # The round and attempt of each of its starts.
    starts: tuple[tuple[int, int], ...]


class Graph:
    def __init__(self, dice):
        self.nodes = {}
        self.work = {}
        self._dice = dice
        self._addresses = {}

    def add(self, kind, name, needs=()):
        match kind:
            case "approve":
                self.nodes[name] = {"approve": "Go on?", "needs": list(needs)}
                self._addresses[name] = [name]
            case "loop":
                rounds = ((1, 1), (2, 1))
                self._command(f"{name}_body", "plain", needs, rounds)
                back = {"to": f"{name}_body", "max": 3}
                self._command(name, "looping", [f"{name}_body"], rounds, back=back)
            case "map":
                self._command(name, self._dice.choice(("plain", "once")), needs, for_each=[1, 2, 3])
            case "flaky":
                self._command(name, kind, needs, ((1, 1), (1, 2)), attempts=2)
            case "failing":
                self._command(name, kind, needs, optional=True)
            case _:
                self._command(name, kind, needs)

    def _command(self, name, role, needs, starts=((1, 1),), **fields):
        # A `once` node that was reconciled has no output, and a loud one has too much.
        heard = [
            need
            for need in needs
            for work in [self.work.get(self._addresses[need][0])]
            if work and work.role not in ("once", "loud")
        ]
        env = {
            "ROUND": "${{ round }}",
            "NAP": str(self._dice.choice((0, 0.005, 0.02, 0.08))),
            "SAW": " ".join(f"${{{{ nodes.{need}.output }}}}" for need in heard),
        }
        body = {
            "agent": {"agent": "Do the work.", "use": "scripted"},
            "check": {"run": f"{NODE} plain", "check": f"{NODE} check"},
            "once": {"run": f"{NODE} once", "effect": "once", "reconcile": f"{NODE} reconcile"},
        }.get(role, {"run": f"{NODE} {role}"})
        self.nodes[name] = {"needs": list(needs), "env": env, **body, **fields}
        after = tuple(address for need in needs for address in self._addresses[need])
        self._addresses[name] = [f"{name}[{item}]" for item in fields.get("for_each", ())] or [name]
        self.work |= dict.fromkeys(self._addresses[name], Work(role, after, starts))


def random_graph(dice, more=12, of=("plain", "once", "map", "loop", "flaky")):
    """One node of each kind and some more, each after some of those before it."""
    graph, names = Graph(dice), []
    kinds = [*KINDS, *dice.choices(of, k=more)]
    for number, kind in enumerate(dice.sample(kinds, len(kinds))):
        recent = names[-4:]
        needs = dice.sample(recent, min(len(recent), dice.randint(1, 2)))
        names.append(f"{kind}{number}")
        graph.add(kind, names[-1], needs)
    return graph
