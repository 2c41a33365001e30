"""Every key of the graph file, with its form and its meaning, in the order a tidy file has."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal, get_args

from msgspec import UNSET

from piton.formats.document import Scalar, plain
from piton.formats.native.value_types import (
    BOOLEAN,
    COMMAND,
    DURATION,
    INTEGER,
    MAPPING,
    NUMBER,
    TEXT,
    TEXTS,
    Field,
    Fields,
    Form,
    Misfit,
    Reading,
    either,
    is_null,
    list_of,
    mapping_of,
    one_of,
    read_fields,
    record,
    schema_of,
    text,
    wanted,
    write_fields,
)
from piton.formats.native.versions import LATEST
from piton.graph import model
from piton.graph.validate.problems import Where, nearest


def _prompt(value: Any, reading: Reading, where: Where) -> str:
    if isinstance(value, dict) and "file" in value:
        return reading.text_of(_FILE.read(value, reading, where)["file"])
    if isinstance(value, dict | list) or is_null(value):
        raise wanted("text or {file: PATH}", value)
    return text(value)


def _output_schema(value: Any, reading: Reading, where: Where) -> Any:
    if isinstance(value, dict) and value.keys() == {"file"}:
        value = reading.data_of(text(value["file"]))
    return MAPPING.read(value, reading, where)


def _expression(value: Any, *_: Any) -> str:
    if "${{" not in (source := text(value)):
        return source
    from piton.graph.expressions import bare

    return bare(source)


def _output(value: Any, *_: Any) -> str:
    return source if "${{" in (source := text(value)) else f"${{{{ {source} }}}}"


def _write_output(template: str) -> str:
    if "${{" not in template:
        import json

        return json.dumps(template, ensure_ascii=False)
    inside = template[4:-3]
    return inside if _output(inside) == template else template


def _items(value: Any) -> Any:
    """Plain data, but for numbers that would not print as they were spelled: 3.10 is not 3.1."""
    if isinstance(value, dict):
        return {key: _items(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_items(each) for each in value]
    if isinstance(value, Scalar) and type(value.value) in (int, float):
        return value.value if str(value.value) == value.text else value.text
    return plain(value)


def _for_each(value: Any, *_: Any) -> Any:
    if isinstance(value, Scalar):
        raise wanted("a list, an expression or a mapping of lists", value)
    if isinstance(value, str):
        return _expression(value)
    return tuple(_items(value)) if isinstance(value, list) else _items(value)


def typed(kind: model.InputType, value: Any) -> Any:
    """A value in the file as an input of this type takes it."""
    if is_null(value) or isinstance(value, dict | list):
        return _items(value) if kind == "list" else plain(value)
    if kind in ("string", "list", "object"):
        return text(value) if kind == "string" else _items(value)
    if isinstance(value, Scalar):
        return value.value
    from piton.graph.inputs import from_text

    return from_text(kind, value)


def _input(value: Any, reading: Reading, where: Where) -> model.Input:
    if is_null(value):
        return model.Input()
    if not isinstance(value, dict):
        reading.report(
            str(wanted("a mapping, as {default: main} or {type: integer}", value)), where
        )
        return model.Input()
    found = read_fields(_INPUT, value, reading, where)
    kind = found.get("type", "string")
    found["default"] = typed(kind, value["default"]) if "default" in value else UNSET
    found["choices"] = tuple(typed(kind, choice) for choice in found.get("choices", ()))
    return model.Input(**found)


def _repair(value: Any, reading: Reading, where: Where) -> model.Repair:
    per_round = reading.version > 1
    if not isinstance(value, dict):
        return model.Repair("run", COMMAND.read(value, reading, where), per_round=per_round)
    found: dict[str, Any] = {"per_round": per_round} | read_fields(_REPAIR, value, reading, where)
    kinds = [kind for kind in _REPAIR_KINDS if kind in value and not is_null(value[kind])]
    if len(kinds) != 1:
        raise Misfit('must hold either "run" or "agent".')
    if kinds[0] not in found:
        raise Misfit("")
    return model.Repair(kinds[0], found[kinds[0]], found.get("max", 1), found["per_round"])


def _write_repair(repair: model.Repair) -> dict[str, Any]:
    return {repair.kind: COMMAND.write(repair.body)} | _write_loop(_REPAIR, repair)


def _back(value: Any, reading: Reading, where: Where) -> Any:
    return record(partial(model.Back, per_round=reading.version > 1), _BACK, "to").read(
        value, reading, where
    )


def _write_loop(fields: Fields, loop: model.Back | model.Repair) -> dict[str, Any]:
    """Files are written as version 2, in which `per_round` is true unless the file says not."""
    written = write_fields(fields, loop)
    return written if written.pop("per_round", False) else written | {"per_round": False}


def _brief(value: Any, reading: Reading, where: Where) -> model.Brief:
    if not isinstance(value, dict):
        said = text(value)
        # One word is a verdict, so that a slip for `wanted` is never taken for what was agreed.
        word = _BRIEF_WORDS.get(said.lower(), said)
        value = {"summary": said} if " " in said.strip() else {"verdict": word}
    # Whatever else it holds is its content, unless that looks like a slip for the verdict.
    own = {k: v for k, v in value.items() if k in _BRIEF or nearest(k, ("verdict",))}
    found: dict[str, Any] = {"verdict": "ready"} | read_fields(_BRIEF, own, reading, where)
    loose = plain({key: each for key, each in value.items() if key not in own})
    return model.Brief(**found | {"content": loose | found.get("content", {})})


def _justification(value: Any, reading: Reading, where: Where) -> Any:
    return (_TEXT_BY_NAME if isinstance(value, dict) else TEXT).read(value, reading, where)


_AS_WRITTEN = Form(lambda value, *_: value, {})
_FILE = record(dict, {"file": Field(TEXT, "A path, relative to the graph file")}, "file")
_PROMPT = Form(_prompt, either(TEXT.schema, _FILE.schema))
_EXPRESSION = Form(_expression, TEXT.schema)
_TEXT_BY_NAME = mapping_of(TEXT)
_ENV = mapping_of(
    Form(
        lambda value, *_: "" if is_null(value) else text(value),
        either(TEXT.schema, {"type": "null"}),
    )
)
_INPUT = {
    "type": Field(one_of(*get_args(model.InputType)), "What it holds (default: string)"),
    "default": Field(_AS_WRITTEN, "Its value if none is given. With no default it is required"),
    "description": Field(TEXT, "What it is for"),
    "choices": Field(list_of(_AS_WRITTEN), "The values that it may take"),
}
_PER_ROUND = Field(
    BOOLEAN,
    "Whether `max` starts again in each round of an outer loop (default: true in version 2)",
)
_BACK = {
    "to": Field(TEXT, "This node or an ancestor: where the next round starts"),
    "max": Field(INTEGER, "How many times it may send back (default: 1)"),
    "per_round": _PER_ROUND,
    "if": Field(_EXPRESSION, "Default: a gate says revise, or another node fails", "condition"),
}
_REPAIR_KINDS: tuple[Literal["run", "agent"], ...] = ("run", "agent")
_REPAIR = {
    "run": Field(COMMAND, "A command that repairs"),
    "agent": Field(_PROMPT, "A prompt for an agent that repairs"),
    "max": Field(INTEGER, "How many repairs may run (default: 1)"),
    "per_round": _PER_ROUND,
}
_SHELL = Field(
    TEXT, f"The shell for its shell text (default: {model.BASH} in version 2, else /bin/sh)"
)
_CRITERION = {
    "claim": Field(TEXT, "What must be true at the end"),
    "check": Field(COMMAND, "A command that exits 0 if it is"),
    "shell": _SHELL,
}
_LIMITS = {
    "nodes": Field(INTEGER, "Nodes that may start"),
    "retries": Field(INTEGER, "Retries of each node"),
    "amends": Field(INTEGER, "Amendments"),
    "high_tier": Field(INTEGER, "Nodes that may use the high tier"),
    "cost_usd": Field(NUMBER, "What agents may spend, in US dollars"),
    "tokens": Field(INTEGER, "Tokens that agents may use"),
    "time": Field(DURATION, "Running time. Parked time does not count"),
}
_WORKSPACE = {
    "link": Field(TEXTS, "Ignored paths to share with each worktree"),
    "setup": Field(COMMAND, "A command to run in each new worktree"),
    "shell": _SHELL,
    "base": Field(TEXT, "With `isolation: run`: the commit or ref that the run starts from"),
    "branch": Field(
        TEXT, "With `isolation: run`: the name of the run's branch. It may hold ${{ }}"
    ),
}
_BRIEF_VERDICTS = ("wanted", "not_ready", "ready", "waived")
_BRIEF_WORDS = {"required": "wanted", "true": "wanted", "yes": "wanted"}
_BRIEF = {
    "verdict": Field(one_of(*_BRIEF_VERDICTS), "Nothing starts while it is wanted or not_ready"),
    "content": Field(MAPPING, "What was agreed"),
    "fingerprint": Field(TEXT, "A digest of what was agreed"),
}
_ENVIRONMENT = {
    "env": Field(_ENV, "Variables to set. Values may hold ${{ }}"),
    "inherit_env": Field(TEXTS, 'More variables to pass on, by name or glob; ["*"] for all'),
    "secrets": Field(TEXTS, "Variables to pass on, masked in logs and never journalled"),
}

KINDS: Fields = {
    "run": Field(COMMAND, "Shell text, or a list of arguments that runs with no shell"),
    "agent": Field(_PROMPT, "A prompt for a coding agent"),
    "gate": Field(_PROMPT, "What a read-only agent is to judge"),
    "approve": Field(_PROMPT, "A question for a person"),
    "turn": Field(_PROMPT, "Work for the agent whose conversation started the run"),
    "call": Field(TEXT, "module:function, run in a child process"),
    "graph": Field(
        Form(
            lambda value, reading, where: reading.inner_graph(value, where),
            either({"type": "string"}, {"$ref": "#"}),
        ),
        "An inner graph: a file, a library name, or the graph itself",
    ),
}

NODE: Fields = {
    "title": Field(TEXT, "A label for people"),
    "needs": Field(TEXTS, "The nodes that must end first"),
    "join": Field(one_of("all", "any", "always"), "Which endings of its needs let it run"),
    "on": Field(mapping_of(TEXTS), "For a need, the verdicts on which this node runs"),
    "if": Field(_EXPRESSION, "An expression. If it is false, the node is skipped", "condition"),
    "for_each": Field(
        Form(_for_each, {"type": ["string", "array", "object"]}),
        "A list, an expression or a mapping of lists: one instance for each item",
    ),
    "jobs": Field(INTEGER, "Items at once"),
    **KINDS,
    "with": Field(MAPPING, "A function's keyword arguments, or an inner graph's inputs", "args"),
    "covers": Field(TEXTS, "Later nodes that this approval shows and authorises"),
    "shell": _SHELL,
    "cwd": Field(TEXT, "Its folder, relative to the one in which the run began"),
    **_ENVIRONMENT,
    "use": Field(TEXT, "A configured agent"),
    "tier": Field(one_of(*get_args(model.Tier)), "How capable a model it needs"),
    "tools": Field(list_of(one_of(*get_args(model.Tool))), "The tools that the agent gets"),
    "access": Field(one_of(*get_args(model.Access)), "External and destructive nodes ask first"),
    "targets": Field(TEXTS, "What it acts on, for the person who approves"),
    "reads": Field(TEXTS, "Globs. A retry runs it again if someone else changed these files"),
    "writes": Field(TEXTS, "Globs of the files that it may change"),
    "shared": Field(BOOLEAN, "The agent may change any file, beside others and unchecked"),
    "schema": Field(Form(_output_schema, MAPPING.schema), "A JSON Schema for its output"),
    "routes": Field(TEXTS, 'It must answer {"route": NAME} with one of these: its verdict'),
    "check": Field(list_of(COMMAND, lone=True), "Commands that must exit 0 afterwards"),
    "fails_before": Field(BOOLEAN, "Its checks must fail on the old code with its new tests"),
    "produces": Field(TEXTS, "Files that must exist afterwards"),
    "handoff": Field(TEXT, "The path of a note that it must write for later nodes"),
    "timeout": Field(DURATION, "For one attempt (default: 30m for agents, else none)"),
    "attempts": Field(INTEGER, "How many times it may try (default: 1)"),
    "backoff": Field(DURATION, "The wait before the second attempt. It doubles each time"),
    "repair": Field(
        Form(_repair, either(COMMAND.schema, schema_of(_REPAIR)), _write_repair),
        "What runs if it fails, before it runs again",
    ),
    "back": Field(
        list_of(Form(_back, schema_of(_BACK, "to"), partial(_write_loop, _BACK)), lone=True),
        "Loops to earlier nodes",
    ),
    "optional": Field(BOOLEAN, "Its failure counts as a pass"),
    "undoes": Field(TEXT, "The node that this clean-up undoes, and that a retry runs again"),
    "effect": Field(one_of("repeatable", "once"), "Whether it may run again after a crash"),
    "key": Field(TEXT, "A template for $GRAPH_IDEMPOTENCY_KEY"),
    "reconcile": Field(COMMAND, "Says whether the effect happened: exit 0 if so, 10 if not"),
    "priority": Field(INTEGER, "Among ready nodes, a higher one starts first"),
    "notify": Field(BOOLEAN, "Wake whoever waits on the run when this node ends"),
    "queue": Field(TEXT, "Run on a remote worker of this queue"),
}

# These place one node in the graph, so they cannot be given to all.
_OWN = (*KINDS, "title", "needs", "on", "for_each", "with", "covers", "routes", "back", "undoes")
DEFAULTS: Fields = {key: field for key, field in NODE.items() if key not in _OWN}

GRAPH: Fields = {
    "version": Field(
        Form(INTEGER.read, INTEGER.schema | {"minimum": 1, "maximum": LATEST}),
        f"The version of the file format. Write {LATEST} in a new file (default: 1)",
    ),
    "name": Field(TEXT, "A label (default: the file's stem)"),
    "goal": Field(TEXT, "The objective, shown to people and agents"),
    "justification": Field(
        Form(_justification, either(TEXT.schema, _TEXT_BY_NAME.schema)), "Why this graph"
    ),
    "brief": Field(
        Form(
            _brief,
            either(TEXT.schema, schema_of(_BRIEF) | {"additionalProperties": True}),
            lambda brief: write_fields(_BRIEF, brief),
        ),
        "What was agreed before the run",
    ),
    "language": Field(TEXT, "The language of reports and of what agents write for the user"),
    "inputs": Field(
        mapping_of(
            Form(
                _input,
                either(schema_of(_INPUT), {"type": "null"}),
                lambda spec: write_fields(_INPUT, spec),
            )
        ),
        "Values that a run is given, with -i NAME=VALUE",
    ),
    "jobs": Field(INTEGER, "Attempts at once (default: 8)"),
    "order": Field(
        one_of("path", "file"), "Which ready node starts first: longest path, or listed"
    ),
    "fail_fast": Field(BOOLEAN, "A failure stops all but clean-up"),
    "limits": Field(record(model.Limits, _LIMITS), "Caps over the whole life of a run"),
    **_ENVIRONMENT,
    "base_env": Field(TEXTS, "Names or globs that replace the built-in allowlist of variables"),
    "isolation": Field(one_of(*get_args(model.Isolation)), "Which writers get a git worktree"),
    "workspace": Field(record(model.Workspace, _WORKSPACE), "How worktrees are prepared"),
    "sandbox": Field(BOOLEAN, "Have the system refuse writes outside the workspace"),
    "tests": Field(TEXTS, "Globs of the test files. A writer must still pass them as they were"),
    "defaults": Field(
        Form(_AS_WRITTEN.read, schema_of(DEFAULTS)), "Fields for every node they fit"
    ),
    "nodes": Field(_AS_WRITTEN, "The nodes, by id"),
    "verify": Field(TEXT, "The node that proves the goal"),
    "criteria": Field(
        list_of(record(model.Criterion, _CRITERION, "claim", "check")),
        "Claims that Piton checks after the last node",
    ),
    "outputs": Field(
        mapping_of(Form(_output, TEXT.schema, _write_output)), "The run's result, as expressions"
    ),
}
