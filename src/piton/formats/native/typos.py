"""Warnings about text that is valid, but is probably not what its author meant."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from piton.formats.document import Document
from piton.graph.kinds import KINDS
from piton.graph.model import NODE_FIELDS, Graph
from piton.graph.render import BRANCH
from piton.graph.validate.problems import Fault, quote

# Keys whose value is a sentence, and keys under which any value may be one.
_PROMPTS = [kind for kind, traits in KINDS.items() if traits.body in ("prompt", "question")]
_PROSE = (*_PROMPTS, "goal", "title", "claim", "description", "default", "justification", "brief")
_HOLD_PROSE = ("env", "with")
_COMMANDS = ["run", *(f.key for f in NODE_FIELDS.values() if f.form in ("command", "commands"))]

# `{{ NAME }}`, `${NAME}` or `{NAME}`, but not `${{ NAME }}`.
_OTHER_TEMPLATE = re.compile(
    r"(?<![${])(?P<open>\{\{-?|\$?\{) *(?P<name>[A-Za-z_][\w.-]{0,100})"
    r"(?P<rest>(?: *[|\[][^{}\n]{0,100}?)?) *-?\}\}?"
)
_PITON_NAME = r"(inputs|nodes|previous)\.\w|run\.(id|files|branch)$"


def cut_by_comments(document: Document, *, all_prose: bool = False) -> Iterator[Fault]:
    """Values that YAML ends at ` #`, as in `agent: Fix issue #12`."""
    if document.syntax != "yaml" or not re.search(r"\S[ \t]+#", document.text):
        return
    from piton.formats.yaml_text import commented_values

    for where, value, comment in commented_values(document.text):
        if all_prose or where[-1] in _PROSE or (where[1:] and where[-2] in _HOLD_PROSE):
            # A real comment has a space after its "#", and two before it if it ends a sentence.
            cut = re.match(r"\s+#[^\s#]", comment) or (" " in value and comment.startswith(" # "))
        else:
            cut = any(value.count(mark) % 2 and mark in comment for mark in "'\"")
        if cut:
            yield Fault(
                f"YAML reads {quote(comment.strip())} as a comment, so the text is only "
                f"{quote(value)}. Put the whole text in quotes. If it is a comment, "
                "move it to a line of its own.",
                where,
            )


def other_templates(graph: Graph) -> Iterator[Fault]:
    """Templates in another tool's spelling, which Piton would pass on as plain text."""
    for node in graph.nodes:
        own = replace(node, inner=None) if node.inner else node
        if not _OTHER_TEMPLATE.search(msgspec.json.encode(own).decode()):
            continue
        for field, value in msgspec.to_builtins(own).items():
            key = node.key_of(field)
            shell = key in _COMMANDS
            if advice := _template_advice(value, graph, shell, node.for_each is not None):
                yield Fault(f'node {quote(node.id)}: "{key}" {advice}', ("nodes", node.id, key))
    for where, value in ((("env",), graph.env), (BRANCH, graph.workspace.branch)):
        if value and (advice := _template_advice(value, graph, False, False)):
            yield Fault(f'"{where[-1]}" {advice}', where)


def _template_advice(value: Any, graph: Graph, shell: bool, has_item: bool) -> str | None:
    """Advice on the first such template that names a value of this graph."""
    for found in _OTHER_TEMPLATE.finditer(msgspec.json.encode(value).decode()):
        name = found["name"]
        # A bare name counts only in double braces, since `${name}` is also a shell's variable.
        doubled, first = found["open"].startswith("{{"), name.partition(".")[0]
        if doubled and first in graph.inputs:
            name = f"inputs.{name}"
        elif not (re.match(_PITON_NAME, name) or (doubled and has_item and first == "item")):
            continue
        meant = f"${{{{ {name}{found['rest']} }}}}"
        advice = f"Write {meant}"
        if shell:
            advice += ", in a list of arguments or in `env`. Shell text can then read the variable"
        return f"holds {quote(found[0])}, which Piton passes on as plain text. {advice}."
    return None
