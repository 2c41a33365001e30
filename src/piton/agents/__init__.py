"""Agent backends by name. Each is imported only when it is asked for."""

from collections.abc import Collection
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, cast

from piton.errors import NotFound, did_you_mean
from piton.graph.config import Agent

if TYPE_CHECKING:
    from piton.agents.protocol import Backend

ENTRY_POINTS = "piton.backends"
# Each is a module of this package, with a class of the same name.
BUILT_IN = ("claude", "codex", "acp", "chat", "command")
# With `--agent host` no program is started: whoever ran `piton` is asked to do the work.
HOST = "host"


class Variables(NamedTuple):
    """What an agent's program needs from the user's environment. Both hold names or globs."""

    inherited: tuple[str, ...]
    secret: tuple[str, ...]


@cache
def backend(name: str) -> "Backend":
    """The backend of that name: a built-in one, else one that an installed package offers."""
    if name in BUILT_IN:
        return cast("Backend", getattr(import_module(f"{__name__}.{name}"), name.title())())

    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS, name=name):
        try:
            return cast("Backend", entry.load()())
        except Exception as error:
            raise NotFound(
                f'the backend "{name}" ({entry.value}) cannot be loaded: {error}. '
                "Reinstall the package that offers it."
            ) from error
    raise NotFound(
        f'there is no backend "{name}".{did_you_mean(name, backend_names())} '
        f"The backends are {', '.join(backend_names())}."
    )


def backend_names() -> list[str]:
    from importlib.metadata import entry_points

    return list(dict.fromkeys([*BUILT_IN, HOST, *sorted(entry_points(group=ENTRY_POINTS).names)]))


def can_steer(agent: Agent) -> bool:
    """Whether a message can reach this agent while it runs."""
    found = _backend_of(agent)
    return found is not None and found.steers


def can_resume(agent: Agent) -> bool:
    """Whether this agent can carry on the conversation of an earlier launch."""
    found = _backend_of(agent)
    return found is not None and found.resumes


def extras(agent: Agent) -> Collection[str]:
    """Which of "mcp" and "skills" this agent can be given."""
    found = _backend_of(agent)
    return found.extras(agent) if found else ()


def provider_variables(agent: Agent) -> Variables:
    found = _backend_of(agent)
    own = (*agent.secrets, *filter(None, [agent.api_key_env]))
    if found is None:
        return Variables(own, own)
    return Variables((*found.variables, *found.secrets, *own), (*found.secrets, *own))


def _backend_of(agent: Agent) -> "Backend | None":
    return None if agent.backend in (None, HOST) else backend(str(agent.backend))
