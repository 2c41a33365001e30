"""The verbs that edit a database and read its runs: the old ones in it, and Piton's."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from piton.compat.skill_dag.database import TABLES, Database, opened
from piton.compat.skill_dag.records import Record, Removed, Row, RunCounts
from piton.errors import Refused

if TYPE_CHECKING:
    from piton.compat.skill_dag.run_index import RunIndex

DATABASE = "skillflow.db"


class Flow:
    """One database. Its runs are kept beside it, so that they are found from any folder."""

    def __init__(
        self,
        db: str = DATABASE,
        *,
        runs_root: Path | None = None,
        channel: str = "cli",
        person: bool = True,
    ) -> None:
        self.db = db
        self.runs_root = runs_root or Path(db).resolve().parent / ".piton" / "runs"
        self.channel, self.person = channel, person

    def init(self) -> None:
        with self.opened():
            pass

    def add_node(
        self,
        name: str,
        cmd: str = "",
        timeout: float | None = None,
        env: Any = None,
        cwd: str | None = None,
    ) -> int:
        with self.opened(writable=True) as database:
            return database.add_node(name, cmd, timeout, env, cwd)

    def add_edge(self, source: str, target: str) -> None:
        with self.opened(writable=True) as database:
            database.add_edge(source, target)

    def remove_node(self, name: str, force: bool = False) -> Removed:
        """Its results in Piton's runs stay in their journals, but are no longer listed here."""
        with self.opened(writable=True) as database:
            index = self.index(database)
            newer = sum(name in index.statuses(entry) for entry in index.entries.values())
            removed = database.remove_node(name, force=force, newer_results=newer)
            index.save_unless_running()
            return removed

    def remove_edge(self, source: str, target: str) -> None:
        with self.opened(writable=True) as database:
            database.remove_edge(source, target)

    def show(self) -> dict[str, Any]:
        with self.opened() as database:
            return dict(zip(("nodes", "edges"), database.graph(), strict=True))

    def plan(self) -> list[dict[str, Any]]:
        from piton.compat.skill_dag.reader import levels

        plan: dict[int, list[str]] = {}
        with self.opened() as database:
            for name, level in levels(*database.graph()).items():
                plan.setdefault(level, []).append(name)
        return [{"level": level, "nodes": names} for level, names in plan.items()]

    def status(self, number: int | None = None) -> Record:
        """The record of a run, or of the latest."""
        with self.opened() as database:
            index = self.index(database)
            if number is None and (number := index.latest) is None:
                raise Refused("no runs yet")
            stored = database.record(number)
        if stored is None and number not in index.entries:
            raise Refused(f"unknown run {number}")
        return stored or index.record(index.entries[number])

    def runs(self) -> list[RunCounts]:
        with self.opened() as database:
            index, listed = self.index(database), database.runs()
        for entry in index.entries.values():
            statuses = list(index.statuses(entry).values())
            ok, failed = (statuses.count(word) if statuses else None for word in ("ok", "failed"))
            head = asdict(index.head(entry))
            listed.append(RunCounts(**head, nodes=len(statuses), ok=ok, failed=failed))
        return sorted(listed, key=lambda counts: counts.id)

    def diff(self, a: int, b: int) -> dict[str, Any]:
        try:
            first, second = ({r.name: _diff_side(r) for r in self.status(n).nodes} for n in (a, b))
        except Refused as error:
            raise Refused(f"cannot diff: {error}") from None
        pairs = ((name, first.get(name), second.get(name)) for name in sorted(first | second))
        nodes = [
            {"name": name, "a": was, "b": now, "changed": was != now} for name, was, now in pairs
        ]
        return {"a": a, "b": b, "nodes": nodes}

    @contextmanager
    def opened(self, *, writable: bool = False) -> Iterator[Database]:
        """Every verb makes a missing database. One that has its tables is left as it is."""
        if not self._has_tables():
            with opened(self.db, writable=True) as database:
                fresh = "nodes" not in database.tables()
                database.create_tables()
                if fresh and self.runs_root.is_dir():
                    self.index(database).start_over()
        with opened(self.db, writable=writable) as database:
            yield database

    def index(self, database: Database) -> RunIndex:
        from piton.compat.skill_dag.run_index import RunIndex

        return RunIndex(Path(self.db).resolve(), self.runs_root.resolve(), database)

    def _has_tables(self) -> bool:
        try:
            with opened(self.db) as database:
                return database.tables() >= TABLES.keys()
        except Refused:
            return False


def _diff_side(row: Row) -> dict[str, Any]:
    digest = hashlib.sha256(row.output.encode()).hexdigest()
    return {"status": row.status, "exit_code": row.exit_code, "output_digest": digest}
