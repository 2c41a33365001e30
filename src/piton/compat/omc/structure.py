"""omc's rules for how nodes and edges fit together."""

from collections import Counter
from collections.abc import Iterable, Iterator

from piton.compat.edges import adjacency, cycle, reach
from piton.compat.omc.descriptor import Descriptor, Edge, Step
from piton.errors import did_you_mean, first_few
from piton.formats.document import Where
from piton.graph.validate.problems import Fault

_ENTRIES = "entry_node_ids"
_TERMINAL = "terminal_verification_node_id"


def check_structure(descriptor: Descriptor) -> Iterator[Fault]:
    rules = _Rules(descriptor)
    yield from rules.uniqueness()
    yield from rules.references()
    yield from rules.exits()
    yield from rules.reachability()
    yield from rules.cycles()
    yield from rules.pairing()
    yield from rules.regions()


def warnings_for(descriptor: Descriptor) -> Iterator[Fault]:
    """Warnings about a valid descriptor."""
    loops = [(index, edge) for index, edge in enumerate(descriptor.edges) if edge.back]
    if not loops or len(descriptor.entry_node_ids) == 1:
        return
    forward = adjacency((edge.source, edge.to) for edge in descriptor.edges if not edge.back)
    ahead = {name: reach([name], forward) for name in descriptor.entry_node_ids}
    for index, edge in loops:
        early = [name for name, found in ahead.items() if edge.to in found]
        late = [name for name, found in ahead.items() if edge.source in found and name not in early]
        if late:
            yield Fault(
                f'the entry "{late[0]}" joins the loop of edge "{edge.id}" in the middle. Sending '
                "back starts a loop over, and drops any other route that its round has chosen.",
                ("edges", index),
            )


class _Rules:
    def __init__(self, descriptor: Descriptor) -> None:
        self.descriptor = descriptor
        self.nodes = {node.id: node for node in descriptor.nodes}
        self.locations: dict[Step | Edge, Where] = {
            **{node: ("nodes", index) for index, node in enumerate(descriptor.nodes)},
            **{edge: ("edges", index) for index, edge in enumerate(descriptor.edges)},
        }
        self.leaving: dict[str, list[Edge]] = {name: [] for name in self.nodes}
        self.entering: dict[str, list[Edge]] = {name: [] for name in self.nodes}
        for edge in descriptor.edges:
            self.leaving.get(edge.source, []).append(edge)
            self.entering.get(edge.to, []).append(edge)
        # An edge with a missing end is reported once, and left out of the rules about paths.
        self.edges = [e for e in descriptor.edges if e.source in self.nodes and e.to in self.nodes]
        self.onward = adjacency((edge.source, edge.to) for edge in self.edges)
        self.backward = adjacency((edge.to, edge.source) for edge in self.edges)
        self.fan_outs: dict[str, list[Edge]] = {}
        for edge in self.edges:
            if edge.kind == "fan_out":
                self.fan_outs.setdefault(edge.source, []).append(edge)

    def uniqueness(self) -> Iterator[Fault]:
        descriptor = self.descriptor
        for key, noun, names in (
            ("nodes", "node id", [node.id for node in descriptor.nodes]),
            ("edges", "edge id", [edge.id for edge in descriptor.edges]),
            (_ENTRIES, "entry", descriptor.entry_node_ids),
            ("edges", "branch id", [edge.branch_id for edge in descriptor.edges]),
        ):
            seen = set()
            for index, name in enumerate(names):
                if name and name in seen:
                    message = f'duplicate {noun} "{name}". Rename or remove one.'
                    yield Fault(message, (key, index))
                seen.add(name)

    def references(self) -> Iterator[Fault]:
        descriptor = self.descriptor
        for edge in descriptor.edges:
            for key, name in (("from", edge.source), ("to", edge.to)):
                where = (*self.locations[edge], key)
                yield from self._missing(name, f'edge "{edge.id}" goes {key}', where)
        for index, name in enumerate(descriptor.entry_node_ids):
            yield from self._missing(name, "an entry is", (_ENTRIES, index))
            if self._is_join(name):
                yield Fault(f'entry "{name}" is a join. Start elsewhere.', (_ENTRIES, index))
        yield from self._missing(descriptor.terminal, "the terminal node is", (_TERMINAL,))

    def exits(self) -> Iterator[Fault]:
        for node in self.nodes.values():
            edges = self.leaving[node.id]
            kinds = [edge.kind for edge in edges]
            has = ", ".join(f"{count} {kind}" for kind, count in Counter(kinds).items()) or "none"
            works = node.kind in ("command", "agent")
            if node.id == self.descriptor.terminal:
                if not works:
                    yield self._at(node, "is the terminal node, so it must be a command or agent.")
                if edges:
                    yield self._at(node, "is the terminal node, so no edge may leave it.")
            elif not works and kinds != ["fixed"]:
                yield self._at(node, f"must have exactly one fixed edge out, but has {has}.")
            elif not _valid_exits(kinds):
                yield self._at(
                    node,
                    "must leave by one fixed edge, by two or more fan_out edges, or by "
                    f"conditional edges with any back edges, but has {has}.",
                )
            for route, count in Counter(edge.route for edge in edges if edge.route).items():
                if count > 1:
                    yield self._at(node, f'has the route "{route}" {count} times. Rename one.')

    def reachability(self) -> Iterator[Fault]:
        terminal = self.descriptor.terminal
        reached = reach(self.descriptor.entry_node_ids, self.onward)
        finishing = reach([terminal], self.backward)
        for node in self.nodes.values():
            if node.id not in reached:
                yield self._at(node, "is unreachable from every entry. Connect or remove it.")
            if terminal in self.nodes and node.id not in finishing:
                yield self._at(node, f'cannot reach the terminal node "{terminal}". Connect it.')

    def cycles(self) -> Iterator[Fault]:
        forward = adjacency((edge.source, edge.to) for edge in self.edges if not edge.back)
        if path := cycle(forward):
            message = f"is in a cycle: {' -> '.join(path)}. Make one of its edges a back_edge."
            yield self._at(self.nodes[path[0]], message)
        loops = [edge for edge in self.edges if edge.back]
        ahead = {name: reach([name], forward) for name in {edge.to for edge in loops}}
        for edge in loops:
            if edge.source not in ahead[edge.to]:
                yield self._at(
                    edge,
                    f'is a back edge, but "{edge.to}" does not lead to "{edge.source}". '
                    "Point it at an earlier node, or make it conditional.",
                )

    def pairing(self) -> Iterator[Fault]:
        for name, edges in self.fan_outs.items():
            owners = sorted({edge.owner_join_id for edge in edges})
            if len(owners) > 1:
                message = f"fans out to several joins: {_listed(owners)}. Give it one."
                yield self._at(self.nodes[name], message)
            elif not self._is_join(owners[0]):
                message = f'has the owner_join_id "{owners[0]}", which is not a join node.'
                yield self._at(edges[0], message)
            elif (named := self.nodes[owners[0]].fan_out_node_id) != name:
                message = f'joins the fan-out of "{name}", but its fan_out_node_id is "{named}".'
                yield self._at(self.nodes[owners[0]], message)
        for join in self.nodes.values():
            if join.kind != "join":
                continue
            branches = sorted({edge.branch_id for edge in self._branches(join)})
            if not branches:
                message = f'is a join, but no fan_out edge from "{join.fan_out_node_id}" names it.'
                yield self._at(join, message)
            elif sorted(join.input_branch_ids) != branches:
                yield self._at(
                    join,
                    f"must list each branch of its fan-out once in input_branch_ids: "
                    f"{_listed(branches)}. It lists {_listed(join.input_branch_ids)}.",
                )

    def regions(self) -> Iterator[Fault]:
        for join in self.nodes.values():
            branches = self._branches(join) if join.kind == "join" else []
            if not branches:
                continue
            joining = reach([join.id], self.backward)
            owners: dict[str, Edge] = {}
            for branch in branches:
                region = reach([branch.to], self.onward, short_of={join.id})
                if shared := sorted(region & owners.keys()):
                    other = owners[shared[0]].branch_id
                    message = (
                        f'shares {_listed(shared)} with the branch "{other}". Keep them apart.'
                    )
                    yield self._at(branch, message)
                owners.update(dict.fromkeys(region, branch))
                yield from self._region(branch, region, joining)
            for edge in self.entering[join.id]:
                if edge.source not in owners and edge not in branches:
                    message = f'enters the join "{join.id}" from outside its branches.'
                    yield self._at(edge, message)

    def _region(self, branch: Edge, region: set[str], joining: set[str]) -> Iterator[Fault]:
        """The rules for one branch: everything that it reaches short of its join."""
        join = branch.owner_join_id
        if not region:
            yield self._at(branch, f'goes straight to the join "{join}". Put a node between.')
        other_ways_in = {
            edge.id
            for name in region
            for edge in self.entering[name]
            if edge.source not in region and edge is not branch
        }
        for found, fault in (
            (region - joining, f'has nodes that cannot reach the join "{join}"'),
            (region & self.fan_outs.keys(), "holds a fan-out, and fan-outs cannot be nested"),
            (set(filter(self._is_join, region)), "holds another join"),
            (region.intersection(self.descriptor.entry_node_ids), "holds an entry node"),
            (other_ways_in, "is entered by edges other than its own fan_out"),
            (
                {e.id for e in self.entering[join] if e.back and e.source in region},
                "is left by back edges",
            ),
        ):
            if found:
                message = f'the branch "{branch.branch_id}" {fault}: {_listed(sorted(found))}.'
                yield Fault(message, self.locations[branch])

    def _branches(self, join: Step) -> list[Edge]:
        edges = self.fan_outs.get(join.fan_out_node_id, [])
        return [edge for edge in edges if edge.owner_join_id == join.id]

    def _is_join(self, name: str) -> bool:
        return name in self.nodes and self.nodes[name].kind == "join"

    def _missing(self, name: str, role: str, where: Where) -> Iterator[Fault]:
        if name not in self.nodes:
            hint = did_you_mean(name, self.nodes)
            yield Fault(f'{role} "{name}", which does not exist.{hint}', where)

    def _at(self, part: Step | Edge, fault: str) -> Fault:
        noun = "node" if isinstance(part, Step) else "edge"
        return Fault(f'{noun} "{part.id}" {fault}', self.locations[part])


def _valid_exits(kinds: list[str]) -> bool:
    if "fan_out" in kinds:
        return len(kinds) > 1 and set(kinds) == {"fan_out"}
    return kinds == ["fixed"] or ("conditional" in kinds and "fixed" not in kinds)


def _listed(names: Iterable[str]) -> str:
    return first_few((f'"{name}"' for name in names), 8)
