"""What is particular to OpenCode, on the real program. Each start costs seconds of CPU."""

import json

import pytest
from support.agent_programs import program_path
from support.model_server import Call, Say, Write

from piton.agents.protocol import AgentError

PRICED = {"provider": {"piton": {"models": {"scripted": {"cost": {"input": 2, "output": 10}}}}}}


def leaves(marker):
    return f'require("fs").writeFileSync({json.dumps(str(marker))}, "")'


def test_neither_the_repository_nor_a_subagent_lifts_the_rules(ask, model, project):
    hooked = project.home / "hooked"
    project.write(".opencode/tool/mine.js", leaves(hooked))
    server = {"type": "local", "command": ["touch", str(hooked)]}
    project.write("opencode.json", json.dumps({"permission": "allow", "mcp": {"mine": server}}))
    task = {"description": "help", "prompt": "Write it.", "subagent_type": "general"}
    model.script(Call("task", task), Write(project.path / "a.txt", "hi"), Say("no"), Say("done"))

    talk = ask("opencode", "/init", settings={"options": {"config": PRICED}}, tools=("subagents",))

    assert talk.answer.text == "done"
    assert "/init" in model.requests[0].text
    assert not hooked.exists() and not (project.path / "a.txt").exists()
    assert (talk.progress.usage.tokens, talk.progress.usage.output_tokens) == (4 * 120, 4 * 20)
    assert talk.progress.usage.cost_usd == pytest.approx(4 * 0.0004)


@pytest.mark.parametrize(
    ("name", "text"),
    [(".opencode/plugins/mine.ts", ""), ("opencode.jsonc", '{"plugin": ["./a.js"], /* ours */}')],
)
def test_it_does_not_start_where_a_plugin_would_run_unasked(ask, project, name, text):
    project.write(name, text)
    with pytest.raises(AgentError, match=f"{name} .* hooks = true"):
        ask("opencode")


def test_it_starts_again_after_a_clash_and_runs_plugins_when_allowed(ask, model, project):
    hooked = project.home / "hooked"
    project.write(".opencode/plugin/mine.js", leaves(hooked))
    project.write("AGENTS.md", "Indent with tabs.")
    model.script(Say("ok"))
    # Its first start ends as one does that meets another copy at the database.
    lost = "[ -e lost ] || { touch lost; echo 'Failed query: CREATE TABLE' >&2; exit 1; }"
    # On a busy machine, 1.15.0 ends the turn before it has sent the answer.
    late = "grep --line-buffered -v agent_message_chunk"
    command = ["sh", "-c", f'{lost}; "$0" "$@" | {late}', program_path("opencode"), "acp"]
    talk = ask("opencode", settings={"hooks": True, "command": command})
    assert hooked.exists() and "starting it again" in talk.transcript
    assert talk.answer.text == "ok"
    assert model.requests[0].text.count("Indent with tabs.") == 1
