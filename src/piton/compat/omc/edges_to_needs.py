"""omc's edges as needs and loops.

In omc an edge hands control on; in Piton a node waits for its needs. The two agree once a node
runs on *any* need that chose it, and a back edge is a `back`. Three shapes take helper joins,
whose ids start with `_`, as no omc id can:

- An entry that a route may pass by needs `_start`, since it runs whether or not it is chosen.
- Where several nodes of one circuit send back, each would wait for the others' loops to end.
  They share one `_loop` node instead, which sends back for them.
- Where a loop can be entered in the middle, the edge that entered it would still look taken in
  later rounds. Such a circuit starts over as a whole, from an `_again` node for each target, and
  its nodes have conditions that say where this round began.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from piton.compat.edges import adjacency, reach
from piton.compat.omc.descriptor import Descriptor, Edge
from piton.graph.model import Back, Node

HELPER = "_"
START = "_start"


def add_needs(descriptor: Descriptor, nodes: Iterable[Node]) -> Iterable[Node]:
    builder = _NeedsBuilder(descriptor, nodes)
    if any(edge.route for edge in descriptor.edges):
        builder.start_entries()
        for circuit, loops, fan_out in builder.circuits():
            builder.close(circuit, loops, fan_out)
    return builder.nodes.values()


class _NeedsBuilder:
    def __init__(self, descriptor: Descriptor, nodes: Iterable[Node]) -> None:
        self.descriptor = descriptor
        self.nodes = {node.id: node for node in nodes}
        self.joins = {s.id: s.fan_out_node_id for s in descriptor.nodes if s.kind == "join"}
        self.arrivals: dict[str, list[Edge]] = {name: [] for name in self.nodes}
        for edge in descriptor.edges:
            if edge.route:
                source = self.nodes[edge.source]
                self.nodes[source.id] = replace(source, routes=(*source.routes, edge.route))
            if not edge.back:
                self.arrivals[edge.to].append(edge)
                self._need(edge.to, edge.source, edge.route)
        self.forward = adjacency((e.source, e.to) for e in descriptor.edges if not e.back)

    def start_entries(self) -> None:
        for name in self.descriptor.entry_node_ids:
            if self.arrivals[name]:
                self.nodes[START] = Node(START)
                self._need(name, START)

    def circuits(self) -> Iterator[tuple[set[str], list[Edge], str | None]]:
        """Each set of nodes that lead to one another, with its back edges.

        A circuit inside a branch comes with the fan-out's id. To the circuits around it, a
        fan-out leads straight to its join.
        """
        edges = self.descriptor.edges
        everywhere = adjacency((edge.source, edge.to) for edge in edges)
        fan_out_of = {
            name: edge.source
            for edge in edges
            if edge.kind == "fan_out"
            for name in reach([edge.to], everywhere, short_of=self.joins)
        }
        pairs = [(edge.source, edge.owner_join_id or edge.to) for edge in edges]
        onward, backward = adjacency(pairs), adjacency((head, tail) for tail, head in pairs)
        loops = [edge for edge in edges if edge.back]
        while loops:
            sender = loops[0].source
            circuit = reach([sender], onward) & reach([sender], backward)
            yield circuit, [e for e in loops if e.source in circuit], fan_out_of.get(sender)
            loops = [edge for edge in loops if edge.source not in circuit]

    def close(self, circuit: set[str], loops: list[Edge], fan_out: str | None) -> None:
        """Give a circuit its `back`s."""
        sender = loops[0].source
        targets = {edge.to: edge.to for edge in loops}
        tangled = any(self._entered_midway(target, circuit) for target in targets)
        if tangled:
            targets = self._restart(circuit, list(targets), fan_out)
        if tangled or any(edge.source != sender for edge in loops):
            sender = self._shared_sender(circuit, loops)
        backs = (Back(targets[edge.to], edge.max_traversals, _taken(edge)) for edge in loops)
        self.nodes[sender] = replace(self.nodes[sender], back=tuple(backs))

    def _entered_midway(self, target: str, circuit: set[str]) -> bool:
        ahead = reach([target], self.forward)
        return any(
            name in self.descriptor.entry_node_ids
            or any(edge.source not in ahead for edge in self.arrivals[name])
            for name in ahead & circuit
            if name != target and name not in self.joins
        )

    def _shared_sender(self, circuit: set[str], loops: list[Edge]) -> str:
        sender = self._helper(f"_loop:{loops[0].to}")
        for edge in loops:
            self._need(sender, edge.source, edge.route)
        # It never passes for good. What follows needs it so that an enclosing loop takes it along.
        for edge in self.descriptor.edges:
            if edge.source in circuit and edge.to not in circuit and edge.kind != "fan_out":
                self._need(edge.to, sender)
        return sender

    def _restart(
        self, circuit: set[str], targets: list[str], fan_out: str | None
    ) -> dict[str, str]:
        """Put the circuit behind a chain of skipped nodes, and return each target's.

        Sending back to one passes it and skips those after it, so the last that has passed
        tells where the round begins. While none has, the circuit is in its first round.
        """
        heads: dict[str, str] = {}
        before = fan_out
        for target in targets:
            before = heads[target] = self._helper(f"_again:{target}", before, condition="false")
        opening = self._helper(f"_round:{targets[0]}", before, join="always")
        sent = [_passed(head) for head in heads.values()]
        for name in circuit.difference(self.joins):
            inside = [_taken(edge) for edge in self.arrivals[name] if edge.source in circuit]
            outside = [_taken(edge) for edge in self.arrivals[name] if edge.source not in circuit]
            if name in self.descriptor.entry_node_ids:
                outside = ["true"]
            reasons = [_unless(" or ".join(outside), sent)] if outside else []
            if name in heads:
                index = targets.index(name)
                reasons.append(_unless(sent[index], sent[index + 1 :]))
            if reasons:
                self._need(name, opening)
                condition = " or ".join(inside + reasons)
                self.nodes[name] = replace(self.nodes[name], condition=condition)
        return heads

    def _helper(self, name: str, need: str | None = None, **fields: str) -> str:
        self.nodes[name] = replace(Node(name, needs=(need,) if need else ()), **fields)
        return name

    def _need(self, name: str, need: str, route: str = "") -> None:
        node = self.nodes[name]
        needs = node.needs if need in node.needs else (*node.needs, need)
        on = node.on | {need: (*node.on.get(need, ()), route)} if route else node.on
        self.nodes[name] = replace(node, needs=needs, on=on, join="any" if needs[1:] else "all")


def _passed(name: str) -> str:
    return f"nodes['{name}'].status == 'passed'"


def _taken(edge: Edge) -> str:
    if edge.route:
        return f"nodes['{edge.source}'].verdict == '{edge.route}'"
    return _passed(edge.source)


def _unless(reason: str, others: list[str]) -> str:
    return f"(({reason}) and not ({' or '.join(others)}))" if others else reason
