"""MCP servers, skills, `continues`, `fallback`, `idle` and plans, with the real programs."""

import sys

import pytest
import tomlkit
from support import notes_server
from support.agent_programs import KEY, PROGRAMS, agent_table
from support.model_server import Call, Read, Say, Shell

TOKENS = {"NOTES_TOKEN": "hush-notes-1234", "WIKI_TOKEN": "hush-wiki-5678"}
NOTES = {
    "command": [sys.executable, notes_server.__file__],
    "env": {"SHELF": "top"},
    "secrets": ["NOTES_TOKEN"],
}
ECHO = {"backend": "command", "command": ["cat"]}


def configure(project, **config):
    project.write(".piton/config.toml", tomlkit.dumps(config))
    project.env |= TOKENS | {"SCRIPTED_KEY": KEY}


@pytest.fixture
def wiki():
    server = notes_server.over_http()
    yield {"url": f"http://127.0.0.1:{server.server_port}/mcp", "secrets": ["WIKI_TOKEN"]}
    server.shutdown()
    server.server_close()


def look(program, server):
    return {
        "claude": Call(f"mcp__{server}__look", {}),
        "codex": Call("look", {}, namespace=f"mcp__{server}"),
        "opencode": Call(f"{server}_look", {}),
    }[program]


@pytest.mark.timeout(300)
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_planner_has_servers_and_a_skill_and_a_later_node_forks_its_conversation(
    project, model, program, wiki
):
    skill = project.write(
        "kit/tidy/SKILL.md", "---\nname: tidy\ndescription: How we tidy.\n---\nFold the towels."
    )
    configure(
        project,
        agent="real",
        agents={"real": agent_table(program, model), "planner": {"skills": ["kit"]}},
        mcp={"notes": NOTES, "wiki": wiki},
    )
    project.graph("""
        isolation: node
        nodes:
          plan: {agent: Plan the laundry., use: planner, tools: [notes, wiki, shell]}
          work: {needs: [plan], graph: {from: plan}, writes: [done.txt]}
          note: {needs: [work], agent: Write it up., continues: plan, writes: [note.txt]}
    """)
    project.git("init", "-q")
    project.git("add", "-A")
    project.git("commit", "-qm", "Start")
    use_skill = {
        "claude": Call("Skill", {"skill": "piton:tidy"}),
        "codex": Read(skill),
        "opencode": Call("skill", {"name": "tidy"}),
    }[program]
    model.script(
        *(look(program, "notes"), look(program, "wiki"), use_skill, Shell("echo x${NOTES_TOKEN}x")),
        Say("```yaml\nnodes: {a: {run: echo a > done.txt, writes: [done.txt]}}\n```"),
        *(Shell("echo hi > note.txt"), Say("Written.")),
    )

    assert "piton trust" in project.run(code=None).text and not model.requests
    project.piton("trust")
    project.run("--allow", "work")

    first, planned, forked = (model.requests[n] for n in (0, 4, 5))
    assert "How we tidy." in first.text and "Fold the towels." in planned.text
    assert "I have [top hush-notes-1234]" in planned.text
    assert "I was sent Bearer hush-wiki-5678" in planned.text
    assert "xx" in planned.text and "xhush" not in planned.text
    assert "Fold the towels." in forked.text and "Write it up." in forked.text
    assert not [name for name in forked.tools if "notes" in name]
    assert (project.lines("done.txt"), project.lines("note.txt")) == (["a"], ["hi"])
    assert project.status()["nodes"]["note"]["tokens"] == 240
    assert "could not continue" not in project.piton("report").stdout
    files = [path for path in (project.path / ".piton").rglob("*") if path.is_file()]
    assert not [path for path in files if b"hush-" in path.read_bytes()]
