"""Which of Piton's runs are a database's, and the number that each has there.

The database itself is never written to for a run. So the numbers are kept in a file among the
runs, and a run of the database that the file lacks, such as one by `piton run`, takes the next.
"""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from piton.compat.node_ids import name_of
from piton.compat.skill_dag import journal_rows
from piton.compat.skill_dag.database import Database
from piton.compat.skill_dag.records import Record, Run
from piton.control.store.run_list import Catalog
from piton.errors import Refused, Unavailable
from piton.folder import write_atomic


class Entry(msgspec.Struct):
    number: int
    run: str
    # The highest id among the nodes of that time. A node of the same name with a higher one was
    # made since, so the run's results are not its own.
    newest_node: int


class _Stored(msgspec.Struct):
    # Runs from before this time were of an earlier database at the same path.
    since: float = 0.0
    entries: list[Entry] = []


class RunIndex:
    def __init__(self, db: Path, runs_root: Path, database: Database) -> None:
        self.catalog = Catalog(runs_root)
        # Relative, so that a project can be moved.
        key = hashlib.sha256(os.fsencode(os.path.relpath(db, runs_root))).hexdigest()[:12]
        self._file = runs_root / f".skillflow-{key}.json"
        self._stored = self._read()
        self.steps, self.edges = database.graph()
        self._by_name = {step.name: step for step in self.steps}
        self._older = database.run_numbers()
        self.next_number = 1 + max((0, *self._older, *(e.number for e in self._stored.entries)))
        # Those whose journals are still there, unless `skillflow` has since used the same number.
        self.entries = {
            entry.number: entry
            for entry in self._stored.entries
            if entry.number not in self._older and self.catalog.holds(entry.run)
        }
        known = {entry.run for entry in self._stored.entries}
        for card in reversed(self.catalog.entries()):
            ours = card.at > self._stored.since and Path(card.workspace, card.source) == db
            if ours and card.run not in known and self.catalog.holds(card.run):
                self.add(card.run)

    @property
    def latest(self) -> int | None:
        return max((*self._older, *self.entries), default=None)

    def add(self, run: str) -> int:
        entry = Entry(self.next_number, run, max((step.id for step in self.steps), default=0))
        self._stored.entries.append(entry)
        self.entries[entry.number] = entry
        self.next_number += 1
        return entry.number

    def head(self, entry: Entry) -> Run:
        return journal_rows.head(self.catalog.folder(entry.run), entry.number)

    def statuses(self, entry: Entry) -> dict[str, str]:
        """The status of each node that started, without reading any output."""
        started = journal_rows.started(self.catalog.folder(entry.run))
        return {name_of(v.id): status for v, status in started if self.owns(entry, name_of(v.id))}

    def record(self, entry: Entry) -> Record:
        folder, head = self.catalog.folder(entry.run), self.head(entry)
        found = [
            journal_rows.row(folder, view, status, self._by_name[name], head)
            for view, status in journal_rows.started(folder)
            if self.owns(entry, name := name_of(view.id))
        ]
        return Record(head, found)

    def owns(self, entry: Entry, name: str) -> bool:
        """Whether the node that has this name now is the one that had it in that run."""
        return name in self._by_name and self._by_name[name].id <= entry.newest_node

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held for the whole of a run, and by whoever saves."""
        with self.catalog.locked(), self._writing():
            lock = self._file.with_suffix(".lock").open("w")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise busy() from None
            yield

    def save(self) -> None:
        with self._writing():
            write_atomic(self._file, msgspec.json.encode(self._stored), sync=True)

    def save_unless_running(self) -> None:
        """A run that is under way has saved all of this already."""
        if self._stored != self._read():
            with suppress(Refused), self.locked():
                self.save()

    def start_over(self) -> None:
        self._stored = _Stored(since=time.time())
        self.save()

    def _read(self) -> _Stored:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=_Stored)
        except (FileNotFoundError, NotADirectoryError):
            return _Stored()
        except (OSError, ValueError) as error:
            raise Unavailable(
                f"cannot read {self._file}: {error}. Remove it to have the runs numbered anew."
            ) from None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(f"cannot write {self._file}: {error.strerror}.") from None


def busy() -> Refused:
    return Refused("another run of this database is under way; wait for it, or `piton cancel` it")
