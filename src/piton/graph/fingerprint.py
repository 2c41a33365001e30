"""Fingerprints of nodes, and the differences between two versions of a graph."""

import hashlib
from typing import Any

import msgspec
from msgspec.structs import replace

from piton.graph.fields import declared
from piton.graph.model import NODE_FIELDS, Back, Graph, Node

_UNORDERED = [name for name, field in NODE_FIELDS.items() if field.unordered]
_encoder = msgspec.json.Encoder(order="deterministic")


def digest(value: Any) -> str:
    return hashlib.sha256(_encoder.encode(value)).hexdigest()


def fingerprint(node: Node) -> str:
    """Fields at their defaults are left out, so a new field changes no stored fingerprint."""
    return "1:" + digest(_fingerprinted_fields(node))


def changed_fields(old: Node, new: Node, *, every: bool = False) -> list[str]:
    """The fields that differ, as users spell them: those that affect the result, or `every` one."""
    if _encoder.encode(old) == _encoder.encode(new):
        return []
    before, after = (_fields(n) if every else _fingerprinted_fields(n) for n in (old, new))
    names = _differing(before, after)
    return ["the inner graph" if name == "inner" else new.key_of(name) for name in names]


def differences(old: Graph, new: Graph) -> list[str]:
    """One line for each edit. The order in which nodes are listed is layout, not an edit."""
    before, after = ({node.id: node for node in graph.nodes} for graph in (old, new))
    lines = [f'node "{name}" was added' for name in after if name not in before]
    lines += [f'node "{name}" was removed' for name in before if name not in after]
    for name, node in after.items():
        if name in before and (fields := changed_fields(before[name], node, every=True)):
            lines.append(f'node "{name}": {", ".join(fields)} changed')
    settings = _differing(*(msgspec.to_builtins(replace(g, nodes=())) for g in (old, new)))
    lines += [f'"{name}" changed' for name in settings if name in declared(Graph)]
    if settings and not lines:
        lines.append("the file changed in a way that its format counts as an edit")
    return lines


def _fields(node: Node) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(node)
    return fields | {name: sorted(fields[name]) for name in _UNORDERED if name in fields}


def _fingerprinted_fields(node: Node) -> dict[str, Any]:
    fields = _fingerprinted(Node, _fields(node))
    if node.back:
        fields["back"] = [_fingerprinted(Back, back) for back in fields["back"]]
    return fields


def _fingerprinted(model: type, values: dict[str, Any]) -> dict[str, Any]:
    known = declared(model)
    return {k: v for k, v in values.items() if k not in known or known[k].fingerprint}


def _differing(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    # Compared as JSON, since Python takes 1, 1.0 and True for the same value.
    return [
        name
        for name in before | after
        if _encoder.encode(before.get(name)) != _encoder.encode(after.get(name))
    ]
