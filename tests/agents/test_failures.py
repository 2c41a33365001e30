"""Providers' complaints, and what Piton makes of them."""

import time

import pytest

from piton.agents.failures import classify, providers_retry_time, refuse_notice
from piton.agents.protocol import AgentError


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("unexpected status 401 Unauthorized", "auth"),
        ("Not logged in · Please run /login", "auth"),
        ("exceeded retry limit, last status: 429 Too Many Requests", "quota"),
        ("Selected model is at capacity.", "quota"),
        ("We're currently experiencing high demand", "quota"),
        ("status 403: your quota is used up", "quota"),
        ("API Error: 400 the prompt has 429 words too many", "agent"),
        ("stream disconnected before completion", "agent"),
    ],
)
def test_kinds(message, kind):
    assert classify(message).kind == kind


@pytest.mark.parametrize(
    ("message", "seconds"),
    [("Rate limit. Try again in 1h 30m.", 5400), ("Rate limit, retry after 600 seconds", 600)],
)
def test_a_wait_in_the_text_is_read(message, seconds):
    assert classify(message).retry_at == pytest.approx(time.time() + seconds, abs=120)


def test_a_notice_with_a_clock_time_resets_at_the_next_such_time():
    with pytest.raises(AgentError) as caught:
        refuse_notice("You've hit your limit · resets 3pm (UTC)")
    assert time.gmtime(caught.value.retry_at)[3:5] == (15, 0)
    assert -120 < caught.value.retry_at - time.time() <= 86400


def test_an_answer_that_only_speaks_of_limits_is_an_answer():
    assert refuse_notice('The banner now reads "You\'ve hit your usage limit".') is None


def test_a_programs_own_backoff_is_not_the_providers_reset():
    assert providers_retry_time(0.5, own_backoff=1) is None
    assert providers_retry_time(600, own_backoff=1) > time.time()
