"""An `output_schema`, cut down to the keywords that GraphAgent enforces."""

from typing import Any

from piton.formats.tree import map_leaves
from piton.graph.expressions import literal

_ENFORCED = {
    *("type", "const", "enum", "required", "pattern", "uniqueItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems"),
}
_NOTES = {"title", "description", "default", "examples"}


def enforced_only(schema: Any, dropped: set[str]) -> Any:
    """The schema without its other keywords, whose names are added to `dropped`."""
    if isinstance(schema, str):
        # As in `properties: {summary: string}`, which holds no keyword to enforce.
        dropped.add(schema)
        return {}
    if not isinstance(schema, dict):
        return schema
    kept: dict[str, Any] = {}
    for key, value in schema.items():
        if key == "properties" and isinstance(value, dict):
            kept[key] = {name: enforced_only(each, dropped) for name, each in value.items()}
        elif key == "items" and isinstance(value, dict):
            kept[key] = enforced_only(value, dropped)
        elif key == "additionalProperties" and isinstance(value, bool):
            kept[key] = value
        elif key in _NOTES or (key in _ENFORCED and not _is_older_form(key, value)):
            kept[key] = _as_written(value)
        elif key != "$schema":
            dropped.add(key)
    return kept


def verdicts_of(schema: dict[str, Any] | None, if_free: list[str]) -> list[Any]:
    """The values that a schema allows as `verdict`: none if it has no such field."""
    fields = (schema or {}).get("properties")
    verdict = fields.get("verdict") if isinstance(fields, dict) else None
    if not isinstance(verdict, dict):
        return []
    choices = verdict.get("enum", [verdict["const"]] if "const" in verdict else if_free)
    return choices if isinstance(choices, list) else []


def _is_older_form(key: str, value: Any) -> bool:
    return isinstance(value, bool) and key in ("required", "exclusiveMinimum", "exclusiveMaximum")


def _as_written(value: Any) -> Any:
    """Piton fills in the templates of a schema, and these are none."""
    return map_leaves(value, lambda leaf: literal(leaf) if isinstance(leaf, str) else leaf)
