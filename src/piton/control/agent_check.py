"""Refuse a run whose agents cannot have the MCP servers or skills that they are given."""

from pathlib import Path

from piton import agents
from piton.agents.skills import skill_folders
from piton.control.library.trust import is_trusted
from piton.errors import Refused
from piton.formats.config import read_layers
from piton.graph.config import Agent, Config
from piton.graph.model import Node

_NAMES = {"mcp": "MCP servers", "skills": "skills"}


def require_extras(node: Node, agent: Agent, config: Config, workspace: Path) -> None:
    servers = config.servers_for(node, agent)
    for extra, given in (("mcp", servers), ("skills", agent.skills)):
        if given and extra not in agents.extras(agent):
            raise Refused(
                f'node "{node.id}" is given {_NAMES[extra]} ({", ".join(given)}), but its agent, '
                f"with the backend {agent.backend}, cannot take any. Remove them, or give the "
                "node Claude Code, Codex or OpenCode with `use`."
            )
    skill_folders(agent, workspace)
    if servers:
        require_trusted_servers(config, workspace)


def require_trusted_servers(config: Config, workspace: Path) -> None:
    """A config that came with a clone must not define a server, or hand one to an agent."""
    project = read_layers(workspace)[-1]
    tools = (
        name for one in project.table.get("agents", {}).values() for name in one.get("tools", ())
    )
    has_say = project.table.get("mcp") or not config.mcp.keys().isdisjoint(tools)
    if has_say and not is_trusted(project.path):
        raise Refused(
            f"{project.path} sets up MCP servers, and you have not trusted it as it now stands. "
            "A server can run any command. Read that file, then run `piton trust`."
        )
