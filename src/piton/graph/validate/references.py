"""What a graph's expressions read, checked against what will be there when they run."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from piton.graph.expressions import ExpressionError, expressions_in, parse, paths
from piton.graph.expressions.syntax import Expr, spell
from piton.graph.model import Graph, Node
from piton.graph.render import templates, templates_in
from piton.graph.validate.problems import Fault, Where, nearest, quote, unknown

_FIELDS = ("output", "status", "verdict", "exit_code", "file")
_ENDINGS = ("passed", "failed", "skipped", "cancelled")
_OF_GRAPH = ("inputs", "run", "previous")
_OF_INSTANCE = ("round", "attempt", "visit")
_OF_NODE = (*_OF_GRAPH, *_OF_INSTANCE, "nodes")
_BRANCH = ("workspace", "branch")


class Site(NamedTuple):
    """A text that holds expressions, and the names that they may start with."""

    text: str
    where: Where
    names: tuple[str, ...]
    is_template: bool = True
    node: Node | None = None

    @property
    def subject(self) -> str:
        if self.node:
            return f'node {quote(self.node.id)}: "{self.where[2]}"'
        return quote(".".join(key for key in self.where if isinstance(key, str)))


def graph_sites(graph: Graph) -> Iterator[Site]:
    for name, text in graph.env.items():
        yield Site(text, ("env", name), _OF_GRAPH + _OF_INSTANCE)
    if graph.workspace.branch:
        yield Site(graph.workspace.branch, _BRANCH, ("inputs", "run"))
    for name, text in graph.outputs.items():
        yield Site(text, ("outputs", name), (*_OF_GRAPH, "nodes"))
    for index, criterion in enumerate(graph.criteria):
        if isinstance(criterion.check, tuple):
            for text in criterion.check:
                yield Site(text, ("criteria", index, "check"), _OF_NODE)


def node_sites(node: Node) -> Iterator[Site]:
    at = ("nodes", node.id)
    names = _OF_NODE if node.for_each is None else (*_OF_NODE, "item")
    for field, text in templates(node):
        where: Where = (*at, node.key_of(field))
        if field == "env":
            where += (next(name for name, value in node.env.items() if value is text),)
        yield Site(text, where, names, node=node)
    if node.repair and (node.repair.kind == "agent" or isinstance(node.repair.body, tuple)):
        for text in templates_in(node.repair.body):
            yield Site(text, (*at, "repair", node.repair.kind), names, node=node)
    if node.condition is not None:
        yield Site(node.condition, (*at, "if"), names, False, node)
    for index, back in enumerate(node.back):
        if back.condition is not None:
            yield Site(back.condition, (*at, "back", index, "if"), _OF_NODE, False, node)
    for axis in node.for_each.values() if isinstance(node.for_each, dict) else [node.for_each]:
        for text in [axis] if isinstance(axis, str) else templates_in(axis):
            yield Site(text, (*at, "for_each"), _OF_NODE, text is not axis, node)


class References:
    def __init__(self, graph: Graph, nodes: Mapping[str, Node]) -> None:
        self._graph, self._nodes = graph, nodes

    def faults(self, site: Site, read: set[str]) -> Iterator[Fault]:
        """What is wrong at a site, ancestry apart. The nodes that it reads are added to `read`."""
        try:
            expressions = expressions_in(site.text) if site.is_template else [parse(site.text)]
        except ExpressionError as error:
            yield Fault(f"{site.subject} {error}", site.where)
            return
        reasons: dict[str | None, None] = {}
        for _, tree in expressions:
            for path in paths(tree):
                reasons[reason := self._misread(path, site)] = None
                if path[0] == "nodes" and not reason:
                    read.add(str(path[1]))
            reasons |= {self._never_equal(part): None for part in tree.walk()}
        for reason in filter(None, reasons):
            yield Fault(f"{site.subject} {reason}", site.where)

    def _misread(self, path: tuple[Any, ...], site: Site) -> str | None:
        name, reads = path[0], f"reads {spell(path)[:100]}"
        if name not in site.names:
            return f'{reads}, but there is no "{name}" here.{self._instead(name, site)}'
        if name == "nodes":
            return self._misread_node(path, reads)
        if path[:2] == ("run", "branch") and self._graph.isolation != "run":
            return f"{reads}, but only a run with `isolation: run` has a branch. Add that."
        of_run = ("id",) if site.where == _BRANCH else ("id", "files", "branch")
        known = {"inputs": self._graph.inputs, "run": of_run, "previous": ("outputs",)}.get(name)
        if known is not None and path[1:] and path[1] not in known:
            advice = (
                "Declare it under `inputs`." if name == "inputs" else f"It has: {', '.join(known)}."
            )
            near = nearest(str(path[1]), known)
            return f"{reads}, but {name} has no {quote(str(path[1]))}.{near or ' ' + advice}"
        if name == "previous" and path[2:] and path[2] not in self._graph.outputs:
            near = nearest(str(path[2]), self._graph.outputs) or " Declare it under `outputs`."
            return f"{reads}, but the graph has no output {quote(str(path[2]))}.{near}"
        return None

    def _instead(self, name: str, site: Site) -> str:
        if name == "item":
            return " Only the instances of a `for_each` node have one."
        if site.where == _BRANCH:
            return " The branch is named before any node runs, from `inputs` and run.id."
        if name == "nodes":
            return " Every node gets the graph's `env`: move the variable to one node's `env`."
        if name in ("env", "secrets"):
            return " Commands get variables from `inherit_env` and `secrets`, as $NAME."
        for holder, known in (("inputs", self._graph.inputs), ("nodes", self._nodes)):
            if name in known:
                return f" Did you mean {holder}.{name}?"
        return (
            nearest(name, site.names) or f" Put text in quotes, or read: {', '.join(site.names)}."
        )

    def _misread_node(self, path: tuple[Any, ...], reads: str) -> str | None:
        if len(path) == 1:
            return "must name each node that it reads, as nodes.ID or nodes['ID']."
        if not isinstance(path[1], str):
            return f"{reads}, but an id is text. Write nodes['{path[1]}']."
        if (node := self._nodes.get(path[1])) is None:
            return f"reads the node {unknown(path[1], self._nodes)}"
        if path[2:] and path[2] not in _FIELDS:
            near = nearest(str(path[2]), _FIELDS) or f" It has: {', '.join(_FIELDS)}."
            return f"{reads}, but a node has no {quote(str(path[2]))}.{near}"
        if path[2:3] == ("verdict",) and not node.verdicts:
            return (
                f"{reads}, but only a gate or a node with `routes` has a verdict. Read its output."
            )
        if path[2:3] == ("output",) and path[3:] and node.inner and node.for_each is None:
            outputs = node.inner.outputs
            if path[3] not in outputs:
                near = nearest(str(path[3]), outputs)
                return f"{reads}, but its graph has no output {quote(str(path[3]))}.{near}"
        return None

    def _never_equal(self, tree: Expr) -> str | None:
        """A status or verdict that is compared with a word it can never be would pick a route."""
        if tree.op != "compare" or tree.value not in (("==",), ("!=",), ("in",), ("not in",)):
            return None
        for one, other in (tree.args, tree.args[::-1]):
            path = one.path() or ()
            if len(path) != 3 or path[0] != "nodes" or path[1] not in self._nodes:
                continue
            words = {"status": _ENDINGS, "verdict": self._nodes[path[1]].verdicts}.get(path[2])
            if other.op != "list" and "in" in tree.value[0]:
                continue
            listed = other.args if other.op == "list" else [other]
            for word in (each.value for each in listed if each.op == "constant"):
                if words and isinstance(word, str) and word not in words:
                    return (
                        f"compares {spell(path)} with {quote(word)}, which it can never be. "
                        f"It is one of: {', '.join(words)}."
                    )
        return None
