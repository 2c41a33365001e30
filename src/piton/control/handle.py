"""A hold on one run's journal, shared by its views and its verbs."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from piton.control.identity import Identity, masked
from piton.execution import receipts
from piton.folder import RunFolder
from piton.journal.reader import reading
from piton.journal.store import Journal
from piton.kernel.commands import Command
from piton.kernel.events import Author, Event
from piton.runner import lock


class Handle:
    def __init__(self, folder: RunFolder, here: Path, identity: Identity) -> None:
        self.id = folder.run
        self.path = folder.path
        self._folder = folder
        self._here = here
        self._identity = identity
        # A replayed journal that no thread is using, kept so that the next call need not replay.
        self._spare: list[Journal] = []

    def __repr__(self) -> str:
        return f"<Run {self.id}>"

    @property
    def live(self) -> bool:
        """Whether a runner owns the run at this moment."""
        return lock.is_held(self._folder.lock)

    @contextmanager
    def _session(self) -> Iterator[Journal]:
        """The journal, checked and up to date, for this thread alone."""
        try:
            journal = self._spare.pop()
        except IndexError:
            journal = Journal.open(self._folder, receipts.ordered(self._folder))
        else:
            journal.catch_up()
        try:
            yield journal
        finally:
            if journal.sound and not self._spare:
                self._spare.append(journal)
            else:
                journal.close()

    def _adopt(self, journal: Journal, events: list[Event]) -> None:
        self._spare.append(journal)
        self._announce(journal, events)

    def _verify(self) -> None:
        """Check the chain without replaying it."""
        ordered = receipts.ordered(self._folder)
        with reading(self._folder) as reader:
            for _ in reader.verified(ordered):
                pass

    def _author(self, journal: Journal, reason: str, *, grants: bool = False) -> Author:
        state = journal.state
        token = state.created.token if grants and state.launches else None
        return self._identity.author(masked(state, reason), token, self._folder)

    def _commit(self, journal: Journal, commands: Sequence[Command]) -> list[Event]:
        events = journal.commit(commands, time.time())
        journal.bell.ring()
        self._announce(journal, events)
        return events

    def _announce(self, journal: Journal, events: list[Event]) -> None:
        if journal.state.config.hooks:
            from piton.control.hooks import Hooks

            with Hooks(self._folder) as hooks:
                hooks.tell(journal.state, events)
