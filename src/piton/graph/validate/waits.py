"""The rules for `ask` and `wait` nodes."""

from collections.abc import Iterator

from msgspec import UNSET

from piton.graph.expressions import as_text
from piton.graph.model import Node, Wait
from piton.graph.render import templates_in
from piton.graph.validate.problems import Where, quote, suggest

# Ten years. A longer wait is a mistake, such as milliseconds given as seconds.
LONGEST_WAIT = 3650 * 86400


def ask_problems(node: Node) -> Iterator[tuple[str, Where]]:
    """The rest of a sentence that begins with a field's name, and where in the node it applies."""
    if node.choices and node.schema is not None:
        yield "and `schema` each say what an answer may be. Remove one of them.", ("choices",)
    seen = set()
    for index, choice in enumerate(node.choices):
        if choice in seen:
            yield f"lists {quote(choice)} twice. Remove one.", ("choices", index)
        elif choice != choice.strip():
            yield f"has blanks around {quote(choice)}. Remove them.", ("choices", index)
        seen.add(choice)
    for name, value in (("choices", list(node.choices)), ("default", node.default)):
        if any(templates_in(value)):
            yield "is taken as it is written, so it cannot hold `${{ }}`.", (name,)
    if node.default is not UNSET and (reason := _default_problem(node)):
        yield reason, ("default",)


def wait_problems(node: Node, wait: Wait) -> Iterator[tuple[str, Where]]:
    if node.timeout is not None and (wait.seconds is not None or wait.until is not None):
        rest = "is for a `wait` with a `check` or for `signal`. This one ends on time: remove it."
        yield rest, ("timeout",)
    if wait.every is not None and node.body == "":
        yield 'has an empty "check". Give it a command.', ("wait", "check")
    if wait.every is not None and not wait.every > 0:
        yield 'has an "every" that must be more than 0, such as 30s.', ("wait", "every")
    if not 0 <= (wait.seconds or wait.every or 0) <= LONGEST_WAIT:
        yield "must be a duration between 0 and ten years.", ("wait",)


def _default_problem(node: Node) -> str | None:
    if node.timeout is None:
        return "is the answer to take at `timeout`, and the node has none. Add `timeout`."
    text = as_text(node.default)
    if node.choices and text not in node.choices:
        advice = suggest(text, node.choices) or f" They are: {', '.join(node.choices)}."
        return f"is {quote(text)}, which is none of the `choices`.{advice}"
    if node.schema is None or any(templates_in(node.schema)):
        return None
    import jsonschema_rs

    try:
        validator = jsonschema_rs.validator_for(node.schema, offline=True)
        error = next(validator.iter_errors(node.default), None)
    except (ValueError, jsonschema_rs.ReferencingError):
        return None  # The schema's own fault is reported.
    if error is None:
        return None
    return f"does not meet the `schema`: {error.message[:200]}. Change one of them."
