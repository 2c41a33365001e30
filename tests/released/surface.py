"""Every public name, one to a line. After adding some, from tests/: python -m released.surface"""

import inspect
from pathlib import Path

import click
import msgspec

import piton
from piton import extensions
from piton.cli import piton as command_line
from piton.kernel.events import AnyEvent
from piton.library import steps
from piton.mcp.server import TOOLS
from piton.web.app import ENDPOINTS

PINNED = Path(__file__).with_name("surface.txt")


def surface():
    lines = [*_verbs("piton", command_line), *_stored(msgspec.inspect.type_info(AnyEvent), set())]
    for module in (piton, extensions):
        for name in module.__all__:
            lines += _python(f"{module.__name__}.{name}", getattr(module, name))
    # The graphs of stored runs call these by name.
    for name, function in inspect.getmembers(steps, inspect.isfunction):
        if function.__module__ == steps.__name__ and not name.startswith("_"):
            lines += _python(f"{steps.__name__}.{name}", function)
    for endpoint in ENDPOINTS:
        lines += _taking(f"http {endpoint.method} {endpoint.path}", endpoint.parameters)
    for tool in TOOLS.values():
        lines += _taking(f"mcp {tool.name}", tool.parameters)
    return sorted(set(lines))


def _python(name, value):
    yield f"python {name}"
    if inspect.isfunction(value):
        for place, one in enumerate(inspect.signature(value).parameters.values()):
            where = "" if one.kind in (one.KEYWORD_ONLY, one.VAR_KEYWORD) else f" at {place}"
            yield f"python {name}({one.name}{where})"
    elif inspect.isclass(value):
        own = [kind for kind in value.__mro__ if kind.__module__.startswith("piton.")]
        for member in {member for kind in own for member in vars(kind)}:
            if not member.startswith("_") or (member == "__init__" and value is not piton.Run):
                yield from _python(f"{name}.{member}", inspect.getattr_static(value, member))


def _verbs(name, command):
    yield f"cli {name}"
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            yield from (f"cli {name} {flag}" for flag in parameter.opts + parameter.secondary_opts)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for verb in command.list_commands(context):
            yield from _verbs(f"{name} {verb}", command.get_command(context, verb))


def _taking(name, parameters):
    return [name, *(f"{name} {field}" for field in parameters.__struct_encode_fields__)]


def _stored(kind, seen):
    """Journals leave out fields that are at their defaults, so a default is pinned too."""
    if isinstance(kind, msgspec.inspect.StructType):
        if kind.cls in seen:
            return
        seen.add(kind.cls)
        for field in kind.fields:
            default = field.default if field.default_factory is msgspec.NODEFAULT else "empty"
            if isinstance(default, msgspec.Struct):
                default = "empty"
            known = "" if field.required else f" = {default!r}"
            yield f"journal {kind.tag or kind.cls.__name__}.{field.encode_name}{known}"
            yield from _stored(field.type, seen)
        return
    inner = [getattr(kind, name, None) for name in ("item_type", "value_type")]
    for one in filter(None, (*inner, *getattr(kind, "types", ()))):
        yield from _stored(one, seen)


if __name__ == "__main__":
    kept = PINNED.read_text().splitlines() if PINNED.exists() else []
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*kept, *surface()})))
