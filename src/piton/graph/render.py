"""Finds the expressions in a graph, and fills in a node's `${{ }}` templates."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, product
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from piton.graph.expressions import OPEN, evaluate, reads, render, render_value, template_reads
from piton.graph.expressions.values import ExpressionError, as_text, describe
from piton.graph.model import MAX_INSTANCES, NODE_FIELDS, RESERVED_IN_IDS, Command, Graph, Node

_TEMPLATES = {name: field.form for name, field in NODE_FIELDS.items() if field.template}
_LONGEST_LABEL = 64
# Stands for a node whose id is only known at run time, as in `nodes[item].output`.
ANY_NODE = "#any"
BRANCH = ("workspace", "branch")
_OF_GRAPH = ("inputs", "run", "previous")
_OF_INSTANCE = ("round", "attempt", "visit")
_OF_NODE = (*_OF_GRAPH, *_OF_INSTANCE, "nodes")


class Site(Struct, frozen=True):
    """A template or a bare expression, its place in the file, and the names that it may read."""

    text: str
    where: tuple[str | int, ...]
    names: tuple[str, ...]
    is_template: bool = True


def graph_sites(graph: Graph) -> Iterator[Site]:
    """The expressions outside the graph's nodes."""
    for name, text in graph.env.items():
        yield Site(text, ("env", name), _OF_GRAPH + _OF_INSTANCE)
    if graph.workspace.branch:
        yield Site(graph.workspace.branch, BRANCH, ("inputs", "run"))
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
        variable = [name for name, value in node.env.items() if field == "env" and value is text]
        yield Site(text, (*at, node.key_of(field), *variable[:1]), names)
    if node.repair and (node.repair.kind == "agent" or isinstance(node.repair.body, tuple)):
        for text in templates_in(node.repair.body):
            yield Site(text, (*at, "repair", node.repair.kind), names)
    if node.condition is not None:
        yield Site(node.condition, (*at, "if"), names, is_template=False)
    for index, back in enumerate(node.back):
        if back.condition is not None:
            yield Site(back.condition, (*at, "back", index, "if"), _OF_NODE, is_template=False)
    for axis in node.for_each.values() if isinstance(node.for_each, dict) else [node.for_each]:
        for text in [axis] if isinstance(axis, str) else templates_in(axis):
            yield Site(text, (*at, "for_each"), _OF_NODE, is_template=text is not axis)


def templates(node: Node) -> Iterator[tuple[str, str]]:
    """(field name, text) for each template that `render_node` fills in."""
    if node.traits.body in ("prompt", "question") or not isinstance(node.body, str):
        yield from _found("body", node.body)
    for name, form in _TEMPLATES.items():
        if not (value := getattr(node, name)):
            continue
        if form in ("command", "commands"):
            # Only a list of arguments is a template. Shell text never is.
            commands = value if form == "commands" else [value]
            value = [command for command in commands if not isinstance(command, str)]
        yield from _found(name, value)


def templates_in(value: Any) -> Iterator[str]:
    """The strings of a nested value that hold an expression."""
    if isinstance(value, str):
        if OPEN in value:
            yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from templates_in(each)


def node_reads(node: Node) -> frozenset[tuple[str, ...]]:
    """All that `render_node` would read."""
    return frozenset().union(*(template_reads(text) for _, text in templates(node)))


def outputs_read(graph: Graph) -> set[str]:
    """The ids of the nodes whose `output` some expression reads, in a graph or its inner graphs."""
    found = set[str]().union(*(outputs_read(node.inner) for node in graph.nodes if node.inner))
    for site in chain(graph_sites(graph), chain.from_iterable(map(node_sites, graph.nodes))):
        for path in (template_reads if site.is_template else reads)(site.text):
            if path[0] == "nodes" and path[2:3] in ((), ("output",)):
                found.add(path[1] if len(path) > 1 else ANY_NODE)
    return found


def render_node(node: Node, names: Mapping[str, Any]) -> Node:
    """The node with its templates filled in; the same object if it has none."""
    fields = dict(templates(node))
    if not fields:
        return node
    return replace(node, **{name: _render_field(node, name, names) for name in fields})


def items_of(node: Node, names: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The label and item of each instance of a `for_each` node."""
    source = node.for_each
    if isinstance(source, dict):
        items = _multiply({name: _listed(axis, names) for name, axis in source.items()})
    elif isinstance(items := _listed(source, names), dict) and items:
        items = _multiply(items)
    if not isinstance(items, list):
        raise _no_list("for_each", items)
    _check_count(len(items))
    return list(zip(_labels(items), items, strict=True))


def _found(name: str, value: Any) -> Iterator[tuple[str, str]]:
    return ((name, text) for text in templates_in(value))


def _render_field(node: Node, name: str, names: Mapping[str, Any]) -> Any:
    value = getattr(node, name)
    if name == "body" and isinstance(value, str):
        return render(value, names, mark=node.traits.has_prompt)
    match _TEMPLATES.get(name, "command"):
        case "command":
            return _command(value, names)
        case "commands":
            return tuple(_command(command, names) for command in value)
        case "variables":
            return {key: _argument(text, names) for key, text in value.items()}
        case "name":
            return _entries(name, [render_value(value, names)])[0]
        case "names" | "globs" | None if isinstance(value, tuple):
            # A lone expression may give several entries, as in `writes: ${{ item.files }}`.
            entries: list[Any] = []
            for each in render_value(value, names):
                entries += each if isinstance(each, list) else [each]
            if not entries and name in ("writes", "targets"):
                raise ExpressionError(f'"{name}" came out empty, which would lift its restriction.')
            return _entries(name, entries)
    return render(value, names) if isinstance(value, str) else render_value(value, names)


def _entries(name: str, values: list[Any]) -> tuple[str, ...]:
    for value in values:
        if value is None or value == "":
            raise ExpressionError(f'"{name}" came out as {describe(value)}, which names nothing.')
    return tuple(_without_nul(as_text(value)) for value in values)


def _command(command: Command, names: Mapping[str, Any]) -> Command:
    if isinstance(command, str):
        return command
    return tuple(_argument(text, names) for text in command)


def _argument(text: str, names: Mapping[str, Any]) -> str:
    return _without_nul(render(text, names))


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ExpressionError(
            "a value holds a NUL character, which no argument, variable or path can. "
            "Pass the path in nodes.ID.file instead."
        )
    return text


def _listed(source: Any, names: Mapping[str, Any]) -> Any:
    return evaluate(source, names) if isinstance(source, str) else render_value(source, names)


def _multiply(axes: dict[str, Any]) -> list[Any]:
    for name, axis in axes.items():
        if not isinstance(axis, list):
            raise _no_list(f'"{name}" in for_each', axis)
    _check_count(math.prod(map(len, axes.values())))
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _no_list(what: str, value: Any) -> ExpressionError:
    advice = ""
    if isinstance(value, str):
        advice = " Write a JSON list to $PITON_OUTPUT, or add `| lines` or `| fromjson`."
    elif value is None:
        advice = " For a node that may be skipped, add `or []`."
    return ExpressionError(f"{what} must give a list, not {describe(value)}.{advice}")


def _check_count(count: int) -> None:
    if count > MAX_INSTANCES:
        raise ExpressionError(
            f"for_each gives more items than the limit of {MAX_INSTANCES:,} node instances. "
            "Group them with `| batch(N)`."
        )


def _labels(items: list[Any]) -> list[str]:
    own = [_label(item) for item in items]
    uses = Counter(own)
    indexes = [str(index) for index in range(len(items))]
    labels = [
        label if label and uses[label] == 1 else index
        for label, index in zip(own, indexes, strict=True)
    ]
    # An index can collide with another item's label, such as 1. Then use indexes for all.
    return labels if len(set(labels)) == len(labels) else indexes


def _label(item: Any) -> str:
    text = as_text(item) if isinstance(item, str | int | float) else ""
    fits = len(text) <= _LONGEST_LABEL and text.isprintable() and text == text.strip()
    return text if fits and not any(mark in text for mark in RESERVED_IN_IDS) else ""
