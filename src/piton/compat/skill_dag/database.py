"""A `skillflow.db`. Its graph can be edited; its runs are only ever read.

Errors are worded as `skillflow` words them, since scripts match on the text.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from piton.compat.skill_dag.records import Edge, Record, Removed, Row, Run, RunCounts, Step
from piton.errors import Refused

T = TypeVar("T", bound=msgspec.Struct)

_KEY = "id INTEGER PRIMARY KEY AUTOINCREMENT"
_NODE = "INTEGER NOT NULL REFERENCES nodes(id) ON DELETE CASCADE"
# The columns of `nodes` that early databases lack.
_LATER = {"timeout_s": "REAL", "env": "TEXT", "cwd": "TEXT"}
TABLES = {
    "nodes": f"{_KEY}, name TEXT NOT NULL UNIQUE, cmd TEXT NOT NULL DEFAULT '', "
    + ", ".join(map(" ".join, _LATER.items())),
    "edges": f"{_KEY}, from_id {_NODE}, to_id {_NODE}, UNIQUE (from_id, to_id), "
    "CHECK (from_id != to_id)",
    "runs": f"{_KEY}, started_at TEXT NOT NULL, finished_at TEXT, status TEXT NOT NULL",
    "node_results": "run_id INTEGER NOT NULL REFERENCES runs(id) ON DELETE CASCADE, "
    f"node_id {_NODE}, status TEXT NOT NULL, exit_code INTEGER, output TEXT NOT NULL DEFAULT '', "
    "started_at TEXT, finished_at TEXT, PRIMARY KEY (run_id, node_id)",
}
_BUSY_SECONDS = 30
_LARGEST_ID = 2**63 - 1


@contextmanager
def opened(path: Path | str, *, writable: bool = False) -> Iterator[Database]:
    """One transaction. A writable database is made if it is missing."""
    address = str(path) if writable else f"{Path(path).absolute().as_uri()}?mode=ro"
    try:
        db = sqlite3.connect(address, _BUSY_SECONDS, isolation_level=None, uri=not writable)
        with closing(db), db:
            db.execute("PRAGMA foreign_keys = ON")
            db.execute("BEGIN IMMEDIATE" if writable else "BEGIN")
            yield Database(db)
    except (sqlite3.Error, ValueError) as error:
        raise Refused(f"cannot open database {str(path)!r}: {error}") from None


class Database:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.sql = db.execute

    def tables(self) -> set[str]:
        return {name for (name,) in self.sql("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def columns(self, table: str) -> set[str]:
        return {name for (name,) in self.sql("SELECT name FROM pragma_table_info(?)", (table,))}

    def create_tables(self) -> None:
        for name, columns in TABLES.items():
            self.sql(f"CREATE TABLE IF NOT EXISTS {name} ({columns})")

    def graph(self) -> tuple[list[Step], list[Edge]]:
        """The nodes by name, and the edges by their ends' names."""
        absent = self._absent_columns()
        later = ", ".join("NULL" if name in absent else name for name in _LATER)
        rows = self.sql(f"SELECT id, name, cmd, {later} FROM nodes ORDER BY name")
        nodes = _typed(((*row, json.loads(env or "null"), cwd) for *row, env, cwd in rows), Step)
        ends = self.sql(
            "SELECT a.name, b.name FROM edges JOIN nodes a ON a.id = from_id "
            "JOIN nodes b ON b.id = to_id ORDER BY 1, 2"
        )
        edges, names = _typed(ends, Edge), {node.name for node in nodes}
        if not all(edge.from_name in names and edge.to_name in names for edge in edges):
            raise sqlite3.DatabaseError("its index of names is damaged; REINDEX may mend it")
        return nodes, edges

    def add_node(
        self, name: str, cmd: str, timeout: float | None, env: Any, cwd: str | None
    ) -> int:
        if not name:
            raise Refused("node name must not be empty")
        if timeout is not None and timeout <= 0:
            raise Refused("timeout_s must be a positive number of seconds")
        texts = isinstance(env, dict) and all(isinstance(value, str) for value in env.values())
        if env is not None and not texts:
            raise Refused("env must be a dict of string to string")
        if cwd == "":
            raise Refused("cwd must not be empty")
        for column in self._absent_columns():
            self.sql(f"ALTER TABLE nodes ADD COLUMN {column} {_LATER[column]}")
        values = (name, cmd, timeout, None if env is None else json.dumps(env), cwd)
        try:
            insert = "INSERT INTO nodes (name, cmd, timeout_s, env, cwd) VALUES (?, ?, ?, ?, ?)"
            return self.sql(insert, values).lastrowid or 0
        except (sqlite3.IntegrityError, UnicodeEncodeError) as error:
            raise Refused(f"cannot add node {name!r}: {error}") from None

    def add_edge(self, source: str, target: str) -> None:
        ends = self.id_of(source), self.id_of(target)
        if source == target:
            raise Refused("a node cannot depend on itself")
        loop = self.sql(
            "WITH RECURSIVE below(id) AS (SELECT ? UNION SELECT to_id FROM edges JOIN below "
            "ON from_id = below.id) SELECT 1 FROM below WHERE id = ?",
            ends[::-1],
        )
        if loop.fetchone():
            raise Refused(f"edge {source!r} -> {target!r} would create a cycle")
        try:
            self.sql("INSERT INTO edges (from_id, to_id) VALUES (?, ?)", ends)
        except sqlite3.IntegrityError as error:
            raise Refused(f"cannot add edge: {error}") from None

    def remove_node(self, name: str, *, force: bool, newer_results: int) -> Removed:
        """`newer_results` counts the node's results in runs that are not in this database."""
        node = (self.id_of(name),)
        (stored,) = self.sql("SELECT count(*) FROM node_results WHERE node_id = ?", node).fetchone()
        results = stored + newer_results
        if results and not force:
            raise Refused(
                f"node {name!r} has {results} recorded results; "
                "pass force=True to delete it with its history"
            )
        edges = self.sql("DELETE FROM edges WHERE ? IN (from_id, to_id)", node).rowcount
        self.sql("DELETE FROM nodes WHERE id = ?", node)
        return Removed(1, edges, results)

    def remove_edge(self, source: str, target: str) -> None:
        ends = self.id_of(source), self.id_of(target)
        if not self.sql("DELETE FROM edges WHERE from_id = ? AND to_id = ?", ends).rowcount:
            raise Refused(f"no edge {source!r} -> {target!r}")

    def id_of(self, name: str) -> int:
        for (found,) in self.sql("SELECT id FROM nodes WHERE name = ?", (name,)):
            return int(found)
        raise Refused(f"unknown node {name!r}")

    def runs(self) -> list[RunCounts]:
        rows = self.sql(
            "SELECT id, runs.started_at, runs.finished_at, runs.status, count(node_id), "
            "sum(r.status = 'ok'), sum(r.status = 'failed') "
            "FROM runs LEFT JOIN node_results r ON run_id = id GROUP BY id ORDER BY id"
        )
        return _typed(rows, RunCounts)

    def run_numbers(self) -> set[int]:
        return {number for (number,) in self.sql("SELECT id FROM runs")}

    def record(self, number: int) -> Record | None:
        if abs(number) > _LARGEST_ID:
            return None
        query = "SELECT id, started_at, finished_at, status FROM runs WHERE id = ?"
        for run in _typed(self.sql(query, (number,)), Run):
            rows = self.sql(
                "SELECT name, status, exit_code, output, started_at, finished_at "
                "FROM node_results r JOIN nodes ON id = node_id WHERE run_id = ? ORDER BY r.rowid",
                (number,),
            )
            return Record(run, _typed(rows, Row))
        return None

    def _absent_columns(self) -> list[str]:
        present = self.columns("nodes")
        return [name for name in _LATER if name not in present]


def _typed(rows: Iterable[tuple[Any, ...]], kind: type[T]) -> list[T]:
    """SQLite lets any column hold anything, so each value is checked."""
    names = kind.__struct_fields__
    return [msgspec.convert(dict(zip(names, row, strict=True)), kind) for row in rows]
