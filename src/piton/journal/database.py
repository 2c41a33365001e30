"""The journal's tables, connections to its file, and SQLite's errors as Piton's own."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from piton.errors import JournalDamaged, PitonError, Unavailable
from piton.folder import RunFolder, size_of

FORMAT = 1
SCHEMA = (
    "CREATE TABLE events (seq INTEGER PRIMARY KEY, body TEXT NOT NULL, hash TEXT NOT NULL)",
    # What `status` reads: one row for the run, and one for each current node instance.
    "CREATE TABLE head (seq INTEGER NOT NULL, hash TEXT NOT NULL, summary TEXT NOT NULL)",
    "CREATE TABLE nodes (id TEXT PRIMARY KEY, status TEXT NOT NULL, body TEXT NOT NULL)",
    "INSERT INTO head VALUES (0, '', '')",
    f"PRAGMA user_version = {FORMAT}",
)
BUSY_SECONDS = 60.0

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def connect(folder: RunFolder, mode: str) -> sqlite3.Connection:
    db = sqlite3.connect(
        f"{folder.journal.as_uri()}?{mode}",
        timeout=BUSY_SECONDS,
        isolation_level=None,
        # A journal may pass from one thread to another, but two never use it at once.
        check_same_thread=False,
        uri=True,
    )
    db.text_factory = bytes
    return db


def writer(folder: RunFolder, *, new: bool = False) -> sqlite3.Connection:
    db = connect(folder, "mode=rwc" if new else "mode=rw")
    # On macOS a plain fsync stops at the drive's cache.
    db.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
    if new:
        # An empty file has nothing to roll back to, which saves two syncs on the way to WAL.
        db.executescript("PRAGMA journal_mode = MEMORY; PRAGMA journal_mode = WAL")
    return db


def require_present(folder: RunFolder) -> None:
    if os.access(folder.journal, os.F_OK):
        return
    if not folder.path.exists():
        raise JournalDamaged(
            f"the run's folder, {folder.path}, has been removed, so the run cannot go on. "
            "If `git clean -ffx` did it, add `-e .piton` there, or keep runs elsewhere with "
            "--runs-root."
        )
    if not folder.journal.exists():
        raise damaged(folder, "the file is missing")


@contextmanager
def snapshot(folder: RunFolder) -> Iterator[sqlite3.Connection]:
    """One consistent view of a journal. It is read-only, so a damaged file stays as it is."""
    with translate_errors(folder):
        require_present(folder)
        db, version = _reader(folder)
        try:
            if version > FORMAT:
                raise PitonError(
                    f"{folder.journal} is in format {version}, and this Piton reads up to "
                    f"format {FORMAT}. Upgrade Piton to open it."
                )
            if version < 1:
                raise damaged(folder, "the file is empty")
            yield db
        finally:
            db.close()


def exists(folder: RunFolder) -> bool:
    """Whether the folder holds a run. False if a crash came before the run's first commit."""
    if folder.receipts.exists():
        return True
    if not folder.journal.exists():
        return False
    try:
        db, version = _reader(folder)
    except sqlite3.Error:
        return True
    db.close()
    return version != 0


@contextmanager
def translate_errors(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        if code in _DAMAGE:
            raise damaged(folder, str(error)) from None
        if code == sqlite3.SQLITE_BUSY:
            advice = "Another program has held it for a minute. Close that, then try again."
        else:
            advice = "Free some space or make the folder writable, then run the same command again."
        raise Unavailable(
            f"cannot use {folder.journal}: {error}. Nothing is lost. {advice}"
        ) from None


def damaged(folder: RunFolder, what: str) -> JournalDamaged:
    return JournalDamaged(
        f"the journal {folder.journal} is damaged: {what}. Nothing was run or changed. "
        f"`piton audit {folder.run} --salvage` makes a new run from what is sound."
    )


def _reader(folder: RunFolder) -> tuple[sqlite3.Connection, int]:
    try:
        return _begin(connect(folder, "mode=ro"))
    except sqlite3.OperationalError:
        # A full or read-only disk has no room for the log's index.
        log = folder.journal.with_name(f"{folder.journal.name}-wal")
        if not size_of(log):
            return _begin(connect(folder, "immutable=1"))
        if os.access(folder.path, os.W_OK):
            raise
        # This keeps the index in memory. It takes no lock, so it must be unable to write.
        db = connect(folder, "mode=ro&vfs=unix-none")
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        return _begin(db)


def _begin(db: sqlite3.Connection) -> tuple[sqlite3.Connection, int]:
    try:
        db.execute("BEGIN")
        return db, db.execute("PRAGMA user_version").fetchone()[0]
    except sqlite3.Error:
        db.close()
        raise
