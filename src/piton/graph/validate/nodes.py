"""The rules that one node's fields must meet, whatever the graph around it."""

import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from piton.graph.fields import Field, declared
from piton.graph.inputs import input_problem
from piton.graph.kinds import KINDS, Kind
from piton.graph.model import NODE_FIELDS, RESERVED_IN_IDS, Command, Node
from piton.graph.render import node_reads, templates_in
from piton.graph.scopes import glob_problem
from piton.graph.validate.problems import Fault, Where, quote, suggest
from piton.graph.validate.waits import ask_problems, wait_problems

LONGEST_ID = 200
# Larger counts and durations fit neither a journal's integers nor a timer.
LARGEST = 2**31 - 1

_NEVER = {
    ("optional", "gate"): "A gate is never optional: declare `on` for the verdicts that may pass.",
    ("optional", "approve"): "An approval is never optional.",
    ("optional", "graph"): "This one holds a gate or an approval, which is never optional.",
    ("writes", "gate"): "A gate only reads.",
}

# The rest of a sentence that begins with a field's name, and where in the field it applies.
Reason = tuple[str, Where]


def node_faults(node: Node) -> Iterator[Fault]:
    if reason := _id_problem(node.id):
        yield Fault(f"the node id {quote(node.id)} {reason}", ("nodes", node.id))
    for rest, where in _reasons(node):
        key = node.key_of(str(where[0]))
        message = f'node {quote(node.id)}: "{key}" {rest}'
        yield Fault(message, ("nodes", node.id, key, *where[1:]))


def form_problems(owner: Any, names: Iterable[str] | None = None) -> Iterator[Reason]:
    """Check each field of a model object, or only `names`, against its `Field.form`."""
    fields = declared(owner.__class__)
    for name in fields if names is None else names:
        field, value = fields[name], getattr(owner, name)
        if field.form in ("names", "globs", "commands"):
            for index, item in enumerate(value):
                if reason := _value_problem(field, item):
                    yield reason, (name, index)
        elif value is not None and (reason := _value_problem(field, value)):
            yield reason, (name,)


def command_problem(command: Command) -> str | None:
    """Why a command cannot be run, as the rest of a sentence."""
    first = command if isinstance(command, str) else "".join(command[:1])
    if not first.strip():
        return "is empty. Give it a command."
    if first.startswith("-"):
        return (
            f"starts with {quote(first)}, which is no program. Put shell text such as "
            "`[ -f x ]` in quotes, and a check's arguments in a list of their own: [[a, -b]]."
        )
    if "\0" in "".join(command if isinstance(command, tuple) else [command]):
        return "holds a NUL character, which no command can."
    if isinstance(command, str) and "${{" in command:
        found = re.search(r"\$\{\{[^\n}]{0,100}\}\}", command)
        value = found[0] if found and found[0].isprintable() else "${{ inputs.NAME }}"
        return (
            "is shell text, into which values are never pasted. Pass the value as a variable:\n"
            f"    env:\n      VALUE: {value}\n"
            '  and write "$VALUE" in the command. Each input is there already, as "$INPUT_NAME".'
        )
    return None


def number_problem(value: float | None, least: int, most: int = LARGEST) -> str | None:
    if value is None or least <= value <= most:
        return None
    return f"is over the limit of {most:,}." if value > most else f"must be at least {least:,}."


def environment_problems(owner: Any) -> Iterator[Reason]:
    """What is wrong with the `env`, `inherit_env` and `secrets` of a node or a graph."""
    for name, value in owner.env.items():
        if not name or "=" in name or not name.isprintable():
            yield f"cannot set a variable named {quote(name)}.", ("env", name)
        elif "\0" in value:
            yield f"gives {name} a NUL character, which no variable can hold.", ("env", name)
        elif name in owner.secrets:
            rest = f"would put the secret {name} in the journal. Set it in your shell instead."
            yield rest, ("env", name)
    for field in ("inherit_env", "secrets"):
        for index, name in enumerate(getattr(owner, field)):
            if not re.fullmatch(r"[^\s=$,\0]+", name):
                # The text may hold the secret itself, so it is not shown.
                yield 'lists names alone, as in [API_KEY, "AWS_*"].', (field, index)


def _id_problem(name: str) -> str | None:
    if not name or name != name.strip() or not name.isprintable():
        return "must be printable text with no blanks around it."
    if len(name) > LONGEST_ID:
        return f"is longer than the limit of {LONGEST_ID} characters."
    if not set(RESERVED_IN_IDS).isdisjoint(name):
        return f"cannot hold any of {' '.join(RESERVED_IN_IDS)}, which name instances. Rename it."
    return None


def _reasons(node: Node) -> Iterator[Reason]:
    if reason := _body_problem(node.kind, node.body):
        yield reason, (node.kind,)
    # `to_builtins` leaves out the fields that are at their defaults.
    written = msgspec.to_builtins(replace(node, inner=None) if node.inner else node)
    if written.keys() <= {"id", "kind", "body", "needs", "title"} and not node.inner:
        return
    names = [name for name in written if name in NODE_FIELDS]
    for name in names:
        if not node.accepts(name):
            kind = f"{'an' if node.kind[0] in 'aeiou' else 'a'} `{node.kind}` node"
            kind = "a node with no kind (a join)" if node.kind == "join" else kind
            fits = f"It fits: {', '.join(NODE_FIELDS[name].fits)}."
            yield f"does not apply to {kind}. {_NEVER.get((name, node.kind), fits)}", (name,)
    yield from form_problems(node, names)
    yield from _loop_problems(node)
    yield from _combinations(node)
    if node.kind == "ask":
        yield from ask_problems(node)
    if node.wait:
        yield from wait_problems(node, node.wait)
    yield from environment_problems(node)


def _body_problem(kind: Kind, body: Command) -> str | None:
    holds = KINDS[kind].body
    if holds == "command" or (holds == "wait" and body != ""):
        return command_problem(body)
    if holds in (None, "graph", "wait"):
        return None
    if not isinstance(body, str) or not body.strip():
        return f"is empty. Give it a {holds}."
    if holds == "function" and not re.fullmatch(r"[^:\s][^:]*:[^\W\d]\w*(\.[^\W\d]\w*)*", body):
        return f"must be module:function, not {quote(body)}."
    return None


def _value_problem(field: Field, value: Any) -> str | None:
    """Why a value, or one item of a list, does not have the form that its field declares."""
    match field.form:
        case "command" | "commands":
            return command_problem(value)
        case "shell":
            return _shell_problem(value)
        case "schema":
            return _schema_problem(value)
        case "duration":
            return number_problem(value, 0)
        case "name" | "names" | "globs" if not value.strip() or "\0" in value:
            verb = "be" if field.form == "name" else "hold"
            return f"cannot {verb} {quote(value)}. Correct it or leave it out."
        case "globs" if "${{" not in value:
            return (reason := glob_problem(value)) and f"holds {quote(value)}, which {reason}"
        case None if isinstance(value, int | float):
            return number_problem(value, -LARGEST if field.minimum is None else field.minimum)
    return None


def _loop_problems(node: Node) -> Iterator[Reason]:
    if node.repair and (reason := number_problem(node.repair.max, 1)):
        yield f'has a "max" that {reason}', ("repair", "max")
    if node.repair and (reason := _body_problem(node.repair.kind, node.repair.body)):
        yield reason, ("repair", node.repair.kind)
    for index, back in enumerate(node.back):
        if reason := number_problem(back.max, 0):
            yield f'has a "max" that {reason}', ("back", index, "max")
        if len(set(back.targets)) < len(back.targets):
            yield 'names a node twice in "to". Name each only once.', ("back", index, "to")


def _shell_problem(shell: str) -> str | None:
    try:
        shlex.split(shell)
    except ValueError:
        return "has a quote or a backslash that is never closed."
    return "must name a shell, such as `bash -eu`." if command_problem(shell) else None


def _combinations(node: Node) -> Iterator[Reason]:
    if node.idle == 0:
        yield "must be more than 0. Leave it out for no limit.", ("idle",)
    if node.timeout == 0:
        yield "must be more than 0. Leave it out for the default.", ("timeout",)
    if node.kind == "gate" and node.access not in (None, "read"):
        yield "must be `read`: a gate only reads.", ("access",)
    if node.access == "read" and node.writes:
        yield "contradicts `access: read`. Remove one of them.", ("writes",)
    if node.shared and (node.writes or node.access == "read"):
        yield "lets an agent write anywhere. Remove it, or `writes` and `access`.", ("shared",)
    if node.access == "destructive" and not node.targets:
        yield "is `destructive`, so say what it destroys: add `targets`.", ("access",)
    if node.reconcile is not None and not node.once:
        yield "only runs for a node that must not repeat. Add `effect: once`.", ("reconcile",)
    if node.fails_before and node.authority == "read":
        yield "is for a node that changes code and tests. Add `writes`.", ("fails_before",)
    if node.undoes is not None and node.join != "always":
        yield "is for clean-up, which must run after a failure. Add `join: always`.", ("undoes",)
    if node.join in ("any", "some") and not node.needs:
        yield f"is `{node.join}`, but the node has no needs. Add `needs`.", ("join",)
    if node.jobs is not None and node.for_each is None:
        yield "limits the items of a `for_each`, and the node has none.", ("jobs",)
    if node.routes and node.for_each is not None:
        yield "cannot be chosen by the many items of a `for_each`.", ("routes",)
    if node.cache:
        yield from _cache_problems(node)
    if node.for_each == {}:
        yield "is an empty matrix. Give it at least one list.", ("for_each",)
    if isinstance(node.for_each, dict):
        for name, axis in node.for_each.items():
            if not isinstance(axis, str | list | tuple):
                yield f"needs a list or an expression for {quote(name)}.", ("for_each", name)
    if node.plan_from and (node.args or node.for_each is not None):
        yield (
            "takes a plan, which has no inputs or items. Remove `with` and `for_each`.",
            ("graph",),
        )
    if node.plan_from and any(
        path[0] != "inputs" for path in node_reads(Node("", writes=node.writes))
    ):
        yield "limits a planned graph, so its ${{ }} may read only `inputs`.", ("writes",)
    if node.inner:
        yield from _argument_problems(node)


def _cache_problems(node: Node) -> Iterator[Reason]:
    if node.once or node.risky:
        yield "would skip an effect that must really happen. Remove it.", ("cache",)
    elif node.shared or node.best_of:
        yield "cannot go with `shared` or `best_of`. Remove one of them.", ("cache",)
    elif not node.reads:
        yield "needs the files that the result depends on. Add `reads`.", ("cache",)


def _argument_problems(node: Node) -> Iterator[Reason]:
    assert node.inner
    inputs, inner = node.inner.inputs, quote(node.inner.name)
    for name, value in node.args.items():
        if name not in inputs:
            rest = f"sets {quote(name)}, but {inner} has no such input.{suggest(name, inputs)}"
            yield rest, ("args", name)
        elif not any(templates_in(value)) and (reason := input_problem(inputs[name], value)):
            yield f"sets {quote(name)}, which {reason}", ("args", name)
    for name, spec in inputs.items():
        if name not in node.args and spec.default is msgspec.UNSET:
            yield f"must set {quote(name)}, an input that {inner} requires.", ("args",)


def _schema_problem(schema: dict[str, Any]) -> str | None:
    import jsonschema_rs

    try:
        jsonschema_rs.validator_for(schema, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = str(error).partition("\n")[0][:200]
        return f"is not a JSON Schema, or refers to another file: {reason}."
    return None
