"""Replaying a journal, and appending to it. Any process may do both."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from piton.errors import Refused
from piton.folder import RunFolder
from piton.journal import chain, database, large_outputs
from piton.journal.notify import Notifier
from piton.kernel.apply import apply, begin
from piton.kernel.commands import Command
from piton.kernel.decide import decide
from piton.kernel.events import Created, Event, Started
from piton.kernel.state import State
from piton.kernel.views import node_view, run_view

_INSERT = "INSERT INTO events VALUES (?, CAST(? AS TEXT), ?)"
_HEAD = "UPDATE head SET seq = ?, hash = ?, summary = CAST(? AS TEXT)"
_NODE = (
    "INSERT INTO nodes VALUES (?, ?, CAST(? AS TEXT)) "
    "ON CONFLICT (id) DO UPDATE SET status = excluded.status, body = excluded.body"
)


class Journal:
    """A run's state, kept in step with its file."""

    state: State

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.notifier = Notifier(folder)
        self.seq = 0
        self.head = ""
        # The hash of each `Started` event in the last commit, by its sequence number.
        self.start_hashes: dict[int, str] = {}
        # The events that other processes had appended before the last commit.
        self.news: list[Event] = []
        self._db: sqlite3.Connection | None = None

    @classmethod
    def create(cls, folder: RunFolder, state: State, events: Sequence[Event]) -> Journal:
        """Make a journal, in one commit, of the events that led to `state`."""
        journal = cls(folder)
        journal.state = state
        with database.translate_errors(folder):
            db = journal._db = database.writer(folder, new=True)
            db.execute("BEGIN IMMEDIATE")
            for statement in database.SCHEMA:
                db.execute(statement)
            journal._write(db, events)
        return journal

    @classmethod
    def open(cls, folder: RunFolder, receipts: Mapping[int, str]) -> Journal:
        """Check and replay a journal. Read `receipts` first, or they may name newer events."""
        journal = cls(folder)
        with database.snapshot(folder) as db:
            journal._replay(db, receipts)
        return journal

    @property
    def sound(self) -> bool:
        """False once a commit has failed part-way: the state is then ahead of the file."""
        return self.state.seq == self.seq

    def commit(self, commands: Iterable[Command], now: float) -> list[Event]:
        """Decide on the newest state and store the events durably: all of them, or none.

        The caller wakes other processes with `notifier.notify_others`, after more urgent work.
        """
        # SQLite would go on writing to a deleted file, and nodes would start with no record.
        database.require_present(self.folder)
        with database.translate_errors(self.folder):
            db = self._db = self._db or database.writer(self.folder)
            db.execute("BEGIN IMMEDIATE")
            try:
                self.news = self._catch_up(db)
                events = []
                for command in commands:
                    large_outputs.load(self.folder, self.state, command)
                    events += decide(self.state, command, now)
                if events:
                    self._write(db, events)
            finally:
                if db.in_transaction:
                    db.execute("ROLLBACK")
        return events

    def catch_up(self) -> list[Event]:
        """Apply and return the events that other processes have appended."""
        if self._db is None:
            with database.snapshot(self.folder) as db:
                return self._catch_up(db)
        with database.translate_errors(self.folder):
            self._db.execute("BEGIN")
            try:
                return self._catch_up(self._db)
            finally:
                self._db.execute("ROLLBACK")

    def close(self) -> None:
        db, self._db = getattr(self, "_db", None), None
        if db is not None:
            with suppress(sqlite3.Error):
                db.close()

    __del__ = close

    def _catch_up(self, db: sqlite3.Connection) -> list[Event]:
        if db.execute("SELECT seq FROM head").fetchone() == (self.seq,):
            return []
        news: list[Event] = []
        self._replay(db, None, news)
        return news

    def _replay(
        self,
        db: sqlite3.Connection,
        receipts: Mapping[int, str] | None,
        news: list[Event] | None = None,
    ) -> None:
        folder = self.folder
        for seq, body, head in chain.verified(db, folder, self.seq, self.head, receipts):
            event = chain.decode(folder, seq, body)
            try:
                if isinstance(event, Created) and seq == 1:
                    self.state = begin(event, str(folder.path))
                else:
                    apply(self.state, event)
            except (LookupError, AssertionError, AttributeError):
                raise database.damaged(folder, f"event {seq} fits no earlier event") from None
            self.seq, self.head = seq, head
            if news is not None:
                news.append(event)
        if not self.seq:
            raise database.damaged(folder, "it holds no events")
        self.state.dirty.clear()
        large_outputs.load(folder, self.state)

    def _write(self, db: sqlite3.Connection, events: Sequence[Event]) -> None:
        state, seq, head = self.state, self.seq, self.head
        large_outputs.save(self.folder, state)
        rows, start_hashes = [], {}
        for event in events:
            try:
                body = chain.encode(event)
            except UnicodeEncodeError as error:
                raise Refused(
                    f"{error.object[:200]!a} is not UTF-8 text, so it cannot be recorded. "
                    "Rename or retype it."
                ) from None
            seq, head = seq + 1, chain.next_hash(head, body)
            rows.append((seq, body, head))
            if type(event) is Started:
                start_hashes[seq] = head
        db.executemany(_INSERT, rows)
        present = [state.nodes[address] for address in state.dirty if address in state.nodes]
        views = ((i.address, i.status, chain.encode(node_view(state, i))) for i in present)
        db.executemany(_NODE, views)
        if len(present) < len(state.dirty):
            gone = ((address,) for address in state.dirty if address not in state.nodes)
            db.executemany("DELETE FROM nodes WHERE id = ?", gone)
        db.execute(_HEAD, (seq, head, chain.encode(run_view(state))))
        db.execute("COMMIT")
        state.dirty.clear()
        self.seq, self.head, self.start_hashes = seq, head, start_hashes
