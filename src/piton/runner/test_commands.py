"""Which files are a writer's tests, and which commands run them."""

from collections.abc import Iterator
from contextlib import suppress

from piton.graph.expressions import ExpressionError
from piton.graph.model import Node
from piton.graph.render import render_node
from piton.kernel.containers import below
from piton.kernel.expression_values import names
from piton.kernel.state import Frame, Instance, State


def guarded_tests(state: State, instance: Instance) -> tuple[str, ...]:
    """The `tests` of the node's graph, and of each graph around that."""
    globs = (glob for frame in _frames(state, instance) for glob in frame.plan.graph.tests)
    return tuple(dict.fromkeys(globs))


def before_first_round(state: State, instance: Instance) -> str | None:
    """The tree before the node's work first passed. Later rounds only add to that work."""
    for old in state.history_at.get(instance.address, ()):
        if old.status == "passed" and old.result:
            changes = old.result.changes
            if changes and changes.files:
                return changes.before if old.apart else old.before_failure or old.since
    return None


def judges(state: State, instance: Instance) -> Iterator[tuple[Instance, Node]]:
    """What judges a writer that has no `check`, each as a node whose `check` holds its commands.

    That is the node that a repair is to mend, else the `verify` nodes and the criteria. A criterion
    is marked `optional`, since it often waits for a later node, such as one that writes the docs.
    """
    if instance.role == "repair":
        mended = next(state.around(instance))
        if node := _as_checks(state, mended):
            yield mended, node
            return
    for frame in _frames(state, instance):
        for step in frame.plan.steps.values():
            if step.criterion or step.node.id == frame.plan.graph.verify:
                proof = state.at(frame, step)
                for one in _commands_in(state, proof):
                    if node := _as_checks(state, one):
                        yield one, node


def _commands_in(state: State, proof: Instance) -> list[Instance]:
    """A `verify` node that is a gate or a join proves the goal by the commands that it needs."""
    if proof.node.kind == "run" or proof.node.check:
        return [proof]
    needs = (state.at(proof.frame, step) for step in proof.step.needs)
    return [one for one in needs if one.node.kind == "run" and not one.node.writes]


def _frames(state: State, instance: Instance) -> list[Frame]:
    return list(dict.fromkeys(one.frame for one in (instance, *state.around(instance))))


def _as_checks(state: State, instance: Instance) -> Node | None:
    """None if it has no command that is safe to run an extra time, and known by now."""
    if instance.node.risky or instance.node.once or instance.is_container:
        return None
    # Its templates may name nodes that have not run yet, so the rendering is not kept.
    with suppress(ExpressionError):
        node = render_node(instance.node, names(state, instance))
        if commands := (node.body, *node.check) if node.kind == "run" else node.check:
            outer = instance.frame.cwd
            return Node(
                instance.address,
                "run",
                check=commands,
                shell=node.shell,
                cwd=below(outer, node.cwd) if outer else node.cwd,
                env=node.env,
                optional=instance.step.criterion,
                inherit_env=node.inherit_env,
                secrets=node.secrets,
            )
    return None
