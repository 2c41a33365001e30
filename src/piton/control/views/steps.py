"""What each node of a graph would run and may change, for `--dry-run`."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import UNSET

from piton.graph import expressions
from piton.graph.expressions import ExpressionError, as_text
from piton.graph.model import Access, Command, Frozen, Graph, Node
from piton.graph.plan import Plan
from piton.graph.render import templates_in


class StepView(Frozen, frozen=True):
    """Inputs are filled in. An expression that needs the run stays as it was written."""

    node: str
    kind: str
    # The globs that it may change. Empty if it may change nothing, None if that is not checked.
    writes: tuple[str, ...] | None
    access: Access
    # Each as the field that holds it, such as "check", and its text.
    commands: tuple[tuple[str, str], ...] = ()
    targets: tuple[str, ...] = ()


def steps(
    plan: Plan, inputs: dict[str, Any], only: tuple[str, ...] = (), prefix: str = ""
) -> Iterator[StepView]:
    """The nodes that do work, inner graphs' too. With `only`, those nodes and what they need."""
    wanted = {step for name in only for step in plan.leading_to(name)}
    if (setup := plan.graph.workspace.setup) and not prefix:
        yield StepView("workspace.setup", "run", None, "write", (("run", _shown(setup, {})),))
    for name, step in sorted(plan.steps.items(), key=lambda pair: pair[1].wave):
        node = step.node
        if only and step not in wanted:
            continue
        if step.inner:
            given = _inner_inputs(step.inner.graph, node.args, inputs)
            yield from steps(step.inner, given, prefix=f"{prefix}{name}/")
            continue
        commands = tuple((field, _shown(one, inputs)) for field, one in _commands(node) if one)
        if commands or node.traits.does_work or node.plan_from:
            scope = node.writes if node.plan_from else node.scope
            writes = scope and _entries(scope, inputs)
            targets = _entries(node.targets, inputs)
            yield StepView(prefix + name, node.kind, writes, node.authority, commands, targets)


def _commands(node: Node) -> Iterator[tuple[str, Command | None]]:
    if node.kind in ("run", "call", "wait"):
        yield node.kind, node.body
    yield from (("check", check) for check in node.check)
    yield "reconcile", node.reconcile
    if node.repair and node.repair.kind == "run":
        yield "repair", node.repair.body
    if node.pick.how == "run":
        yield "pick", node.pick.body


def _shown(command: Command, inputs: dict[str, Any]) -> str:
    # Shell text is never a template.
    return command.strip() if isinstance(command, str) else shlex.join(_entries(command, inputs))


def _entries(texts: tuple[str, ...], inputs: dict[str, Any]) -> tuple[str, ...]:
    values = (_filled(text, inputs) for text in texts)
    return tuple(
        as_text(one) for value in values for one in (value if isinstance(value, list) else [value])
    )


def _inner_inputs(inner: Graph, args: dict[str, Any], inputs: dict[str, Any]) -> dict[str, Any]:
    """Those of an inner graph's inputs that are known before the run."""
    known = {name: one.default for name, one in inner.inputs.items() if one.default is not UNSET}
    for name, value in args.items():
        known.pop(name, None)
        if all(_reads_only(expressions.template_reads(t), inputs) for t in templates_in(value)):
            with suppress(ExpressionError):
                known[name] = expressions.render_value(value, {"inputs": inputs})
    return known


def _filled(text: str, inputs: dict[str, Any]) -> Any:
    if _reads_only(expressions.template_reads(text), inputs):
        with suppress(ExpressionError):
            return expressions.render_value(text, {"inputs": inputs})
    return text


def _reads_only(paths: expressions.Reads, inputs: dict[str, Any]) -> bool:
    return all(path[0] == "inputs" and path[-1] in inputs for path in paths)
