"""Reads a file that starts a workflow as a Piton graph."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from piton.compat import checks
from piton.compat.checks import Fields
from piton.compat.graphagent import FORMAT
from piton.compat.graphagent.admission import read_brief
from piton.compat.graphagent.blocks import expand
from piton.compat.graphagent.hooks import add_hooks
from piton.compat.graphagent.nodes import NodeBuilder
from piton.compat.graphagent.placement import placed
from piton.compat.graphagent.reviews import outputs_of
from piton.compat.graphagent.settings import ConfigOverlay, add_settings, models_of, use_models
from piton.compat.graphagent.tasks import (
    CONFIG,
    NODE_DEFAULTS,
    Problems,
    Task,
    known_keys,
    read_nodes,
)
from piton.errors import InvalidGraph
from piton.formats import Adapted, Loaded
from piton.formats.document import Document, Where
from piton.graph.config import Config
from piton.graph.model import Graph, Limits

MAX_BYTES = 1_000_000
_START: Fields = {
    "config": checks.OBJECT,
    "title": checks.STRING.optional,
    "mode": checks.one_of("standard", "deep").optional,
    "admission": checks.OBJECT.optional,
}
_DEFAULTS = Graph((), jobs=5, limits=Limits(nodes=100, retries=5))


def read(document: Document) -> Loaded:
    problems, root, path = check_file(document), document.data, document.path
    if "config" not in root:
        kind = "a replan" if "fragment" in root else "an extend"
        problems.error(
            f"this is {kind} file of GraphAgent, which changes a run: `piton amend RUN FILE` "
            'applies it. A file that starts a run has its "name" and nodes under "config".'
        )
    elif problems.check(root, _START, "the file", ()):
        problems.check(root["config"], CONFIG, '"config"', ("config",))
    problems.stop_on_errors()

    config, deep = root["config"], root.get("mode") == "deep"
    graph = replace(with_limits(_DEFAULTS, config), brief=read_brief(root, problems))
    # A file far past its cap is refused before any of it is expanded.
    if written := len(config.get("nodes", config.get("blocks", ()))):
        check_count(written, graph, problems, "config")
    tasks = read_tasks(config, ("config",), problems)
    check_count(len(tasks), graph, problems, "config")
    for task in tasks:
        if task.restart or task.cancel:
            message = f'{task.subject} has "restart" or "cancel", which only a replan file obeys.'
            problems.warn(message, *task.where)
    nodes = NodeBuilder(tasks, {}, problems, deep=deep).nodes()
    name = "".join(filter(str.isprintable, " ".join(config["name"].split())))
    graph = replace(graph, nodes=tuple(nodes), name=name, goal=root.get("title", ""))
    graph = replace(with_defaults(graph, config), outputs=outputs_of(graph))

    def adapt(config: Config, workspace: Path, trusted: Callable[[Path], bool]) -> Adapted:
        overlay = ConfigOverlay(config)
        add_settings(overlay, workspace)
        add_hooks(overlay, workspace, trusted)
        return use_models(graph, models_of(tasks), path, overlay.config, overlay.warnings)

    return Loaded(graph, FORMAT, problems.warnings(), adapt=adapt)


def read_tasks(content: dict[str, Any], where: Where, problems: Problems) -> list[Task]:
    """The nodes of a `config`, a `fragment` or an extend file. Raises InvalidGraph."""
    defaults = content.get("node_defaults", {})
    problems.check(defaults, NODE_DEFAULTS, '"node_defaults"', (*where, "node_defaults"))
    if ("nodes" in content) == ("blocks" in content):
        problems.error('give either "nodes", or "objective" and "blocks": one of the two.', *where)
    elif "blocks" in content and "objective" not in content:
        problems.error('"blocks" need an "objective": say what they are for.', *where, "blocks")
    problems.stop_on_errors()
    if "blocks" in content:
        tasks = expand(content, defaults, where, problems)
    else:
        tasks = read_nodes(content["nodes"], defaults, where, problems)
    return list(placed(tasks, content.get("workspace"), problems))


def check_file(document: Document) -> Problems:
    """Refuse a file that is too large or repeats a key, and start its list of problems."""
    problems = Problems(document)
    if len(document.text.encode()) > MAX_BYTES:
        problems.error(f"the file is over GraphAgent's limit of {MAX_BYTES:,} bytes. Split it.")
        problems.stop_on_errors()
    if duplicates := document.duplicates():
        raise InvalidGraph(duplicates)
    return problems


def with_limits(graph: Graph, config: dict[str, Any]) -> Graph:
    limits = replace(
        graph.limits,
        nodes=config.get("max_total_nodes", graph.limits.nodes),
        retries=config.get("max_node_replan_attempts", graph.limits.retries),
    )
    return replace(graph, jobs=config.get("max_concurrency", graph.jobs), limits=limits)


def with_defaults(graph: Graph, config: dict[str, Any]) -> Graph:
    """A graph that remembers `node_defaults` and `workspace`, for nodes that are added later."""
    known = known_keys(config.get("node_defaults", {}))
    carried = {"node_defaults": known, "workspace": config.get("workspace")}
    return replace(graph, carried=graph.carried | {k: v for k, v in carried.items() if v})


def check_count(count: int, graph: Graph, problems: Problems, *where: str) -> None:
    cap = graph.limits.nodes
    if not count:
        problems.error("there are no nodes. Add one.", *where)
    elif cap is not None and count > cap:
        message = f'that makes {count} nodes, but "max_total_nodes" is {cap}. Raise it, or do less.'
        problems.error(message, *where, "max_total_nodes")
    problems.stop_on_errors()
