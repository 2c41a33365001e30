"""A hold on one run's journal, shared by its views and its verbs."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from piton.control.store import variables
from piton.control.store.identity import Identity, masked
from piton.errors import FilesChanged
from piton.execution import receipts
from piton.folder import RunFolder
from piton.journal.reader import reading
from piton.journal.store import Journal
from piton.kernel.commands import Answer, Command, Comparison
from piton.kernel.events import Author, Compared, Event
from piton.kernel.proofs import depends_on_tree
from piton.kernel.state import State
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
            journal = Journal.open(self._folder, receipts.launch_hashes(self._folder))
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
        ordered = receipts.launch_hashes(self._folder)
        with reading(self._folder) as reader:
            for _ in reader.verified(ordered):
                pass

    def _author(self, journal: Journal, reason: str, *, grants: bool = False) -> Author:
        state = journal.state
        token = state.created.token if grants and state.launches else None
        return self._identity.author(masked(state, reason), token, self._folder)

    def _commit(self, journal: Journal, commands: Sequence[Command]) -> list[Event]:
        events = journal.commit(commands, time.time())
        journal.notifier.notify_others()
        self._announce(journal, events)
        return events

    def _compare(self, state: State) -> Comparison | None:
        """How the run's files differ from its record of them. None if they are not watched."""
        if not (state.tree.watched or depends_on_tree(state)):
            return None
        from piton.control.store.file_changes import compare

        return compare(self._folder, state)

    def _answer(self, journal: Journal, answer: Answer) -> list[Event]:
        """Record an answer to an approval, unless someone has changed the files that it covers."""
        state = journal.state
        asking = state.waiting.get(answer.node)
        if answer.approved and answer.by.person and asking and asking.request:
            # A request that opens during the comparison is not the one that was read.
            answer = replace(answer, digest=answer.digest or asking.request.digest)
            seen = self._compare(state)
            for event in self._commit(journal, [seen]) if seen else ():
                if isinstance(event, Compared) and event.outside:
                    raise FilesChanged.of(self.id, answer.node, event.changed)
        return self._commit(journal, [answer])

    def _warnings(self) -> list[str]:
        """What a runner in this process should say before it starts."""
        with self._session() as journal:
            return list(variables.warnings(journal.state, os.environ))

    def _announce(self, journal: Journal, events: list[Event]) -> None:
        if journal.state.config.hooks:
            from piton.control.store.hooks import Hooks

            with Hooks(self._folder) as hooks:
                hooks.tell(journal.state, events)
