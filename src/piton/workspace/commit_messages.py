"""The messages of the commits on a run's branch. They are written for whoever reviews it."""

import os
import re
import textwrap
from collections.abc import Iterable

from piton.graph.expressions import FENCED
from piton.graph.model import Node

_WIDTH = 72


def for_writer(run: str, address: str, node: Node, files: Iterable[str]) -> str:
    """The subject is the node's title, else the start of its prompt, else what it changed."""
    prompt = node.body if node.kind == "agent" and isinstance(node.body, str) else ""
    subject = node.title.strip().partition("\n")[0] if node.title else _first_sentence(prompt, run)
    subject = textwrap.shorten(subject, _WIDTH, placeholder="...").removeprefix("...")
    return f"{subject or _update(files)}\n\nPiton-Run: {run}\nPiton-Node: {address}\n"


def for_failed_writer(run: str, address: str) -> str:
    return (
        f"Keep the unfinished edits of {address}\n\n"
        "This node failed, and the run went on with its edits in place.\n\n"
        f"Piton-Run: {run}\nPiton-Node: {address}\n"
    )


def for_leftovers(run: str, files: Iterable[str]) -> str:
    return (
        f"{_update(files)}\n\n"
        "These changes were made by commands that declare no `writes`, or by\n"
        "nodes that did not pass.\n\n"
        f"Piton-Run: {run}\n"
    )


def _first_sentence(prompt: str, run: str) -> str:
    """Without another node's output, or the path of one. Empty if it cannot do without that."""
    marked = re.sub(rf"{FENCED}|\S*/{re.escape(run)}/\S*", "\0", prompt)
    sentence = marked.strip().partition("\n")[0].partition(". ")[0]
    before, has_output, _ = sentence.partition("\0")
    # "Fix this: OUTPUT" gives "Fix this". "Move OUTPUT to src" gives nothing.
    return "" if has_output and not before.rstrip().endswith(":") else before.rstrip(".: ")


def _update(files: Iterable[str]) -> str:
    files = list(files)
    if len(subject := f"Update {', '.join(files)}") <= _WIDTH and subject.isprintable():
        return subject
    folder = os.path.commonpath([os.path.dirname(file) for file in files])
    return f"Update {len(files)} file{'s' * (len(files) > 1)}" + (f" in {folder}" if folder else "")
