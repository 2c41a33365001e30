"""What the built-in backends share: checks of an agent's config, and a conversation's state."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ClassVar

import msgspec

from piton.agents import failures, keys, program
from piton.agents.protocol import Agent, AgentError, Answer, Backend, Caller, Request
from piton.agents.transcript import Transcript
from piton.errors import did_you_mean

RESTARTING = "the earlier conversation is gone; starting a new one"


class BuiltIn(Backend):
    # The keys and types of the agent's `options`.
    options: ClassVar[type[msgspec.Struct]]
    # Set if the agent's config must have a `command`. The error message shows it.
    example_command: ClassVar[str | None] = None

    def problems(self, agent: Agent) -> list[str]:
        known = self.options.__struct_fields__
        problems = [
            f'the {agent.backend} backend has no option "{name}".'
            + (did_you_mean(name, known) or f" Its options: {', '.join(known)}.")
            for name in agent.options
            if name not in known
        ]
        try:
            msgspec.convert(agent.options, self.options)
        except msgspec.ValidationError as error:
            problems.append(f"{str(error).replace('$.', 'options.')}.")
        if self.example_command and not agent.command:
            problems.append(f"it needs a command, such as command = {self.example_command}.")
        return problems

    def missing(self, agent: Agent, root: Path, env: Mapping[str, str]) -> str | None:
        return program.not_found(agent, root, env) or keys.unset_key(agent, env)


class Conversation:
    # What to tell a user whose login was refused.
    login_advice = ""
    model: str | None = None
    # Whether the program has saved the conversation, so that a later launch can resume it.
    saved = False
    forked = False

    def __init__(self, request: Request, caller: Caller) -> None:
        self.request, self.caller, self.transcript = request, caller, Transcript(caller)
        if request.agent.api_key_env:
            self.login_advice = f"Export a valid key as {request.agent.api_key_env}."

    def until_accepted(self, ask: Callable[[str], Answer], prompt: str) -> Answer:
        """Send the prompt, and then each of Piton's follow-ups, until Piton accepts an answer."""
        while (follow_up := self.caller.follow_up(answer := ask(prompt))) is not None:
            prompt = follow_up
        return answer

    def error(self, text: str, status: int | None = None, at: float | None = None) -> AgentError:
        """The error for what a provider said. `at` is the time at which it may serve again."""
        return failures.classify(text, status, retry_at=at, login=self.login_advice)
