"""The verbs behind Skill DAG's tools for panels: a database's roster, and a session's folder."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from piton.control import roster
from piton.errors import Refused
from piton.formats.skill_dag import panelists
from piton.formats.skill_dag.database import opened
from piton.formats.skill_dag.panelists import Panelist
from piton.formats.skill_dag.sessions import session_artifact, session_status

__all__ = ["record_seating", "seed", "select_room", "session_artifact", "session_status"]


def seed(db: str) -> int:
    """Put Piton's roster, or the user's own, into a database."""
    lenses = roster.lenses(Path.cwd())
    with opened(db, writable=True) as database:
        panelists.seed(
            database,
            (Panelist(p.id, p.name, p.lens, p.attributes, p.family, p.tags) for p in lenses),
        )
    return len(lenses)


def select_room(db: str, tensions: str, size: int, excluded: Collection[str]) -> dict[str, Any]:
    if not roster.SMALLEST_ROOM <= size <= roster.LARGEST_ROOM:
        raise Refused(f"--size must be {roster.SMALLEST_ROOM}-{roster.LARGEST_ROOM}")
    if not Path(db).exists():
        raise Refused(f"cannot load panelists (run panel_seed?): there is no {db!r}")
    named = [tension.strip() for tension in tensions.split(",") if tension.strip()]
    with opened(db) as database:
        return {"tensions": named, "room": panelists.select_room(database, named, size, excluded)}


def record_seating(db: str, ids: Collection[str]) -> int:
    with opened(db, writable=True) as database:
        panelists.record_seating(database, ids)
    return len(ids)
