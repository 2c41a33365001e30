"""`piton send`."""

from typing import Annotated

import msgspec
from msgspec import Meta

from piton.agents import can_steer
from piton.control.store.handles import RunHandle
from piton.control.store.identity import checked, masked
from piton.control.verbs import Name, Outcome, Text, Verb
from piton.errors import Refused
from piton.kernel import commands as cmd
from piton.kernel.state import State

_DIGEST = (
    "The digest of the request that was read. An older one is refused. "
    "An empty one is for a running agent, and is refused if that has since asked a question."
)


class Send(Verb, frozen=True):
    """Answer an agent's question, or send a message to a running agent."""

    node: Name
    text: Text
    digest: Annotated[Text, Meta(description=_DIGEST)] | None = None
    reason: Text = ""

    def apply(self, run: RunHandle) -> Outcome:
        if not self.text.strip():
            raise Refused("the message is empty. Say what the agent should know.")
        with run.journal() as journal:
            state, by = journal.state, run.author(journal, self.reason)
            text, launch = masked(state, self.text), _steerable(state, self.node)
            run.commit(journal, [checked(cmd.Send(self.node, text, self.digest, by=by))])
            if launch is not None:
                inbox = run.folder.inbox(launch)
                inbox.parent.mkdir(parents=True, exist_ok=True)
                with inbox.open("ab") as messages:
                    messages.write(msgspec.json.encode(text) + b"\n")
        return Outcome(f"Sent to {self.node}")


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
