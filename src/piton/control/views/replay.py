"""A run's events one by one, for views that need the state as it was at each of them."""

from collections.abc import Iterator
from typing import NamedTuple

from piton.folder import RunFolder
from piton.journal import database
from piton.journal.reader import reading
from piton.kernel import events as ev
from piton.kernel.apply import apply, begin
from piton.kernel.state import Instance, State

PAGE = 2000


class Served(NamedTuple):
    """Who did a launch's work."""

    # Its name in the config.
    agent: str
    backend: str
    # The model that was asked for. The result has the one that answered.
    model: str | None
    tier: str | None


class Replay:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        with reading(folder) as reader:
            self.state = begin(reader.created(), str(folder.path))
        # The instances that the latest event replaced or removed.
        self.retired: list[Instance] = []

    def events(self) -> Iterator[ev.Event]:
        """The events that have not been read yet. Each is applied to `state` before it is given."""
        state = self.state
        while True:
            with reading(self._folder) as reader:
                page = reader.entries(state.seq, PAGE)
            for entry in page:
                known = len(state.history)
                try:
                    apply(state, entry.event)
                except (LookupError, AssertionError, AttributeError):
                    problem = f"event {entry.seq} fits no earlier event"
                    raise database.damaged(self._folder, problem) from None
                self.retired = state.history[known:]
                yield entry.event
            if len(page) < PAGE:
                return


def served(state: State, event: ev.Started) -> Served | None:
    """The agent of a launch that has just started. None if it runs no agent."""
    instance = state.nodes[event.node]
    if event.task != "work" or event.by_hand or (agent := state.agent(instance)) is None:
        return None
    node = instance.node.at_try(instance.tries)
    assert not isinstance(node.tier, tuple)
    name = event.fallback or str(state.config.agent_name(node))
    return Served(name, str(agent.backend), agent.model, node.tier)
