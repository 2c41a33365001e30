"""The graphs that are timed. Each node appends its name to trace.txt, so a run can be checked."""

import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

JOBS = 4


@dataclass(frozen=True)
class Shape:
    """Lanes of nodes, each node after the one before it. Several lanes share a start and an end."""

    name: str
    # The seconds that each node sleeps.
    sleeps: list[list[float]]
    # Whether each node has a check, which appends the node's name to checked.txt.
    checked: bool = False

    @property
    def lanes(self) -> list[list[str]]:
        return [[f"n{i}_{j}" for j in range(len(lane))] for i, lane in enumerate(self.sleeps)]

    @property
    def commands(self) -> dict[str, str]:
        seconds = {
            name: sleep
            for lane, sleeps in zip(self.lanes, self.sleeps, strict=True)
            for name, sleep in zip(lane, sleeps, strict=True)
        }
        return {
            name: (f"sleep {seconds[name]}; " if seconds.get(name) else "")
            + f"echo {name} >> trace.txt"
            for name in self.needs
        }

    @property
    def checks(self) -> dict[str, str]:
        names = self.needs if self.checked else ()
        return {name: f"test -s trace.txt && echo {name} >> checked.txt" for name in names}

    @property
    def joined(self) -> dict[str, str]:
        """Each node as one line of shell, for the runners that have no checks."""
        checks = self.checks
        return {
            name: f"{command} && {checks[name]}" if checks else command
            for name, command in self.commands.items()
        }

    @property
    def needs(self) -> dict[str, list[str]]:
        lanes = self.lanes
        needs: dict[str, list[str]] = {"start": []} if len(lanes) > 1 else {}
        for lane in lanes:
            needs[lane[0]] = ["start"] if len(lanes) > 1 else []
            needs |= {after: [before] for before, after in pairwise(lane)}
        return needs | ({"end": [lane[-1] for lane in lanes]} if len(lanes) > 1 else {})

    @property
    def best(self) -> float:
        """No schedule can be shorter than the longest lane, or than an even share of the work."""
        totals = [sum(lane) for lane in self.sleeps]
        return max(*totals, sum(totals) / JOBS)

    def write_graph(self, folder: Path) -> None:
        """Write the shape as graph.yaml, in the form that a person would."""
        commands, checks = self.commands, self.checks
        lines = [f"jobs: {JOBS}", "nodes:"]
        for name, needs in self.needs.items():
            lines += [f"  {name}:", f"    run: {json.dumps(commands[name])}"]
            lines += [f"    check: {json.dumps(checks[name])}"] if checks else []
            lines += [f"    needs: [{', '.join(needs)}]"] if needs else []
        (folder / "graph.yaml").write_text("\n".join(lines) + "\n")

    def check(self, folder: Path, who: str) -> None:
        """Every node ran exactly once, and after its needs."""
        trace, needs = (folder / "trace.txt").read_text().split(), self.needs
        if sorted(trace) != sorted(needs):
            raise SystemExit(f"{who} on {self.name}: {len(trace)} lines for {len(needs)} nodes")
        if self.checked and (folder / "checked.txt").read_text().split() != trace:
            raise SystemExit(f"{who} on {self.name}: the checks did not follow the commands")
        place = {name: index for index, name in enumerate(trace)}
        for name, before in needs.items():
            if any(place[need] > place[name] for need in before):
                raise SystemExit(f"{who} on {self.name}: {name} ran before one of its needs")


def one() -> Shape:
    return Shape("one", [[0]])


def chain(nodes: int) -> Shape:
    return Shape("chain", [[0] * nodes])


def checked(nodes: int) -> Shape:
    return Shape("checked", [[0] * nodes], checked=True)


def fan(nodes: int) -> Shape:
    return Shape("fan", [[0]] * nodes)


def uneven() -> Shape:
    """Each lane is slow at a different step: 3 seconds with no barriers, 8.4 wave by wave."""
    return Shape(
        "uneven", [[2.1 if step == slow else 0.3 for step in range(4)] for slow in range(4)]
    )
