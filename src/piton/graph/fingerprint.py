"""What counts as a change to a node or a graph."""

import hashlib
from typing import Any

import msgspec
from msgspec.structs import replace

from piton.graph.model import Back, Graph, Node

# These say when, where or how often a node runs, not what comes of it.
NO_EFFECT = frozenset(
    {"title", "timeout", "attempts", "backoff", "priority", "notify", "jobs", "queue"}
    | {"optional", "repair", "effect", "reconcile", "undoes"}
)
_SPELLING = {"condition": "if", "args": "with", "inner": "the inner graph"}
# Fields of a graph that no user writes.
_UNSEEN = ("seal", "carried")
_UNORDERED = ("needs", "inherit_env", "secrets", "reads", "writes")
_encoder = msgspec.json.Encoder(order="deterministic")


def digest(value: Any) -> str:
    return hashlib.sha256(_encoder.encode(value)).hexdigest()


def fingerprint(node: Node) -> str:
    """Fields at their defaults are left out, so a new field makes no stored run drift."""
    return "1:" + digest(_essentials(node))


def changed_fields(old: Node, new: Node, *, every: bool = False) -> list[str]:
    """The fields that differ, as users spell them: those that affect the result, or `every` one."""
    if _encoder.encode(old) == _encoder.encode(new):
        return []
    before, after = (_fields(n) if every else _essentials(n) for n in (old, new))
    spelling = _SPELLING | {"body": new.kind}
    return [spelling.get(name, name) for name in _differing(before, after)]


def differences(old: Graph, new: Graph) -> list[str]:
    """One line for each edit. The order in which nodes are listed is layout, not an edit."""
    before, after = ({node.id: node for node in graph.nodes} for graph in (old, new))
    lines = [f'node "{name}" was added' for name in after if name not in before]
    lines += [f'node "{name}" was removed' for name in before if name not in after]
    for name, node in after.items():
        if name in before and (fields := changed_fields(before[name], node, every=True)):
            lines.append(f'node "{name}": {", ".join(fields)} changed')
    settings = _differing(*(msgspec.to_builtins(replace(g, nodes=())) for g in (old, new)))
    lines += [f'"{name}" changed' for name in settings if name not in _UNSEEN]
    if settings and not lines:
        lines.append("the file changed in a way that its format counts as an edit")
    return lines


def _fields(node: Node) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(node)
    return fields | {name: sorted(fields[name]) for name in _UNORDERED if name in fields}


def _essentials(node: Node) -> dict[str, Any]:
    if node.back:
        node = replace(
            node, back=tuple(Back(back.to, condition=back.condition) for back in node.back)
        )
    return {name: value for name, value in _fields(node).items() if name not in NO_EFFECT}


def _differing(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    # Compared as JSON, since Python takes 1, 1.0 and True for the same value.
    return [
        name
        for name in before | after
        if _encoder.encode(before.get(name)) != _encoder.encode(after.get(name))
    ]
