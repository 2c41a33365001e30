"""The rules on how nodes name one another: needs, verdicts, loops, values and `verify`."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from piton.graph.kinds import MAKERS
from piton.graph.model import Graph, Node
from piton.graph.plan import Plan, WaitCycle
from piton.graph.render import graph_sites, node_sites
from piton.graph.validate.ancestry import Ancestry
from piton.graph.validate.problems import Fault, Where, path_of, quote, suggest, unknown


class Links:
    def __init__(self, graph: Graph, nodes: Mapping[str, Node]) -> None:
        self._graph, self._nodes = graph, nodes
        # (earlier, later, fault): the fault applies unless `earlier` is an ancestor of `later`.
        self._before: list[tuple[str, str, Callable[[], Fault]]] = []
        self._has_unknown_need = False

    def faults(self) -> Iterator[Fault]:
        for node in self._nodes.values():
            yield from self._names(node)
        yield from self._expressions()
        ancestry = Ancestry(self._nodes)
        for cycle in ancestry.cycles():
            yield Fault(
                f"the needs form a cycle: {path_of(cycle)}. "
                "Remove one of them, and use `back` to repeat work.",
                ("nodes", cycle[0], "needs"),
            )
        # If a need is mistyped or in a cycle, the order of nodes is unknown and cannot be checked.
        ordered = ancestry.acyclic and not self._has_unknown_need
        if self._graph.verify is not None:
            yield from self._verify(self._graph.verify, ancestry if ordered else None)
        if ordered:
            broken = ancestry.unordered(each[:2] for each in self._before)
            yield from (fault() for first, then, fault in self._before if (first, then) in broken)
            if not broken and any(node.back for node in self._nodes.values()):
                yield from self._loop_deadlocks()

    def _names(self, node: Node) -> Iterator[Fault]:
        for index, need in enumerate(node.needs):
            if need not in self._nodes:
                self._has_unknown_need = True
                yield _fault(node, f"needs {unknown(need, self._nodes)}", "needs", index)
        for name, verdicts in node.on.items():
            yield from self._on(node, name, verdicts)
        for index, back in enumerate(node.back):
            for to in set(back.targets) - {node.id}:
                yield from self._earlier(node, "goes back to", to, ("back", index, "to"))
        if node.plan_from is not None:
            yield from self._earlier(node, "takes its graph from", node.plan_from, ("graph",))
            planner = self._nodes.get(node.plan_from)
            if planner and (planner.kind not in MAKERS or planner.for_each is not None):
                rest = "must take its graph from one agent, turn, command or function."
                yield _fault(node, rest, "graph")
        if node.continues is not None:
            yield from self._earlier(node, "continues", node.continues, ("continues",))
            if why := _cannot_continue(node, self._nodes.get(node.continues)):
                yield _fault(node, f"continues {quote(node.continues)}, {why}", "continues")
        if node.undoes is not None:
            yield from self._earlier(node, "undoes", node.undoes, ("undoes",))
        for index, name in enumerate(node.covers):
            if name not in self._nodes:
                yield _fault(node, f"covers {unknown(name, self._nodes)}", "covers", index)
            else:
                rest = f"covers {quote(name)}, which must then have it among its `needs`."
                self._before.append((node.id, name, partial(_fault, node, rest, "covers", index)))

    def _on(self, node: Node, name: str, verdicts: tuple[str, ...]) -> Iterator[Fault]:
        runs = "runs on a verdict of"
        if name not in self._nodes:
            yield _fault(node, f"{runs} {unknown(name, self._nodes)}", "on", name)
            return
        if name not in node.needs:
            yield _fault(node, f"{runs} {quote(name)}. Add it to its `needs`.", "on", name)
        possible = self._nodes[name].verdicts
        if not possible:
            rest = f"{runs} {quote(name)}, which is no gate and has no `routes` or `choices`."
            yield _fault(node, f"{rest} Use `if` instead.", "on", name)
            return
        if self._nodes[name].choices and self._nodes[name].for_each is not None:
            rest = f"{runs} {quote(name)}, which has an answer for each item of its `for_each`."
            yield _fault(node, f"{rest} Use `if` on its output, which lists them.", "on", name)
        for verdict in verdicts or [""]:
            if verdict not in possible:
                advice = suggest(verdict, possible) or f" It gives: {', '.join(possible)}."
                rest = f"runs on {quote(verdict)}, which is no verdict of {quote(name)}.{advice}"
                yield _fault(node, rest, "on", name)

    def _earlier(self, node: Node, verb: str, name: str, where: Where) -> Iterator[Fault]:
        if name not in self._nodes:
            yield _fault(node, f"{verb} {unknown(name, self._nodes)}", *where)
        elif name not in node.needs:
            self._before.append((name, node.id, partial(_no_ancestor, node, verb, name, where)))

    def _expressions(self) -> Iterator[Fault]:
        graph = self._graph
        sites = [(node, site) for node in self._nodes.values() for site in node_sites(node)]
        if not sites and not any(graph_sites(graph)):
            return
        # Imported here, so that a graph with no expression never loads their parser.
        from piton.graph.validate.references import References

        references = References(graph, self._nodes)
        for site in graph_sites(graph):
            yield from references.faults(site, set())
        for node, site in sites:
            read: set[str] = set()
            yield from references.faults(site, read)
            if site.where[2] == "back":
                read.discard(node.id)
            for name in sorted(read):
                yield from self._earlier(node, "reads", name, site.where[2:])

    def _verify(self, name: str, ancestry: Ancestry | None) -> Iterator[Fault]:
        if name not in self._nodes:
            yield Fault(f'"verify" names {unknown(name, self._nodes)}', ("verify",))
            return
        node = self._nodes[name]
        if node.optional and not node.traits.judges:
            yield _fault(node, "is the `verify` node, which is never optional.", "optional")
        if node.kind in ("ask", "wait"):
            rest = f"is the `verify` node, but `{node.kind}` proves nothing about the files."
            yield _fault(node, f"{rest} Name a command, a gate or an approval.", node.kind)
        if node.scope or node.shared:
            rest = "is the `verify` node, so it may not change what it proves. Let it only read."
            yield _fault(node, rest, "writes" if node.writes else "access")
        related = ancestry.relatives(name) if ancestry else self._nodes
        for other in self._nodes.values():
            if other.id not in related and _writes(other):
                rest = (
                    f"is the `verify` node, but {quote(other.id)} could change files after it. "
                    "Add that node to its `needs`."
                )
                yield _fault(node, rest, "needs")

    def _loop_deadlocks(self) -> Iterator[Fault]:
        # Only the edges matter here, and inner graphs have been checked by themselves.
        edges = (
            Node(
                n.id,
                needs=n.needs,
                routes=n.routes,
                back=tuple(b for b in n.back if self._nodes.keys() >= set(b.targets)),
            )
            for n in self._nodes.values()
        )
        try:
            Plan(Graph(tuple(edges)))
        except WaitCycle as error:
            sender = next(name for name in error.path if self._nodes[name].back)
            yield Fault(
                f"these nodes would wait for one another forever: {path_of(error.path)}. "
                "A node that needs part of a loop waits until that loop is over. "
                "Make one node that has `back` need the other, or give both loops to one node.",
                ("nodes", sender, "back"),
            )


def _cannot_continue(node: Node, earlier: Node | None) -> str | None:
    if earlier is None:
        return None
    if node.cache:
        return "but a conversation is never the same twice, so `cache` cannot hit. Remove `cache`."
    if not earlier.uses_model:
        return "which has no conversation. Name an agent."
    if earlier.for_each is not None:
        return "which has a conversation for each item. Put both nodes in an inner graph."
    if node.kind == "gate" and earlier.kind != "gate":
        return "but a gate must judge the work, and not what its author said. Remove `continues`."
    return None


def _writes(node: Node) -> bool:
    return bool(node.scope or node.shared) or bool(
        node.inner and any(map(_writes, node.inner.nodes))
    )


def _fault(node: Node, rest: str, *where: str | int) -> Fault:
    return Fault(f"node {quote(node.id)} {rest}", ("nodes", node.id, *where))


def _no_ancestor(node: Node, verb: str, name: str, where: Where) -> Fault:
    if name == node.id:
        return _fault(node, f"{verb} itself, but can only name its ancestors here.", *where)
    rest = f"{verb} {quote(name)}, which is not one of its ancestors. Add it to `needs`."
    return _fault(node, rest, *where)
