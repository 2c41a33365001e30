"""Reads a database as a Piton graph, with nodes in the order in which `skillflow` starts them."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from piton.compat.edges import adjacency, reach
from piton.compat.node_ids import node_id
from piton.compat.skill_dag import FORMAT
from piton.compat.skill_dag.database import TABLES, opened
from piton.compat.skill_dag.records import Edge, Step
from piton.errors import InvalidGraph, Problem, Refused
from piton.formats import Loaded
from piton.formats.document import Document
from piton.graph.expressions import OPEN, literal
from piton.graph.model import Command, Graph, Node
from piton.graph.validate.nodes import LARGEST

DEFAULT_TIMEOUT = 3600


def read(document: Document) -> Loaded:
    path = document.path
    try:
        with opened(path) as database:
            if missing := ", ".join(sorted(TABLES.keys() - database.tables())):
                raise Refused(f"this database is in no known format: it has no table {missing}.")
            nodes, edges = database.graph()
        if not nodes:
            raise Refused("the graph has no nodes. Add one with `piton skillflow add-node`.")
        return Loaded(to_graph(path, serial_order(nodes, edges), edges), FORMAT)
    except Refused as error:
        raise InvalidGraph([Problem(str(error), str(path))]) from None


def to_graph(path: Path, steps: list[Step], edges: list[Edge], jobs: int = 1) -> Graph:
    """The graph of these steps alone: an edge from any other is left out."""
    names = {step.name for step in steps}
    needs = adjacency((e.to_name, node_id(e.from_name)) for e in edges if e.from_name in names)
    return Graph(
        tuple(_node(step, needs.get(step.name, [])) for step in steps),
        name=node_id(path.stem) or "skillflow",
        jobs=jobs,
        order="file",
        # With more jobs it would kill running nodes, which `skillflow` lets finish.
        fail_fast=jobs == 1,
        inherit_env=("*",),
    )


def serial_order(steps: list[Step], edges: list[Edge]) -> list[Step]:
    """First in, first out; nodes that become ready together go in the order of their making."""
    oldest_first = sorted(steps, key=lambda step: step.id)
    by_name = {step.name: step for step in steps}
    behind = Counter(edge.to_name for edge in edges)
    after = _followers(edges)
    order = [step for step in oldest_first if not behind[step.name]]
    for step in order:
        for later in sorted((by_name[n] for n in after.get(step.name, ())), key=lambda s: s.id):
            behind[later.name] -= 1
            if not behind[later.name]:
                order.append(later)
    if len(order) < len(steps):
        raise Refused("graph contains a cycle")
    return order


def levels(steps: list[Step], edges: list[Edge]) -> dict[str, int]:
    """The longest path from a root to each node, by level and then by name."""
    found: dict[str, int] = {}
    after = _followers(edges)
    for step in serial_order(steps, edges):
        level = found.setdefault(step.name, 0)
        for later in after.get(step.name, ()):
            found[later] = max(found.get(later, 0), level + 1)
    return dict(sorted(found.items(), key=lambda item: (item[1], item[0])))


def downstream(names: Iterable[str], edges: list[Edge]) -> set[str]:
    """These nodes and their descendants."""
    return reach(names, _followers(edges))


def _followers(edges: list[Edge]) -> dict[str, list[str]]:
    return adjacency((edge.from_name, edge.to_name) for edge in edges)


def _node(step: Step, needs: list[str]) -> Node:
    name, timeout = node_id(step.name), step.timeout_s or DEFAULT_TIMEOUT
    return Node(
        name,
        "run",
        _command(step.cmd),
        title="" if name == step.name else step.name,
        needs=tuple(needs),
        cwd=literal(step.cwd) if step.cwd else None,
        env={key: literal(value) for key, value in (step.env or {}).items()},
        timeout=float(timeout) if timeout <= LARGEST else None,
    )


def _command(text: str) -> Command:
    """Piton refuses `${{` in shell text, but an argument can hold it."""
    if OPEN in text:
        return ("/bin/sh", "-c", literal(text))
    return text if text.strip() else "true"
