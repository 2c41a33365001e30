"""`piton mcp`."""

import os
from pathlib import Path

import click

from piton import other_systems
from piton.cli.common import Session, options, verb
from piton.errors import missing_extra

_OTHER_SERVERS = {system.verb: system for system in other_systems.with_module("mcp_server")}


@verb()
@click.option(
    "--workspace",
    type=click.Path(path_type=Path, exists=True, file_okay=False),
    default=".",
    metavar="DIR",
    help="The project's folder (default: the current one).",
)
@click.option(
    "--may-approve",
    is_flag=True,
    help="Let the client do what only a person may: approve, resolve, allow, raise limits, trust.",
)
@click.option(
    "--tools",
    type=click.Choice(["all", "core"]),
    default="all",
    help="With core, offer only the tools that run a graph, to save the agent's context.",
)
@options(
    *(
        click.option(f"--{verb}", is_flag=True, help=f"Serve {system.title}'s tools instead.")
        for verb, system in _OTHER_SERVERS.items()
    )
)
def mcp(session: Session, workspace: Path, may_approve: bool, tools: str, **instead: bool) -> None:
    """Serve these commands to an agent as MCP tools, over stdio."""
    other = next((_OTHER_SERVERS[verb] for verb, chosen in instead.items() if chosen), None)
    if may_approve and other:
        raise click.UsageError(f"{other.title}'s tools have no approvals. Leave out --may-approve.")
    if tools == "core" and other:
        raise click.UsageError(f"{other.title}'s tools have no core set. Leave out --tools.")
    runs_root = session.runs_root and session.runs_root.resolve()
    try:
        if other:
            server = other_systems.load(other.name, "mcp_server").server
        else:
            from piton.mcp.server import serve
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] in ("mcp", "anyio"):
            raise missing_extra("mcp") from None
        raise
    os.chdir(workspace)
    if other:
        server(runs_root).run()
    else:
        serve(runs_root, may_approve=may_approve, core=tools == "core")
