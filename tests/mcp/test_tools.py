"""Each tool, through the official client."""

import json
import sqlite3
from pathlib import Path

from support.scripted_agent import script

from piton.cli import VERBS
from piton.mcp.server import TOOLS

BRIEF = {
    "goal": "A menu",
    "scope": {"in": ["the menu"], "out": []},
    "acceptance_criteria": ["x"],
    "evidence_required": ["y"],
    "review_plan": ["z"],
} | {
    name: []
    for name in ("constraints", "assumptions", "risks", "open_questions", "blocking_questions")
}


def files(folder):
    """All but what SQLite itself keeps beside a journal that is being read."""
    found = (one for one in folder.rglob("*") if one.is_file())
    return {one: one.read_bytes() for one in found if not one.name.startswith("journal.db")}


def test_every_verb_is_a_tool_but_those_that_need_a_terminal_or_serve():
    verbs = {verb for group in VERBS.values() for verb in group.split()}
    lacking = verbs - {name.partition("_")[0] for name in TOOLS}
    assert lacking == {"demo", "completion", "ui", "serve", "mcp", "worker", "takeover"}


def test_a_whole_debate_with_a_prefilled_file_a_bad_decision_a_rewind_and_a_chain(project, talk):
    @talk
    async def _(call):
        async def resume(**arguments):
            return (await call("panel_resume", folder="d", **arguments))["order"]["node"]

        now = await call("panel_start", panel="debate", subject="Split it?", rounds=2, folder="d")
        assert now["order"]["node"] == "ground" and "Split it?" in now["order"]["text"]
        assert "call the tool panel_resume" in now["order"]["text"]
        project.write("d/activation-1.md", "Written ahead.")
        assert await resume(text="Facts.\n**Tensions:** outage, budget\n") == "activate-1"
        assert "prefilled" in await call.error("panel_resume", folder="d")
        project.write("d/activation-1.md", "Chosen after reading the order.")
        assert await resume() == "round-1"
        assert await resume(text="First record.") == "reflect-1"
        bad = '{"action": "maybe", "reason": "Unsure."}'
        assert "invalid decision" in await call.error("panel_resume", folder="d", text=bad)

        project.write("d/record-1.md", "Edited afterwards.")
        assert "accepted artifact changed" in await call.error("panel_resume", folder="d")
        await call("panel_rewind", folder="d", phase="round-1")
        (archived,) = project.path.glob(".piton/runs/*/archive/*/record-1.md")
        assert archived.read_text() == "Edited afterwards."
        assert "no accepted final" in await call.error("panel_chain", folder="d", panel="review")
        assert await resume() == "round-1"
        assert await resume(text="Second record.") == "reflect-1"
        assert await resume(text='{"action": "finish", "reason": "Settled."}') == "finalize"
        assert (await call("panel_resume", folder="d", text="Keep it whole."))[
            "state"
        ] == "COMPLETE"
        assert (await call("panel_status", folder="d"))["final"] == "Keep it whole."

        chained = await call("panel_chain", folder="d", panel="reframe", rounds=1, to="next")
        assert "next/prior-final.md" in chained["order"]["text"]
        assert project.lines("next/prior-final.md") == ["Keep it whole."]
        assert len((await call("runs", caller="test-client"))["items"]) == 2
        assert (await call("runs", caller="cli"))["items"] == []


def test_a_run_is_steered(project, talk):
    script(project, ask=["BLOCKED: Which colour?", "Blue."])
    nodes = {
        "a": {"run": "echo a >> trace.txt", "notify": True},
        "b": {"needs": ["a"], "run": "echo b >> trace.txt; echo broken >&2; test -e mended"},
        "ask": {"needs": ["b"], "agent": "Paint it"},
        "one": {"needs": ["ask"], "turn": "First"},
        "two": {"needs": ["ask"], "turn": "Second", "schema": {"type": "integer"}},
    }

    @talk
    async def _(call):
        now = await call.settled("run", graph={"nodes": nodes}, until="a")
        assert (now["reason"], now["notified"][0]["node"]) == ("paused", "a")
        now = await call.settled("step")
        assert now["state"] == "FAILED" and now["failed"][0]["node"] == "b"
        assert (await call("logs", node="b"))["streams"]["stderr"]["text"] == "broken\n"
        project.touch("mended")
        assert (await call("retry", dry_run=True))["state"] == "FAILED"
        assert (await call.settled("retry"))["pending"][0]["text"] == "Which colour?"
        now = await call.settled("send", node="ask", text="Blue")
        assert [one["node"] for one in now["pending"]] == ["one", "two"]
        assert "the turn stays open" in await call.error("submit", node="two", text='"text"')
        await call.settled("submit", node="two", text="2")
        await call("pause")
        Path((await call("next"))["items"][0]["file"]).write_text("Done.")
        assert (await call.settled("resume"))["state"] == "COMPLETE"
        edited = {"nodes": nodes | {"c": "echo c >> trace.txt"}}
        now = await call.settled("amend", graph=edited, expect_revision=1)
        assert (now["state"], now["effect"]["added"]) == ("COMPLETE", ["c"])
        assert (await call.settled("rewind", node="one"))["reason"] == "turn"
        assert (await call.settled("cancel"))["reason"] == "cancelled"
        assert project.lines() == ["a", "b", "b", "c"]

        db = sqlite3.connect(project.path / ".piton/runs" / now["run"] / "journal.db")
        with db:
            db.execute("DELETE FROM events WHERE seq = (SELECT max(seq) FROM events)")
        db.close()
        assert "damaged" in await call.error("audit")
        assert (await call("salvage", run=now["run"]))["run"] != now["run"]


def test_what_is_long_comes_whole_in_pages(project, talk):
    text = "줄\x01\n" * 15_000
    project.write("long.txt", text)
    nodes = {f"join-{n:04}": {"title": "제목 " * 20} for n in range(250)}
    nodes |= {"big": "cat long.txt", "mid": "head -c 30000 long.txt"}
    nodes |= {"ask": {"needs": ["big", "mid"], "approve": "Sure? " * 20_000}}

    @talk
    async def _(call):
        now = await call.settled("run", graph={"nodes": nodes})
        assert now["pending"][0]["shortened"] and "more characters]" in now["pending"][0]["text"]
        pages = await call.pages("status", limit=1000)
        assert len(pages) > 1
        assert [row["id"] for page in pages for row in page["nodes"]["items"]] == list(nodes)
        for node, whole in (("big", text), ("mid", text[:18_000])):
            pages = await call.pages("output", node=node)
            assert "".join(page["text"] for page in pages).strip() == whole.strip()
        tail = (await call("logs", node="big"))["streams"]["stdout"]
        assert (tail["end"], tail["size"]) == (75_000, 75_000) and text.endswith(tail["text"])
        path = (await call("node", node="big"))["launches"][0]["stdout"]["path"]
        assert text.startswith((await call("read_file", path=path))["text"])
        seen, after = [], 0
        while after is not None:
            page = await call("journal", after=after, limit=1000)
            seen, after = seen + [event["seq"] for event in page["items"]], page["next_after"]
        assert seen == list(range(1, now["cursor"] + 1))
        assert (await call("rewind", node="big", dry_run=True))["effect"]["rerun"]
        schema = json.loads("".join(page["text"] for page in await call.pages("schema")))
        assert "nodes" in json.dumps(schema)


def test_tools_marked_read_only_change_nothing(project, talk):
    project.graph("inputs: {w: {default: a}}\nnodes: {say: echo $INPUT_W, ask: {turn: Think}}")
    project.run("--run-id", "one", code=4)
    project.run("--run-id", "two", "-i", "w=b", code=4)

    @talk
    async def _(call):
        made = await call("skills_new", name="mine", description="Does a thing. Use it then.")
        await call("panel_start", panel="review", subject="It", folder="r")
        one, graph = {"run": "one"}, {"file": "graph.yaml"}
        expected = {
            "wait": (one, '"reason":"turn"'),
            "runs": ({"state": "BLOCKED", "limit": 1}, '"next_offset":1'),
            "status": (one, '{"id":"say","status":"passed","attempts":1,"output":"a"}'),
            "next": (one, "Think"),
            "node": (one | {"node": "say"}, "echo $INPUT_W"),
            "output": (one | {"node": "say"}, '"text":"a"'),
            "logs": (one | {"node": "ask", "stream": "prompt", "offset": 0}, "Think"),
            "read_file": (one | {"path": project_log(project)}, '"text":"a\\n"'),
            "report": (one, "BLOCKED"),
            "diff": ({"a": "one", "b": "two"}, '"inputs":{"w":["a","b"]}'),
            "journal": (one | {"node": "say"}, '"event":"started"'),
            "stats": ({}, '"passed_first_time":'),
            "audit": (one, '"ok":true'),
            "validate": (graph, '"nodes":2'),
            "show": (one | {"format": "mermaid"}, "flowchart"),
            "dry_run": (graph | {"stubs": {"say": {"exit_code": 1}}}, '"say":"failed"'),
            "schema": ({}, "json-schema.org"),
            "library_list": ({}, "maker-reviewer"),
            "library_show": ({"name": "maker-reviewer"}, "nodes:"),
            "panel_status": ({"folder": "r"}, '"state":"waiting"'),
            "panel_lenses": ({}, '"family"'),
            "skills_check": ({"folder": str(Path(made["path"]).parent)}, '"problems":[]'),
            "doctor": ({}, '"subject":"git"'),
            "config": ({}, '"layers"'),
        }
        tools = (await call.client.list_tools()).tools
        assert {tool.name for tool in tools if tool.annotations.read_only_hint} == expected.keys()
        before, head = files(project.path.parent), await call("audit", **one)
        for name, (arguments, part) in expected.items():
            assert part in json.dumps(await call(name, **arguments), separators=(",", ":")), name
        assert (files(project.path.parent), await call("audit", **one)) == (before, head)


def project_log(project):
    (log,) = project.json("logs", "one", "say")
    return log["stdout_file"].partition("/one/")[2]


def test_bad_calls_are_errors_that_name_the_cause(project, talk):
    @talk
    async def _(call):
        assert "there are no runs" in await call.error("status")
        assert 'Did you mean "status"' in await call.error("stattus")
        assert 'Did you mean "dry_run"' in await call.error("retry", dryrun=True)
        assert "$.jobs" in await call.error("run", file="x.yaml", jobs="many")
        assert "`node`" in await call.error("submit")
        assert "either `file`" in await call.error("run")
        assert "no such file" in await call.error("skills_check", folder="absent")
        assert "NUL" in await call.error("validate", file="a\0b")
        problems = await call.error("validate", graph="nodes: {a: {needs: [tset]}, b: {rn: x}}")
        assert '"rn"' in problems
        # Some clients send null for what the model left out.
        await call.settled("run", graph="nodes: {a: 'true', j: {}}", fresh=None, file=None)
        assert "no process" in await call.error("logs", node="j")
        assert "keeps no file" in await call.error("read_file", path="logs/../journal.db")


def test_a_brief_is_agreed_and_a_graph_is_drafted_by_the_caller(project, talk):
    @talk
    async def _(call):
        graph = {"brief": "wanted", "nodes": {"a": "touch done"}}
        waiting = await call.settled("run", graph=graph)
        assert "brief_give" in waiting["next"]
        asked = await call("brief", task="A menu")
        turn = {"run": asked["run"], "node": asked["pending"][0]["node"]}
        await call.settled("submit", **turn, text=json.dumps(BRIEF))
        agreed = (await call("brief", task="A menu"))["brief"]
        now = await call.settled("brief_give", run=waiting["run"], brief=agreed)
        assert (agreed["verdict"], now["state"]) == ("ready", "COMPLETE")
        assert (await call("auto", task="Watch the site"))["pending"][0]["node"] == "pick"


def test_a_project_is_set_up_and_tidied(project, talk):
    old = str(Path(__file__).parents[1] / "compat/graphagent/nodes.yaml")
    project.graph("nodes: {a: 'true'}")

    @talk
    async def _(call):
        assert ".piton/config.toml" in (await call("init"))["written"]
        assert (await call("library_save", file="graph.yaml", name="mine"))["scope"] == "project"
        now = await call.settled("run", file="mine")
        assert "nodes:" in (await call("convert", file=old))["text"]["text"]
        await call("convert", file=old, output="new.yaml")
        assert "exists" in await call.error("convert", file=old, output="new.yaml")
        exported = await call("export", format="hyper-mass", output="journal.jsonl")
        assert Path(exported["file"]).read_text()
        assert "graph.yaml" in await call.error("import", path="graph.yaml")
        (skill,) = (await call("skills_install", names=["piton"], agents=["claude"]))["skills"]
        assert Path(skill["path"], "SKILL.md").exists()
        assert len((await call("panel_room", tensions=["risk", "speed"], size=3))["room"]) == 3
        assert (await call("gc", runs=["last"]))["removed"][0]["run"] == now["run"]
