"""Builds the `Order` that tells an executor how to run a launch that the kernel started."""

from contextlib import suppress
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from piton.errors import NotFound
from piton.execution.attempt.launch_files import read_record
from piton.execution.order import Order, Planning
from piton.folder import RunFolder
from piton.graph.config import Agent
from piton.graph.expressions import ExpressionError, as_text
from piton.graph.inputs import variable
from piton.graph.model import Node
from piton.graph.plan import Plan
from piton.graph.render import render_node
from piton.kernel.approvals import all_nodes, needs_approval
from piton.kernel.candidates import number_of
from piton.kernel.containers import below
from piton.kernel.events import Task
from piton.kernel.expression_values import names, rendered
from piton.kernel.state import Instance, State
from piton.workspace import git_clean

_NOTHING = ("true",)
# The least time that the command of a `wait` gets, even when its `timeout` is nearly over.
LAST_POLL_SECONDS = 30.0


class Orders:
    def __init__(self, folder: RunFolder, from_env_file: tuple[str, ...] = ()) -> None:
        self._folder, self._from_env_file = folder, from_env_file
        self._root = str(folder.path.parent)
        with suppress(OSError):  # A disk that is full or read-only is reported by the launch.
            folder.files.mkdir(exist_ok=True)
        self._masked: tuple[Plan | None, tuple[str, ...], tuple[str, ...]] = (None, (), ())
        self._inputs: tuple[dict[str, Any] | None, dict[str, str]] = (None, {})

    def make(self, state: State, number: int, seal: str) -> Order:
        git_clean.hide_again(self._folder.path.parent)
        launch = state.launches[number]
        instance, task, graph = launch.instance, launch.event.task, state.root.plan.graph
        assert task != "enter" and task != "ask"
        node = _node_for(task, placed(state, instance))
        if task == "poll" and node.timeout and instance.gives_up_at:
            left = instance.gives_up_at - launch.event.at
            node = replace(node, timeout=max(left, min(node.timeout, LAST_POLL_SECONDS)))
        if node.queue != launch.event.queue:
            node = replace(node, queue=launch.event.queue)
        if self._masked[0] is not state.root.plan:
            self._masked = (state.root.plan, secret_names(state), key_names(state))
        order = Order(
            run=state.created.run,
            token=state.created.token,
            launch=number,
            seal=seal,
            purpose="work" if task == "confirm" or task == "poll" else task,
            address=instance.address,
            node=node,
            attempt=instance.attempt,
            workspace=state.workspace,
            env=self._variables(state, instance, node),
            base_env=graph.base_env,
            variables=None if node.queue else state.variables,
            from_env_file=() if node.queue else self._from_env_file,
            locks=_locks(state, instance, task),
            masked=self._masked[1],
            keys=self._masked[2],
            isolation=graph.isolation,
            own_worktree=instance.role == "candidate" and not node.queue,
            worktrees=graph.workspace,
            worktrees_folder=state.created.worktrees,
            branch=state.created.branch,
            base=state.created.base,
            has_work=has_work(state),
            sandbox=graph.sandbox,
            proof=task != "reconcile" and state.proves(instance),
            strays=state.claims.strays.get(instance.address, {}),
            since=instance.since,
            tests_since=instance.before_failure or instance.since,
            feedback=instance.feedback,
            changes=instance.result.changes
            if instance.result and task in ("merge", "accept")
            else None,
        )
        if order.locks and task == "work" and state.tree.watched and not node.queue:
            order = replace(order, stale_after_wait=needs_approval(state, instance))
        if state.files and task in ("work", "open"):
            from piton.runner.upstream import expected

            order = replace(order, expects=expected(state, instance))
        if node.scope and task in ("work", "accept"):
            order = self._with_tests(state, instance, order)
        if task in ("work", "open", "accept") and node.id in instance.frame.plan.planned_by:
            order = replace(order, planning=_planning(state, instance))
        if node.traits.has_prompt and task != "merge":
            order = self._with_conversation(state, instance, order)
        if order.agent and order.purpose == "work":
            order = self._with_agent_extras(state, instance, order, order.agent)
        return order

    def _with_tests(self, state: State, instance: Instance, order: Order) -> Order:
        from piton.runner.test_commands import before_first_round, guarded_tests, judges

        order = replace(order, tests=guarded_tests(state, instance))
        if order.node.fails_before:
            order = replace(order, code_since=before_first_round(state, instance))
        if order.node.check or not (order.tests or order.node.fails_before):
            return order
        nodes = (
            replace(node, env=self._variables(state, judge, node))
            for judge, node in judges(state, instance)
        )
        return replace(order, judges=tuple(nodes))

    def _with_conversation(self, state: State, instance: Instance, order: Order) -> Order:
        from piton.runner.earlier_work import last_attempt, makers_tasks, users_request
        from piton.runner.upstream import candidates, upstream

        graph, cap = instance.frame.plan.graph, state.limits.cost_usd
        turn = order.purpose in ("open", "accept")
        return replace(
            order,
            agent=state.agent(instance),
            goal=state.root.plan.graph.goal or graph.goal,
            brief=state.brief,
            language=state.root.plan.graph.language or state.config.language,
            reviews=instance.reviews,
            round_note=instance.round_note,
            comments=state.comments_on(instance),
            by_hand=instance.by_hand,
            request=users_request(state),
            upstream=upstream(self._folder, state, instance),
            tasks=makers_tasks(state, instance),
            last_attempt=None if order.purpose == "accept" else last_attempt(state, instance),
            candidates=candidates(state, instance) if instance.role == "pick" else (),
            messages=instance.messages,
            continues=instance.continues,
            budget_usd=None if cap is None else max(cap - state.budget.cost_usd, 0.0),
            file=turn_file(self._folder, state, instance) if turn else None,
            submitted=instance.submitted if order.purpose == "accept" else None,
        )

    def _with_agent_extras(
        self, state: State, instance: Instance, order: Order, agent: Agent
    ) -> Order:
        if order.by_hand and order.continues:
            # A person joins the agent that held the conversation, whichever would be next.
            earlier = read_record(self._folder, order.continues, Order)
            agent = earlier.agent if earlier and earlier.agent else agent
        if order.node.continues:
            from piton.runner.continued import continued

            order = replace(order, continued=continued(self._folder, state, instance))
        return replace(order, agent=agent, servers=state.config.servers_for(order.node, agent))

    def _variables(self, state: State, instance: Instance, node: Node) -> dict[str, str]:
        frame = instance.frame
        if self._inputs[0] is not frame.inputs:
            named = {variable(name): _text(value) for name, value in frame.inputs.items()}
            self._inputs = (frame.inputs, named)
        variables = self._inputs[1] | frame.env | node.env
        variables["PITON_RUN"] = state.created.run
        variables["PITON_RUNS_ROOT"] = self._root
        variables["PITON_FILES"] = str(self._folder.files)
        if state.created.branch:
            variables["PITON_BRANCH"] = state.created.branch
        variables["PITON_NODE"] = instance.address
        variables["PITON_ATTEMPT"] = str(instance.attempt)
        if instance.item is not UNSET:
            variables["ITEM"] = _text(instance.item)
        if node.key is not None:
            variables["GRAPH_IDEMPOTENCY_KEY"] = node.key
        if instance.role == "candidate":
            variables["PITON_CANDIDATE"] = number_of(instance)
        if instance.role == "repair":
            variables["PITON_FAILURE"] = instance.feedback.replace("\0", "")
        return variables


def _locks(state: State, instance: Instance, task: Task) -> dict[str, int]:
    node = instance.node
    locks = {f'the lock "{node.lock}"': 1} if node.lock and task != "merge" else {}
    agent = state.agent(instance) if task == "work" and not instance.by_hand else None
    if agent and agent.jobs:
        name = instance.fallback or state.config.agent_name(node.at_try(instance.tries))
        locks[f'one of the `jobs` of the agent "{name}"'] = agent.jobs
    return locks


def _planning(state: State, planner: Instance) -> Planning:
    holders = []
    for step in planner.frame.plan.planned_by[planner.node.id]:
        holder = step.node
        # Render only `writes`. The other templates may read nodes that have not run yet.
        with suppress(ExpressionError):
            bounds = render_node(Node(holder.id, writes=holder.writes), names(state, planner))
            holder = replace(holder, writes=bounds.writes)
        holders.append(holder)
    return Planning(tuple(holders), tuple(state.config.agents))


def has_work(state: State) -> bool:
    """Whether a node has passed in the worktree of `isolation: run`."""
    return state.root.plan.graph.isolation == "run" and any(
        one.status == "passed" and one.launches and one.node.kind != "turn"
        for one in state.nodes.values()
        if not one.is_container and one.role != "candidate" and one.task != "poll"
    )


def placed(state: State, instance: Instance) -> Node:
    """The rendered node, in the folder of the inner graph that holds it."""
    node, outer = rendered(state, instance), instance.frame.cwd
    return replace(node, cwd=below(outer, node.cwd)) if outer else node


def turn_file(folder: RunFolder, state: State, instance: Instance) -> str:
    """The file for a turn's answer: the node's `handoff`, or else a new file for each attempt."""
    if handoff := rendered(state, instance).handoff:
        return handoff
    from urllib.parse import quote

    again = f".{instance.take}.{instance.attempt}" if instance.take * instance.attempt > 1 else ""
    return str(folder.path / "turns" / f"{quote(instance.address, safe='')[-200:]}{again}.md")


def secret_names(state: State) -> tuple[str, ...]:
    found = {name for node in all_nodes(state.root.plan).values() for name in node.secrets}
    found.update(name for agent in state.config.agents.values() for name in agent.secrets)
    found.update(name for server in state.config.mcp.values() for name in server.secrets)
    return tuple(sorted(found))


def key_names(state: State) -> tuple[str, ...]:
    """The variables that hold agents' API keys. Backends are imported only if they are used."""
    config = state.config
    found = {agent.api_key_env for agent in config.agents.values() if agent.api_key_env}
    served = {
        (one.use, one.tier): one
        for node in all_nodes(state.root.plan).values()
        for one in node.agent_variants()
    }
    nodes = list(served.values())
    if any(node.plan_from for node in all_nodes(state.root.plan).values()):
        nodes += [Node("planned", "agent", use=name) for name in config.agents]
    for node in nodes:
        from piton.agents import provider_variables

        # An agent that is missing is reported when its node starts.
        with suppress(NotFound):
            for agent in config.with_fallbacks(config.resolve(node)):
                found.update(provider_variables(agent).secret)
    return tuple(sorted(found))


def _node_for(task: Task, node: Node) -> Node:
    if task not in ("reconcile", "confirm", "poll"):
        return node
    bare = Node(
        node.id,
        "run",
        _NOTHING,
        shell=node.shell,
        cwd=node.cwd,
        env=node.env,
        inherit_env=node.inherit_env,
        secrets=node.secrets,
        timeout=node.time_limit,
        key=node.key,
    )
    if task == "confirm":
        return replace(bare, check=node.check, produces=node.produces)
    if task == "poll":
        return replace(bare, body=node.body)
    assert node.reconcile
    return replace(bare, body=node.reconcile)


def _text(value: Any) -> str:
    return "" if value is None else as_text(value)
