"""Replan and extend files, which say how to change the graph of a run."""

from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from piton.compat.graphagent.lowering import Lowering, hold_of, timeout_for
from piton.compat.graphagent.outcome import UNRESOLVED, outputs_of
from piton.compat.graphagent.reader import budgeted, carrying, check_count, opened
from piton.compat.graphagent.settings import pin, pins_of
from piton.compat.graphagent.spec import CONFIG, CONTENT, Findings, Task, read_tasks
from piton.compat.node_ids import name_of, node_id
from piton.compat.record_checks import OBJECT
from piton.formats import Amendment
from piton.formats.document import Document, Where
from piton.graph.model import Graph, Node
from piton.graph.plan import Plan, reach

_UNSTARTED = ("pending", "ready")
_LIVE = ("running", "waiting")


def read(document: Document, graph: Graph, statuses: Mapping[str, str]) -> Amendment:
    findings, root, path = opened(document), document.data, document.path
    replan = "fragment" in root
    where: Where = ("fragment",) if replan else ()
    if findings.fits(root, {"fragment": OBJECT} if replan else CONTENT, "the file", ()) and replan:
        findings.fits(root["fragment"], CONFIG, '"fragment"', where)
    findings.stop_on_errors()
    content = root["fragment"] if replan else {key: root[key] for key in CONTENT if key in root}
    defaults = graph.carried.get("node_defaults", {}) | content.get("node_defaults", {})
    content = content | {"node_defaults": defaults}
    listed = read_tasks(content, where, findings)

    standing = _standing(graph, statuses)
    names = {node.id for node in graph.nodes}
    holds = {hold: name for name in names if (hold := hold_of(name)) in names}
    tasks = [task for task in listed if _applies(task, standing.get(node_id(task.id)), findings)]
    _warn_of_timeouts(listed, graph, standing, findings)
    written = {node_id(task.id) for task in tasks if not task.cancel}
    gone = {node_id(task.id) for task in tasks if task.cancel}
    if replan:
        unlisted = names - holds.keys() - {node_id(task.id) for task in listed}
        gone |= {name for name in unlisted if standing[name] in _UNSTARTED}
        gone |= _superseded(graph, tasks, written | gone, unlisted, standing)
    # This file is the replan that an open hold waits for.
    released = {h for h, name in holds.items() if standing[h] in _LIVE or name in written | gone}
    kept = [
        replace(node, needs=tuple(need for need in node.needs if need not in released))
        for node in graph.nodes
        if node.id not in written | gone | released
    ]

    graph = carrying(budgeted(graph, content), content)
    check_count(len((names - holds.keys()) | written), graph, findings, *map(str, where))
    known = {name_of(node.id): _as_task(node, holds) for node in kept if node.id not in holds}
    holding = [name_of(name) for hold, name in holds.items() if hold not in released]
    fresh = [task for task in tasks if not task.cancel]
    nodes = Lowering(fresh, known, path, findings, deep=graph.brief is not None).nodes(holding)
    if not kept and not nodes:
        check_count(0, graph, findings, *map(str, where))
    live = [name for name in sorted(written | gone) if standing.get(name) in _LIVE]
    graph, pins = replace(graph, nodes=(*kept, *nodes)), pins_of(fresh)
    # A native graph that is extended keeps the outputs that its author gave it.
    if graph.outputs.keys() <= {UNRESOLVED}:
        graph = replace(graph, outputs=outputs_of(graph))
    return Amendment(
        graph,
        restart=tuple(name for name in live if name in written),
        stop=tuple(name for name in live if name in gone),
        warnings=findings.warnings(),
        adapt=partial(pin, graph, pins, path) if pins else None,
    )


def _standing(graph: Graph, statuses: Mapping[str, str]) -> dict[str, str]:
    """What a failure has kept from starting is still pending, as far as a replan goes."""
    standing = {node.id: statuses.get(node.id, "pending") for node in graph.nodes}
    steps = Plan(graph).steps.values()
    failed = [s for s in steps if standing[s.node.id] == "failed" and not s.node.optional]
    for step in reach(failed, lambda step: step.dependents):
        if standing[step.node.id] == "skipped":
            standing[step.node.id] = "pending"
    return standing


def _applies(task: Task, status: str | None, findings: Findings) -> bool:
    """Whether a listed node changes anything, given how the node of that id stands."""
    if status is not None and status not in (*_UNSTARTED, *_LIVE):
        message = (
            f"{task.subject} has ended ({status}), so it stays as it is. To do its work again, "
            "list it under a new id."
        )
        findings.warn(message, *task.where)
        return False
    if task.restart and status not in _LIVE:
        message = f'{task.subject} is not running, so it cannot restart. Remove "restart".'
        findings.error(message, *task.where, "restart")
    if task.cancel and status is None:
        findings.error(f"the run has no {task.subject} to cancel.", *task.where, "cancel")
    return status not in _LIVE or task.restart or task.cancel


def _warn_of_timeouts(
    tasks: list[Task], graph: Graph, standing: dict[str, str], findings: Findings
) -> None:
    limits = {node.id: node.timeout for node in graph.nodes if standing[node.id] == "running"}
    for task in (task for task in tasks if not (task.restart or task.cancel)):
        if limits.get(node_id(task.id), timeout_for(task)) != timeout_for(task):
            message = (
                f"{task.subject} is running, and keeps the timeout with which it started. "
                'To start it anew with this one, add "restart: true".'
            )
            findings.warn(message, *task.where)


def _superseded(
    graph: Graph, tasks: list[Task], changed: set[str], unlisted: set[str], standing: dict[str, str]
) -> set[str]:
    """The failed nodes that a replan leaves out and goes around. They no longer fail the run."""
    failed = {name for name in unlisted if standing[name] == "failed"}
    ignored = changed | {hold_of(name) for name in failed}
    needed = {need for node in graph.nodes if node.id not in ignored for need in node.needs}
    return failed - needed - {node_id(need) for task in tasks for need in task.depends_on}


def _as_task(node: Node, holds: Mapping[str, str]) -> Task:
    """As much of a node that stays as the nodes after it need to know."""
    return Task(
        name_of(node.id),
        tuple(name_of(need) for need in node.needs if need not in holds),
        required=not node.optional,
        conditions=(node.condition,) if node.condition else (),
        schema=node.schema,
    )
