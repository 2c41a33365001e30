"""Reads a document in Piton's own format into a graph.

Reading goes on past a fault, with that field left at its default, so that one pass finds them all.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any, Protocol

import msgspec
from msgspec.structs import replace

from piton.formats.document import Document
from piton.formats.native.forms import NULL, BadValue, read_fields, text, wanted
from piton.formats.native.keys import DEFAULTS, GRAPH, KINDS, NODE, typed
from piton.formats.native.typos import cut_by_comments, other_templates
from piton.formats.native.versions import LATEST, reasons_to_upgrade, shells_from_file
from piton.formats.tree import is_null
from piton.graph import kinds
from piton.graph.model import MAX_INNER_DEPTH, MAX_INSTANCES, NODE_FIELDS, Graph, Node
from piton.graph.validate import TOO_DEEP, TOO_MANY, warnings_for
from piton.graph.validate.problems import MAX_FAULTS, Fault, Where, quote

_NEVER_BLANK = {field.key for field in NODE_FIELDS.values() if field.never_blank}
_NEVER_OUTDENTED = {field.key for field in NODE_FIELDS.values() if field.never_outdented} | {
    kind for kind, traits in kinds.KINDS.items() if traits.judges
}
# The order in which defaults are applied: whether one applies can depend on an earlier one.
_ORDER = {"repair": -1, "access": -1, "effect": -1, "fails_before": 1}


class Files(Protocol):
    """The files that a graph names. Each method raises BadValue."""

    def text(self, name: str) -> str: ...

    def data(self, name: str) -> Any: ...

    def graph(self, name: str, depth: int) -> Graph: ...

    def count_bytes(self, size: int) -> None: ...


class ReadingStopped(Exception):
    """Reading has stopped: the document has too many faults, or one that hides the rest."""


class Reader:
    def __init__(self, document: Document, files: Files, depth: int) -> None:
        self._document, self._files, self._depth = document, files, depth
        self.text_of, self.data_of = files.text, files.data
        # The version of the graph being read. An inline inner graph inherits it by default.
        self.version = 1
        self.faults: list[Fault] = []
        self._warnings: list[Fault] = []
        # Each graph that is written in this document, with its place and its version.
        self._graphs: list[tuple[Graph, Where, int]] = []
        # The fields that could not be read. Validation does not report on them again.
        self._unreadable: set[Where] = set()

    def read(self) -> Graph:
        """Raises ReadingStopped."""
        return self._graph(self._document.tree, (), self._document.path.stem.strip() or "graph")

    def warnings(self) -> Iterator[Fault]:
        """Call this only once the graph is known to be valid."""
        yield from self._warnings
        yield from cut_by_comments(self._document)
        for graph, at, _ in self._graphs:
            for message, where in chain(warnings_for(graph), other_templates(graph)):
                yield Fault(message, at + where)
        old = (
            Fault(message, at + where)
            for graph, at, version in self._graphs
            if version == 1
            for message, where in reasons_to_upgrade(graph)
        )
        # Adding `version: 2` fixes them all, so one warning is enough.
        yield from islice(old, 1)

    def repeats_a_read_error(self, fault: Fault) -> bool:
        where = fault.where
        return any(where[:length] in self._unreadable for length in range(1, len(where) + 1))

    def report(self, rest: str, where: Where, at: Where | None = None) -> None:
        """Record a fault of the value at `where`. An empty `rest` means it is recorded already."""
        self._unreadable.add(at or where)
        if rest:
            self.faults.append(Fault(f"{_subject(where)} {rest}", at or where))
        if len(self.faults) > MAX_FAULTS:
            raise ReadingStopped

    def report_unknown(self, key: str, known: Collection[str], where: Where) -> None:
        # Only a faulty file needs this module, which is slow to import.
        from piton.formats.native.key_suggestions import hint

        self.report(f"has the unknown key {quote(key)}.{hint(key, known)}", where, (*where, key))

    def inner_graph(self, value: Any, where: Where) -> Graph:
        depth = self._depth + len(where) // 3
        if depth > MAX_INNER_DEPTH:
            raise BadValue(f"cannot be read: {TOO_DEEP}")
        if isinstance(value, dict):
            outer = self.version
            graph = self._graph(value, where, str(where[-2]))
            self.version = outer
            return graph
        if not isinstance(value, str):
            raise wanted("a file, a library name or a graph", value)
        return self._files.graph(value, depth)

    def _stop(self, message: str, where: Where) -> ReadingStopped:
        self.faults.append(Fault(message, where))
        return ReadingStopped()

    def _version(self, tree: dict[str, Any], where: Where) -> int:
        """The version is read before all else, since it decides what the rest means."""
        own = {key: value for key, value in tree.items() if key == "version"}
        version: int = read_fields(GRAPH, own, self, where).get("version", self.version)
        if version > LATEST:
            raise self._stop(
                f"this is version {version} of the graph file, and this Piton reads up to version "
                f"{LATEST}. Upgrade Piton.",
                (*where, "version"),
            )
        if version < 1:
            self.report(f"must be 1 or {LATEST}.", (*where, "version"))
        return version

    def _graph(self, tree: dict[str, Any], where: Where, name: str) -> Graph:
        self.version = self._version(tree, where)
        own = {key: value for key, value in tree.items() if not is_annotation(key)}
        own.pop("version", None)
        fields = read_fields(GRAPH, own, self, where)
        defaults = self._defaults(fields.pop("defaults", {}), (*where, "defaults"))
        listed = self._listed(fields.pop("nodes", NULL), (*where, "nodes"))
        shared = [defaults, *(fields.get(key) for key in ("env", "inherit_env", "secrets"))]
        try:
            self._files.count_bytes(
                len(msgspec.json.encode(list(filter(None, shared)))) * len(listed)
            )
        except BadValue as error:
            raise self._stop(f"what all nodes share {error}", where) from None
        nodes = self._nodes(listed, (*where, "nodes"), defaults, fields.get("verify"))
        fields.setdefault("name", name)
        graph = Graph(tuple(nodes), **fields)
        if self.version > 1:
            graph = shells_from_file(graph)
        self._graphs.append((graph, where, self.version))
        return graph

    def _defaults(self, tree: Any, where: Where) -> dict[str, Any]:
        if not isinstance(tree, dict):
            self.report(str(wanted("a mapping of node fields", tree)), where)
            return {}
        return read_fields(DEFAULTS, tree, self, where)

    def _listed(self, tree: Any, where: Where) -> dict[str, Any]:
        if is_null(tree):
            return {}
        if not isinstance(tree, dict):
            self.report(str(wanted("a mapping from ids to nodes, as `test: pytest`", tree)), where)
            raise ReadingStopped
        if len(tree) > MAX_INSTANCES:
            raise self._stop(TOO_MANY, where)
        return tree

    def _nodes(
        self, listed: dict[str, Any], where: Where, defaults: dict[str, Any], verify: str | None
    ) -> Iterator[Node]:
        # The previous node, if it is a mapping from which a key may have been outdented.
        above: str | None = None
        for name, tree in listed.items():
            at = (*where, name)
            if above is not None and name in NODE and not isinstance(tree, dict):
                self._report_outdented(name, above, at, isinstance(tree, list))
            node = self._node(name, tree, at)
            given = tree if isinstance(tree, dict) else {}
            above = name if given else None
            yield _with_defaults(node, given, defaults, name == verify) if defaults else node

    def _report_outdented(self, name: str, above: str, where: Where, certain: bool) -> None:
        rest = (
            f"looks like a field of {quote(above)} that has lost its indentation. "
            "Indent it, or if it is a node, put its command under `run:`."
        )
        if certain or name in _NEVER_OUTDENTED:
            self.report(rest, where)
        else:
            self._warnings.append(Fault(f"{_subject(where)} {rest}", where))

    def _node(self, name: str, tree: Any, where: Where) -> Node:
        if not isinstance(tree, dict):
            if not isinstance(tree, list) and not is_null(tree):
                return Node(name, "run", text(tree))
            if where not in self._unreadable:
                self.report(str(wanted("a command, or a mapping such as {run: make}", tree)), where)
            return Node(name)
        fields = read_fields(NODE, tree, self, where)
        if len(fields) < len(tree):
            for key, value in tree.items():
                if (key in KINDS and is_null(value)) or (key in _NEVER_BLANK and value == NULL):
                    self.report("is empty. Fill it in, or remove it.", (*where, key))
        given = [key for key in tree if key in KINDS]
        if not given:
            if not tree.keys() <= NODE.keys():
                # The unknown key may be a misspelt kind, so do not validate the node as a join.
                self._unreadable.update((*where, key) for key in tree if key != "needs")
            return Node(name, **fields)
        for other in given[1:]:
            fields.pop(other, None)
            rest = (
                f'has both "{given[0]}" and "{other}", but a node is of one kind. '
                "Make two nodes, and let one need the other."
            )
            self.report(rest, where, (*where, other))
        fields["kind"], body = given[0], fields.pop(given[0], "")
        if isinstance(body, dict):
            # A `wait` or a `graph: {from: NODE}` fills other fields than the body.
            fields |= body
            body = fields.pop("body", "")
        elif isinstance(body, Graph):
            fields["inner"], body = body, body.name
            for key in fields.get("args", {}).keys() & fields["inner"].inputs.keys():
                fields["args"][key] = typed(fields["inner"].inputs[key].type, tree["with"][key])
        return Node(name, body=body, **fields)


def is_annotation(key: str) -> bool:
    """A top-level key that is for an editor, or that only holds YAML anchors."""
    return key == "$schema" or key.startswith("x-")


def _with_defaults(
    node: Node, given: dict[str, Any], defaults: dict[str, Any], verifies: bool
) -> Node:
    """A node's own field wins, even a null. Variables are merged."""
    for name in sorted(defaults, key=lambda name: _ORDER.get(name, 0)):
        key, value = node.key_of(name), defaults[name]
        if not node.accepts(name) or not _default_applies(name, value, node, verifies):
            continue
        if key not in given:
            node = replace(node, **{name: value})
        elif name == "env" and not is_null(given[key]):
            node = replace(node, env=value | node.env)
    return node


def _default_applies(name: str, value: Any, node: Node, verifies: bool) -> bool:
    """Whether a default makes sense beside the node's other fields."""
    match name:
        case "timeout":
            # A timeout meant for commands must not expire while a person decides.
            return not node.traits.waits
        case "optional":
            return not verifies
        case "writes":
            return not (verifies or node.shared) and node.access != "read"
        case "shared":
            return not (verifies or node.writes) and node.access != "read"
        case "access":
            reader = node.kind == "gate" or (verifies and node.uses_model)
            return not (node.writes or node.shared) if value == "read" else not reader
        case "reconcile":
            return node.once
        case "fails_before":
            return bool(node.check) and node.authority != "read" and not verifies
        case "jobs":
            return node.for_each is not None
        case "join":
            return bool(node.needs)
    return True


def _subject(where: Where) -> str:
    """How a message names the value at `where`."""
    while where[:1] == ("nodes",) and where[2:4] == ("graph", "nodes") and where[4:]:
        where = where[3:]
    holder = ""
    if where[:1] in (("nodes",), ("inputs",)) and where[1:]:
        holder, where = f"{str(where[0])[:-1]} {quote(str(where[1]))}", where[2:]
    if not where:
        return holder or "the graph"
    field = quote(".".join(key for key in where if isinstance(key, str)))
    if isinstance(where[-1], int):
        field = f"item {where[-1] + 1} of {field}"
    return f"{holder}: {field}" if holder else field
