"""Walks over a file's edges, for the rules that are checked before there is a graph."""

import graphlib
from collections.abc import Container, Iterable, Mapping

# A node's id -> the ids that it points at.
Adjacency = Mapping[str, Iterable[str]]


def adjacency(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for source, target in pairs:
        found.setdefault(source, []).append(target)
    return found


def reach(starts: Iterable[str], along: Adjacency, short_of: Container[str] = ()) -> set[str]:
    """The starts and everything that they lead to, without passing a node in `short_of`."""
    found: set[str] = set()
    stack = list(starts)
    while stack:
        if (name := stack.pop()) not in found and name not in short_of:
            found.add(name)
            stack.extend(along.get(name, ()))
    return found


def cycle(along: Adjacency) -> list[str]:
    """One cycle, in the direction of the edges and ending where it began; else empty."""
    try:
        graphlib.TopologicalSorter(along).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []
