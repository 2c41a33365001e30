"""Checking an edited graph and its inputs, for `piton amend` and `piton run --amend`."""

from pathlib import Path
from typing import Any

import msgspec

from piton.control.bash_check import require_bash
from piton.control.graph_source import Source, bind_inputs, require_agents
from piton.control.store import variables
from piton.control.store.identity import refuse_secrets
from piton.control.store.run_list import chosen_inputs
from piton.errors import Refused
from piton.kernel import commands as cmd
from piton.kernel.state import State
from piton.workspace.files import preflight


def carried_inputs(state: State, source: Source, given: dict[str, Any]) -> dict[str, Any]:
    """The inputs of an edited graph: those that are given now, over those that the run had."""
    had = chosen_inputs(state.root.plan.graph, state.root.inputs)
    kept = {name: value for name, value in had.items() if name in source.graph.inputs}
    return bind_inputs(source.graph, kept | given)


def amendment(
    state: State,
    source: Source,
    inputs: dict[str, Any],
    base: cmd.Rerun,
    env_file: str | None = None,
) -> cmd.Rerun:
    graph, replace = source.graph, msgspec.structs.replace
    config = replace(source.config, only=source.config.only or state.config.only)
    require_agents(graph, config, Path(state.workspace))
    require_bash(graph)
    refuse_secrets(state, inputs)
    if graph.isolation != state.root.plan.graph.isolation and state.budget.nodes_started:
        raise Refused(
            "`isolation` cannot change once a node has run, since its work is where the old "
            "setting put it. Start a new run with --fresh."
        )
    for name in sorted(set(state.created.only).difference(node.id for node in graph.nodes)):
        raise Refused(
            f'the run began with --only {name}, so "{name}" must stay in the graph. '
            "Start a new run instead."
        )
    was, now = state.root.plan.graph.workspace, graph.workspace
    if (was.base, was.branch) != (now.base, now.branch):
        raise Refused(
            "`workspace.base` and `workspace.branch` are fixed when a run begins. "
            "Start a new run with --fresh."
        )
    if graph.sandbox or graph.has_worktrees:
        preflight(graph, Path(state.workspace))
    # The name labels the run, and an edit kept in another file should not relabel it.
    graph = replace(graph, name=state.root.plan.graph.name)
    kept = state.variables if state.created.format == "piton" else None
    shell = variables.runner_shell(env_file or state.options.env_file)
    extended = variables.extended(kept, graph, shell) if kept else None
    return replace(base, graph=graph, config=config, inputs=inputs, variables=extended)
