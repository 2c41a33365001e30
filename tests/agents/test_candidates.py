"""`best_of`, escalation and `join: some` in one run of Claude Code, Codex and OpenCode."""

import pytest
import tomlkit
from support.agent_programs import KEY, PROGRAMS, agent_table
from support.model_server import Give, Say, Shell

WORK = 'cat mine > "by-$PITON_CANDIDATE"; seq "$PITON_CANDIDATE" >> "by-$PITON_CANDIDATE"'


@pytest.mark.timeout(400)
def test_each_program_is_a_candidate_and_a_stronger_one_follows_a_weaker(project, model):
    project.git("init", "-q")
    project.write("mine", "uncommitted\n")
    agents = {name: agent_table(name, model) for name in PROGRAMS}
    project.write(".piton/config.toml", tomlkit.dumps({"agent": "codex", "agents": agents}))
    project.env["SCRIPTED_KEY"] = KEY
    project.graph("""
        nodes:
          tune:
            agent: Tune the parser.
            writes: [by-*]
            check: grep -q uncommitted "by-$PITON_CANDIDATE"
            best_of: [{use: claude}, {use: codex}, {use: opencode}]
            pick: {gate: "Which is longest?"}
          broken: exit 1
          count:
            needs: [tune, broken]
            join: some
            agent: Count your attempts.
            writes: [count]
            check: grep -q 2 count
            use: [codex, claude]
            attempts: 2
    """)

    def answer(seen):
        if "Which is longest?" in seen.text:
            return Give({"route": "3"})
        if "command-has-run" in seen.text:
            return Say("Done.")
        work = "echo $PITON_ATTEMPT > count" if "Count your attempts." in seen.text else WORK
        return Shell(f"{work}; echo command-has''-run")

    model.always(answer)

    project.run()

    nodes, (contest,) = project.status()["nodes"], project.json("report")["best_of"]
    passed = [one["agent"] for one in contest["candidates"] if one["status"] == "passed"]
    assert passed == list(PROGRAMS) and contest["winner"] == "tune[3]"
    assert [path.name for path in project.path.glob("by-*")] == ["by-3"]
    assert project.lines("by-3") == ["uncommitted", "1", "2", "3"]
    assert (nodes["count"]["attempts"], nodes["count"]["model"]) == (2, agents["claude"]["model"])
    assert "grep -q 2 count" in model.requests[-1].text
