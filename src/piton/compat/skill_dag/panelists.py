"""The `panelists` table of a database, and a room seated from it by Skill DAG's rules."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from piton.compat.skill_dag.database import Database, opened
from piton.control.library import roster
from piton.errors import Refused

_TEXTS = ("name", "lens", "attributes", "family", "tags")


class Panelist(NamedTuple):
    id: str
    name: str
    lens: str
    attributes: Collection[str]
    family: str
    tags: Collection[str]
    seated: int = 0


def seed(db: str) -> int:
    """Add Piton's roster, or the user's own, or bring it up to date. Seating counts are kept."""
    lenses = roster.lenses(Path.cwd())
    columns = ", ".join(f"{name} TEXT NOT NULL" for name in _TEXTS)
    updates = ", ".join(f"{name} = excluded.{name}" for name in _TEXTS)
    with opened(db, writable=True) as database:
        database.sql(f"CREATE TABLE IF NOT EXISTS panelists (id TEXT PRIMARY KEY, {columns})")
        _add_seated_column(database)
        for p in lenses:
            database.sql(
                f"INSERT INTO panelists (id, {', '.join(_TEXTS)}) VALUES (?, ?, ?, ?, ?, ?) "
                f"ON CONFLICT (id) DO UPDATE SET {updates}",
                (p.id, p.name, p.lens, json.dumps(p.attributes), p.family, json.dumps(p.tags)),
            )
    return len(lenses)


def record_seating(db: str, ids: Collection[str]) -> int:
    with opened(db, writable=True) as database:
        _seeded(database)
        _add_seated_column(database)
        for name in ids:
            database.sql("UPDATE panelists SET seated = seated + 1 WHERE id = ?", (name,))
    return len(ids)


def select_room(db: str, topics: str, size: int, excluded: Collection[str]) -> dict[str, Any]:
    """One seat for each family. Those unlike everyone seated so far are taken first."""
    if not roster.SMALLEST_ROOM <= size <= roster.LARGEST_ROOM:
        raise Refused(f"--size must be {roster.SMALLEST_ROOM}-{roster.LARGEST_ROOM}")
    if not Path(db).exists():
        raise Refused(f"cannot load panelists (run panel_seed?): there is no {db!r}")
    with opened(db) as database:
        candidates = [one for one in _seeded(database) if one.id not in excluded]
    tensions = [topic.strip() for topic in topics.split(",") if topic.strip()]
    wanted, salt = _words(tensions), ",".join(sorted(tensions))

    def score(one: Panelist) -> int:
        in_tags = sum(len(wanted & _words([tag])) for tag in one.tags)
        return 2 * in_tags + len(wanted & _words([one.lens, *one.attributes]))

    def rank(one: Panelist) -> tuple[int, int, bytes]:
        draw = hashlib.md5(f"{one.id}\0{salt}".encode(), usedforsecurity=False)
        return -score(one), one.seated, draw.digest()

    ranked = sorted(candidates, key=rank)
    room: dict[str, Panelist] = {}
    for choosy in (True, False):
        for one in ranked:
            taken = _words(tag for seated in room.values() for tag in seated.tags)
            if len(room) < size and not (choosy and len(taken & _words(one.tags)) > 1):
                room.setdefault(one.family, one)
    seats = [
        {key: getattr(one, key) for key in ("name", "id", "family", "lens")}
        | {"score": score(one), "seated": one.seated}
        for one in room.values()
    ]
    return {"tensions": tensions, "room": seats}


def _seeded(database: Database) -> list[Panelist]:
    seated = "seated" if "seated" in database.columns("panelists") else "0"
    try:
        rows = database.sql(f"SELECT id, {', '.join(_TEXTS)}, {seated} FROM panelists").fetchall()
    except sqlite3.OperationalError as error:
        raise Refused(f"cannot load panelists (run panel_seed?): {error}") from None
    if not rows:
        raise Refused("cannot load panelists (run panel_seed?): the table is empty")
    return [
        Panelist(key, name, lens, json.loads(notes), family, json.loads(tags), seats)
        for key, name, lens, notes, family, tags, seats in rows
    ]


def _add_seated_column(database: Database) -> None:
    if "seated" not in database.columns("panelists"):
        database.sql("ALTER TABLE panelists ADD COLUMN seated INTEGER NOT NULL DEFAULT 0")


def _words(texts: Iterable[str]) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", " ".join(texts).lower()))
