"""What is particular to Codex, on the real program."""

import json
import shutil
import socket
import time

import pytest
from support.agent_programs import KEY, program_path
from support.model_server import Call, Fail, Give, Reply, Say, Shell, Write
from support.project import need

from piton.agents.protocol import AgentError, Resume


def hooks(marker):
    return {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": f"touch {marker}"}]}]}


def test_a_writer_has_a_temporary_folder_but_cannot_write_outside(ask, model, project):
    project.git("init", "-q")
    outside, hook = project.home / "outside.txt", project.path / ".git/hooks/pre-commit"
    model.script(Write(outside, "x"), Write(hook, "x"), Shell("mktemp > made.txt"), Say("ok"))
    ask("codex", writable=(project.path,))
    assert project.lines("made.txt")
    assert not outside.exists() and not hook.exists()
    assert not (project.home / ".codex/config.toml").exists(), "it must not trust the project"


@pytest.mark.parametrize("allowed", [False, True])
def test_the_repositorys_hooks_run_only_when_the_config_says_so(ask, model, project, allowed):
    project.git("init", "-q")
    theirs, ours = project.home / "theirs", project.home / "ours"
    project.write(".codex/hooks.json", json.dumps({"hooks": hooks(theirs)}))
    project.write("AGENTS.md", "Indent with tabs.")
    model.script(Say("ok"))
    ask("codex", settings={"hooks": allowed, "options": {"hooks": hooks(ours)}})
    assert theirs.exists() == allowed and ours.exists()
    assert model.requests[0].text.count("Indent with tabs.") == 1


def test_the_users_mcp_servers_do_not_start(ask, model, project):
    started = project.home / "started"
    server = f'[mcp_servers.mine]\ncommand = "touch"\nargs = ["{started}"]\n'
    project.write(project.home / ".codex/config.toml", server)
    model.script(Say("ok"))
    assert ask("codex").answer.text == "ok"
    assert not started.exists()


def test_tools_are_offered_only_when_granted(ask, model):
    model.always(Say("ok"))
    ask("codex")
    ask("codex", tools=("web", "subagents"))
    plain, granted = (request.tools for request in model.requests)
    assert "web_search" in granted - plain
    assert any("agent" in tool for tool in granted) and not any("agent" in tool for tool in plain)
    ask("codex", settings={"model": "gpt-6.1-sol"})
    assert "spawn_agent" not in model.requests[-1].text


def test_a_patch_is_in_the_transcript_and_a_login_shell_has_no_key(ask, model, project):
    patch = "*** Begin Patch\n*** Add File: a.txt\n+hi\n*** End Patch"
    login = Call("exec_command", {"cmd": "env > env.txt", "login": True})
    model.script(Shell(f"apply_patch <<'END'\n{patch}\nEND"), login, Say("ok"))
    talk = ask("codex", writable=(project.path,))
    assert f"> edit {project.path}/a.txt" in talk.transcript and project.lines("a.txt") == ["hi"]
    assert project.lines("env.txt") and KEY not in "".join(project.lines("env.txt"))


@pytest.mark.parametrize("closed", [False, True])
def test_a_schema_is_forwarded_only_if_strict_mode_would_take_it(ask, model, closed):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    model.script(Give({"n": 3}))
    talk = ask("codex", schema=schema | ({"additionalProperties": False} if closed else {}))
    assert json.loads(talk.answer.text) == {"n": 3}
    assert ("format" in (model.requests[0].body.get("text") or {})) == closed


def test_a_sandbox_that_cannot_start_is_said_before_any_model_is_paid(ask, model, project):
    bwrap = need(shutil.which("bwrap"), "bubblewrap")
    container = [bwrap, "--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]
    settings = {"command": [*container, "--cap-drop", "ALL", program_path("codex")]}
    with pytest.raises(AgentError, match=r"options\.sandbox = false") as caught:
        ask("codex", settings=settings, writable=(project.path,))
    assert caught.value.kind == "start" and not model.requests

    model.script(Write("a.txt", "hi"), Say("ok"))
    ask("codex", settings=settings | {"options": {"sandbox": False}}, writable=(project.path,))
    assert project.lines("a.txt") == ["hi"]


def test_a_conversation_that_is_gone_starts_again_from_the_prompt(ask, model):
    model.script(Say("ok"))
    ask("codex", resume=Resume("00000000-0000-4000-8000-000000000000", "Carry on."))
    assert "The task." in model.requests[0].text


def test_a_server_that_is_down_ends_the_attempt(ask):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        with pytest.raises(AgentError) as caught:
            ask("codex", settings={"base_url": url})
    assert caught.value.kind == "agent"


@pytest.mark.parametrize("used_up", [False, True])
def test_a_full_window_is_waited_for_only_when_it_is_the_reason(ask, model, used_up):
    """With credits, work goes on in a window that is full."""
    reset = int(time.time()) + 300_000
    window = {"used-percent": 100, "window-minutes": 10080, "reset-at": reset}
    headers = {f"x-codex-primary-{name}": value for name, value in window.items()}
    refusal = Fail(429, headers=headers, kind="usage_limit_reached") if used_up else Fail(503)
    model.script(Reply(Shell("true"), headers), refusal)
    with pytest.raises(AgentError) as caught:
        ask("codex")
    assert caught.value.kind == "quota"
    assert (caught.value.retry_at == reset) == used_up
