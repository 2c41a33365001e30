"""Piton: run graphs of shell commands, coding agents and human approvals, and lose no work.

The names in `piton.api` are offered here, and with `piton.extensions` they are all that is public.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from piton.api import *  # noqa: F403
else:
    # Loaded on first use: the command line and each attempt's process import this package too.
    def __getattr__(name):
        from importlib import import_module

        if name == "__all__" or not (name.startswith("_") or name.islower()) or name in _LOWER:
            api = import_module("piton.api")
            if name == "__all__" or name in api.__all__:
                return getattr(api, name)
        raise AttributeError(f"module 'piton' has no attribute {name!r}")

    def __dir__():
        return __getattr__("__all__")

    # `from piton import agents` asks for the attribute before it imports the subpackage.
    _LOWER = ("build", "events", "load", "run", "run_async")
