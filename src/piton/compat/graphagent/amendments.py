"""Replan and extend files, which say how to change the graph of a run."""

from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from piton.compat import checks
from piton.compat.graphagent.nodes import NodeBuilder, replan_turn_of, timeout_for
from piton.compat.graphagent.reader import (
    check_count,
    check_file,
    read_tasks,
    with_defaults,
    with_limits,
)
from piton.compat.graphagent.reviews import UNRESOLVED, outputs_of
from piton.compat.graphagent.settings import models_of, use_models
from piton.compat.graphagent.tasks import CONFIG, CONTENT, Problems, Task
from piton.compat.node_ids import name_of, node_id
from piton.formats import Amendment
from piton.formats.document import Document, Where
from piton.graph.model import Graph, Node
from piton.graph.plan import Plan, reach

_UNSTARTED = ("pending", "ready")
_LIVE = ("running", "waiting")


def read(document: Document, graph: Graph, statuses: Mapping[str, str]) -> Amendment:
    problems, root = check_file(document), document.data
    replan = "fragment" in root
    where: Where = ("fragment",) if replan else ()
    fields = {"fragment": checks.OBJECT} if replan else CONTENT
    if problems.check(root, fields, "the file", ()) and replan:
        problems.check(root["fragment"], CONFIG, '"fragment"', where)
    problems.stop_on_errors()
    content = root["fragment"] if replan else {key: root[key] for key in CONTENT if key in root}
    defaults = graph.carried.get("node_defaults", {}) | content.get("node_defaults", {})
    content = graph.carried | content | {"node_defaults": defaults}
    listed = read_tasks(content, where, problems)

    status_of = _replan_statuses(graph, statuses)
    names = {node.id for node in graph.nodes}
    turns = {turn: name for name in names if (turn := replan_turn_of(name)) in names}
    tasks = [task for task in listed if _applies(task, status_of.get(node_id(task.id)), problems)]
    _warn_of_timeouts(listed, graph, status_of, problems)
    written = {node_id(task.id) for task in tasks if not task.cancel}
    gone = {node_id(task.id) for task in tasks if task.cancel}
    if replan:
        unlisted = names - turns.keys() - {node_id(task.id) for task in listed}
        gone |= {name for name in unlisted if status_of[name] in _UNSTARTED}
        gone |= _superseded(graph, tasks, written | gone, unlisted, status_of)
    # This file is the replan that an open replan turn waits for.
    released = {h for h, name in turns.items() if status_of[h] in _LIVE or name in written | gone}
    kept = [
        replace(node, needs=tuple(need for need in node.needs if need not in released))
        for node in graph.nodes
        if node.id not in written | gone | released
    ]

    graph = with_defaults(with_limits(graph, content), content)
    check_count(len((names - turns.keys()) | written), graph, problems, *map(str, where))
    known = {name_of(node.id): _as_task(node, turns) for node in kept if node.id not in turns}
    may_replan = [name_of(name) for turn, name in turns.items() if turn not in released]
    fresh = [task for task in tasks if not task.cancel]
    nodes = NodeBuilder(fresh, known, problems, deep=graph.brief is not None).nodes(may_replan)
    if not kept and not nodes:
        check_count(0, graph, problems, *map(str, where))
    live = [name for name in sorted(written | gone) if status_of.get(name) in _LIVE]
    graph, models = replace(graph, nodes=(*kept, *nodes)), models_of(fresh)
    # A native graph that is extended keeps the outputs that its author gave it.
    if graph.outputs.keys() <= {UNRESOLVED}:
        graph = replace(graph, outputs=outputs_of(graph))
    return Amendment(
        graph,
        restart=tuple(name for name in live if name in written),
        stop=tuple(name for name in live if name in gone),
        warnings=problems.warnings(),
        adapt=partial(use_models, graph, models, document.path) if models else None,
    )


def _replan_statuses(graph: Graph, statuses: Mapping[str, str]) -> dict[str, str]:
    """What a failure has kept from starting is still pending, as far as a replan goes."""
    status_of = {node.id: statuses.get(node.id, "pending") for node in graph.nodes}
    steps = Plan(graph).steps.values()
    failed = [s for s in steps if status_of[s.node.id] == "failed" and not s.node.optional]
    for step in reach(failed, lambda step: step.dependents):
        if status_of[step.node.id] == "skipped":
            status_of[step.node.id] = "pending"
    return status_of


def _applies(task: Task, status: str | None, problems: Problems) -> bool:
    """Whether a listed node changes anything, given how the node of that id stands."""
    if status is not None and status not in (*_UNSTARTED, *_LIVE):
        message = (
            f"{task.subject} has ended ({status}), so it stays as it is. To do its work again, "
            "list it under a new id."
        )
        problems.warn(message, *task.where)
        return False
    if task.restart and status not in _LIVE:
        message = f'{task.subject} is not running, so it cannot restart. Remove "restart".'
        problems.error(message, *task.where, "restart")
    if task.cancel and status is None:
        problems.error(f"the run has no {task.subject} to cancel.", *task.where, "cancel")
    return status not in _LIVE or task.restart or task.cancel


def _warn_of_timeouts(
    tasks: list[Task], graph: Graph, status_of: dict[str, str], problems: Problems
) -> None:
    limits = {node.id: node.timeout for node in graph.nodes if status_of[node.id] == "running"}
    for task in (task for task in tasks if not (task.restart or task.cancel)):
        if limits.get(node_id(task.id), timeout_for(task)) != timeout_for(task):
            message = (
                f"{task.subject} is running, and keeps the timeout with which it started. "
                'To start it anew with this one, add "restart: true".'
            )
            problems.warn(message, *task.where)


def _superseded(
    graph: Graph,
    tasks: list[Task],
    changed: set[str],
    unlisted: set[str],
    status_of: dict[str, str],
) -> set[str]:
    """The failed nodes that a replan leaves out and goes around. They no longer fail the run."""
    failed = {name for name in unlisted if status_of[name] == "failed"}
    ignored = changed | {replan_turn_of(name) for name in failed}
    needed = {need for node in graph.nodes if node.id not in ignored for need in node.needs}
    return failed - needed - {node_id(need) for task in tasks for need in task.depends_on}


def _as_task(node: Node, turns: Mapping[str, str]) -> Task:
    """As much of a node that stays as the nodes after it need to know."""
    return Task(
        name_of(node.id),
        tuple(name_of(need) for need in node.needs if need not in turns),
        required=not node.optional,
        conditions=(node.condition,) if node.condition else (),
        schema=node.schema,
    )
