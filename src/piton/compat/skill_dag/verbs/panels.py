"""The verbs behind Skill DAG's tools for panels: a database's roster, and a session's folder."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from piton.compat.skill_dag import panelists
from piton.compat.skill_dag.database import opened
from piton.compat.skill_dag.panelists import Panelist
from piton.compat.skill_dag.sessions import Session, Stage, read_session, session_artifact
from piton.control.library import roster
from piton.control.library_runs import panels
from piton.control.project import Project
from piton.errors import Refused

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


def session_status(folder: Path) -> Session:
    """A session that Skill DAG's launcher made, or one of `piton panel` in the same terms."""
    if not (folder / panels.MARKER).is_file():
        return read_session(folder)
    own = panels.panel_status(Project(), folder)
    gates: list[dict[str, str | None]] = [
        {"name": phase.name, "artifact": phase.file, "state": phase.state} for phase in own.phases
    ]
    open_phases = (phase for phase in own.phases if phase.state == "waiting")
    prompt = own.order.text if own.order else None
    stopped = own.decision and own.decision["action"] != "continue"
    return Session(
        str(folder),
        own.panel,
        own.prior or None,
        own.decision if stopped else None,
        sum(phase.state == "accepted" for phase in own.phases),
        len(gates),
        next((Stage(phase.name, phase.file, prompt) for phase in open_phases), None),
        gates,
    )
