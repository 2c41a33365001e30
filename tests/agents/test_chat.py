"""The plain model call."""

import json
import socket
import time
from email.utils import formatdate

import pytest
from support.agent_programs import KEY, agent_table
from support.model_server import Fail, Give, Reply, Say

from piton.agents.protocol import AgentError

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
TOO_LARGE = "Request too large for m on tokens per min (TPM): Limit 30000, Requested 31538."
NO_PROJECT = "The aiplatform.googleapis.com API requires a quota project, which is not set."
OLD_LIMIT = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."


def stream(*events):
    return Reply("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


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
    assert (talk.progress.usage.tokens, talk.progress.usage.output_tokens) == (240, 40)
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
        (Say("Half", "length"), "agent", "Raise options.body.max_completion_tokens"),
        (Say("Half", "model_length"), "agent", "cut short .model_length"),
        (Say("Half", "error"), "agent", "cut short .error"),
        (Say("Half", "insufficient_system_resource"), "agent", "cut short"),
        (Say("Half", "unheard_of"), "agent", "cut short .unheard_of"),
        (stream(delta(content="Half")), "agent", "before the answer was complete"),
        (stream(delta("length"), delta("stop")), "agent", "cut short"),
        (stream(delta(refusal="No."), delta("stop")), "agent", "cut short .refusal"),
        (stream(delta("stop", content={"a": 1})), "agent", "no chat completion"),
        (Fail(429, TOO_LARGE), "agent", "Waiting cannot help"),
        (Fail(403, NO_PROJECT), "auth", "set-quota-project"),
        (stream(delta(content="a"), {"error": {"code": 429, "message": "Wait"}}), "quota", "Wait"),
        (stream({"error": {"type": "rate_limit_error", "message": "Wait"}}), "quota", "Wait"),
        (Fail(400, OLD_LIMIT), "agent", "Rename max_tokens"),
    ],
)
def test_failures_are_told_apart(ask, model, step, kind, said):
    model.script(step)
    with pytest.raises(AgentError, match=said) as caught:
        ask("chat")
    assert caught.value.kind == kind


def test_of_a_list_of_parts_only_the_text_is_the_answer(ask, model):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}
    model.script(Say([thinking, {"type": "text", "text": "Four."}]))
    assert ask("chat").answer.text == "Four."


def test_a_stream_may_have_comments_other_line_ends_and_events_of_several_lines(ask, model):
    event = 'data:{"choices":\rdata: [{"delta": {"content": "é"}, "finish_reason": "eos"}]}'
    model.script(Reply(f": waiting\r\n\r\n{event}\r\n\r\ndata: [DONE]\n\n".encode()))
    assert ask("chat").answer.text == "é"


@pytest.mark.parametrize("as_date", [False, True])
def test_the_providers_own_wait_is_kept(ask, model, as_date):
    wait = formatdate(time.time() + 3600, usegmt=True) if as_date else 3600
    model.script(Fail(429, headers={"retry-after": wait}))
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
