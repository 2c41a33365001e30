"""Hold a conversation with a backend directly, through the protocol that third parties use."""

import tempfile
from pathlib import Path

import msgspec
import pytest
from support.agent_programs import KEY, agent_table
from support.model_server import model

from piton import agents
from piton.agents.protocol import Agent, Progress, Request

__all__ = ["model"]


class Talk:
    """The caller's side of one conversation."""

    def __init__(self, follow_ups, inbox, on_say):
        self._said = []
        self.progress = Progress()
        self.answer = None
        self.messages = inbox
        self._on_say = on_say
        self._follow_ups = iter(follow_ups)

    @property
    def transcript(self):
        return "".join(self._said)

    def say(self, text):
        self._said.append(text)
        self._on_say(text)

    def report(self, progress):
        self.progress = progress

    def follow_up(self, answer):
        return next(self._follow_ups, None)


@pytest.fixture
def ask(project, model):
    """`ask(NAME or an agent's table, settings=..., **fields of the request)` gives the `Talk`."""

    def converse(
        agent,
        prompt="The task.",
        *,
        settings=None,
        follow_ups=(),
        inbox=tuple,
        on_say=str,
        **fields,
    ):
        table = agent_table(agent, model, **settings or {}) if isinstance(agent, str) else agent
        agent = msgspec.convert(table, Agent)
        talk = converse.last = Talk(follow_ups, inbox, on_say)
        request = {
            "prompt": prompt,
            "agent": agent,
            "root": project.path,
            "cwd": project.path,
            "env": {"SCRIPTED_KEY": KEY} | project.env | agent.env,
            "scratch": Path(tempfile.mkdtemp(dir=project.path.parent)),
        }
        talk.answer = agents.backend(agent.backend).run(Request(**request | fields), talk)
        return talk

    return converse
