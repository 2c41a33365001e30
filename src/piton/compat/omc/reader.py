"""Reads a descriptor as a Piton graph: each node with its body, and each edge as a need."""

import re
from pathlib import Path

from piton.compat.checks import raise_faults
from piton.compat.omc import FORMAT
from piton.compat.omc.descriptor import HASH_KEY, Descriptor, Step, read_descriptor
from piton.compat.omc.edges_to_needs import add_needs
from piton.compat.omc.history import RUNS_ROOT, STORED, read_history
from piton.compat.omc.structure import check_structure, warnings_for
from piton.formats import History, Loaded
from piton.formats.document import Document
from piton.graph.expressions import literal
from piton.graph.model import Graph, Node

ENVIRONMENT = (
    *("PATH", "HOME", "USERPROFILE", "USER", "USERNAME", "LOGNAME", "TEMP", "TMP"),
    *("LANG", "LC_ALL", "LC_CTYPE", "TZ"),
)


def read(document: Document) -> Loaded:
    descriptor = read_descriptor(document)
    raise_faults(document, check_structure(descriptor), exit_code=1)

    def history(runs_root: Path | None) -> History | None:
        folder = (runs_root or RUNS_ROOT) / descriptor.run_id
        # The copy that omc stored lies in its run's folder, wherever that is.
        stored = document.path.resolve().match(f"{descriptor.run_id}/{STORED}")
        if stored and HASH_KEY in document.keys:
            folder = document.path.parent
        return read_history(descriptor, folder) if folder.is_dir() else None

    warnings = document.problems(warnings_for(descriptor))
    return Loaded(to_graph(descriptor), FORMAT, warnings, descriptor.run_id, history)


def to_graph(descriptor: Descriptor) -> Graph:
    nodes = add_needs(descriptor, map(_node, descriptor.nodes))
    return Graph(
        # omc starts ready work in the byte order of activation ids.
        nodes=tuple(sorted(nodes, key=lambda node: activation_id(node.id, 1))),
        order="file",
        name=descriptor.run_id,
        goal=descriptor.goal,
        jobs=descriptor.concurrency_limit,
        base_env=ENVIRONMENT,
        seal=descriptor.content_hash,
    )


def activation_id(node: str, visit: int) -> str:
    """omc's name for one arrival at a node. It counts from 0, and visits from 1."""
    return f"{node}-act{visit - 1}"


def _node(step: Step) -> Node:
    if step.kind == "join":
        return Node(step.id, title=step.title)
    if step.kind == "human-approval":
        return Node(step.id, "approve", _text(step.prompt, step), title=step.title)
    template = step.effect_policy.idempotency_key_template
    return Node(
        step.id,
        "agent" if step.kind == "agent" else "run",
        _text(step.instructions, step) if step.kind == "agent" else _command(step.command),
        title=step.title,
        inherit_env=() if step.kind == "agent" else ("GRAPH_*",),
        timeout=step.timeout_ms / 1000,
        attempts=step.max_attempts,
        effect="once" if step.once else None,
        key=_key(template, step.id) if template else None,
    )


def _text(text: str, step: Step) -> str:
    """omc takes a blank prompt, and Piton does not."""
    return literal(text if text.strip() else step.title.strip() or step.id)


def _command(text: str) -> str | tuple[str, ...]:
    if not text.strip():
        return ":"
    # Piton refuses `${{` in shell text, but an argument can hold it.
    return ("/bin/sh", "-c", literal(text)) if "${{" in text else text


def _key(template: str, node: str) -> str:
    activation = f"'{node}-act' ~ (visit - 1)"
    expressions = {
        "run_id": "run.id",
        "node_id": f"'{node}'",
        "activation_id": activation,
        "attempt_id": f"{activation} ~ '-t' ~ attempt",
        "attempt_no": "attempt",
    }
    # Text and names alternate.
    pieces = re.split(r"\{(" + "|".join(expressions) + r")\}", template)
    return "".join(
        "${{ " + expressions[piece] + " }}" if index % 2 else literal(piece)
        for index, piece in enumerate(pieces)
    )
