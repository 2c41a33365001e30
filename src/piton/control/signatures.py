"""A function's keyword parameters as a struct, which both checks a request and describes it."""

import inspect
from collections.abc import Callable
from typing import Any, get_type_hints

import msgspec


def keywords(
    function: Callable[..., Any],
    *more: tuple[str, Any, Any],
    base: type[msgspec.Struct] = msgspec.Struct,
) -> type[msgspec.Struct]:
    """It also has the fields of `base`, which the function takes as `**arguments`.

    It refuses unknown fields, so that a mistyped `dry_run` never becomes a real one.
    """
    hints = get_type_hints(function, include_extras=True)
    fields = [
        (name, hints[name], msgspec.NODEFAULT if one.default is one.empty else one.default)
        for name, one in inspect.signature(function).parameters.items()
        if one.kind is one.KEYWORD_ONLY
    ]
    title = function.__name__.title().replace("_", "") + "Parameters"
    return msgspec.defstruct(
        title, [*fields, *more], bases=(base,), kw_only=True, forbid_unknown_fields=True
    )
