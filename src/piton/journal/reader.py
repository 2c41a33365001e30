"""Read a run's status, nodes and events from its journal, without replaying it."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar, cast

import msgspec

from piton.folder import RunFolder
from piton.graph.model import Frozen
from piton.journal import chain, database
from piton.kernel.events import Amended, AnyEvent, Created, Event, Status
from piton.kernel.views import NodeView, RunView

T = TypeVar("T")


class Entry(Frozen, frozen=True):
    """One row of the journal."""

    seq: int
    hash: str
    event: AnyEvent


class Reader:
    def __init__(self, folder: RunFolder, db: sqlite3.Connection) -> None:
        self._folder, self._db = folder, db

    def summary(self) -> RunView:
        return self._decode(self._head("summary"), RunView)

    def head(self) -> str:
        return self._head("hash").decode(errors="replace")

    def node(self, address: str) -> NodeView | None:
        row = self._db.execute("SELECT body FROM nodes WHERE id = ?", (address,)).fetchone()
        return self._decode(row[0], NodeView) if row else None

    def nodes(self, statuses: Sequence[Status] = (), limit: int | None = None) -> list[NodeView]:
        """In the order of the file, with each item or inner node after the node that holds it."""
        where = f"WHERE status IN ({','.join('?' * len(statuses))})" if statuses else ""
        rows = self._db.execute(
            f"SELECT body FROM nodes {where} ORDER BY rowid LIMIT ?",
            (*statuses, -1 if limit is None else limit),
        )
        views = self._decode(b"[%b]" % b",".join(row[0] for row in rows), list[NodeView])
        return sorted(views, key=lambda view: view.position)

    def nodes_json(self) -> bytes:
        """Every node by its id, as stored: for a large run, decoding would be most of the work."""
        query = "SELECT group_concat(json_quote(id) || ':' || body) FROM nodes"
        return b"{%b}" % (self._db.execute(query).fetchone()[0] or b"")

    def addresses(self) -> list[str]:
        return [row[0].decode() for row in self._db.execute("SELECT id FROM nodes")]

    def entries(
        self,
        after: int = 0,
        limit: int | None = None,
        *,
        kind: type[Event] | None = None,
        node: str | None = None,
    ) -> list[Entry]:
        # An event's JSON begins with its kind, so most rows are passed over unparsed.
        start = f'{{"event":"{kind.__name__.lower()}"' if kind else ""
        rows = self._db.execute(
            "SELECT seq, hash, body FROM events "
            "WHERE seq > ?1 AND substr(body, 1, length(?2)) = ?2 "
            "AND (?3 IS NULL OR json_extract(body, '$.node') = ?3) ORDER BY seq LIMIT ?4",
            (after, start, node, -1 if limit is None else limit),
        )
        return [
            Entry(seq, head.decode(errors="replace"), chain.decode(self._folder, seq, body))
            for seq, head, body in rows
        ]

    def created(self) -> Created:
        for first in self.entries(limit=1):
            if isinstance(first.event, Created):
                return first.event
        raise database.damaged(self._folder, "it does not begin with the run's creation")

    def definition(self) -> Created | Amended:
        """The event that holds the run's present graph and inputs."""
        amendments = self.entries(kind=Amended) if self.summary().revision > 1 else []
        return cast(Amended, amendments[-1].event) if amendments else self.created()

    def verified(self, receipts: Mapping[int, str]) -> Iterator[tuple[int, bytes, str]]:
        return chain.verified(self._db, self._folder, receipts=receipts)

    def _head(self, column: str) -> bytes:
        row = self._db.execute(f"SELECT CAST({column} AS BLOB) FROM head").fetchone()
        if row is None:
            raise database.damaged(self._folder, "it has no head")
        value: bytes = row[0]
        return value

    def _decode(self, data: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(data, type=kind)
        except ValueError as error:
            raise database.damaged(self._folder, f"its summary cannot be read ({error})") from None


@contextmanager
def reading(folder: RunFolder) -> Iterator[Reader]:
    with database.snapshot(folder) as db:
        yield Reader(folder, db)
