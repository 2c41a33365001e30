"""The OpenAPI document, made from the endpoints' own signatures."""

import inspect
from collections.abc import Iterable
from importlib.metadata import version
from typing import Annotated, Any, get_args, get_origin

import msgspec

from piton.control.project import DamagedRun
from piton.kernel.views import RunView
from piton.web.endpoints import Endpoint
from piton.web.errors import Trouble

_RUN = {
    "name": "run",
    "in": "path",
    "required": True,
    "description": "A run's id, a graph's name for its latest run, or `last`.",
    "schema": {"type": "string"},
}
_FAILURES = {
    "400": "The request is malformed.",
    "401": "The token is missing or wrong.",
    "403": "The Host or the Origin is not this server's.",
    "404": "No run, node or file has that name.",
    "409": "The request does not fit the state of the run. Nothing was changed.",
    "413": "The body is too large.",
    "422": "The graph or its inputs are invalid.",
    "503": "A disk or program that Piton needs is unavailable.",
}


def document(endpoints: Iterable[Endpoint]) -> dict[str, Any]:
    endpoints = list(endpoints)
    types = [Trouble, RunView, DamagedRun]
    types += [kind for one in endpoints for kind in (one.parameters, _response_type(one))]
    place = "#/components/schemas/{name}"
    schemas, components = msgspec.json.schema_components(types, ref_template=place)
    error, readable, damaged, *rest = schemas
    paths: dict[str, dict[str, Any]] = {}
    for endpoint, answer in zip(endpoints, rest[1::2], strict=True):
        if endpoint.returns == list[RunView | DamagedRun]:
            answer = {"type": "array", "items": {"anyOf": [readable, damaged]}}
        parameters = components.pop(endpoint.parameters.__name__)
        operation = _operation(endpoint, parameters, answer)
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "Piton", "version": version("piton-graph")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {
                status: {"description": text, "content": {"application/json": {"schema": error}}}
                for status, text in _FAILURES.items()
            },
        },
    }


def _response_type(endpoint: Endpoint) -> Any:
    returns = endpoint.returns
    # msgspec has no schema for a union of structs without tags.
    if endpoint.media or returns == list[RunView | DamagedRun]:
        return str
    # JSON that is already encoded says what it holds.
    return get_args(returns)[1] if get_origin(returns) is Annotated else returns


def _operation(endpoint: Endpoint, parameters: dict[str, Any], answer: Any) -> dict[str, Any]:
    summary, _, more = (inspect.getdoc(endpoint.function) or "").partition("\n\n")
    content = {endpoint.media: {}} if endpoint.media else {"application/json": {"schema": answer}}
    operation: dict[str, Any] = {
        "operationId": endpoint.function.__name__,
        "summary": summary,
        **({"description": more} if more else {}),
        "parameters": [_RUN] if "{run}" in endpoint.path else [],
        "responses": {"200": {"description": "Done.", "content": content}}
        | {status: {"$ref": f"#/components/responses/{status}"} for status in _FAILURES},
    }
    required = parameters["required"]
    if endpoint.method == "POST":
        body = {"application/json": {"schema": parameters}}
        return operation | {"requestBody": {"required": bool(required), "content": body}}
    operation["parameters"] += [
        {"name": name, "in": "query", "required": name in required, "schema": _without_null(schema)}
        for name, schema in parameters["properties"].items()
    ]
    return operation


def _without_null(schema: dict[str, Any]) -> Any:
    """A query has no null: what is optional is left out."""
    choices = [one for one in schema.get("anyOf", ()) if one != {"type": "null"}]
    return choices[0] if len(choices) == 1 else schema
