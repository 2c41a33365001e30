"""Which nodes come before which, in time that grows with the graph and not with its square."""

from collections.abc import Iterable, Iterator, Mapping

from piton.graph.model import Node
from piton.graph.plan import reach

# How many nodes are traced through the graph at once, as the bits of one integer.
_BATCH = 2048


class Ancestry:
    """Ignores needs that name no node."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self.dependents: dict[str, list[str]] = {}
        behind = dict.fromkeys(nodes, 0)
        for name, node in nodes.items():
            for need in node.needs:
                if need in nodes:
                    self.dependents.setdefault(need, []).append(name)
                    behind[name] += 1
        self._order = [name for name, count in behind.items() if not count]
        for name in self._order:
            for later in self.dependents.get(name, ()):
                behind[later] -= 1
                if not behind[later]:
                    self._order.append(later)
        self._unsorted = {name: None for name, count in behind.items() if count}

    @property
    def acyclic(self) -> bool:
        return not self._unsorted

    def cycles(self) -> Iterator[list[str]]:
        """The separate cycles of needs, each as a path such as [a, b, a]."""
        seen: set[str] = set()
        for name in self._unsorted:
            trail: dict[str, int] = {}
            while name not in seen:
                seen.add(name)
                trail[name] = len(trail)
                name = next(need for need in self._nodes[name].needs if need in self._unsorted)
            if name in trail:
                yield [*list(trail)[trail[name] :], name]

    def relatives(self, name: str) -> set[str]:
        """A node with its ancestors and its descendants. Every need must name a node."""
        ancestors = reach([name], lambda at: self._nodes[at].needs)
        return ancestors | reach([name], lambda at: self.dependents.get(at, ()))

    def unordered(self, pairs: Iterable[tuple[str, str]]) -> set[tuple[str, str]]:
        """The pairs in which the first is no ancestor of the second. The graph has no cycle."""
        asked: dict[str, list[str]] = {}
        for earlier, later in pairs:
            asked.setdefault(earlier, []).append(later)
        if not asked:
            return set()
        place = {name: index for index, name in enumerate(self._order)}
        sources = sorted(asked, key=place.__getitem__)
        found = set()
        for start in range(0, len(sources), _BATCH):
            bits = {name: 1 << bit for bit, name in enumerate(sources[start : start + _BATCH])}
            last = max(place[later] for name in bits for later in asked[name])
            reached: dict[str, int] = {}
            for name in self._order[place[sources[start]] : last]:
                if mask := reached.get(name, 0) | bits.get(name, 0):
                    for later in self.dependents.get(name, ()):
                        reached[later] = reached.get(later, 0) | mask
            found |= {
                (name, later)
                for name, bit in bits.items()
                for later in asked[name]
                if not reached.get(later, 0) & bit
            }
        return found
