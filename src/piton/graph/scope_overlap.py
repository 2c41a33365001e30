"""Which writers could start together, but will run in turn because their scopes may overlap."""

from collections.abc import Iterator
from itertools import combinations, islice, product
from typing import NamedTuple

from piton.graph.expressions import OPEN, template_reads
from piton.graph.model import Graph, Node
from piton.graph.scopes import Segments, overlap, prefixes
from piton.graph.validate.ancestry import Ancestry

# The pairs grow with the square of the writers, so both the search and the list are bounded.
MAX_COMPARED = 100_000
MAX_LISTED = 100

Scope = tuple[str, ...]


class Contention(NamedTuple):
    # A `for_each` node that is paired with itself has items that run in turn.
    pairs: list[tuple[str, str]]
    # Whether there may be more.
    cut_short: bool


def contention(graph: Graph) -> Contention:
    """The pairs of nodes that no `needs` orders and whose `writes` may overlap."""
    scopes = {node.id: scope for node in graph.nodes if (scope := _scope(node))}
    if not scopes:
        return Contention([], False)
    nodes = {node.id: node for node in graph.nodes}
    near = list(islice(_candidate_pairs(scopes), MAX_COMPARED + 1))
    cut_short = len(near) > MAX_COMPARED
    apart = Ancestry(nodes).unordered(pair for a, b in near for pair in ((a, b), (b, a)))
    place = {name: index for index, name in enumerate(scopes)}
    free = {(a, b) if place[a] < place[b] else (b, a) for a, b in apart if (b, a) in apart}
    free |= {(name, name) for name in scopes if _items_overlap(nodes[name])}
    in_order = sorted(free, key=lambda pair: (place[pair[0]], place[pair[1]]))
    pairs = list(
        islice((p for p in in_order if overlap(*map(scopes.__getitem__, p))), MAX_LISTED + 1)
    )
    for name in scopes:
        if (inner := nodes[name].inner) and len(pairs) <= MAX_LISTED:
            within = contention(inner)
            pairs += ((f"{name}/{a}", f"{name}/{b}") for a, b in within.pairs)
            cut_short |= within.cut_short
    return Contention(pairs[:MAX_LISTED], cut_short or len(pairs) > MAX_LISTED)


def _scope(node: Node) -> Scope:
    """All that a node may write. A value that is not known yet may be any path."""
    if node.inner:
        return tuple(dict.fromkeys(glob for each in node.inner.nodes for glob in _scope(each)))
    return tuple(
        glob.partition(OPEN)[0].rpartition("/")[0] + "/**" if OPEN in glob else glob
        for glob in node.scope or ()
    )


def _items_overlap(node: Node) -> bool:
    if node.for_each is None or node.jobs == 1:
        return False
    globs = _written(node)
    # An inner graph gets the item through its inputs.
    own = "inputs" if node.inner else "item"
    return any(all(path[0] != own for path in template_reads(glob)) for glob in globs)


def _written(node: Node) -> Iterator[str]:
    yield from node.scope or ()
    if node.inner:
        for each in node.inner.nodes:
            yield from _written(each)


def _candidate_pairs(scopes: dict[str, Scope]) -> Iterator[tuple[str, str]]:
    """The pairs in which one scope starts inside the other's folder. No others can overlap."""
    under: dict[Segments, list[str]] = {}
    for name, scope in scopes.items():
        for prefix in sorted(prefixes(scope)):
            under.setdefault(prefix, []).append(name)
    for prefix, names in under.items():
        yield from combinations(names, 2)
        for length in range(len(prefix)):
            above = under.get(prefix[:length], ())
            yield from (pair for pair in product(above, names) if pair[0] != pair[1])
