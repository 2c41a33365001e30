"""The content of a brief: its required fields, its fingerprint, and the part that nodes get."""

import hashlib
import json
from typing import Any

import msgspec

GOAL_CHARS, LIST_ITEMS, ITEM_CHARS = 2000, 20, 500


class Scope(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    within: tuple[str, ...] = msgspec.field(default=(), name="in")
    out: tuple[str, ...] = ()


class Terms(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The fields are in the order in which the fingerprint takes them."""

    goal: str = ""
    scope: Scope = Scope()
    constraints: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    acceptance_criteria: tuple[str, ...] = ()
    evidence_required: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()
    review_plan: tuple[str, ...] = ()
    open_questions: tuple[str, ...] = ()
    blocking_questions: tuple[str, ...] = ()


def tidied(data: Any) -> Terms:
    """Data as Terms, with texts stripped and blank items dropped. Raises ValidationError."""
    return msgspec.convert(_each(msgspec.convert(data, Terms), str.strip, _filled), Terms)


def blanks(terms: Terms) -> list[str]:
    """The fields that even a waived brief must fill, and that this one does not."""
    needed = ("goal", "acceptance_criteria", "evidence_required", "review_plan")
    values = {"scope.in": terms.scope.within} | {name: getattr(terms, name) for name in needed}
    return [name for name, value in values.items() if not value]


def fingerprint(terms: Terms) -> str:
    """The order of a list does not count. It is sorted by UTF-16 code units, as JavaScript does."""
    data = _each(terms, str, lambda items: sorted(items, key=lambda item: item.encode("utf-16-be")))
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def for_nodes(terms: Terms) -> dict[str, Any]:
    """Every prompt carries this, so it is bounded, and leaves the questions out."""
    data: dict[str, Any] = _each(
        terms,
        lambda goal: goal[:GOAL_CHARS],
        lambda items: [item[:ITEM_CHARS] for item in items[:LIST_ITEMS]],
    )
    return {name: value for name, value in data.items() if not name.endswith("_questions")}


def _each(value: Any, text: Any, items: Any) -> Any:
    """Terms as plain data, with one function applied to the goal and another to each list."""
    if isinstance(value, str):
        return text(value)
    if isinstance(value, tuple):
        return items(value)
    return {key: _each(each, text, items) for key, each in msgspec.to_builtins(value).items()}


def _filled(items: tuple[str, ...]) -> list[str]:
    return [item.strip() for item in items if item.strip()]
