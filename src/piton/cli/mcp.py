"""`piton mcp`."""

import os
from pathlib import Path

import click

from piton.cli.common import Session, verb
from piton.errors import missing_extra


@verb()
@click.option(
    "--workspace",
    type=click.Path(path_type=Path, exists=True, file_okay=False),
    default=".",
    metavar="DIR",
    help="The project, for a client that starts its servers somewhere else.",
)
@click.option(
    "--may-approve",
    is_flag=True,
    help="Let the client do what only a person may: approve, resolve, allow, raise limits, trust.",
)
@click.option("--skillflow", is_flag=True, help="Serve Skill DAG's tools instead.")
def mcp(session: Session, workspace: Path, may_approve: bool, skillflow: bool) -> None:
    """Serve Piton's verbs to an agent, over MCP on standard input and output."""
    if may_approve and skillflow:
        raise click.UsageError("Skill DAG's tools have no approvals. Leave out --may-approve.")
    runs_root = session.runs_root and session.runs_root.resolve()
    try:
        if skillflow:
            from piton.compat.skill_dag.mcp_server import server
        else:
            from piton.mcp.server import serve
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] in ("mcp", "anyio"):
            raise missing_extra("mcp") from None
        raise
    os.chdir(workspace)
    if skillflow:
        server(runs_root).run()
    else:
        serve(runs_root, may_approve=may_approve)
