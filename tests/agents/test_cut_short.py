"""A prompt or an answer that was cut never passes, though the real programs report success."""

import pytest
from support.model_server import Say

from piton.agents.protocol import AgentError

# About 6,000 tokens.
PATCH = "+    total = add(first, second)\n" * 600


@pytest.mark.parametrize(
    ("name", "reason"),
    [("claude", "unheard_of"), ("codex", "max_output_tokens"), ("opencode", "length")],
)
def test_an_answer_that_stops_short_fails(ask, model, name, reason):
    model.always(Say("Half an", reason))
    with pytest.raises(AgentError, match=reason) as caught:
        ask(name)
    assert caught.value.kind == "agent"


@pytest.mark.parametrize("name", ["chat", "claude", "codex", "opencode"])
def test_a_prompt_that_the_server_cut_fails(ask, model, name):
    """With its default context of 4,096 tokens, Ollama keeps 2,050 and answers 200."""
    model.script(Say("First.", read=6000), Say("Accept.", read=2050))
    with pytest.raises(AgentError, match=r"read only 2,0\d\d tokens.*OLLAMA_CONTEXT_LENGTH"):
        ask(name, PATCH, follow_ups=[PATCH])
    assert len(model.requests) == 2
