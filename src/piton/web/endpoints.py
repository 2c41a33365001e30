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

from piton.errors import PitonError

RUN = "/api/runs/{run}"
Function = TypeVar("Function", bound=Callable[..., Any])

# No path or command can hold a NUL, and SQLite no larger integer than 64 bits.
_NO_NUL = r"^[^\x00]*$"
Name = Annotated[str, Meta(min_length=1, max_length=4096, pattern=_NO_NUL)]
Text = Annotated[str, Meta(pattern=_NO_NUL)]
By = Annotated[Name, Meta(description="Who decides. It goes in the journal.")]
Count = Annotated[int, Meta(ge=0, le=2**53)]


class Malformed(PitonError):
    """A request that does not fit its endpoint."""


class Endpoint(NamedTuple):
    method: Literal["GET", "POST"]
    path: str
    function: Callable[..., Any]
    wants: tuple[str, ...]
    parameters: type[msgspec.Struct]
    returns: Any
    # What it answers with, where that is not JSON.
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
        return self._adding("GET", path, media)

    def post(self, path: str) -> Callable[[Function], Function]:
        return self._adding("POST", path, None)

    def _adding(
        self, method: Literal["GET", "POST"], path: str, media: str | None
    ) -> Callable[[Function], Function]:
        def add(function: Function) -> Function:
            hints = get_type_hints(function, include_extras=True)
            declared = inspect.signature(function).parameters
            wants = tuple(name for name, p in declared.items() if p.kind is not p.KEYWORD_ONLY)
            fields: list[Any] = [
                (name, hints[name], msgspec.NODEFAULT if one.default is one.empty else one.default)
                for name, one in declared.items()
                if name not in wants
            ]
            if method == "POST":
                fields.append(("by", By | None, None))
            title = function.__name__.title().replace("_", "") + "Parameters"
            parameters = msgspec.defstruct(title, fields, kw_only=True, forbid_unknown_fields=True)
            self.append(Endpoint(method, path, function, wants, parameters, hints["return"], media))
            return function

        return add
