"""The plain model call."""

import socket
import time

import pytest
from support.agent_programs import KEY, agent_table
from support.model_server import Fail, Give, Say

from piton.agents.protocol import AgentError

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}


@pytest.mark.parametrize("stream", [True, False])
def test_a_follow_up_carries_the_conversation_and_both_calls_count(ask, model, project, stream):
    project.write("AGENTS.md", "Indent with tabs.")
    model.script(Say("drei é"), Give({"n": 3}))
    options = {"price": {"input": 2, "output": 10}, "body": {"stream": stream, "temperature": 0}}

    talk = ask("chat", settings={"options": options}, schema=SCHEMA, follow_ups=["As JSON."])

    sent = model.requests[1]
    assert [one["role"] for one in sent.body["messages"]] == ["system", "user", "assistant", "user"]
    assert "Indent with tabs." in sent.text and sent.key == KEY and sent.body["temperature"] == 0
    assert sent.body["response_format"]["json_schema"]["schema"] == SCHEMA
    assert talk.transcript == 'drei é\n{"n": 3}\n'
    assert talk.progress.usage.tokens == 240
    assert talk.progress.usage.cost_usd == pytest.approx(0.0008)


def test_the_users_openai_key_is_not_sent_to_another_endpoint(ask, model, project):
    project.env["OPENAI_API_KEY"] = "meant-for-openai"
    model.script(Say("ok"))
    progress = ask({"backend": "chat", "base_url": f"{model.url}/v1/"}).progress
    assert model.requests[0].key == ""
    assert (progress.model, progress.usage.cost_usd) == ("served", None)


@pytest.mark.parametrize(
    ("step", "kind", "said"),
    [
        (Fail(401), "auth", "valid key as SCRIPTED_KEY"),
        (Fail(503), "quota", "503"),
        (Fail(404), "agent", "ends in /v1"),
        (Fail(400, "unknown field response_format"), "agent", "json_schema = false"),
        (Say("You've hit your usage limit. Try again in 2 hours."), "quota", "usage limit"),
    ],
)
def test_failures_are_told_apart(ask, model, step, kind, said):
    model.script(step)
    with pytest.raises(AgentError, match=said) as caught:
        ask("chat")
    assert caught.value.kind == kind


def test_the_providers_own_wait_is_kept(ask, model):
    model.script(Fail(429, headers={"retry-after": 3600}))
    with pytest.raises(AgentError) as caught:
        ask("chat")
    assert caught.value.retry_at == pytest.approx(time.time() + 3600, abs=300)


def test_a_server_that_is_down_is_named(ask):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        with pytest.raises(AgentError, match=f"{url}.* cannot be reached"):
            ask("chat", settings={"base_url": url})


def test_it_refuses_work_that_it_cannot_do(ask, model, project):
    with pytest.raises(AgentError, match="cannot change files"):
        ask("chat", writable=(project.path,))
    with pytest.raises(AgentError, match="UNSET_KEY is not set"):
        ask(agent_table("chat", model, api_key_env="UNSET_KEY"))
    assert not model.requests
