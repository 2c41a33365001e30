"""A library graph with the goal, the inputs and the edits that an agent chose for it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from piton import formats
from piton.control import library
from piton.control.library.catalog import load_named
from piton.errors import InvalidGraph, Problem
from piton.formats.config import load_config
from piton.formats.native.versions import LATEST
from piton.formats.native.writer import as_data, write
from piton.graph.inputs import bind
from piton.graph.model import Graph


def retargeted(name: str, answer: dict[str, Any], workspace: Path) -> str:
    """The text of a graph that runs with no further input. Raises InvalidGraph."""
    original = load_named(name, workspace)
    data = _patched(as_data(original), answer.get("patch", {}))
    data |= {"version": LATEST, "goal": answer["goal"]}
    find = partial(library.find, workspace=workspace)
    graph = formats.load_inline(
        data, folder=workspace, find=find, config=load_config(workspace)
    ).graph
    if problems := list(_removed_guards(original, graph)):
        raise InvalidGraph(problems)
    values = bind(graph.inputs, answer["inputs"])
    inputs = {key: replace(spec, default=values[key]) for key, spec in graph.inputs.items()}
    return write(replace(graph, inputs=inputs))


def _patched(target: Any, patch: Any) -> Any:
    """JSON Merge Patch, RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _patched(merged.get(key), value)
    return merged


def _removed_guards(before: Graph, after: Graph) -> Iterator[Problem]:
    if before.tests and not after.tests:
        yield Problem(
            "`tests` guards the tests against the writer. Change its globs, or keep them."
        )
    kept = {node.id: node for node in after.nodes}
    for node in before.nodes:
        now = kept.get(node.id)
        if now and node.risky and now.access != node.access:
            yield Problem(f'node "{node.id}" waits for approval. Keep its access, {node.access}.')
        if now and node.fails_before and not now.fails_before:
            yield Problem(
                f'node "{node.id}" must show that its tests can fail. Keep `fails_before`.'
            )
        if now and node.inner and now.inner:
            yield from _removed_guards(node.inner, now.inner)
