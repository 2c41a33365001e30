"""Which login or key will pay for a graph's agents. It gives names, and never a key's value."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from piton.control.store.variables import runner_shell
from piton.control.views.run_reader import RunReader, handle_of
from piton.errors import NotFound
from piton.graph.config import Agent, Config
from piton.graph.plan import Plan
from piton.kernel.approvals import all_nodes


class Payer(NamedTuple):
    # The agent's program or backend, such as "claude".
    agent: str
    # Such as "the key in ANTHROPIC_API_KEY".
    name: str
    warning: str | None = None


def of_run(run: RunReader) -> list[Payer]:
    """Who pays if this process drives the run."""
    state = handle_of(run).state()
    own = runner_shell(state.options.env_file).variables
    shell = state.variables.over(own) if state.variables else own
    return of_plan(state.root.plan, state.config, Path(state.workspace), state.options.queue, shell)


def of_plan(
    plan: Plan,
    config: Config,
    workspace: Path,
    queue: str | None = None,
    shell: Mapping[str, str] = os.environ,
) -> list[Payer]:
    served = {
        (node.use, node.tier, node.queue, *node.env.items()): node
        for written in all_nodes(plan).values()
        for node in written.agent_variants()
    }
    found = []
    for node in served.values():
        # An agent that is missing is reported when the run or its node starts.
        with suppress(NotFound):
            for agent in config.with_fallbacks(config.resolve(node)):
                payer = of_agent(agent, workspace, {**shell, **agent.env, **node.env})
                if payer and (remote := node.queue or queue):
                    payer = Payer(payer.agent, f'the login or key of the workers of "{remote}"')
                found.append(payer)
    return list(dict.fromkeys(filter(None, found)))


def of_agent(agent: Agent, workspace: Path, env: Mapping[str, str]) -> Payer | None:
    """None for an agent whose backend does not know."""
    # A run that has no agents never loads their backends.
    from piton import agents

    if agent.backend in (None, agents.HOST):
        return None
    if (payer := agents.backend(str(agent.backend)).payer(agent, workspace, env)) is None:
        return None
    generic = agent.backend in ("acp", "command")
    label = Path(agent.command[0]).name if generic else str(agent.backend)
    return Payer(label, payer.name, payer.warning)
