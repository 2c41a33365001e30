"""A start file as a graph."""

from functools import partial
from typing import Any

from msgspec.structs import replace

from piton.compat.graphagent import FORMAT
from piton.compat.graphagent.admission import admit
from piton.compat.graphagent.lowering import Lowering
from piton.compat.graphagent.outcome import outputs_of
from piton.compat.graphagent.settings import adapt, pins_of
from piton.compat.graphagent.spec import (
    CONFIG,
    MAX_BYTES,
    STRING,
    Findings,
    read_tasks,
    without_strays,
)
from piton.compat.record_checks import OBJECT, Fields, one_of, optional
from piton.errors import InvalidGraph
from piton.formats import Loaded
from piton.formats.document import Document
from piton.graph.model import Graph, Limits

_START: Fields = {
    "config": OBJECT,
    "title": optional(STRING),
    "mode": optional(one_of("standard", "deep")),
    "admission": optional(OBJECT),
}
_DEFAULTS = Graph((), jobs=5, limits=Limits(nodes=100, retries=5))


def read(document: Document) -> Loaded:
    findings, root, path = opened(document), document.data, document.path
    if "config" not in root:
        kind = "a replan" if "fragment" in root else "an extend"
        findings.error(
            f"this is {kind} file of GraphAgent, which changes a run: `piton amend RUN FILE` "
            'applies it. A file that starts a run has its "name" and nodes under "config".'
        )
    elif findings.fits(root, _START, "the file", ()):
        findings.fits(root["config"], CONFIG, '"config"', ("config",))
    findings.stop_on_errors()

    config, deep = root["config"], root.get("mode") == "deep"
    graph = replace(budgeted(_DEFAULTS, config), brief=admit(root, findings))
    # A file far past its cap is refused before any of it is expanded.
    if written := len(config.get("nodes", config.get("blocks", ()))):
        check_count(written, graph, findings, "config")
    tasks = read_tasks(config, ("config",), findings)
    check_count(len(tasks), graph, findings, "config")
    for task in tasks:
        if task.restart or task.cancel:
            message = f'{task.subject} has "restart" or "cancel", which only a replan file obeys.'
            findings.warn(message, *task.where)
    nodes = Lowering(tasks, {}, path, findings, deep=deep).nodes()
    name = "".join(filter(str.isprintable, " ".join(config["name"].split())))
    graph = replace(graph, nodes=tuple(nodes), name=name, goal=root.get("title", ""))
    graph = replace(carrying(graph, config), outputs=outputs_of(graph))
    adapter = partial(adapt, graph, pins_of(tasks), path)
    return Loaded(graph, FORMAT, findings.warnings(), adapt=adapter)


def opened(document: Document) -> Findings:
    """Findings that hold whatever is wrong with the file as a whole."""
    findings = Findings(document)
    if len(document.text.encode()) > MAX_BYTES:
        findings.error(f"the file is over GraphAgent's limit of {MAX_BYTES:,} bytes. Split it.")
        findings.stop_on_errors()
    if duplicates := document.duplicates():
        raise InvalidGraph(duplicates)
    return findings


def budgeted(graph: Graph, config: dict[str, Any]) -> Graph:
    limits = replace(
        graph.limits,
        nodes=config.get("max_total_nodes", graph.limits.nodes),
        retries=config.get("max_node_replan_attempts", graph.limits.retries),
    )
    return replace(graph, jobs=config.get("max_concurrency", graph.jobs), limits=limits)


def carrying(graph: Graph, config: dict[str, Any]) -> Graph:
    """A graph that remembers the file's `node_defaults`, for the nodes that are added later."""
    known = without_strays(config.get("node_defaults", {}))
    return replace(graph, carried={"node_defaults": known}) if known else graph


def check_count(count: int, graph: Graph, findings: Findings, *where: str) -> None:
    cap = graph.limits.nodes
    if not count:
        findings.error("there are no nodes. Add one.", *where)
    elif cap is not None and count > cap:
        message = f'that makes {count} nodes, but "max_total_nodes" is {cap}. Raise it, or do less.'
        findings.error(message, *where, "max_total_nodes")
    findings.stop_on_errors()
