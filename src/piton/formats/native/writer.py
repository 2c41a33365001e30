"""A graph as a tidy version 2 file that loads back to an equal graph.

The file stands alone: prompts and inner graphs are written out in it. Only `seal` and `carried`
are left out, since they describe another system's file.
"""

from typing import Any

import yaml
from msgspec.structs import replace

from piton.formats.native.forms import write_fields
from piton.formats.native.keys import GRAPH, NODE, write_wait
from piton.formats.native.versions import LATEST, SH, has_shell_text, shells_for_file
from piton.formats.yaml_text import needs_quotes
from piton.graph.model import Graph, Node

_ONE_LINE = 70
_TAG = "tag:yaml.org,2002:"


def write(graph: Graph) -> str:
    """The graph as YAML."""
    return yaml.dump(
        as_data(graph), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30
    )


def as_data(graph: Graph) -> dict[str, Any]:
    """What the graph's file holds."""
    graph = shells_for_file(graph)
    nodes = graph.nodes
    fields = write_fields(GRAPH, replace(graph, nodes=())) | {"version": LATEST, "name": graph.name}
    # A graph from a version 1 file keeps its shell with one line, which its owner can then delete.
    if {node.shell for node in nodes if node.shell or has_shell_text(node)} == {SH}:
        fields["defaults"] = {"shell": SH}
        nodes = tuple(replace(node, shell=None) for node in nodes)
    fields["nodes"] = _Block({node.id: _node(node) for node in nodes})
    return {key: fields[key] for key in GRAPH if key in fields}


def _node(node: Node) -> Any:
    fields = write_fields(NODE, replace(node, inner=None))
    # A bare command under the name of a field would look like a mistake in indentation.
    if node.kind == "run" and isinstance(node.body, str) and not fields and node.id not in NODE:
        return node.body
    if node.wait:
        fields["wait"] = write_wait(node)
    elif node.plan_from:
        fields["graph"] = {"from": node.plan_from}
    elif node.kind != "join":
        fields[node.kind] = as_data(node.inner) if node.inner else node.body
    return _Block({key: fields[key] for key in NODE if key in fields})


class _Block(dict[str, Any]):
    """A mapping that has a line for each key, however short it is."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _is_short(values: list[Any]) -> bool:
    if any(isinstance(value, dict | list | tuple) for value in values):
        return False
    line = ", ".join(map(str, values))
    return len(line) <= _ONE_LINE and line.isprintable()


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    style = None
    if not text.replace("\n", "").isprintable() or needs_quotes(text):
        style = '"'
    elif "\n" in text:
        style = "|"
    return dumper.represent_scalar(_TAG + "str", text, style)


def _list(dumper: _Dumper, values: Any) -> yaml.Node:
    return dumper.represent_sequence(_TAG + "seq", values, _is_short(values))


def _mapping(dumper: _Dumper, values: dict[str, Any]) -> yaml.Node:
    inline = type(values) is dict and _is_short([*values, *values.values()])
    node = dumper.represent_mapping(_TAG + "map", values, inline)
    for key, _ in node.value:
        # A key is text however it is spelled, so `on` needs no quotes.
        if key.value == "on":
            key.tag = _TAG + "bool"
    return node


_Dumper.add_representer(str, _text)
_Dumper.add_representer(float, lambda dumper, n: dumper.represent_scalar(_TAG + "float", repr(n)))
_Dumper.add_representer(list, _list)
_Dumper.add_representer(tuple, _list)
_Dumper.add_representer(dict, _mapping)
_Dumper.add_representer(_Block, _mapping)
