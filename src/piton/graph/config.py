"""Which program and model serve an agent node. A run seals its config along with its graph."""

from typing import Any, Literal

from msgspec.structs import replace

from piton.errors import NotFound, did_you_mean
from piton.graph.model import Command, Frozen, Node, Tier

HookEvent = Literal["approval", "node_failed", "run_parked", "run_ended"]


class Agent(Frozen, frozen=True):
    """A named agent. One with no `backend` is a role: the tier's or the default agent runs it."""

    backend: str | None = None
    command: tuple[str, ...] = ()
    model: str | None = None
    instructions: str = ""
    # Built-in tools such as "shell", and the names of MCP servers.
    tools: tuple[str, ...] | None = None
    base_url: str | None = None
    # The name of the variable that holds the key. Keys themselves are never stored.
    api_key_env: str | None = None
    env: dict[str, str] = {}
    secrets: tuple[str, ...] = ()
    # Whether the repository's own agent hooks run.
    hooks: bool = False
    # Settings that only this backend understands.
    options: dict[str, Any] = {}
    # The agent that takes its work while it is out of quota.
    fallback: str | None = None
    # How many of its attempts run at once, across all the user's runs on the machine.
    jobs: int | None = None
    # Paths of skills, or of folders of skills.
    skills: tuple[str, ...] = ()

    @property
    def provider(self) -> str:
        """Agents that share this name share a quota and a login."""
        key = self.api_key_env and f"${self.api_key_env}"
        return " ".join(filter(None, (self.backend, *self.command, self.base_url, key)))


class McpServer(Frozen, frozen=True):
    command: tuple[str, ...] = ()
    url: str | None = None
    env: dict[str, str] = {}
    # The names of variables that `command` gets. With `url`, the one that holds its bearer token.
    secrets: tuple[str, ...] = ()


class TierChoice(Frozen, frozen=True):
    agent: str | None = None
    model: str | None = None


class Config(Frozen, frozen=True):
    """The merged layers, with the built-in agents and roles already among `agents`."""

    agent: str | None = None
    model: str | None = None
    agents: dict[str, Agent] = {}
    tiers: dict[Tier, TierChoice] = {}
    language: str = "en"
    hooks: dict[HookEvent, Command] = {}
    # A quota wait longer than this many seconds parks the run.
    quota_wait: float = 300.0
    # The executor that serves nodes with a `queue`, and each executor's own settings.
    executor: str = "temporal"
    executors: dict[str, dict[str, Any]] = {}
    store: str | None = None
    # Set by `--agent`: this agent serves every node, whatever the node or its tier names.
    only: str | None = None
    # The folder under which new runs keep their worktrees.
    worktrees: str | None = None
    mcp: dict[str, McpServer] = {}

    def resolve(self, node: Node) -> Agent:
        """The agent for a node. Its model is the tier's, else its own, else the default."""
        node = node.at_try(0)
        assert not isinstance(node.tier, tuple) and not isinstance(node.use, tuple)
        tier = self.tiers.get(node.tier, TierChoice()) if node.tier else TierChoice()
        role = self._named(node.use) if node.use else Agent()
        name = self.agent_name(node)
        if name is None:
            raise NotFound(
                f'node "{node.id}" needs an agent, but none is configured and no agent program '
                "is on PATH. Run `piton doctor`, or pass `--agent host` to do the work yourself."
            )
        agent = self._named(name)
        # A model belongs to the agent that it was chosen for: "opus" means nothing to another.
        models = (
            tier.model if tier.agent in (None, name) else None,
            None if role.backend else role.model,
            agent.model,
            self.model if name == self.agent else None,
        )
        return replace(
            agent,
            model=next(filter(None, models), None),
            instructions=role.instructions or agent.instructions,
            tools=agent.tools if role.tools is None else role.tools,
            skills=tuple(dict.fromkeys(agent.skills + role.skills)),
        )

    def agent_name(self, node: Node) -> str | None:
        """The name of the agent that `resolve` gives."""
        node = node.at_try(0)
        assert not isinstance(node.tier, tuple) and not isinstance(node.use, tuple)
        tier = self.tiers.get(node.tier, TierChoice()) if node.tier else TierChoice()
        has_backend = node.use and self._named(node.use).backend
        return self.only or (node.use if has_backend else tier.agent or self.agent)

    def stand_in(self, agent: Agent, name: str) -> Agent:
        """The fallback `name`, with its own model but the instructions and tools of `agent`."""
        return replace(
            self._named(name),
            instructions=agent.instructions,
            tools=agent.tools,
            skills=agent.skills,
        )

    def with_fallbacks(self, agent: Agent) -> list[Agent]:
        """An agent, followed by its chain of fallbacks."""
        names: list[str] = []
        name = agent.fallback
        while name is not None and name in self.agents and name not in names:
            names.append(name)
            name = self.agents[name].fallback
        return [agent, *(self.stand_in(agent, name) for name in names)]

    def servers_for(self, node: Node, agent: Agent) -> dict[str, McpServer]:
        """The MCP servers among the node's `tools`, or else among its agent's."""
        tools = agent.tools if node.tools is None else node.tools
        return {name: self.mcp[name] for name in tools or () if name in self.mcp}

    def _named(self, name: str) -> Agent:
        if name not in self.agents:
            raise NotFound(
                f'there is no agent "{name}".{did_you_mean(name, self.agents)} '
                f"Add [agents.{name}] to .piton/config.toml."
            )
        return self.agents[name]
