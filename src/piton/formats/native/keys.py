"""The keys of the graph file, made from the fields that `graph/model.py` declares.

A field's form follows from its type, unless it names one. The unusual forms are defined here.
"""

import json
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from msgspec import UNSET, Struct
from msgspec.structs import replace

from piton.formats.native.forms import (
    BOOLEAN,
    COMMAND,
    DURATION,
    INTEGER,
    MAPPING,
    NUMBER,
    TEXT,
    TEXTS,
    BadValue,
    Form,
    Key,
    Keys,
    Reading,
    either,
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
from piton.formats.tree import Scalar, is_null, plain
from piton.graph import kinds, model
from piton.graph.expressions import bare
from piton.graph.fields import RESULT, SECTIONS, FormName, declared
from piton.graph.inputs import from_text
from piton.graph.validate.problems import Where, suggest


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
    return bare(text(value))


def _output(value: Any, *_: Any) -> str:
    return source if "${{" in (source := text(value)) else f"${{{{ {source} }}}}"


def _write_output(template: str) -> str:
    if "${{" not in template:
        return json.dumps(template, ensure_ascii=False)
    inside = template[4:-3]
    return inside if _output(inside) == template else template


def _items(value: Any) -> Any:
    """Plain data. A number that would lose its spelling stays text, so 3.10 is not 3.1."""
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
    """A value from the file, read as an input of this type."""
    if is_null(value) or isinstance(value, dict | list):
        return _items(value) if kind == "list" else plain(value)
    if kind in ("string", "list", "object"):
        return text(value) if kind == "string" else _items(value)
    if isinstance(value, Scalar):
        return value.value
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
    found: dict[str, Any] = {"per_round": per_round} | read_fields(REPAIR, value, reading, where)
    given = [kind for kind in _REPAIR_KINDS if kind in value and not is_null(value[kind])]
    if len(given) != 1:
        raise BadValue('must hold either "run" or "agent".')
    if given[0] not in found:
        raise BadValue("")
    return model.Repair(given[0], found[given[0]], found.get("max", 1), found["per_round"])


def _write_repair(repair: model.Repair) -> dict[str, Any]:
    return {repair.kind: COMMAND.write(repair.body)} | _write_loop(REPAIR, repair)


def _back(value: Any, reading: Reading, where: Where) -> Any:
    make = partial(model.Back, per_round=reading.version > 1)
    return record(make, _BACK, "to").read(value, reading, where)


def _write_loop(fields: Keys, loop: model.Back | model.Repair) -> dict[str, Any]:
    """Files are written as version 2, in which `per_round` is true unless the file says not."""
    written = write_fields(fields, loop)
    return written if written.pop("per_round", False) else written | {"per_round": False}


def _brief(value: Any, reading: Reading, where: Where) -> model.Brief:
    if not isinstance(value, dict):
        said = text(value)
        # One word must be a verdict, so that a misspelt `wanted` is an error and not a summary.
        word = _BRIEF_WORDS.get(said.lower(), said)
        value = {"summary": said} if " " in said.strip() else {"verdict": word}
    # Other keys are its content, unless a key looks like a misspelt `verdict`.
    own = {k: v for k, v in value.items() if k in _BRIEF or suggest(k, ("verdict",))}
    found: dict[str, Any] = {"verdict": "ready"} | read_fields(_BRIEF, own, reading, where)
    loose = plain({key: each for key, each in value.items() if key not in own})
    return model.Brief(**found | {"content": loose | found.get("content", {})})


def _justification(value: Any, reading: Reading, where: Where) -> Any:
    return (_TEXT_BY_NAME if isinstance(value, dict) else TEXT).read(value, reading, where)


def _wait(value: Any, reading: Reading, where: Where) -> dict[str, Any]:
    """The fields of a `wait` node."""
    if isinstance(value, dict):
        found = _POLL.read(value, reading, where)
        return {"body": found["check"], "wait": model.Wait(every=found.get("every", 60.0))}
    if value == "signal":
        return {"wait": model.Wait()}
    with suppress(BadValue):
        return {"wait": model.Wait(seconds=DURATION.read(value, reading, where))}
    try:
        moment = datetime.fromisoformat(text(value))
    except (BadValue, ValueError):
        forms = "a duration (2h), a time (2030-01-31T09:00Z), {check: COMMAND} or `signal`"
        raise wanted(forms, value) from None
    if moment.tzinfo is None:
        raise BadValue("is a time with no zone. Add one, such as Z or +09:00.")
    return {"wait": model.Wait(until=moment.timestamp())}


def write_wait(node: model.Node) -> Any:
    assert node.wait
    if node.wait.every is not None:
        return {"check": COMMAND.write(node.body), "every": DURATION.write(node.wait.every)}
    if node.wait.until is not None:
        return datetime.fromtimestamp(node.wait.until, UTC).isoformat()
    return "signal" if node.wait.seconds is None else DURATION.write(node.wait.seconds)


def _inner_graph(value: Any, reading: Reading, where: Where) -> Any:
    if isinstance(value, dict) and value.keys() == {"from"}:
        return {"plan_from": text(value["from"])}
    return reading.inner_graph(value, where)


def _best_of(value: Any, reading: Reading, where: Where) -> tuple[model.Candidate, ...]:
    if isinstance(value, list):
        listed: tuple[model.Candidate, ...] = _CANDIDATES.read(value, reading, where)
        count = len(listed)
    else:
        listed, count = (), INTEGER.read(value, reading, where)
    if not 1 <= count <= MAX_CANDIDATES:
        raise BadValue(f"must have from 1 to {MAX_CANDIDATES} candidates.")
    return listed or (model.Candidate(),) * count


def _write_best_of(candidates: tuple[model.Candidate, ...]) -> Any:
    written = _CANDIDATES.write(candidates)
    return written if any(written) else len(written)


def _pick(value: Any, reading: Reading, where: Where) -> model.Pick:
    if not isinstance(value, dict):
        return model.Pick(_PICK_WORDS.read(value, reading, where))
    found = read_fields(_PICK, value, reading, where)
    if len(found) != 1:
        raise BadValue('must hold either "run" or "gate".')
    how: Any = next(iter(found))
    return model.Pick(how, found[how])


def _one_or_list(form: Form) -> Form:
    several = list_of(form)

    def read(value: Any, reading: Reading, where: Where) -> Any:
        if value == []:
            raise BadValue("is an empty list. Give it at least one value.")
        return (several if isinstance(value, list) else form).read(value, reading, where)

    return Form(read, either(form.schema, several.schema), f"{form.label}, or a list")


def keys_of(cls: type, *sections: str) -> dict[str, Key]:
    """The keys of a model class, section by section."""
    return {
        field.key: Key(name, _NAMED[field.form] if field.form else _form(field.type), field.about)
        for section in sections or [""]
        for name, field in declared(cls).items()
        if field.section == section
    }


def _form(annotation: Any) -> Form:
    """The form that a type implies."""
    if annotation in _BY_TYPE:
        return _BY_TYPE[annotation]
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return one_of(*args)
    if origin is tuple:
        return list_of(_form(args[0]))
    if origin is dict:
        return mapping_of(_form(args[1]))
    if args[1:] and get_origin(args[1]) is tuple:
        return _one_or_list(_form(args[0]))
    if args[1:] == (NoneType,):
        return _form(args[0])
    assert isinstance(annotation, type) and issubclass(annotation, Struct), annotation
    names = annotation.__struct_fields__
    required = names[: len(names) - len(annotation.__struct_defaults__)]
    return record(annotation, keys_of(annotation), *required)


MAX_CANDIDATES = 32
_NULL = {"type": "null"}
_AS_WRITTEN = Form(lambda value, *_: value, {}, "value")
_FILE = record(dict, {"file": Key("file", TEXT, "A path, relative to the graph file")}, "file")
_PROMPT = Form(_prompt, either(TEXT.schema, _FILE.schema), "text or `{file: PATH}`")
_TEXT_BY_NAME = mapping_of(TEXT)
_VARIABLE = Form(lambda v, *_: "" if is_null(v) else text(v), either(TEXT.schema, _NULL), "text")
_NAMED: dict[FormName, Form] = {
    "name": TEXT,
    "shell": TEXT,
    "names": TEXTS,
    "globs": replace(TEXTS, label="list of globs"),
    "duration": DURATION,
    "command": COMMAND,
    "commands": replace(list_of(COMMAND, lone=True), label="list of commands"),
    "expression": Form(_expression, TEXT.schema, "expression"),
    "variables": mapping_of(_VARIABLE),
    "schema": Form(_output_schema, MAPPING.schema, "mapping or `{file: PATH}`"),
    "items": Form(_for_each, {"type": ["string", "array", "object"]}, "list, expression or matrix"),
    "outputs": mapping_of(Form(_output, TEXT.schema, "expression", _write_output)),
    "value": Form(lambda value, *_: _items(value), {}, "value"),
    "justification": Form(
        _justification, either(TEXT.schema, _TEXT_BY_NAME.schema), "text or mapping"
    ),
}
_BY_TYPE: dict[Any, Form] = {
    str: TEXT,
    bool: BOOLEAN,
    int: INTEGER,
    float: NUMBER,
    Any: _AS_WRITTEN,
    dict[str, Any]: MAPPING,
}

_INPUT, _BACK, _BRIEF = keys_of(model.Input), keys_of(model.Back), keys_of(model.Brief)
_BRIEF_WORDS = {"required": "wanted", "true": "wanted", "yes": "wanted"}
_REPAIR_KINDS: tuple[Literal["run", "agent"], ...] = ("run", "agent")
REPAIR = {
    "run": Key("run", COMMAND, "A command that repairs"),
    "agent": Key("agent", _PROMPT, "A prompt for an agent that repairs"),
    **keys_of(model.Repair),
}
_LOOP = Form(_back, schema_of(_BACK, "to"), "mapping", partial(_write_loop, _BACK))
_POLL = record(
    dict,
    {
        "check": Key("check", COMMAND, "A command that exits 0 once the wait is over"),
        "every": Key("every", DURATION, "The time between two runs of it. Default: 1m"),
    },
    "check",
)
_CANDIDATES = list_of(_form(model.Candidate))
_PICK_WORDS = one_of("smallest", "first", "person")
_PICK = {
    "run": Key("run", COMMAND, "A command that prints a number. The highest wins"),
    "gate": Key("gate", _PROMPT, "A question for an agent that compares the candidates"),
}
_BY_TYPE |= {
    tuple[model.Candidate, ...]: Form(
        _best_of, either(INTEGER.schema, _CANDIDATES.schema), "number, or a list", _write_best_of
    ),
    model.Pick: Form(
        _pick,
        either(_PICK_WORDS.schema, schema_of(_PICK)),
        "word or mapping",
        lambda pick: {pick.how: COMMAND.write(pick.body)} if pick.body else pick.how,
    ),
    model.Input: Form(
        _input, either(schema_of(_INPUT), _NULL), "mapping", partial(write_fields, _INPUT)
    ),
    model.Repair: Form(
        _repair, either(COMMAND.schema, schema_of(REPAIR)), "command or mapping", _write_repair
    ),
    model.Brief: Form(
        _brief,
        either(TEXT.schema, schema_of(_BRIEF) | {"additionalProperties": True}),
        "text or mapping",
        partial(write_fields, _BRIEF),
    ),
    tuple[model.Back, ...]: replace(list_of(_LOOP, lone=True), label="mapping, or a list"),
}
_FROM = {"from": Key("from", TEXT, "An ancestor whose output is the graph")}
_BODIES = {
    "command": COMMAND,
    "prompt": _PROMPT,
    "question": _PROMPT,
    "function": TEXT,
    "graph": Form(
        _inner_graph,
        either({"type": "string"}, {"$ref": "#"}, schema_of(_FROM, "from")),
        "text or graph",
    ),
    "wait": Form(_wait, either(TEXT.schema, _POLL.schema), "duration, time, mapping or `signal`"),
}

# These tables are in the order in which keys are written.
KINDS: Keys = {
    kind: Key(kind, _BODIES[traits.body], traits.about)
    for kind, traits in kinds.KINDS.items()
    if traits.body
}
_WHEN, _REST = keys_of(model.Node, *SECTIONS[:1]), keys_of(model.Node, *SECTIONS[1:], "")
NODE: Keys = {"title": _REST["title"], **_WHEN, **KINDS, **_REST}
DEFAULTS: Keys = {f.key: NODE[f.key] for f in model.NODE_FIELDS.values() if f.in_defaults}
_VERSION = replace(INTEGER, schema=INTEGER.schema | {"minimum": 1, "maximum": LATEST})
_DEFAULTS = Form(_AS_WRITTEN.read, schema_of(DEFAULTS), "mapping")
GRAPH: Keys = {
    "version": Key(
        "version", _VERSION, f"The file format. Write {LATEST} in a new file. Default: 1"
    ),
    **keys_of(model.Graph),
    "defaults": Key("defaults", _DEFAULTS, "Node fields, given to every node that they fit"),
    "nodes": Key("nodes", replace(_AS_WRITTEN, label="id → node"), "The nodes"),
    **keys_of(model.Graph, RESULT),
}
