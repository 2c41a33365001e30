"""Plain typed functions as MCP tools. One signature gives the checks and both schemas."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeVar, get_type_hints

import msgspec
from mcp import types
from msgspec import Meta

from piton.control.project import Project
from piton.control.signatures import keywords
from piton.errors import PitonError, did_you_mean

Function = TypeVar("Function", bound=Callable[..., Any])

RunName = Annotated[
    str | None, Meta(description="A run's id, a graph's name or `last`. Optional if only one fits.")
]
Inputs = dict[str, Any] | None
Limit = Annotated[int, Meta(ge=1, le=1000)]


def _hints(reads: bool, destroys: bool, reaches_out: bool) -> types.ToolAnnotations:
    return types.ToolAnnotations(
        read_only_hint=reads,
        destructive_hint=destroys,
        idempotent_hint=reads,
        open_world_hint=reaches_out,
    )


READS = _hints(reads=True, destroys=False, reaches_out=False)
ADDS = _hints(reads=False, destroys=False, reaches_out=False)
REPLACES = _hints(reads=False, destroys=True, reaches_out=False)
# Whatever lets a run go on runs the graph's commands, which can do anything.
RUNS = _hints(reads=False, destroys=True, reaches_out=True)


class Tool(NamedTuple):
    name: str
    function: Callable[..., Any]
    hints: types.ToolAnnotations
    # It gives an authority that is a person's to give.
    grants: bool
    parameters: type[msgspec.Struct]

    def listing(self, *, with_output: bool = True) -> types.Tool:
        returns = get_type_hints(self.function)["return"]
        return types.Tool(
            name=self.name,
            description=inspect.getdoc(self.function),
            input_schema=_schema(self.parameters),
            output_schema=_schema(returns) if with_output else None,
            annotations=self.hints,
        )

    def call(self, project: Project, arguments: dict[str, Any]) -> Any:
        known = self.parameters.__struct_fields__
        if unknown := next((name for name in arguments if name not in known), None):
            hint = did_you_mean(unknown, known) or f" It takes {', '.join(known) or 'none'}."
            raise PitonError(f'{self.name} has no argument "{unknown}".{hint}')
        # Some clients send null for each argument that the model left out.
        given = {name: value for name, value in arguments.items() if value is not None}
        if nul := next((k for k, v in given.items() if isinstance(v, str) and "\0" in v), None):
            raise PitonError(f'"{nul}" holds a NUL character. Leave that out.')
        try:
            checked = msgspec.convert(given, self.parameters)
        except msgspec.ValidationError as error:
            raise PitonError(f"the arguments of {self.name} do not fit: {error}.") from None
        return self.function(project, **msgspec.structs.asdict(checked))


class Tools(list[Tool]):
    def add(
        self,
        hints: types.ToolAnnotations,
        *,
        grants: bool = False,
        request: type[msgspec.Struct] = msgspec.Struct,
    ) -> Callable[[Function], Function]:
        """The function takes the project, then the tool's arguments as keywords.

        A `request` gives the tool its description, and its fields as more arguments.
        """

        def register(function: Function) -> Function:
            name = function.__name__.rstrip("_")
            function.__doc__ = function.__doc__ or request.__doc__
            self.append(Tool(name, function, hints, grants, keywords(function, base=request)))
            return function

        return register


def _schema(kind: Any) -> dict[str, Any]:
    """MCP wants an object at the top, where msgspec puts a reference."""
    (top,), parts = msgspec.json.schema_components([kind])
    if "$ref" in top:
        name = top["$ref"].rpartition("/")[2]
        top = {key: value for key, value in parts[name].items() if key != "title"}
        if f'"#/$defs/{name}"'.encode() not in msgspec.json.encode(parts):
            del parts[name]
    return top | ({"$defs": parts} if parts else {})
