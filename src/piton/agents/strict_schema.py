"""Whether OpenAI's strict mode takes a JSON schema. If not, OpenAI refuses the whole request."""

from typing import Any

_STRUCTURE = {"type", "properties", "required", "additionalProperties", "items", "enum"}
_KEYWORDS = _STRUCTURE | {"title", "description"}


def is_strict(schema: Any) -> bool:
    return isinstance(schema, dict) and schema.get("type") == "object" and _strict(schema)


def _strict(schema: Any) -> bool:
    if not isinstance(schema, dict) or "type" not in schema or schema.keys() - _KEYWORDS:
        return False
    if "array" in schema["type"] and not _strict(schema.get("items")):
        return False
    properties = schema.get("properties", {})
    return "object" not in schema["type"] or (
        schema.get("additionalProperties") is False
        and set(schema.get("required", ())) == set(properties)
        and all(map(_strict, properties.values()))
    )
