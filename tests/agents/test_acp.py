"""An ACP agent that is not OpenCode: only the protocol is between it and Piton."""

import sys
from pathlib import Path

import pytest

from piton.agents.protocol import AgentError, Resume

COMMAND = [sys.executable, str(Path(__file__).with_name("acp_agent.py"))]
AGENT = {"backend": "acp", "command": COMMAND}
ASKS = "ask read a\nask read ../home/a\nask edit a\nask edit ../a\nask execute a\nask fetch a"


def test_a_reader_is_allowed_only_to_read_the_workspace(ask):
    assert ask(AGENT, ASKS).answer.text.split() == ["allow_once"] + ["reject_once"] * 5


def test_a_writer_is_allowed_its_folder_and_its_tools(ask, project):
    answer = ask(AGENT, ASKS, writable=(project.path,), tools=("shell",)).answer
    assert answer.text.split() == ["allow_once", "reject_once"] * 3


def test_it_gets_the_instructions_and_a_message_becomes_the_next_turn(ask, project):
    project.write("CLAUDE.md", "Indent with tabs.")

    def inbox():
        if project.path.joinpath("waiting").exists() and not project.path.joinpath("go").exists():
            project.touch("go")
            return ["One more thing."]
        return []

    talk = ask(AGENT, "wait", inbox=inbox)
    assert "Indent with tabs." in talk.transcript
    assert talk.answer.text == "new heard: One more thing."


def test_a_session_is_loaded_if_the_agent_can_and_else_begun_again(ask):
    resume = Resume("old", "Carry on.")
    loaded = ask(AGENT | {"command": [*COMMAND, "--loads"]}, resume=resume)
    assert loaded.transcript == "old heard: Carry on.\n"
    assert ask(AGENT, resume=resume).answer.text == "new heard: The task."


@pytest.mark.parametrize(
    ("agent", "prompt", "kind", "said"),
    [
        (AGENT, "login", "auth", "Log in"),
        (AGENT, "quota", "quota", "429"),
        (AGENT, "stop max_tokens", "agent", "max_tokens"),
        (AGENT | {"model": "big"}, "", "start", "no choice of model"),
        (AGENT | {"command": ["sh", "-c", "echo oops >&2; exit 3"]}, "", "start", "code 3: oops"),
    ],
)
def test_failures_are_told_apart(ask, agent, prompt, kind, said):
    with pytest.raises(AgentError, match=said) as caught:
        ask(agent, prompt)
    assert caught.value.kind == kind


def test_a_request_without_locations_is_judged_by_its_arguments_or_refused(ask, project):
    asks = "bare edit a\nbare edit ../a\nbare edit ~/a\nbare edit -\nbare read -\nbare delete -"
    answer = ask(AGENT, asks, writable=(project.path,)).answer
    assert answer.text.split() == ["allow_once"] + ["reject_once"] * 5


def started_with(*flags, **options):
    return AGENT | {"command": [*COMMAND, *flags], "options": options}


@pytest.mark.parametrize(
    "agent",
    [
        started_with("--loads", "--methods=saved"),
        started_with("--methods=saved,browser", "--default=saved"),
        started_with("--methods=saved,browser", auth_method="saved"),
    ],
)
def test_an_agent_that_wants_authenticate_first_gets_it(ask, agent):
    expected = "old heard: Go." if "--loads" in agent["command"] else "new heard: The task."
    assert ask(agent, resume=Resume("old", "Go.")).answer.text == expected


@pytest.mark.parametrize(
    ("method", "said"),
    [(None, "auth_method to one of: saved, browser"), ("browser", 'log in with "browser"')],
)
def test_piton_does_not_guess_how_to_log_in(ask, method, said):
    with pytest.raises(AgentError, match=said) as caught:
        ask(started_with("--methods=saved,browser", auth_method=method))
    assert caught.value.kind == "auth"


@pytest.mark.parametrize("span", ["turn", "session"])
def test_tokens_count_once_across_turns_and_launches(ask, span):
    agent = started_with("--loads", f"--totals={span}", usage=span)
    first = ask(agent, follow_ups=["Again."]).progress
    second = ask(agent, resume=Resume(first.conversation, "Go."))
    assert (first.usage.tokens, second.progress.usage.tokens) == (200, 100)
    assert second.answer.text == "new heard: Go."
