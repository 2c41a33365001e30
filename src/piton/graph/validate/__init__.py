"""The rules that every graph must meet, whether a file or a program made it.

Each `Fault` holds the keys that lead to the bad value, from which the reader finds its line.
"""

from collections.abc import Container, Iterable, Iterator
from itertools import chain, islice

import msgspec
from msgspec import UNSET

from piton.errors import InvalidGraph, Problem
from piton.graph.config import Config
from piton.graph.fields import declared
from piton.graph.inputs import input_problem, variable
from piton.graph.model import MAX_INNER_DEPTH, MAX_INSTANCES, TOOLS, Graph, Node
from piton.graph.render import templates_in
from piton.graph.scopes import glob_problem
from piton.graph.validate.best_of import candidate_faults, unreached_tries
from piton.graph.validate.links import Links
from piton.graph.validate.nodes import (
    environment_problems,
    form_problems,
    node_faults,
    number_problem,
)
from piton.graph.validate.problems import MAX_FAULTS, Fault, quote, suggest

__all__ = ["Fault", "faults", "first_of", "validate", "warnings_for"]

TOO_MANY = (
    f"the graph has more than the limit of {MAX_INSTANCES:,} node instances. "
    "Split the work into several runs."
)
TOO_DEEP = f"inner graphs are nested deeper than the limit of {MAX_INNER_DEPTH} levels."


def validate(graph: Graph, config: Config | None = None) -> None:
    """Raise InvalidGraph with every fault. With a `config`, also check each `use`."""
    if found := first_of(faults(graph, config)):
        raise InvalidGraph(Problem(fault.message) for fault in found)


def faults(
    graph: Graph, config: Config | None = None, validated: Container[int] = ()
) -> Iterator[Fault]:
    """The faults of a graph and its inner graphs, except graphs whose id() is in `validated`."""
    if (reason := _size_problem(graph)) is not None:
        yield Fault(reason, ("nodes",))
    else:
        yield from _faults(graph, config, validated)


def first_of(found: Iterable[Fault]) -> list[Fault]:
    """The first MAX_FAULTS faults, and a note if there are more."""
    first = list(islice(found, MAX_FAULTS + 1))
    if len(first) > MAX_FAULTS:
        first[-1] = Fault(f"there are more problems than these {MAX_FAULTS}.")
    return first


def warnings_for(graph: Graph) -> Iterator[Fault]:
    """Warnings about settings that are valid but have no effect."""
    plain = Graph(())
    outer_only = [name for name, field in declared(Graph).items() if field.outer_only]
    for node in graph.nodes:
        if node.inner:
            for field in outer_only:
                if getattr(node.inner, field) not in (getattr(plain, field), getattr(graph, field)):
                    yield Fault(
                        f'node {quote(node.id)}: the "{field}" of its inner graph has no effect. '
                        "Set it on the outer graph.",
                        ("nodes", node.id, "graph"),
                    )
        yield from unreached_tries(graph, node)
        if node.attempts > 1 and node.once and node.reconcile is None:
            yield Fault(
                f"node {quote(node.id)} must not repeat, so it cannot use its `attempts` "
                "without a `reconcile` command.",
                ("nodes", node.id, "attempts"),
            )


def _faults(graph: Graph, config: Config | None, validated: Container[int]) -> Iterator[Fault]:
    yield from _settings(graph)
    yield from _workspace(graph)
    yield from _inputs(graph)
    nodes: dict[str, Node] = {}
    for node in graph.nodes:
        at = ("nodes", node.id)
        if node.id in nodes:
            yield Fault(f"two nodes have the id {quote(node.id)}. Rename one.", at)
        nodes[node.id] = node
        yield from node_faults(node)
        yield from candidate_faults(node)
        if config and (node.use or node.best_of):
            for use in {str(one.use) for one in node.variants() if one.use} - config.agents.keys():
                advice = suggest(use, config.agents) or " Add it to .piton/config.toml."
                rest = f"uses the agent {quote(use)}, which is not configured.{advice}"
                yield Fault(f"node {quote(node.id)} {rest}", (*at, "use"))
        if config and node.tools:
            known = (*TOOLS, *config.mcp)
            for tool in (name for name in node.tools if name not in known):
                advice = suggest(tool, known) or f" The tools are {', '.join(known)}."
                rest = f"asks for {quote(tool)}, which is no tool and no MCP server of the config."
                yield Fault(f"node {quote(node.id)} {rest}{advice}", (*at, "tools"))
        if node.kind == "graph" and not node.plan_from:
            yield from _inner(graph, node, config, validated)
    yield from Links(graph, nodes).faults()


def _inner(
    outer: Graph, node: Node, config: Config | None, validated: Container[int]
) -> Iterator[Fault]:
    at, subject = ("nodes", node.id, "graph"), f"node {quote(node.id)}"
    if node.inner is None:
        yield Fault(f"{subject} has no inner graph.", at)
        return
    if node.inner.sandbox and not outer.sandbox:
        yield Fault(f"{subject} holds a graph that asks for a sandbox. Add `sandbox: true`.", at)
    if id(node.inner) not in validated:
        for message, where in _faults(node.inner, config, validated):
            yield Fault(f"in {subject}: {message}", at + where)


def _size_problem(graph: Graph) -> str | None:
    """Why a graph is too large. Counting stops at the limit, since inner graphs multiply."""
    count = 0
    rest = [(graph, 1, 0)]
    while rest:
        graph, copies, depth = rest.pop()
        if depth > MAX_INNER_DEPTH:
            return TOO_DEEP
        for node in graph.nodes:
            items = _known_items(node)
            count += copies * (1 + (items or 0))
            if count > MAX_INSTANCES:
                return TOO_MANY
            if node.inner:
                rest.append((node.inner, copies * (items or 1), depth + 1))
    return None


def _known_items(node: Node) -> int | None:
    if node.for_each is None:
        return None
    count = 1
    for axis in node.for_each.values() if isinstance(node.for_each, dict) else [node.for_each]:
        count = min(count * (len(axis) if isinstance(axis, list | tuple) else 1), 2 * MAX_INSTANCES)
    return count


def _settings(graph: Graph) -> Iterator[Fault]:
    if not graph.nodes:
        yield Fault("the graph has no nodes. Add one, such as `hello: echo hello`.", ("nodes",))
    # Emoji and Persian words hold joiners. Those and no-break spaces fail `isprintable`.
    name = "".join(char for char in graph.name if char not in "\u200c\u200d\xa0")
    if not name.strip() or not name.isprintable():
        yield Fault(f'"name" must be one line of text, not {quote(graph.name)}.', ("name",))
    for name, value in msgspec.structs.asdict(graph.limits).items():
        if reason := number_problem(value, 0, 2**53):
            yield Fault(f'"limits.{name}" {reason}', ("limits", name))
    for reason, where in chain(form_problems(graph), environment_problems(graph)):
        yield Fault(f'"{where[0]}" {reason}', where)
    for index, criterion in enumerate(graph.criteria):
        if not criterion.claim.strip():
            yield Fault(f"criterion {index + 1} has an empty claim.", ("criteria", index, "claim"))
        for reason, (key, *_) in form_problems(criterion):
            yield Fault(f'criterion {index + 1}: "{key}" {reason}', ("criteria", index, key))
    for index, glob in enumerate(graph.tests):
        reason = glob_problem(glob) if glob.strip() and "\0" not in glob else "names no file."
        if "${{" in glob:
            reason = "is a template. Write the glob itself."
        if reason:
            yield Fault(f'"tests" holds {quote(glob)}, which {reason}', ("tests", index))


def _workspace(graph: Graph) -> Iterator[Fault]:
    for reason, where in form_problems(graph.workspace):
        yield Fault(f'"workspace.{where[0]}" {reason}', ("workspace", *where))
    if isinstance(graph.workspace.setup, tuple) and any(templates_in(graph.workspace.setup)):
        yield Fault('"workspace.setup" takes no ${{ }} values.', ("workspace", "setup"))
    for key, name in (("base", graph.workspace.base), ("branch", graph.workspace.branch)):
        if name is None:
            continue
        subject, at = f'"workspace.{key}"', ("workspace", key)
        if graph.isolation != "run":
            yield Fault(f"{subject} is for a run on a branch of its own. Add `isolation: run`.", at)
        elif not name.strip() or name.startswith("-") or not name.isprintable():
            yield Fault(f"{subject} cannot be {quote(name)}. Give a name that git accepts.", at)
        elif key == "base" and "${{" in name:
            yield Fault(f"{subject} takes no ${{{{ }}}} values. Name a commit or a ref.", at)
    for index, path in enumerate(graph.workspace.link):
        if not path.strip("./ ") or path.startswith(("/", "~/")) or ".." in path.split("/"):
            message = f'"workspace.link" holds {quote(path)}. Give a path inside the workspace.'
            yield Fault(message, ("workspace", "link", index))


def _inputs(graph: Graph) -> Iterator[Fault]:
    owners: dict[str, str] = {}
    for name, spec in graph.inputs.items():
        at, subject = ("inputs", name), f"input {quote(name)}"
        if not name.replace("-", "_").replace(".", "_").isidentifier():
            yield Fault(f'{subject} must be named with letters, digits, "_" and "-".', at)
        elif (first := owners.setdefault(variable(name), name)) != name:
            yield Fault(f"{subject} and {quote(first)} would share ${variable(name)}.", at)
        any_of_type = msgspec.structs.replace(spec, choices=())
        for index, choice in enumerate(spec.choices if spec.type != "list" else ()):
            if reason := input_problem(any_of_type, choice):
                yield Fault(f"{subject}: each choice {reason}", (*at, "choices", index))
        if spec.default is not UNSET and (reason := input_problem(spec, spec.default)):
            yield Fault(f"{subject}: its default {reason}", (*at, "default"))
