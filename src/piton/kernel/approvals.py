"""Who may run unasked, and what exactly a person is asked to allow."""

import shlex
from contextlib import suppress
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from piton.errors import NotFound, Refused, did_you_mean
from piton.graph.expressions import ExpressionError, as_text
from piton.graph.fingerprint import digest, fingerprint
from piton.graph.inputs import variable
from piton.graph.model import Node
from piton.graph.plan import Plan
from piton.graph.render import items_of, render_node
from piton.graph.variables import DOCKER_SELECTORS, NOT_SET, SELECTORS
from piton.kernel.events import Action, Request
from piton.kernel.expression_values import names, plan_of, rendered
from piton.kernel.state import Instance, State

VALUE_CHARS = 2000
# How `--allow tests` is recorded. No node's path can hold a "#".
TESTS = "#tests"


def needs_approval(state: State, instance: Instance) -> bool:
    node = instance.node
    guarded = bool(state.grants.guarded) and instance.path in state.grants.guarded
    # A plan that has been opened before, and is opened again by a retry, was approved then.
    new_plan = node.plan_from is not None and instance.address not in state.frames
    return node.kind == "approve" or (node.risky and not node.plan_from) or guarded or new_plan


def request_about_tests(state: State, instance: Instance) -> Request | None:
    """The approval that a writer needs if its code fails the tests as they were before it."""
    edits = instance.result.tests if instance.result else None
    if not (edits and edits.failure) or instance.tests_approved or TESTS in state.grants.allowed:
        return None
    text = (
        f'"{instance.address}" changed the tests, and its code fails them as they were. '
        "Keep its work?"
    )
    return Request("approval", text, about_tests=True)


def request_for(state: State, instance: Instance, now: float) -> Request | None:
    """The approval that a node needs before it can go on, if any."""
    node = rendered(state, instance)
    if node.kind == "approve":
        text, actions = as_text(node.body), _covered(state, instance)
        deadline = None if node.timeout is None else now + node.timeout
    elif needs_approval(state, instance):
        if node.plan_from:
            node = replace(
                node, inner=plan_of(state, instance), body=f'the plan from "{node.plan_from}"'
            )
        action = _action(state, instance.address, node, instance.frame.inputs, instance.item)
        if _is_allowed(state, instance, action):
            return None
        what = f'the plan for "{instance.address}"' if node.plan_from else f'"{instance.address}"'
        text, actions, deadline = f"Run {what}?", (action,), None
    else:
        return None
    return Request("approval", text, actions=actions, deadline=deadline)


def grants(state: State, wanted: tuple[str, ...]) -> dict[str, str]:
    """What `--allow` grants: the nodes as they are defined now, and none that come later."""
    nodes = all_nodes(state.root.plan)
    granted: dict[str, str] = {}
    for name in wanted:
        if name == "tests" and not (name in nodes and nodes[name].risky):
            granted[TESTS] = ""
            if name not in nodes:
                continue
        if name == "external":
            paths = [path for path, node in nodes.items() if node.access == "external"]
        elif name not in nodes:
            hint = did_you_mean(name, nodes)
            if name == "destructive":
                hint = " Destructive nodes are allowed one at a time, by name."
            raise NotFound(f'--allow {name}: the graph has no node "{name}".{hint}')
        elif nodes[name].kind in ("approve", "ask"):
            raise Refused(
                f"--allow {name}: that node is a question. `piton next` shows how to answer it."
            )
        else:
            inner = (path for path in nodes if path.startswith(f"{name}/"))
            paths = [name, *(path for path in inner if nodes[path].access == "external")]
        for path in paths:
            holders = [nodes[path[:at]] for at, mark in enumerate(path) if mark == "/"]
            granted[path] = _definition(nodes[path], holders)
    return granted


def all_nodes(plan: Plan, prefix: str = "") -> dict[str, Node]:
    """Every node by its path, those of inner graphs included."""
    found = {}
    for name, step in plan.steps.items():
        found[prefix + name] = step.node
        if step.inner:
            found |= all_nodes(step.inner, f"{prefix}{name}/")
    return found


def _is_allowed(state: State, instance: Instance, action: Action) -> bool:
    if state.grants.is_approved(action):
        return True
    holders = [o for o in state.around(instance) if o.role == "node" and o.path != instance.path]
    definition = _definition(instance.node, [holder.node for holder in reversed(holders)])
    return state.grants.allowed.get(instance.path) == definition


def _definition(node: Node, holders: list[Node]) -> str:
    """A node in an inner graph also does what the nodes around it hand down."""
    return digest([fingerprint(node), *(fingerprint(replace(one, inner=None)) for one in holders)])


def _covered(state: State, approver: Instance) -> tuple[Action, ...]:
    """A covered node that cannot be rendered yet cannot be shown, so it will ask for itself."""
    actions = []
    inputs = approver.frame.inputs
    for name in approver.node.covers:
        later = state.nodes[approver.frame.prefix + name]
        scope = names(state, later)
        with suppress(ExpressionError):
            if not later.is_map:
                actions.append(
                    _action(state, later.address, render_node(later.node, scope), inputs)
                )
                continue
            for label, item in items_of(later.node, scope):
                node = render_node(later.node, scope | {"item": item})
                actions.append(_action(state, f"{later.address}[{label}]", node, inputs, item))
    return tuple(actions)


def _action(
    state: State, address: str, node: Node, inputs: dict[str, Any], item: Any = UNSET
) -> Action:
    text = node.body if isinstance(node.body, str) else shlex.join(node.body)
    if node.args:
        text += f" with {as_text(node.args)}"
    # A command reads these from the environment, so they are part of what it does.
    given = {variable(name): value for name, value in inputs.items()}
    given |= {} if item is UNSET else {"ITEM": item}
    name = digest([fingerprint(replace(node, for_each=None)), given])
    shown = {k: _shortened(as_text(v)) for k, v in given.items() if node.traits.runs_code}
    env, inherited = shown | node.env, _inherited(state, node)
    inherited = {k: _shortened(value) for k, value in inherited.items() if k not in env}
    return Action(address, name, node.authority, text, node.targets, env, node.cwd, inherited)


def _inherited(state: State, node: Node) -> dict[str, str]:
    """What a node gets from the shell that began the run. A worker uses its own variables."""
    if state.variables is None or node.queue or state.options.queue:
        return {}
    allowed = state.root.plan.graph.base_env
    if allowed is None:
        allowed = SELECTORS if node.uses_model else SELECTORS + DOCKER_SELECTORS
    selectors = {k: v for k, v in state.variables.shown(allowed).items() if v != NOT_SET}
    return selectors | state.variables.shown(node.inherit_env + node.secrets)


def _shortened(text: str) -> str:
    more = len(text) - VALUE_CHARS
    return f"{text[:VALUE_CHARS]}… ({more:,} more characters)" if more > 0 else text
