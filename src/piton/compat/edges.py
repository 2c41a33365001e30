"""Walks over a file's edges, for the rules that are checked before there is a graph."""

import graphlib
from collections.abc import Collection, Iterable, Mapping

from piton.graph import plan

# A node's id -> the ids that it points at.
Adjacency = Mapping[str, Iterable[str]]


def adjacency(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for source, target in pairs:
        found.setdefault(source, []).append(target)
    return found


def reach(starts: Iterable[str], along: Adjacency, short_of: Collection[str] = ()) -> set[str]:
    """The starts and everything that they lead to, without passing a node in `short_of`."""
    found = plan.reach(starts, lambda name: () if name in short_of else along.get(name, ()))
    return found.difference(short_of)


def cycle(along: Adjacency) -> list[str]:
    """One cycle, in the direction of the edges and ending where it began; else empty."""
    try:
        graphlib.TopologicalSorter(along).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []
