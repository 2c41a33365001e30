"""Skill DAG's 14 tools, with its names, arguments and results.

As there, a result is JSON in one text block, and a refusal is `{"ok": false}` and no tool error.
"""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

from piton.compat.skill_dag import panelists, running, sessions
from piton.compat.skill_dag.flow import DATABASE, Flow
from piton.errors import PitonError

Tool = Callable[..., Any]

OUTPUT_CHARS = 2000
_HINTS = {
    "would create a cycle": "skillflow_show lists the edges.",
    "no edge": "skillflow_show lists the edges.",
    "unknown node": "skillflow_show lists the nodes.",
    "unknown run": "skillflow_runs lists the runs.",
    "no runs yet": "skillflow_run starts one.",
    "cannot open database": "Check db: its folder must exist.",
    "recorded results": "Pass force=true to remove the node all the same.",
}


def server(runs_root: Path | None = None) -> MCPServer:
    """Paths are taken from the working folder. Each call has a thread, so none blocks another."""
    made = MCPServer("skillflow", log_level="WARNING")
    tool = functools.partial(_register, made)

    def flow(db: str) -> Flow:
        return Flow(db, runs_root=runs_root, channel="mcp", person=False)

    @tool(idempotent=True)
    def skillflow_init(db: str = DATABASE) -> Any:
        """Make the database if it is missing."""
        flow(db).init()
        return {"db": db}

    @tool()
    def skillflow_add_node(
        db: str = DATABASE,
        name: str = "",
        cmd: str = "",
        timeout_s: float | None = None,
        env: dict[str, Any] | None = None,
        cwd: str | None = None,
    ) -> Any:
        """Add a node that runs a shell command, with its timeout, variables and folder."""
        return {"id": flow(db).add_node(name, cmd, timeout_s, env, cwd), "name": name}

    @tool()
    def skillflow_add_edge(db: str = DATABASE, from_node: str = "", to_node: str = "") -> Any:
        """Have from_node run before to_node. An edge that would close a cycle is refused."""
        flow(db).add_edge(from_node, to_node)
        return {"from": from_node, "to": to_node}

    @tool(destructive=True)
    def skillflow_remove_node(db: str = DATABASE, name: str = "", force: bool = False) -> Any:
        """Remove a node and its edges. One that has results needs force, which erases them."""
        return {"name": name, **msgspec.to_builtins(flow(db).remove_node(name, force))}

    @tool()
    def skillflow_remove_edge(db: str = DATABASE, from_node: str = "", to_node: str = "") -> Any:
        """Remove the edge from from_node to to_node."""
        flow(db).remove_edge(from_node, to_node)
        return {"from": from_node, "to": to_node}

    @tool(reads=True)
    def skillflow_show(db: str = DATABASE) -> Any:
        """List the nodes and the edges."""
        return flow(db).show()

    @tool(destructive=True)
    def skillflow_run(
        db: str = DATABASE, jobs: int = 1, from_node: str | None = None, retry: bool = False
    ) -> Any:
        """Run the graph, `jobs` nodes at a time, and give the record; `run.status` is the outcome.

        from_node runs only that node and its descendants. retry runs what the latest run left
        undone.
        """
        return _shortened(running.run(flow(db), jobs, from_node, retry))

    @tool(reads=True)
    def skillflow_status(db: str = DATABASE, run: int | None = None) -> Any:
        """Give the record of a run, or of the latest: each node's status, exit code and output."""
        return _shortened(flow(db).status(run))

    @tool(reads=True)
    def skillflow_runs(db: str = DATABASE) -> Any:
        """List the runs, each with its counts of nodes."""
        return {"runs": flow(db).runs()}

    @tool(idempotent=True)
    def panel_seed(db: str = DATABASE) -> Any:
        """Put the roster of panelists into the database. Seating counts are kept."""
        return {"panelists": panelists.seed(db), "db": db}

    @tool(reads=True)
    def panel_select_room(
        db: str = DATABASE, tensions: str = "", size: int = 4, exclude_ids: list[str] | None = None
    ) -> Any:
        """Pick 3 to 5 seeded panelists, of different families, for comma-separated topics."""
        return panelists.select_room(db, tensions, size, exclude_ids or ())

    @tool()
    def panel_record_seating(db: str = DATABASE, ids: list[str] | None = None) -> Any:
        """Count a seating for these panelists, so that later rooms prefer others."""
        return {"recorded": panelists.record_seating(db, ids or ()), "db": db}

    @tool(reads=True)
    def skillflow_session_status(directory: str = "") -> Any:
        """Say where a panel's session stands: its phases, the one that waits, and any stop."""
        return sessions.session_status(Path(directory))

    @tool(reads=True)
    def skillflow_session_artifact(directory: str = "", name: str = "") -> Any:
        """Read a file of a panel's session by its bare name."""
        return {"name": name, "text": sessions.session_artifact(Path(directory), name)}

    return made


def _register(
    server: MCPServer, *, reads: bool = False, destructive: bool = False, idempotent: bool = False
) -> Callable[[Tool], Tool]:
    hints = ToolAnnotations(
        read_only_hint=reads,
        destructive_hint=destructive,
        idempotent_hint=reads or idempotent,
        open_world_hint=False,
    )

    def register(function: Tool) -> Tool:
        @functools.wraps(function)
        def answer(**arguments: Any) -> str:
            try:
                result = {"ok": True, **msgspec.to_builtins(function(**arguments))}
            except PitonError as error:
                result = {"ok": False, "error": str(error)}
                if cause := next((cause for cause in _HINTS if cause in str(error)), None):
                    result["hint"] = _HINTS[cause]
            return json.dumps(result, indent=2)

        server.add_tool(answer, annotations=hints, structured_output=False)
        return function

    return register


def _shortened(record: object) -> dict[str, Any]:
    plain: dict[str, Any] = msgspec.to_builtins(record)
    for node in plain["nodes"]:
        if len(node["output"]) > OUTPUT_CHARS:
            node |= {"output": node["output"][:OUTPUT_CHARS], "truncated": True}
    return plain
