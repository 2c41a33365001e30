"""Which nodes or blocks come before which."""

from collections import Counter
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter

from piton.compat.checks import quote
from piton.compat.edges import cycle
from piton.compat.graphagent.tasks import Problems, Task
from piton.errors import did_you_mean


class Ancestry:
    """Each id's ancestors are the bits of one integer, so that a long chain stays cheap."""

    def __init__(self, edges: Mapping[str, Sequence[str]]) -> None:
        self.order = list(TopologicalSorter(edges).static_order())
        self._bit = {name: 1 << index for index, name in enumerate(self.order)}
        self._above: dict[str, int] = {}
        for name in self.order:
            self._above[name] = 0
            for need in edges.get(name, ()):
                self._above[name] |= self._above[need] | self._bit[need]

    def precedes(self, earlier: str | None, later: str | None) -> bool:
        return bool(self._bit.get(earlier or "", 0) & self._above.get(later or "", 0))


def ancestry_of(tasks: Sequence[Task], kept: Mapping[str, Task], problems: Problems) -> Ancestry:
    """The ancestry of a file's nodes among those that a run keeps. Raises InvalidGraph."""
    listed = {task.id: task for task in tasks}
    for name, count in Counter(task.id for task in tasks).items():
        if count > 1:
            message = f"the id {quote(name)} is used {count} times. Rename all but one."
            problems.error(message, *listed[name].where, "id")
    known = {**kept, **listed}
    for task in known.values():
        for need in task.depends_on:
            if need not in known:
                advice = did_you_mean(need, known) or " Add it, or remove the dependency."
                message = f"{task.subject} depends on {quote(need)}, which is not in the graph."
                problems.error(message + advice, *task.where, "depends_on")
    problems.stop_on_errors()
    edges = {name: task.depends_on for name, task in known.items()}
    if path := cycle(edges)[::-1]:
        where = next(listed[name].where for name in path if name in listed)
        message = f"these depend on each other in a cycle: {' -> '.join(path)}. Break it."
        problems.error(message, *where, "depends_on")
        problems.stop_on_errors()
    return Ancestry(edges)
