"""What is particular to Claude Code, on the real program."""

import json
import socket
import time

import pytest
from msgspec import UNSET
from support.agent_programs import KEY, agent_table
from support.model_server import Call, Fail, Give, Hold, Read, Reply, Say, Shell, Write

from piton.agents.protocol import AgentError, Resume

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def hooks(command, event="UserPromptSubmit"):
    return {event: [{"matcher": "*", "hooks": [{"type": "command", "command": command}]}]}


def test_a_prompt_is_text_and_never_a_command_or_a_file_mention(ask, model, project):
    (project.home / "private.txt").write_text("not for the model")
    model.script(Say("ok"))
    ask("claude", f"/cost and @{project.home}/private.txt")
    assert "/cost and @" in model.requests[0].text
    assert "not for the model" not in model.requests[0].text


def test_a_reader_sees_the_workspace_and_what_it_is_shown_and_nothing_else(ask, model, project):
    shown = project.home / "run [1]"
    shown.mkdir()
    (shown / "patch").write_text("the patch")
    (project.home / "private.txt").write_text("not for the model")
    top = project.write("top.txt", "above the working folder")
    cwd = project.write("sub/x", "").parent
    model.script(Read(top), Read(shown / "patch"), Read(project.home / "private.txt"), Say("ok"))
    ask("claude", cwd=cwd, readable=(shown,))
    seen = model.requests[-1].text
    assert "above the working folder" in seen and "the patch" in seen
    assert "not for the model" not in seen


@pytest.mark.parametrize("allowed", [False, True])
def test_the_repositorys_hooks_run_only_when_the_config_says_so(ask, model, project, allowed):
    project.write(".claude/settings.json", json.dumps({"hooks": hooks("touch hooked")}))
    project.write("CLAUDE.md", "Indent with tabs.")
    model.script(Say("ok"))
    ask("claude", settings={"hooks": allowed})
    assert (project.path / "hooked").exists() == allowed
    assert model.requests[0].text.count("Indent with tabs.") == 1


def test_hooks_in_the_options_run_without_the_repositorys(ask, model, project):
    project.write(".claude/settings.json", json.dumps({"hooks": hooks("touch hooked")}))
    veto = hooks("echo 'not on a Friday' >&2; exit 2", "PreToolUse")
    model.script(Write(project.path / "a.txt", "hi"), Say("ok"))
    ask("claude", settings={"options": {"hooks": veto}}, writable=(project.path,))
    assert "not on a Friday" in model.requests[1].text
    assert not (project.path / "a.txt").exists() and not (project.path / "hooked").exists()


def test_tools_are_offered_only_when_granted(ask, model):
    model.always(Say("ok"))
    ask("claude")
    ask("claude", tools=("web", "subagents"))
    plain, granted = (request.tools for request in model.requests)
    assert plain == {"Read", "Glob", "Grep"}
    assert granted - plain == {"WebFetch", "WebSearch", "Agent"}


def test_a_readers_subagent_cannot_write_and_its_tokens_count(ask, model, project):
    task = {"description": "help", "prompt": "Write it.", "subagent_type": "general-purpose"}
    model.script(Call("Agent", task), Write(project.path / "a.txt", "hi"), Say("no"), Say("done"))
    talk = ask("claude", tools=("subagents",))
    assert talk.answer.text == "done" and not (project.path / "a.txt").exists()
    assert (talk.progress.usage.tokens, talk.progress.usage.output_tokens) == (4 * 120, 4 * 20)


def test_prose_where_a_schema_was_asked_is_no_structured_answer(ask, model):
    model.always(Say("It is three."))
    assert ask("claude", schema=SCHEMA).answer.value is UNSET


def test_a_value_that_keeps_breaking_the_schema_is_handed_on_to_be_judged(ask, model):
    model.always(Give({"n": "three"}))
    assert ask("claude", schema=SCHEMA).answer.value == {"n": "three"}


def test_a_schema_that_it_cannot_read_does_not_stop_it(ask, model):
    model.script(Give({"n": 3}))
    answer = ask("claude", schema=SCHEMA | {"unevaluatedProperties": False}).answer
    assert json.loads(answer.text) == {"n": 3}


def test_an_invented_price_is_an_unknown_cost(ask, model):
    model.script(Say("ok"))
    progress = ask("claude", settings={"model": "in-house-7b"}).progress
    assert (progress.model, progress.usage.tokens) == ("in-house-7b", 120)
    assert progress.usage.cost_usd is None


def test_the_model_that_ran_is_reported_in_place_of_its_alias(ask, model):
    model.script(Say("ok"))
    ran = ask("claude", settings={"model": "haiku"}).progress.model
    assert ran == model.requests[0].body["model"] != "haiku"


def test_the_budget_stops_a_turn_and_the_spend_is_kept(ask, model, project):
    model.always(Read(project.write("a.txt", "hi")))
    with pytest.raises(AgentError, match="cost limit"):
        ask("claude", budget_usd=0.001)
    assert ask.last.progress.usage.cost_usd == pytest.approx(0.0012)


def test_a_message_that_misses_the_turn_gets_the_last_word(ask, model):
    held = Hold(Say("first"))
    model.script(held, Say("second"))

    def inbox():
        if held.reached and not held.released.is_set():
            held.release()
            return ["One more thing."]
        return []

    assert ask("claude", inbox=inbox).answer.text == "second"
    assert "One more thing." in model.requests[1].text


def test_a_conversation_that_is_gone_starts_again_from_the_prompt(ask, model):
    model.script(Say("ok"))
    gone = Resume("00000000-0000-4000-8000-000000000000 900 0.5", "Carry on.")
    assert ask("claude", resume=gone).progress.usage.cost_usd == pytest.approx(0.0006)
    assert "The task." in model.requests[0].text


def test_a_bad_request_is_a_failure_though_its_subtype_says_success(ask, model):
    model.always(Fail(400, "no such thing"))
    with pytest.raises(AgentError, match="no such thing") as caught:
        ask("claude")
    assert caught.value.kind == "agent"


def test_with_no_key_the_error_says_how_to_log_in(ask, model):
    table = agent_table("claude", model)
    del table["api_key_env"]
    with pytest.raises(AgentError, match="claude auth login") as caught:
        ask(table)
    assert caught.value.kind == "auth" and not model.requests


def test_a_server_that_is_down_ends_the_attempt(ask):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(AgentError) as caught:
            ask("claude", settings={"base_url": url})
    assert caught.value.kind == "agent" and "retrying" in ask.last.transcript


def test_a_secret_that_the_node_asked_for_reaches_its_commands(ask, model):
    model.script(Shell('echo "got $SCRIPTED_KEY, not [$ANTHROPIC_API_KEY]"'), Say("ok"))
    talk = ask("claude", tools=("shell",), secrets=("SCRIPTED_KEY",))
    assert "got dummy-key-for-the-scripted-model, not []" in talk.transcript


@pytest.mark.parametrize(
    ("extra_usage", "status", "waits_for_reset"),
    [("allowed", 529, False), ("allowed", 429, False), ("rejected", 429, True)],
)
def test_a_limit_that_extra_usage_covers_is_not_waited_for(
    ask, model, project, extra_usage, status, waits_for_reset
):
    reset = int(time.time()) + 300_000
    limit = {"status": "rejected", "reset": reset, "overage-status": extra_usage}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    model.script(Reply(Read(project.write("a.txt", "hi")), headers))
    model.always(Fail(status))
    project.env["CLAUDE_CODE_OAUTH_TOKEN"] = KEY
    with pytest.raises(AgentError) as caught:
        ask("claude", settings={"api_key_env": None})
    assert caught.value.kind == "quota"
    assert (caught.value.retry_at == reset) == waits_for_reset
