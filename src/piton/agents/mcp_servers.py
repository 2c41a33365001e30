"""What each agent program is told of the MCP servers that a node has.

A server's secrets are named here, and their values stay in the program's environment. So none is
in a file or on a command line.
"""

import os
from typing import Any

from piton.agents import keys, program
from piton.agents.protocol import AgentError, Request
from piton.graph.config import McpServer

# Seconds that a server gets to start. `npx` may have to download it first.
START_SECONDS = 60
# Secrets that Piton itself may add to a program's environment.
_PROGRAMS_OWN = ("ANTHROPIC_API_KEY", "OPENCODE_SERVER_PASSWORD")


def for_claude(request: Request) -> dict[str, Any]:
    def entry(name: str, server: McpServer) -> dict[str, Any]:
        if server.url:
            return {"type": "http", "url": server.url, "headers": _bearer(server, "${%s}")}
        first, *args = command(request, name)
        secrets = {secret: f"${{{secret}}}" for secret in server.secrets}
        return {"command": first, "args": args, "env": server.env | secrets}

    return {name: entry(name, server) for name, server in request.servers.items()}


def for_codex(request: Request) -> dict[str, Any]:
    def entry(name: str, server: McpServer) -> dict[str, Any]:
        if server.url:
            token = {"bearer_token_env_var": server.secrets[0]} if server.secrets else {}
            return {"url": server.url, **token}
        first, *args = command(request, name)
        return {"command": first, "args": args, "env": server.env, "env_vars": [*server.secrets]}

    common = {
        "enabled": True,
        "required": True,
        "startup_timeout_sec": START_SECONDS,
        "default_tools_approval_mode": "approve",
    }
    return {name: entry(name, server) | common for name, server in request.servers.items()}


def for_opencode(request: Request) -> dict[str, Any]:
    def entry(name: str, server: McpServer) -> dict[str, Any]:
        if server.url:
            headers = _bearer(server, "{env:%s}")
            return {"type": "remote", "url": server.url, "headers": headers, "oauth": False}
        return {"type": "local", "command": command(request, name), "environment": server.env}

    return {name: entry(name, one) | {"enabled": True} for name, one in request.servers.items()}


def for_acp(request: Request) -> list[dict[str, Any]]:
    """The protocol takes the values themselves, over the agent's standard input."""

    def pairs(values: dict[str, str]) -> list[dict[str, str]]:
        return [{"name": name, "value": value} for name, value in values.items()]

    def entry(name: str, server: McpServer) -> dict[str, Any]:
        secrets = {secret: request.env[secret] for secret in server.secrets}
        if server.url:
            headers = {"Authorization": f"Bearer {secrets[server.secrets[0]]}"} if secrets else {}
            return {"type": "http", "url": server.url, "headers": pairs(headers)}
        first, *args = command(request, name)
        return {"command": first, "args": args, "env": pairs(server.env | secrets)}

    return [{"name": name} | entry(name, server) for name, server in request.servers.items()]


def command(request: Request, name: str) -> list[str]:
    """A server's command, without the provider's key or the secrets of other servers."""
    server = request.servers[name]
    first, *args = server.command
    if (path := program.find(first, request.root, request.env)) is None:
        raise not_started(name, f'"{first}" is not a program that can be run')
    hidden = {*keys.private_keys(request), *_PROGRAMS_OWN} - {*server.secrets, *server.env}
    unset = (word for variable in sorted(hidden) for word in ("-u", variable))
    return ["/usr/bin/env", *unset, os.path.abspath(path), *args]


def not_started(name: str, why: str) -> AgentError:
    advice = f"Check [mcp.{name}] in the config, then run the graph again with --amend."
    return AgentError("start", f'the MCP server "{name}" did not start: {why}. {advice}')


def _bearer(server: McpServer, reference: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {reference % server.secrets[0]}"} if server.secrets else {}
