"""Reading what a node answered: JSON, a schema, a route, a verdict, or a question.

Models wrap their answers in prose and Markdown, so any answer with one clear meaning is taken.
Anything else is refused. An unclear verdict never counts as `accept`.
"""

import json
import re
from itertools import islice
from typing import Any

import msgspec
from msgspec import UNSET

from piton.graph.ansi import without_colour
from piton.graph.model import VERDICTS, Node
from piton.graph.results import FailureClass

BLOCKED = "BLOCKED:"
UNCHANGED = "NO CHANGE:"
QUESTION_FIELD = "piton_question"
SHOWN_ERRORS = 5

_TEXTS = {"type": "array", "items": {"type": "string"}}
VERDICT_SCHEMA = {
    "type": "object",
    "properties": {
        "verdict": {"type": "string", "enum": list(VERDICTS)},
        "reasons": {"anyOf": [_TEXTS, {"type": "string"}]},
        "findings": _TEXTS,
        "items": _TEXTS,
    },
    "required": ["verdict", "reasons"],
}

_WORDS = "|".join(VERDICTS)
_MARKUP = " \t*_`#\"'.!"
_VERDICT_LINE = re.compile(rf"(verdict ?[:=] ?)?({_WORDS})(?: ?[:,.;—–-] ?(.*))?", re.IGNORECASE)
_NOT = r"(not|cannot|never|\w+n['’]t)"
# "It rejects bad input" and "the last revision" speak of the work, not of a verdict.
_OBJECTION = re.compile(
    rf"\b(revised?\b|(need|requir)\w* (\w+ ){{0,2}}revis|reject(?!s\b)|blocked|{_NOT}\s+accept)",
    re.I,
)
# A sentence with a denial in it, which the next line would finish.
_OPEN_DENIAL = re.compile(rf"\b{_NOT}\b[^.!?:]{{0,200}}$", re.I)


class BadAnswer(Exception):
    """The message completes the sentence "The answer ..."."""

    kind: FailureClass = "output"


class _NoRoute(BadAnswer):
    kind = "route_required"


class _NotJson(BadAnswer):
    """There is no JSON in the text, so a gate's verdict may be in words."""


def problem_with(node: Node, text: str) -> str | None:
    """Why this text would be refused as the node's answer; None if it would be taken."""
    if node.kind == "agent" and (question := question_in(text)):
        return f"the answer is a question: {_quoted(question)}. Put it to the user first."
    try:
        parse_answer(node, text)
    except BadAnswer as problem:
        return f"the answer {problem}"
    return None


def schema_for(node: Node) -> dict[str, Any] | None:
    """The JSON Schema for the model's answer, for backends that can enforce one."""
    if node.kind == "gate":
        return node.schema or VERDICT_SCHEMA
    if node.schema is None or not _lacks_text_field(node.schema):
        return node.schema
    # With only numbers and choices in the schema, a model could not say that it is blocked.
    asks = {"type": "string", "description": f'Only if you cannot go on: "{BLOCKED} your question"'}
    return node.schema | {"properties": {QUESTION_FIELD: asks} | node.schema["properties"]}


def must_change_files(node: Node) -> bool:
    """Whether the node must either change a file or say "NO CHANGE:" in its answer.

    Exempt: a repair (the repaired node tests it), a risky node, and a schema with no text field.
    """
    writer = node.kind == "agent" and bool(node.writes) and not node.risky
    return writer and not node.id.endswith("/repair") and not _lacks_text_field(node.schema or {})


def _lacks_text_field(schema: dict[str, Any]) -> bool:
    fields = schema.get("properties")
    return isinstance(fields, dict) and not any(map(_is_free_text, fields.values()))


def _is_free_text(field: Any) -> bool:
    return (
        isinstance(field, dict)
        and field.get("type") == "string"
        and field.keys() <= {"type", "title", "description", "minLength"}
    )


def parse_answer(node: Node, text: str, value: Any = UNSET) -> tuple[Any, str | None]:
    """The output and the verdict in the answer of an agent, a gate or a turn.

    `value` is the structured answer, if the backend returned one beside the text.
    """
    text = _cleaned(text)
    if value is UNSET and not text:
        raise BadAnswer("is empty")
    if node.kind == "gate":
        judgement = _parse_verdict(text, value)
        if node.schema is not None:
            _validated(node.schema, judgement)
        _require_known_targets(node, judgement)
        return judgement, judgement["verdict"]
    output = text if value is UNSET else value
    route = route_in(node, output) if node.routes else None
    if node.schema is not None:
        output = parse_with_schema(node.schema, output)
    return output, route


def _require_known_targets(gate: Node, judgement: dict[str, Any]) -> None:
    """With a list in `back.to`, `items` names the nodes that go back."""
    if judgement["verdict"] == "accept" or any(isinstance(back.to, str) for back in gate.back):
        return
    known = list(dict.fromkeys(name for back in gate.back for name in back.targets))
    if known and (unknown := [one for one in judgement.get("items", ()) if one not in known]):
        raise BadAnswer(
            f'has {_quoted(unknown[0])} in "items", which can name only the nodes that may be '
            f"sent back: {', '.join(map(_quoted, known))}"
        )


def _cleaned(text: str) -> str:
    return without_colour(text).removeprefix("\ufeff").strip()


def parse_with_schema(schema: dict[str, Any], output: Any) -> Any:
    """The output as a value that meets the schema. Text that holds JSON is parsed."""
    if not isinstance(output, str):
        return _validated(schema, output)
    try:
        return _validated(schema, _json_in(output)[0])
    except BadAnswer:
        # Under `type: string`, the text is itself the value.
        if not _violations(schema, output) and _wants_text(schema):
            return output
        raise


def _validated(schema: dict[str, Any], value: Any) -> Any:
    if isinstance(value, dict):
        value = {key: item for key, item in value.items() if key != QUESTION_FIELD}
    if violations := _violations(schema, value):
        raise BadAnswer("does not meet the schema: " + "; ".join(violations))
    return value


def _wants_text(schema: dict[str, Any]) -> bool:
    """Keywords such as `required` say nothing of a string, which would pass by default."""
    return "type" in schema or not schema.keys() & {"properties", "required", "items"}


def _violations(schema: dict[str, Any], value: Any) -> list[str]:
    import jsonschema_rs

    try:
        validator = jsonschema_rs.validator_for(schema, offline=True)
        errors = list(islice(validator.iter_errors(value), SHOWN_ERRORS))
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = str(error).partition("\n")[0]
        raise BadAnswer(f"cannot be checked against the schema: {reason}") from None
    return [
        f"at /{'/'.join(map(str, error.instance_path))}, {_truncated(error.message)}"
        for error in errors
    ]


def route_in(node: Node, output: Any) -> str:
    """The route named by a JSON output, or by the last line of a text."""
    if isinstance(output, str):
        lines = [line for line in _cleaned(output).split("\n") if not _is_fence(line)]
        whole = _decode("\n".join(lines))
        output = _decode(lines[-1]) if whole is UNSET and lines else whole
    route = output.get("route") if isinstance(output, dict) else None
    if isinstance(route, str) and route in node.routes:
        return route
    named = "names no route" if route is None else f"names the unknown route {_quoted(route)}"
    raise _NoRoute(
        f'{named}. Its last line must be {{"route": NAME}}, '
        f"where NAME is one of {', '.join(map(_quoted, node.routes))}"
    )


def question_in(text: str, value: Any = UNSET) -> str | None:
    """What an agent asks, if its first or last line, or a field of its JSON, says BLOCKED:."""
    text = _cleaned(text)
    if value is UNSET:
        value = _decode(_unfenced(text))
    fields = value.values() if isinstance(value, dict) else [value]
    # A spinner ends its line with a carriage return alone.
    last_line = text.rpartition("\n")[2].rpartition("\r")[2]
    for candidate in (text, last_line, *fields):
        said = _cleaned(candidate).lstrip(_MARKUP) if isinstance(candidate, str) else ""
        if said.startswith(BLOCKED):
            question = said.removeprefix(BLOCKED).lstrip("*_`").strip()
            return question or "The agent is blocked, and did not say on what."
    return None


def _parse_verdict(text: str, value: Any) -> dict[str, Any]:
    prose = ""
    if value is UNSET:
        try:
            value, prose = _json_in(text)
        except _NotJson:
            value = _unfenced(text)
    if isinstance(value, str):
        value, inner = _verdict_in_words(value)
        prose += f"\n{inner}"
    if not isinstance(value, dict):
        raise BadAnswer(f"has no verdict: {_quoted(value)}")

    known = ("verdict", "reasons", "reason", "findings", "items")
    fields = {key.lower() if key.lower() in known else key: item for key, item in value.items()}
    if len(fields) < len(value):
        raise BadAnswer("gives the same field twice")
    if (given := fields.pop("verdict", None)) is None:
        raise BadAnswer(f"has no verdict: {_quoted(value)}")
    verdict = given.strip().strip(_MARKUP).lower() if isinstance(given, str) else given
    if verdict not in VERDICTS:
        raise BadAnswer(f"has the verdict {_quoted(given)}, which is none of {', '.join(VERDICTS)}")
    if verdict == "accept" and _OBJECTION.search(prose):
        raise BadAnswer("says accept, but the text around it speaks of another verdict")

    reasons = fields.pop("reasons", None) or fields.pop("reason", None)
    judgement: dict[str, Any] = {"verdict": verdict, "reasons": _texts(reasons)}
    if findings := fields.pop("findings", None):
        judgement["findings"] = findings if isinstance(findings, list) else [findings]
    if items := _texts(fields.pop("items", None)):
        judgement["items"] = items
    return judgement | fields


def _verdict_in_words(text: str) -> tuple[dict[str, Any], str]:
    """A verdict that is the first or the last line, and the rest of the text."""
    lines = text.strip().split("\n")
    found = {}
    for index in {0, len(lines) - 1}:
        line = re.sub(r"[*`]", "", lines[index]).strip().strip(_MARKUP)
        match = _VERDICT_LINE.fullmatch(line)
        # "Accept: no", "Accept, if the tests pass" and a wrapped "I do not accept" are no accept.
        wrapped = match and index and not match[1] and _OPEN_DENIAL.search(lines[index - 1])
        if match and not ((match[3] or wrapped) and match[2].lower() == "accept"):
            found[match[2].lower()] = [*lines[:index], match[3] or "", *lines[index + 1 :]]
    if len(found) != 1:
        raise BadAnswer(f"has no single clear verdict: {_quoted(text)}")
    verdict, rest = found.popitem()
    reasons = "\n".join(rest).strip()
    return {"verdict": verdict, "reasons": reasons}, reasons


def _texts(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [
        item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)
        for item in items
        if item not in (None, "")
    ]


def _json_in(text: str) -> tuple[Any, str]:
    """The text's one JSON value, and the prose around it.

    The value is the whole text, or an object or array that has its lines to itself.
    """
    text = without_colour(text).removeprefix("\ufeff")
    if (whole := _decode(_unfenced(text))) is not UNSET:
        _refuse_repeated_keys(_unfenced(text))
        return whole, ""
    spans = _json_spans(text)
    if len(spans) > 1:
        raise BadAnswer("holds more than one JSON value")
    if not spans:
        raise _NotJson(f"is not JSON: {_quoted(text)}")
    start, end = spans[0]
    _refuse_repeated_keys(text[start:end])
    return _decode(text[start:end]), text[:start] + text[end:]


def _json_spans(text: str) -> list[tuple[int, int]]:
    """The first two values that open at the start of a line and close at the end of one."""
    spans: list[tuple[int, int]] = []
    position = 0
    # A failed parse costs time in proportion to its position, so the tries are bounded.
    for opening in islice(re.finditer(r"^[{\[]", text, re.MULTILINE), 200):
        if opening.start() < position:
            continue
        try:
            _, position = json.JSONDecoder().raw_decode(text, opening.start())
        except json.JSONDecodeError as error:
            # What opens inside a broken value is a part of it, not the answer.
            position = error.pos
            continue
        except (ValueError, RecursionError):
            break
        alone = not text[position : position + 80].partition("\n")[0].strip()
        if alone and _decode(text[opening.start() : position]) is not UNSET:
            spans.append((opening.start(), position))
            if len(spans) == 2:
                break
    return spans


def _refuse_repeated_keys(text: str) -> None:
    def check(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise BadAnswer("gives the same field twice")

    json.loads(text, object_pairs_hook=check)


def _decode(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return UNSET


def _is_fence(line: str) -> bool:
    return re.fullmatch(r"(`{3,}|~{3,})\w*", line.strip()) is not None


def _unfenced(text: str) -> str:
    first, _, rest = text.strip().partition("\n")
    inside, _, last = rest.rpartition("\n")
    return inside if _is_fence(first) and _is_fence(last) else text


def _quoted(value: Any) -> str:
    return _truncated(json.dumps(value, ensure_ascii=False))


def _truncated(text: str, limit: int = 300) -> str:
    """Both ends, since a schema error quotes the value first and gives the reason last."""
    return text if len(text) <= limit else f"{text[: limit // 2]} … {text[-limit // 2 :]}"
