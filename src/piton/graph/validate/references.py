"""Checks that each name which an expression reads will exist when the expression runs."""

from collections.abc import Iterator, Mapping
from typing import Any

from piton.graph.expressions import ExpressionError, expressions_in, parse, paths
from piton.graph.expressions.syntax import Expr, spell
from piton.graph.model import Graph, Node
from piton.graph.render import BRANCH, Site
from piton.graph.validate.problems import Fault, quote, suggest, unknown

_FIELDS = ("output", "status", "verdict", "exit_code", "file")
_ENDINGS = ("passed", "failed", "skipped", "cancelled")


class References:
    def __init__(self, graph: Graph, nodes: Mapping[str, Node]) -> None:
        self._graph, self._nodes = graph, nodes

    def faults(self, site: Site, read: set[str]) -> Iterator[Fault]:
        """The faults at a site. Adds the nodes that it reads to `read`, for the ancestry check."""
        try:
            expressions = expressions_in(site.text) if site.is_template else [parse(site.text)]
        except ExpressionError as error:
            yield Fault(f"{_subject(site)} {error}", site.where)
            return
        reasons: dict[str | None, None] = {}
        for _, tree in expressions:
            for path in paths(tree):
                reasons[reason := self._path_problem(path, site)] = None
                if path[0] == "nodes" and not reason:
                    read.add(str(path[1]))
            reasons |= {self._impossible_comparison(part): None for part in tree.walk()}
        for reason in filter(None, reasons):
            yield Fault(f"{_subject(site)} {reason}", site.where)

    def _path_problem(self, path: tuple[Any, ...], site: Site) -> str | None:
        name, reads = path[0], f"reads {spell(path)[:100]}"
        if name not in site.names:
            return f'{reads}, but there is no "{name}" here.{self._name_advice(name, site)}'
        if name == "nodes":
            return self._node_path_problem(path, reads)
        if path[:2] == ("run", "branch") and self._graph.isolation != "run":
            return f"{reads}, but only a run with `isolation: run` has a branch. Add that."
        of_run = ("id",) if site.where == BRANCH else ("id", "files", "branch")
        known = {"inputs": self._graph.inputs, "run": of_run, "previous": ("outputs",)}.get(name)
        if known is not None and path[1:] and path[1] not in known:
            advice = (
                "Declare it under `inputs`." if name == "inputs" else f"It has: {', '.join(known)}."
            )
            near = suggest(str(path[1]), known)
            return f"{reads}, but {name} has no {quote(str(path[1]))}.{near or ' ' + advice}"
        if name == "previous" and path[2:] and path[2] not in self._graph.outputs:
            near = suggest(str(path[2]), self._graph.outputs) or " Declare it under `outputs`."
            return f"{reads}, but the graph has no output {quote(str(path[2]))}.{near}"
        return None

    def _name_advice(self, name: str, site: Site) -> str:
        if name == "item":
            return " Only the instances of a `for_each` node have one."
        if site.where == BRANCH:
            return " The branch is named before any node runs, from `inputs` and run.id."
        if name == "nodes":
            return " Every node gets the graph's `env`: move the variable to one node's `env`."
        if name in ("env", "secrets"):
            return " Commands get variables from `inherit_env` and `secrets`, as $NAME."
        for holder, known in (("inputs", self._graph.inputs), ("nodes", self._nodes)):
            if name in known:
                return f" Did you mean {holder}.{name}?"
        return (
            suggest(name, site.names) or f" Put text in quotes, or read: {', '.join(site.names)}."
        )

    def _node_path_problem(self, path: tuple[Any, ...], reads: str) -> str | None:
        if len(path) == 1:
            return "must name each node that it reads, as nodes.ID or nodes['ID']."
        if not isinstance(path[1], str):
            return f"{reads}, but an id is text. Write nodes['{path[1]}']."
        if (node := self._nodes.get(path[1])) is None:
            return f"reads the node {unknown(path[1], self._nodes)}"
        if path[2:] and path[2] not in _FIELDS:
            near = suggest(str(path[2]), _FIELDS) or f" It has: {', '.join(_FIELDS)}."
            return f"{reads}, but a node has no {quote(str(path[2]))}.{near}"
        if path[2:3] == ("verdict",) and not node.verdicts:
            which = "a gate or a node with `routes` or `choices`"
            return f"{reads}, but only {which} has a verdict. Read its output."
        if path[2:3] == ("output",) and path[3:] and node.inner and node.for_each is None:
            outputs = node.inner.outputs
            if path[3] not in outputs:
                near = suggest(str(path[3]), outputs)
                return f"{reads}, but its graph has no output {quote(str(path[3]))}.{near}"
        return None

    def _impossible_comparison(self, tree: Expr) -> str | None:
        """Catches a typing error such as `nodes.a.status == 'pased'`, which is always false."""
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


def _subject(site: Site) -> str:
    if site.where[0] == "nodes":
        return f'node {quote(str(site.where[1]))}: "{site.where[2]}"'
    return quote(".".join(key for key in site.where if isinstance(key, str)))
