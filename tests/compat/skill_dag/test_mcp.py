"""The 14 tools, through the official client."""

import json

import anyio
import pytest
from mcp import Client, StdioServerParameters
from skillflow import session
from skillflow.panel import seed, select_room
from support.project import PITON, hold

from piton.compat.skill_dag.mcp_server import server


@pytest.fixture
def talk(project, monkeypatch):
    """Hold a conversation with the server, given as a coroutine function of `call`."""
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("HOME", str(project.home))

    async def hold_it(conversation, target):
        async with Client(target or server()) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                assert not result.is_error and result.structured_content is None
                (block,) = result.content
                return json.loads(block.text)

            call.client = client
            await conversation(call)

    return lambda conversation, target=None: anyio.run(hold_it, conversation, target)


def test_the_tools_have_skill_dags_names_and_arguments(talk):
    async def conversation(call):
        tools = {tool.name: tool for tool in (await call.client.list_tools()).tools}
        assert {name: " ".join(t.input_schema["properties"]) for name, t in tools.items()} == {
            "skillflow_init": "db",
            "skillflow_add_node": "db name cmd timeout_s env cwd",
            "skillflow_add_edge": "db from_node to_node",
            "skillflow_remove_node": "db name force",
            "skillflow_remove_edge": "db from_node to_node",
            "skillflow_show": "db",
            "skillflow_run": "db jobs from_node retry",
            "skillflow_status": "db run",
            "skillflow_runs": "db",
            "panel_seed": "db",
            "panel_select_room": "db tensions size exclude_ids",
            "panel_record_seating": "db ids",
            "skillflow_session_status": "directory",
            "skillflow_session_artifact": "directory name",
        }
        assert not any(t.input_schema.get("required") or t.output_schema for t in tools.values())
        destructive = {name for name, tool in tools.items() if tool.annotations.destructive_hint}
        assert destructive == {"skillflow_run", "skillflow_remove_node"}
        assert (await call.client.call_tool("skillflow_run", {"jobs": "many"})).is_error

    talk(conversation)


def test_a_graph_is_built_run_and_taken_apart(talk):
    async def conversation(call):
        assert await call("skillflow_init") == {"ok": True, "db": "skillflow.db"}
        added = await call(
            "skillflow_add_node", name="a", cmd="yes $X | head -c 3000", env={"X": "x"}
        )
        assert added == {"ok": True, "id": 1, "name": "a"}
        await call("skillflow_add_node", name="b", cmd="exit 4", timeout_s=60)
        edge = {"ok": True, "from": "a", "to": "b"}
        assert await call("skillflow_add_edge", from_node="a", to_node="b") == edge
        cycle = await call("skillflow_add_edge", from_node="b", to_node="a")
        assert not cycle["ok"] and "cycle" in cycle["error"] and "skillflow_show" in cycle["hint"]
        assert (await call("skillflow_show"))["edges"] == [{"from_name": "a", "to_name": "b"}]

        ran = await call("skillflow_run")
        first, second = ran["nodes"]
        assert (ran["ok"], ran["run"]["status"], second["exit_code"]) == (True, "failed", 4)
        assert (first["output"], first["truncated"]) == ("x\n" * 1000, True)
        assert await call("skillflow_status") == ran
        assert (await call("skillflow_runs"))["runs"][0]["failed"] == 1

        assert await call("skillflow_remove_edge", from_node="a", to_node="b") == edge
        assert "force" in (await call("skillflow_remove_node", name="b"))["hint"]
        removed = await call("skillflow_remove_node", name="b", force=True)
        assert removed == {"ok": True, "name": "b", "nodes": 1, "edges": 0, "results": 1}
        await call("skillflow_add_node", name="nul", cmd="echo \0")
        assert "NUL" in (await call("skillflow_run"))["error"]

    talk(conversation)


def test_a_run_neither_blocks_the_server_nor_reads_its_input(talk, project, skillflow):
    skillflow.define({"a": f"cat; touch begun; {hold('go')}"})

    async def conversation(call):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(call, "skillflow_run")
            while not (project.path / "begun").exists():
                await anyio.sleep(0.01)
            assert (await call("skillflow_status"))["run"]["status"] == "running"
            project.touch("go")
        assert (await call("skillflow_status"))["run"]["status"] == "ok"

    arguments = {"args": ["mcp", "--skillflow"], "env": project.env, "cwd": project.path}
    talk(conversation, StdioServerParameters(command=PITON, **arguments))


def test_rooms_are_seated_as_skill_dag_seats_them(talk):
    async def conversation(call):
        assert "panel_seed" in (await call("panel_select_room"))["error"]
        assert (await call("panel_seed", db="own.db"))["panelists"] >= 40
        seed.seed("theirs.db", f"{seed.HERE}/panelists.json")
        for db in ("own.db", "theirs.db"):
            for tensions in (["risk", "measurement"], ["user trust"], [], []):
                seated = await call(
                    "panel_select_room", db=db, tensions=", ".join(tensions), size=5
                )
                expected = select_room.select(select_room.load_panelists(db), tensions, 5)
                ids = [one["id"] for one in expected]
                assert [(one["id"], one["score"], one["seated"]) for one in seated["room"]] == [
                    (one["id"], select_room.score(tensions, one), one["seated"]) for one in expected
                ]
                assert (await call("panel_record_seating", db=db, ids=ids))["recorded"] == 5
            others = await call("panel_select_room", db=db, exclude_ids=ids)
            assert len(others["room"]) == 4 and not {one["id"] for one in others["room"]} & {*ids}
        assert not (await call("panel_select_room", db="own.db", size=6))["ok"]

    talk(conversation)


def test_a_session_of_skill_dag_is_read_as_it_reads_it(talk, project):
    names = ("ground", "reflect-1", "round-2", "finalize")
    stages = [{"name": n, "artifact": f"{n}.md", "prompt": "Write.", "round": 1} for n in names]
    project.write("s/checkpoints.json", json.dumps({"skill": "debate", "stages": stages}))
    receipts = {
        "accepted": {"ground": "1", "reflect-1": "2"},
        "waiting": {"name": "finalize", "prefilled": None},
        "stop": {"action": "finish", "reason": "agreed", "index": 1},
    }
    project.write("s/.checkpoints.json", json.dumps(receipts))
    project.write("s/notes/ground.md", "the ground")
    (project.path / "s/link.md").symlink_to(project.write("private.md", "private"))

    async def conversation(call):
        status = await call("skillflow_session_status", directory="s")
        assert status == {"ok": True, **session.status_summary("s")}
        read = await call("skillflow_session_artifact", directory="s", name="ground.md")
        assert read == {"ok": True, "name": "ground.md", "text": "the ground"}
        for name in ("../private.md", "link.md", ".checkpoints.json", "absent.md"):
            assert not (await call("skillflow_session_artifact", directory="s", name=name))["ok"]
        assert not (await call("skillflow_session_status", directory="."))["ok"]

    talk(conversation)


def test_a_session_of_piton_panel_is_told_in_the_same_terms(talk, project):
    project.piton("panel", "review", "The cache", "s", code=1)

    async def conversation(call):
        status = await call("skillflow_session_status", directory="s")
        assert (status["skill"], status["accepted"], status["stop"]) == ("review", 0, None)
        assert status["gates"][0] == {"name": "ground", "artifact": "ground.md", "state": "waiting"}
        assert "The cache" in status["waiting"]["prompt"]

    talk(conversation)
