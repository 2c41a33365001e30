"""Plain typed functions as endpoints. One signature gives the parser and the OpenAPI entry.

A function's keyword parameters come from the query of a GET, or the JSON body of a POST. It asks
for the rest by name: `site`, `project`, `headers`, and the `run` that the path names.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_type_hints

import msgspec
from msgspec import Meta
from msgspec.structs import asdict

from piton.control.signatures import keywords
from piton.control.verbs import Name
from piton.errors import Malformed

RUN = "/api/runs/{run}"
Method = Literal["GET", "POST"]
Function = TypeVar("Function", bound=Callable[..., Any])

By = Annotated[Name, Meta(description="Who decides. It goes in the journal.")]


class Endpoint(NamedTuple):
    method: Method
    path: str
    function: Callable[..., Any]
    injected: tuple[str, ...]
    parameters: type[msgspec.Struct]
    returns: Any
    # The media type of the response, if it is not JSON.
    media: str | None

    def arguments(self, query: Sequence[tuple[str, str]], body: bytes) -> dict[str, Any]:
        given = dict(query)
        if len(given) < len(query):
            raise Malformed("a query parameter is given twice. Give each once.")
        if self.method == "POST" and given:
            raise Malformed("a POST takes its parameters as a JSON body, not in the query.")
        try:
            if self.method == "POST":
                return asdict(msgspec.json.decode(body or b"{}", type=self.parameters))
            return asdict(msgspec.convert(given, self.parameters, strict=False))
        except (ValueError, RecursionError) as error:
            where = "body" if self.method == "POST" else "query"
            names = ", ".join(self.parameters.__struct_fields__) or "nothing"
            raise Malformed(f"the {where} does not fit: {error}. It takes {names}.") from None


class Endpoints(list[Endpoint]):
    def get(self, path: str, media: str | None = None) -> Callable[[Function], Function]:
        return self._decorator("GET", path, media, msgspec.Struct)

    def post(
        self, path: str, request: type[msgspec.Struct] = msgspec.Struct
    ) -> Callable[[Function], Function]:
        """A `request` gives the endpoint its description, and its fields as more parameters."""
        return self._decorator("POST", path, None, request)

    def _decorator(
        self, method: Method, path: str, media: str | None, request: type[msgspec.Struct]
    ) -> Callable[[Function], Function]:
        def add(function: Function) -> Function:
            function.__doc__ = function.__doc__ or request.__doc__
            declared = inspect.signature(function).parameters
            injected = tuple(
                name for name, p in declared.items() if p.kind is p.POSITIONAL_OR_KEYWORD
            )
            by = [("by", By | None, None)] if method == "POST" else []
            parameters = keywords(function, *by, base=request)
            returns = get_type_hints(function, include_extras=True)["return"]
            self.append(Endpoint(method, path, function, injected, parameters, returns, media))
            return function

        return add
