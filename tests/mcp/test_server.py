"""The real program on standard input and output: its clients, its runs and its authority."""

import json
import subprocess

import anyio
from support.agent_programs import KEY, program_path
from support.model_server import Call, Say
from support.project import PITON, hold, until

CORE = ["mcp", "--tools", "core"]
RISKY = {"name": "risky", "nodes": {"ship": {"run": "touch shipped", "access": "external"}}}


def test_claude_code_starts_and_finishes_a_run(project, model):
    graph = {
        "nodes": {
            "word": {"agent": "Name a colour."},
            "keep": {
                "needs": ["word"],
                "run": 'echo "$WORD" > trace.txt',
                "env": {"WORD": "${{ nodes.word.output }}"},
            },
        }
    }
    model.script(
        Call("mcp__piton__run", {"graph": graph, "agent": "host", "wait": 120}),
        Call("mcp__piton__submit", {"node": "word", "text": "teal", "wait": 120}),
        Say("The run is complete."),
    )
    project.write(
        ".mcp.json", json.dumps({"mcpServers": {"piton": {"command": PITON, "args": CORE}}})
    )
    env = project.env | {
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "ENABLE_TOOL_SEARCH": "false",
        "HTTPS_PROXY": model.url,
        "NO_PROXY": "127.0.0.1,localhost",
    }
    flags = ["--mcp-config=.mcp.json", "--allowedTools=mcp__piton", "--model=claude-sonnet-4-5"]
    said = subprocess.check_output(
        [program_path("claude"), "-p", "Run it with Piton.", *flags],
        cwd=project.path,
        env=env,
        stdin=subprocess.DEVNULL,
        text=True,
    )
    assert "The run is complete." in said
    first, second, third = model.requests
    ours = [name.removeprefix("mcp__piton__") for name in first.tools if "piton" in name]
    assert len(ours) == 14 and not {"approve", "gc"} & set(ours)
    assert "call the tool submit" in second.text and "piton submit" not in second.text
    assert "Do each work order" in second.text and '"state":"COMPLETE"' in third.text
    assert project.lines() == ["teal"]
    assert [run["state"] for run in project.json("runs", "--caller", "claude-code")] == ["COMPLETE"]


def test_a_long_run_holds_nothing_up_and_outlives_the_server(project, talk):
    project.graph(f"nodes:\n  slow: cat; echo begun; {hold('go')}")

    async def conversation(call):
        begun = await call("run", file="graph.yaml", wait=0)
        assert begun["state"] == "RUNNING" and "wait" in begun["next"]
        async with anyio.create_task_group() as waiters:
            # More of them than a default pool has threads.
            for _ in range(45):
                waiters.start_soon(call.client.call_tool, "wait", {"timeout": 600})
            while not (await call("status", only=["running"]))["nodes"]["total"]:
                pass
            while not (streams := (await call("logs", node="slow"))["streams"]):
                pass
            assert streams["stdout"]["text"] == "begun\n"
            assert "another runner owns" in await call.error("run", file="graph.yaml")
            assert (await call.settled("run", graph="nodes: {a: 'true'}"))["state"] == "COMPLETE"
            waiters.cancel_scope.cancel()
        assert "only a person" in await call.error("approve", node="slow", digest="any")

    talk(conversation, words=[])
    assert project.status("graph.yaml")["state"] == "RUNNING"
    project.touch("go")
    until(lambda: project.status("graph.yaml")["state"] == "COMPLETE")


def test_by_default_no_authority_can_be_granted(project, talk):
    @talk
    async def _(call):
        tools = {tool.name for tool in (await call.client.list_tools()).tools}
        for name in ("approve", "revise", "resolve", "limit", "trust", "config_set"):
            assert name not in tools and "--may-approve" in await call.error(name)
        assert "library_sync" not in tools and "--may-approve" in await call.error("library_sync")
        assert "only a person" in await call.error("run", graph=RISKY, allow=["ship"])
        assert (await call("runs"))["items"] == []
        capped = RISKY | {"limits": {"cost_usd": 1}}
        now = await call.settled("run", graph=capped)
        assert f"piton approve {now['run']} ship --resume" in now["next"]
        assert now["pending"][0]["actions"][0]["text"] == "touch shipped"
        assert "only a person" in await call.error("resume", allow=["external"])
        assert "only a person" in await call.error("retry", allow=["ship"])
        raised = capped | {"limits": {"cost_usd": 9}}
        assert "only a person" in await call.error("amend", graph=raised)
        unmarked = capped | {"nodes": {"ship": "touch shipped"}}
        assert (await call.settled("amend", graph=unmarked))["state"] == "NEEDS_APPROVAL"
        assert (await call.settled("deny", node="ship"))["reason"] == "denied"

        waits = {"name": "waits", "nodes": {"where": {"ask": "Where?"}, "ci": {"wait": "signal"}}}
        now = await call.settled("run", graph=waits)
        assert f"theirs to answer: `piton send {now['run']} where" in now["next"]
        assert "only a person" in await call.error("send", node="where", text="eu")
        assert (await call.settled("send", node="ci", text="green"))["counts"]["passed"] == 1

    assert not (project.path / "shipped").exists()


def test_one_flag_lets_the_client_answer_for_the_user(project, talk):
    async def conversation(call):
        (request,) = (await call.settled("run", graph=RISKY))["pending"]
        assert "has changed" in await call.error("approve", node="ship", digest="older")
        await call.settled("limit", limits={"cost_usd": 5})
        now = await call.settled("approve", node="ship", digest=request["digest"])
        assert now["state"] == "COMPLETE"
        assert (
            "nothing is in doubt" in (await call.error("resolve", node="ship", done=True)).lower()
        )
        assert (await call("config_set", values={"tiers.high.model": "big"}))["written"]
        assert (await call("trust"))["trusted"] == [".piton/config.toml"]
        assert "missing" in await call.error("library_sync", url=str(project.home / "missing"))

    talk(conversation, words=["--may-approve"])
    assert (project.path / "shipped").exists()
    (answer,) = [one for one in project.json("journal", "last") if one["event"] == "answered"]
    assert answer["by"] == {"name": "test-client", "channel": "mcp"}
