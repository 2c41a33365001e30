"""MCP servers, skills, `continues`, `fallback`, `idle` and plans, with the real programs."""

import re
import sys
from pathlib import Path

import pytest
import tomlkit
from support import notes_server
from support.agent_programs import KEY, PROGRAMS, agent_table
from support.model_server import Call, Read, Say, Shell

import piton
from piton.errors import PitonError
from piton.kernel.events import Finished

TOKENS = {"NOTES_TOKEN": "hush-notes-1234", "WIKI_TOKEN": "hush-wiki-5678"}
NOTES = {
    "command": [sys.executable, notes_server.__file__],
    "env": {"SHELF": "top"},
    "secrets": ["NOTES_TOKEN"],
}
OUT_OF_QUOTA = """echo '{"retry_at": 4e9}' > $PITON_AGENT_REPORT; exit 75"""
SPENT = {"backend": "command", "command": ["sh", "-c", OUT_OF_QUOTA], "fallback": "real"}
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
    project.write("kit/tidy/more.md", "Pair the socks.")
    configure(
        project,
        agent="real",
        agents={
            "real": agent_table(program, model),
            "planner": {"skills": ["kit"]},
            "spent": SPENT,
        },
        mcp={"notes": NOTES, "wiki": wiki},
    )
    project.graph("""
        isolation: node
        nodes:
          plan: {agent: Plan the laundry., use: planner, tools: [notes, wiki, shell]}
          work: {needs: [plan], graph: {from: plan}, writes: [done.txt]}
          note: {needs: [work], agent: Sum up., continues: plan, use: spent, writes: [note.txt]}
    """)
    project.git("init", "-q")
    project.git("add", "-A")
    project.git("commit", "-qm", "Start")
    use_skill = {
        "claude": Call("Skill", {"skill": "piton:tidy"}),
        "codex": Read(skill),
        "opencode": Call("skill", {"name": "tidy"}),
    }[program]

    def read_its_other_file(seen):
        folder = re.search(r"Base directory for this skill: (/\S+)", seen.text)
        return Read(Path(folder[1] if folder else skill.parent, "more.md"))

    model.script(
        *(look(program, "notes"), look(program, "wiki"), use_skill, read_its_other_file),
        Shell("echo x${NOTES_TOKEN}x"),
        Say("```yaml\nnodes: {a: {run: echo a > done.txt, writes: [done.txt]}}\n```"),
        *(Shell("echo hi > note.txt"), Say("Written.")),
    )

    assert "piton trust" in project.run(code=None).text and not model.requests
    project.piton("trust")
    assert "with the fallback real" in project.run("--allow", "work").text

    first, planned, forked = (model.requests[n] for n in (0, 5, 6))
    assert "How we tidy." in first.text and "Fold the towels." in planned.text
    assert "Pair the socks." in planned.text
    assert "I have [top hush-notes-1234]" in planned.text
    assert "I was sent Bearer hush-wiki-5678" in planned.text
    assert "xx" in planned.text and "xhush" not in planned.text
    assert "Fold the towels." in forked.text and "Sum up." in forked.text
    assert not [name for name in forked.tools if "notes" in name]
    assert (project.lines("done.txt"), project.lines("note.txt")) == (["a"], ["hi"])
    assert project.status()["nodes"]["note"]["tokens"] == 240
    events = [entry.event for entry in piton.Project(project.path).find().events(node="note")]
    usages = [one.result.usage for one in events if isinstance(one, Finished)]
    assert sum(one.output_tokens or 0 for one in usages if one) == 40
    report = project.piton("report").stdout
    assert "out of quota" in report and "could not continue" not in report
    files = [path for path in (project.path / ".piton").rglob("*") if path.is_file()]
    assert not [path for path in files if b"hush-" in path.read_bytes()]


def test_an_agent_that_cannot_fork_is_told_the_winners_prompt_and_answer(project):
    say = 'cat; echo "I am $PITON_NODE"; test "$PITON_CANDIDATE" != 1'
    configure(project, agent="echo", agents={"echo": ECHO | {"command": ["sh", "-c", say]}})
    project.graph("""
        nodes:
          first: {agent: "Think. NO CHANGE: none", best_of: 2, writes: [a]}
          between: {needs: [first], run: "true"}
          second: {needs: [between], agent: Go on., continues: first}
    """)
    project.git("init", "-q")
    project.git("commit", "-qm", "Start", "--allow-empty")

    project.run()

    asked = project.status()["nodes"]["second"]["output"]
    assert asked.index("Think.") < asked.index("I am first[2]") < asked.index("Go on.")
    assert "`second` could not continue" in project.piton("report").stdout


def test_idle_ends_a_silent_attempt_and_spares_one_that_talks(project):
    configure(project, agent="mute", agents={"mute": ECHO | {"command": ["sleep", "600"]}})
    project.graph("""
        nodes:
          mute: {agent: Hello., idle: 1s}
          talks: {run: "for n in 1 2 3 4 5 6 7 8; do echo $n; sleep 0.5; done", idle: 3s}
          endless: {run: "while echo; do sleep 0.1; done", idle: 3s, timeout: 1s}
    """)

    said = project.run(code=1).text

    assert "mute — showed no activity for 1s" in said and "endless — timed out after 1s" in said
    assert "[ok] talks" in said


def test_any_acp_agent_is_given_its_servers_in_the_protocol(project):
    command = [sys.executable, str(Path(__file__).with_name("acp_agent.py"))]
    agents = {"other": {"backend": "acp", "command": command, "tools": ["notes"]}}
    configure(project, agent="other", agents=agents, mcp={"notes": NOTES})
    project.graph("nodes: {work: {agent: servers}}")
    project.piton("trust")

    project.run()

    told = project.status()["nodes"]["work"]["output"]
    assert "notes_server.py" in told and "NOTES_TOKEN" in told and "hush" not in told


@pytest.mark.parametrize(
    ("config", "node", "refusal"),
    [
        ({"mcp": {"notes": NOTES}}, "tools: [notes]", "backend command, cannot take any"),
        ({"mcp": {"notes": NOTES}}, "tools: [ntoes]", 'Did you mean "notes"'),
        ({"agents": {"r": {"skills": ["kit"]}}}, "use: r", "is given skills (kit)"),
        ({"agents": {"claude": {"skills": ["kit"]}}}, "use: claude", "no SKILL.md"),
        ({"agents": {"claude": {"skills": ["."], "fallback": "x"}}}, "", "no such agent"),
        ({"agents": {"claude": {"fallback": "claude"}}}, "", "shares this agent's quota"),
        ({"mcp": {"shell": NOTES}}, "", "needs another name"),
        ({"mcp": {"a": {}}}, "", "either a command"),
        ({"mcp": {"a": NOTES | {"env": {"A_TOKEN": "hush"}}}}, "", "looks like a secret"),
        ({"mcp": {"a": {"command": ["a", "--token", "hush"]}}}, "", "seems to hold a secret"),
        ({"mcp": {"a": {"url": "http://localhost/?api_key=hush"}}}, "", "seems to hold a secret"),
        ({}, "continues: c", "which has no conversation"),
        ({}, "continues: a}, g: {gate: y, needs: [a], continues: a", "a gate must judge"),
    ],
)
def test_what_cannot_work_is_refused_before_the_run(project, monkeypatch, config, node, refusal):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(project.home))
    agents = {"echo": ECHO} | config.get("agents", {})
    configure(project, agent="echo", **config | {"agents": agents})
    project.graph(f"nodes: {{c: 'true', a: {{agent: x}}, b: {{agent: x, needs: [a, c], {node}}}}}")

    with pytest.raises(PitonError) as error:
        piton.Project(project.path).start("graph.yaml")

    assert refusal in str(error.value) and "hush" not in str(error.value)
