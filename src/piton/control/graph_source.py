"""Load the graph that a user names (a file, a library name or a `Graph`), with its config."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from piton import formats
from piton.errors import InvalidGraph, Malformed, NotFound, Problem, Refused, did_you_mean
from piton.formats import Loaded
from piton.formats.config import load_config
from piton.formats.document import Document, read_document
from piton.formats.native.forms import BadValue, read_duration
from piton.formats.native.keys import typed
from piton.formats.native.typos import cut_by_comments
from piton.formats.tree import Scalar, is_null
from piton.graph.config import Config
from piton.graph.inputs import bind
from piton.graph.model import Graph, Node
from piton.graph.validate import validate

NATIVE = "piton"


class Typed(str):
    """An input as it was typed. It is read as the type that the graph declares for it."""


class Source(NamedTuple):
    loaded: Loaded
    config: Config
    # The key to its runs: its path from the workspace, or its library name. Empty if inline.
    name: str = ""

    @property
    def graph(self) -> Graph:
        return self.loaded.graph


GraphLike = Graph | Source | str | os.PathLike[str]


def read(what: GraphLike, workspace: Path, agent: str | None = None) -> Source:
    """Raises InvalidGraph with every problem in the graph or the config."""
    if isinstance(what, Source):
        return what
    if isinstance(what, Graph):
        validate(what, config := config_for(workspace, agent))
        return Source(Loaded(what, NATIVE), config)
    if not isinstance(what, str | os.PathLike) or "\n" in str(what):
        raise Refused(
            "that is no file or library name. `piton.build` makes a graph of text or data."
        )
    path, name = locate(what, workspace)
    config = config_for(workspace, agent)
    loaded = formats.load(path, find=partial(_find_in_library, workspace=workspace), config=config)
    if loaded.adapt:
        from piton.control.library.trust import is_trusted

        graph, config, warnings = loaded.adapt(config, workspace, is_trusted)
        loaded = loaded._replace(graph=graph, warnings=loaded.warnings + warnings)
    return Source(loaded, config, name)


def read_inline(
    graph: str | Mapping[str, Any], workspace: Path, agent: str | None = None
) -> Source:
    """A graph given as the text or the data of a file."""
    config = config_for(workspace, agent)
    loaded = formats.load_inline(
        graph, folder=workspace, find=partial(_find_in_library, workspace=workspace), config=config
    )
    return Source(loaded, config)


def file_or_inline(
    file: str | None,
    graph: str | Mapping[str, Any] | None,
    workspace: Path,
    agent: str | None = None,
) -> GraphLike:
    if graph is not None and file is None:
        return read_inline(graph, workspace, agent)
    if file is not None and graph is None:
        return file
    raise Malformed("give either `file`, a path or library name, or `graph`, its text or data.")


def locate(what: str | os.PathLike[str], workspace: Path) -> tuple[Path, str]:
    """The file that is meant, and the name by which its runs are found."""
    path = workspace / what
    # A library name wins over a file of that name, which a cloned repository could have planted.
    if isinstance(what, str) and not what.endswith((".yaml", ".yml", ".json")):
        from piton.control import library

        if library.is_name(what):
            if found := library.find(what, workspace):
                library.require_trust(workspace)
                return found, what
            if not path.exists():
                hint = did_you_mean(what, [*library.names(workspace), *os.listdir(workspace)])
                raise NotFound(
                    f'there is no file or library graph "{what}".{hint} '
                    "`piton library list` shows the library."
                )
    real = path.resolve()
    name = str(real.relative_to(workspace) if real.is_relative_to(workspace) else real)
    # Messages then name the file as the user did.
    return Path(what) if workspace == Path.cwd() else path, name


def config_for(workspace: Path, agent: str | None) -> Config:
    config = load_config(workspace)
    if agent is None:
        return config
    config = replace(config, only=agent)
    config.resolve(Node("", "agent"))
    return config


def bind_inputs(graph: Graph, inputs: Mapping[str, Any]) -> dict[str, Any]:
    text = {name: str(value) for name, value in inputs.items() if isinstance(value, Typed)}
    text |= {name: str(value) for name, value in inputs.items() if isinstance(value, PurePath)}
    return bind(graph.inputs, {k: v for k, v in inputs.items() if k not in text}, text=text)


def with_text(graph: Graph, inputs: dict[str, Any], text: str) -> dict[str, Any]:
    """`inputs`, with `text` as the one required input that they lack."""
    required = [name for name, spec in graph.inputs.items() if spec.default is UNSET]
    lacking = [name for name in required if name not in inputs]
    if len(lacking) == 1:
        return inputs | {lacking[0]: Typed(text)}
    if lacking:
        why = f"it requires several: {', '.join(lacking)}. Give them as -i NAME=VALUE"
    elif any(node.id == text for node in graph.nodes):
        why = f"it lacks none. To run only that node, use --only {text}"
    else:
        why = "it lacks none. To set an optional input, use -i NAME=VALUE"
    raise Malformed(f"the text after the graph fills its one required input, but {why}.")


def read_mapping(path: Path, what: str) -> dict[str, Any]:
    """A YAML or JSON file of names and values, such as stubs."""
    return dict(_mapping_document(path, what).data)


def read_inputs(path: Path, warn: Callable[[Problem], None] = lambda _: None) -> dict[str, Any]:
    """A file of inputs. It is read only once, since it may be a pipe."""
    document = _mapping_document(path, "input names to values")
    for problem in document.problems(cut_by_comments(document, all_prose=True)):
        warn(problem)
    return {name: _input_value(value) for name, value in document.tree.items()}


def _mapping_document(path: Path, what: str) -> Document:
    document = read_document(path)
    if problems := document.duplicates():
        raise InvalidGraph(problems)
    if not isinstance(document.tree, dict):
        raise InvalidGraph([Problem(f"this file must be a mapping of {what}.", str(path))])
    return document


def _input_value(value: Any) -> Any:
    """A scalar keeps its spelling, so that `1.30` stays itself where text is wanted."""
    if isinstance(value, dict | list) or is_null(value):
        return typed("list" if isinstance(value, list) else "object", value)
    return Typed(value.text if isinstance(value, Scalar) else value)


def amount(name: str, text: str) -> float:
    """The value of a limit as it was typed. `time` takes a duration."""
    try:
        return read_duration(text) if name == "time" else float(text)
    except (ValueError, BadValue):
        wanted = "a duration such as 90s or 1h30m" if name == "time" else "a number"
        raise Refused(f'"{text}" is not {wanted}.') from None


def require_agents(graph: Graph, config: Config, workspace: Path) -> None:
    """Raise if a node's agent is not configured, before the run and not halfway through it."""
    for node in graph.nodes:
        for one in node.agent_variants():
            tier = one.tier or ("high" if one.kind == "gate" or one.id == graph.verify else None)
            agent = config.resolve(replace(one, tier=tier))
            if node.best_of and one.id == node.id and agent.backend == "host":
                raise Refused(
                    f'node "{node.id}" has `best_of`, whose candidates each need a worktree, but '
                    "the agent `host` works in your folder. Use another agent, or remove `best_of`."
                )
            for each in config.with_fallbacks(agent):
                if each.skills or config.servers_for(one, each):
                    from piton.control.agent_check import require_extras

                    require_extras(one, each, config, workspace)
        if node.plan_from and config.mcp:
            from piton.control.agent_check import require_trusted_servers

            # A plan may use any role, and a role may have servers.
            require_trusted_servers(config, workspace)
        if node.inner:
            require_agents(node.inner, config, workspace)


def _find_in_library(name: str, workspace: Path) -> Path | None:
    from piton.control import library

    return library.find(name, workspace)
