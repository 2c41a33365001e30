"""The bounds on a graph that an agent planned, for `graph: {from: NODE}`.

A plan may do no more than the node that holds it. The planner is told why a plan is refused, and
the kernel applies the same rules again before it opens one.
"""

from collections.abc import Iterator
from typing import get_args

from piton.graph.fields import declared
from piton.graph.model import Access, Graph, Node
from piton.graph.scopes import contains

_ACCESS = get_args(Access)


def overreach(plan: Graph, holder: Node) -> Iterator[str]:
    """Each way in which a plan asks for more than `holder` has. `holder` is rendered."""
    plain = Graph(())
    for name, field in declared(Graph).items():
        if field.outer_only and getattr(plan, name) != getattr(plain, name):
            yield f'"{field.key}" is set for the whole run, so a plan cannot set it.'
    yield from _variables(plan, holder, "the plan")
    for node in plan.nodes:
        name = f'node "{node.id}"'
        yield from _variables(node, holder, name)
        if node.inner:
            yield from overreach(node.inner, holder)
        elif node.traits.does_work or node.plan_from:
            yield from _authority(node, holder, name)


def _variables(owner: Graph | Node, holder: Node, name: str) -> Iterator[str]:
    if more := {*owner.secrets, *owner.inherit_env} - {*holder.secrets, *holder.inherit_env}:
        yield f'{name} asks for variables that "{holder.id}" lacks: {", ".join(sorted(more))}.'


def _authority(node: Node, holder: Node, name: str) -> Iterator[str]:
    if _ACCESS.index(node.authority) > _ACCESS.index(holder.authority):
        yield f'{name} has `access: {node.authority}`, but "{holder.id}" has {holder.authority}.'
    elif node.scope is None or (node.scope and not contains(holder.writes, node.scope)):
        yield (
            f"{name} may change files outside {', '.join(holder.writes) or 'its scope'}. "
            "Give it `writes` within those, or `access: read`."
        )
