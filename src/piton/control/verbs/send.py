"""`piton send`."""

from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta
from msgspec.structs import replace

from piton.agents import can_steer
from piton.control.store.handles import RunHandle
from piton.control.store.identity import checked, masked
from piton.control.verbs import Name, Outcome, Text, Verb
from piton.errors import Refused
from piton.kernel import commands as cmd
from piton.kernel.expression_values import rendered
from piton.kernel.state import State
from piton.kernel.waits import takes_signal

_DIGEST = (
    "The digest of the request that you read. The answer is refused if a newer one is open. "
    "Pass an empty digest to message a running agent: that is refused if it has since asked."
)


class Send(Verb, frozen=True):
    """Answer a question, signal a `wait`, or message a running agent.

    Only a person may answer an `ask`. An agent must put it to the user.
    """

    node: Name
    text: Text
    digest: Annotated[Text, Meta(description=_DIGEST)] | None = None
    reason: Text = ""

    def apply(self, run: RunHandle) -> Outcome:
        with run.journal() as journal:
            state = journal.state
            signal = takes_signal(state, self.node)
            asks = not signal and state.find(self.node).node.kind == "ask"
            by = run.author(journal, self.reason, grants=asks)
            command = command_for(state, cmd.Send(self.node, self.text, self.digest, by=by))
            launch = None if signal else _steerable(state, self.node)
            run.commit(journal, [command])
            if launch is not None:
                inbox = run.folder.inbox(launch)
                inbox.parent.mkdir(parents=True, exist_ok=True)
                with inbox.open("ab") as messages:
                    messages.write(msgspec.json.encode(command.text) + b"\n")
        return Outcome(f"Sent to {self.node}")


def command_for(state: State, typed: cmd.Send) -> cmd.Send:
    """What was typed, without secrets, and read as JSON if an `ask` has a schema."""
    command = replace(checked(typed), text=masked(state, typed.text))
    if takes_signal(state, command.node):
        return command
    instance = state.find(command.node)
    asks = instance.node.kind == "ask"
    if not command.text.strip():
        raise Refused(
            f'the answer is empty. Say what "{command.node}" asks for.'
            if asks
            else "the message is empty. Say what the agent should know."
        )
    if not (asks and instance.waits_for("question")):
        return command
    return replace(command, value=_value(rendered(state, instance).schema, command))


def _value(schema: dict[str, Any] | None, command: cmd.Send) -> Any:
    from piton.execution.attempt.answers import BadAnswer, parse_with_schema

    try:
        return UNSET if schema is None else parse_with_schema(schema, command.text)
    except BadAnswer as problem:
        raise Refused(
            f'the answer to "{command.node}" {problem}. Send JSON that meets its schema, '
            "which `piton next` shows."
        ) from None


def _steerable(state: State, node: str) -> int | None:
    """The launch of a running agent that can take a message now. Refuses one that cannot."""
    instance = state.find(node)
    launch = state.launches.get(instance.launches[-1]) if instance.launches else None
    agent = state.agent(instance)
    if launch is None or agent is None or launch.event.task != "work":
        return None
    if not can_steer(agent):
        raise Refused(
            f'"{node}" cannot take a message while it runs: its backend is {agent.backend}. '
            "Wait until it ends, or edit its prompt and use `piton amend --restart`."
        )
    return instance.launches[-1]
