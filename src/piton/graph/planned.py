"""The bounds on a graph that an agent planned, for `graph: {from: NODE}`.

A plan may do no more than the node that holds it. The planner is told why a plan is refused, and
the kernel applies the same rules again before it opens one.
"""

from collections.abc import Iterator
from typing import get_args

from piton.graph.fields import declared
from piton.graph.model import EVERYWHERE, Access, Graph, Node
from piton.graph.scopes import contains, glob_problem

_ACCESS = get_args(Access)
# The top-level keys that hold for a whole run.
RUN_WIDE = ("sandbox", *(name for name, field in declared(Graph).items() if field.outer_only))


def overreach(plan: Graph, holder: Node) -> Iterator[str]:
    """Each way in which a plan asks for more than `holder` has. `holder` is rendered."""
    plain = Graph(())
    for name in RUN_WIDE:
        if getattr(plan, name) != getattr(plain, name):
            yield is_run_wide(name)
    if plan.criteria and holder.writes != EVERYWHERE:
        yield "`criteria` are not held to a scope. Use a `verify` node with `access: read`."
    yield from _variables(plan, holder, "the plan")
    for node in plan.nodes:
        name = f'node "{node.id}"'
        yield from _variables(node, holder, name)
        if node.queue:
            yield f"{name} has a `queue`, but a plan cannot choose where it runs."
        if node.cwd and (glob_problem(node.cwd) or "${{" in node.cwd):
            yield f"{name} must have a plain `cwd` inside the workspace."
        if node.inner:
            yield from overreach(node.inner, holder)
        elif node.traits.does_work or node.plan_from or (node.wait and node.body):
            yield from _authority(node, holder, name)


def is_run_wide(key: str) -> str:
    return f"`{key}` is set for the whole run, so a plan cannot set it."


def _variables(owner: Graph | Node, holder: Node, name: str) -> Iterator[str]:
    if more := {*owner.secrets, *owner.inherit_env} - {*holder.secrets, *holder.inherit_env}:
        yield f'{name} asks for variables that "{holder.id}" lacks: {", ".join(sorted(more))}.'


def _authority(node: Node, holder: Node, name: str) -> Iterator[str]:
    promised = (*node.produces, *filter(None, [node.handoff]))
    allowed = ", ".join(holder.writes) or "nothing"
    if _ACCESS.index(node.authority) > _ACCESS.index(holder.authority):
        yield f'{name} has `access: {node.authority}`, but "{holder.id}" has {holder.authority}.'
    elif holder.writes == EVERYWHERE:
        return
    elif node.scope is None or not contains(holder.writes, node.scope + promised):
        yield (
            f"{name} may change files outside the plan's scope, which is {allowed}. "
            "Give it `writes` within that scope, or `access: read`."
        )
    elif node.reconcile or (node.repair and not node.writes):
        yield f"{name} has a `reconcile` or `repair` that would not be held to a scope. Remove it."
