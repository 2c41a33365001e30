"""The `panelists` table of a database, and a room seated from it by Skill DAG's rules."""

import hashlib
import json
import re
import sqlite3
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from piton.compat.skill_dag.database import Database
from piton.errors import Refused

_SEATED = "seated INTEGER NOT NULL DEFAULT 0"
_TEXTS = ("name", "lens", "attributes", "family", "tags")


class Panelist(NamedTuple):
    id: str
    name: str
    lens: str
    attributes: Collection[str]
    family: str
    tags: Collection[str]
    seated: int = 0


def seed(database: Database, roster: Iterable[Panelist]) -> None:
    """Add these panelists, or bring them up to date. How often each has sat is kept."""
    columns = ", ".join(f"{name} TEXT NOT NULL" for name in _TEXTS)
    database.sql(f"CREATE TABLE IF NOT EXISTS panelists (id TEXT PRIMARY KEY, {columns})")
    _count_seats(database)
    updates = ", ".join(f"{name} = excluded.{name}" for name in _TEXTS)
    for one in roster:
        database.sql(
            f"INSERT INTO panelists (id, {', '.join(_TEXTS)}) VALUES (?, ?, ?, ?, ?, ?) "
            f"ON CONFLICT (id) DO UPDATE SET {updates}",
            (*one[:3], json.dumps(one.attributes), one.family, json.dumps(one.tags)),
        )


def record_seating(database: Database, ids: Iterable[str]) -> None:
    _seeded(database)
    _count_seats(database)
    for name in ids:
        database.sql("UPDATE panelists SET seated = seated + 1 WHERE id = ?", (name,))


def select_room(
    database: Database, tensions: list[str], size: int, excluded: Collection[str]
) -> list[dict[str, Any]]:
    """One seat for each family. Those unlike everyone seated so far are taken first."""
    wanted, salt = _words(tensions), ",".join(sorted(tensions))

    def score(one: Panelist) -> int:
        in_tags = sum(len(wanted & _words([tag])) for tag in one.tags)
        return 2 * in_tags + len(wanted & _words([one.lens, *one.attributes]))

    def rank(one: Panelist) -> tuple[int, int, bytes]:
        draw = hashlib.md5(f"{one.id}\0{salt}".encode(), usedforsecurity=False)
        return -score(one), one.seated, draw.digest()

    ranked = sorted((one for one in _seeded(database) if one.id not in excluded), key=rank)
    room: dict[str, Panelist] = {}
    for choosy in (True, False):
        for one in ranked:
            taken = _words(tag for seated in room.values() for tag in seated.tags)
            if len(room) < size and not (choosy and len(taken & _words(one.tags)) > 1):
                room.setdefault(one.family, one)
    return [
        {key: getattr(one, key) for key in ("name", "id", "family", "lens")}
        | {"score": score(one), "seated": one.seated}
        for one in room.values()
    ]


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


def _count_seats(database: Database) -> None:
    if "seated" not in database.columns("panelists"):
        database.sql(f"ALTER TABLE panelists ADD COLUMN {_SEATED}")


def _words(texts: Iterable[str]) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", " ".join(texts).lower()))
