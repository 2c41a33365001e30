"""Walks over a file's edges, for rules that front ends check before there is a graph."""

import graphlib
from collections.abc import Container, Iterable, Mapping

# A node's id -> the ids that it points at.
Arrows = Mapping[str, Iterable[str]]


def arrows(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for tail, head in pairs:
        found.setdefault(tail, []).append(head)
    return found


def reach(starts: Iterable[str], along: Arrows, short_of: Container[str] = ()) -> set[str]:
    """The starts and everything that they lead to."""
    found: set[str] = set()
    stack = list(starts)
    while stack:
        if (name := stack.pop()) not in found and name not in short_of:
            found.add(name)
            stack.extend(along.get(name, ()))
    return found


def cycle(along: Arrows) -> list[str]:
    """One cycle, in the direction of the arrows and ending where it began; else empty."""
    try:
        graphlib.TopologicalSorter(along).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []
