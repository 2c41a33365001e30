"""Choosing the lenses (points of view) for a panel, from the roster in panelists.json."""

import hashlib
import sqlite3
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

import msgspec
from platformdirs import user_state_path

from piton.control.library import BUILT_IN
from piton.control.library.keywords import stems
from piton.errors import PitonError, Unavailable
from piton.formats.config import user_home
from piton.formats.document import read_document

ROSTER = "panelists.json"
SMALLEST_ROOM, LARGEST_ROOM = 3, 5


class Lens(msgspec.Struct, frozen=True):
    id: str
    name: str
    family: str
    lens: str
    attributes: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    # How well it fits the tensions, and how often it has been in this user's rooms before.
    score: int = 0
    seated: int = 0

    def __str__(self) -> str:
        return " ".join(
            [f"- {self.name} ({self.family}, {self.id}): {self.lens}", *self.attributes]
        )


class Room(msgspec.Struct, frozen=True):
    tensions: tuple[str, ...]
    room: tuple[Lens, ...]

    def __str__(self) -> str:
        return "\n".join(map(str, self.room))


class _Roster(msgspec.Struct):
    panelists: list[Lens]


def lenses(workspace: Path, roster: Path | None = None) -> list[Lens]:
    """The given roster; else the project's, the user's or the built-in one."""
    own = (workspace / ".piton" / ROSTER, user_home() / ROSTER)
    path = roster or next(filter(Path.is_file, own), BUILT_IN / ROSTER)
    try:
        found = msgspec.convert(read_document(path).data, _Roster).panelists
    except msgspec.ValidationError as error:
        raise PitonError(
            f'{path}: {error}. A roster is {{"panelists": [...]}}, each with an id, name, family '
            "and lens, and lists of tags and attributes."
        ) from None
    if twice := [name for name, count in Counter(lens.id for lens in found).items() if count > 1]:
        raise PitonError(f"{path}: the id {twice[0]!r} is used twice. Give each lens its own.")
    if len(found) < SMALLEST_ROOM:
        raise PitonError(f"{path}: a room needs {SMALLEST_ROOM} lenses. Add some, or remove it.")
    seated = _history()
    return [msgspec.structs.replace(lens, seated=seated.get(lens.id, 0)) for lens in found]


def select_room(
    workspace: Path,
    tensions: Iterable[str],
    *,
    size: int = 4,
    exclude: Iterable[str] = (),
    record: bool = False,
    roster: Path | None = None,
) -> Room:
    """The lenses that fit best, from different families. Among equals, the least used sit first."""
    if not SMALLEST_ROOM <= size <= LARGEST_ROOM:
        raise PitonError(f"a room has {SMALLEST_ROOM} to {LARGEST_ROOM} seats, not {size}.")
    named = tuple(filter(None, (tension.strip(" \t\r*_`.") for tension in tensions)))
    wanted, absent = stems(" ".join(named)), set(exclude)
    scored = [
        msgspec.structs.replace(lens, score=_score(lens, wanted))
        for lens in lenses(workspace, roster)
        if lens.id not in absent
    ]

    def rank(lens: Lens) -> tuple[int, int, bytes]:
        # The digest keeps the file's order from favouring the same lenses on every subject.
        draw = hashlib.sha256(ascii([lens.id, *sorted(wanted)]).encode()).digest()
        return -lens.score, lens.seated, draw

    room = _choose(sorted(scored, key=rank), size)
    if record:
        _history(add=[lens.id for lens in room])
    return Room(named, room)


def _score(lens: Lens, wanted: set[str]) -> int:
    tags = stems(" ".join([*lens.tags, lens.family]))
    return 2 * len(wanted & tags) + len(wanted & stems(" ".join([lens.lens, *lens.attributes])))


def _choose(ranked: list[Lens], size: int) -> tuple[Lens, ...]:
    room: list[Lens] = []

    def likeness(lens: Lens) -> tuple[int, bool]:
        shared = set(lens.tags) & {tag for seated in room for tag in seated.tags}
        return sum(seated.family == lens.family for seated in room), len(shared) > 1

    while ranked and len(room) < size:
        room.append(min(ranked, key=likeness))
        ranked.remove(room[-1])
    return tuple(room)


def _history(add: Sequence[str] = ()) -> dict[str, int]:
    """How often each lens has been seated, once those in `add` are counted."""
    path = user_state_path("piton") / "seating.db"
    if not add and not path.exists():
        return {}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=30)) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS seats (lens TEXT NOT NULL)")
            db.executemany("INSERT INTO seats VALUES (?)", [(name,) for name in add])
            return dict(db.execute("SELECT lens, count(*) FROM seats GROUP BY lens"))
    except (OSError, sqlite3.Error) as error:
        raise Unavailable(
            f"the seating history in {path} cannot be used: {error}. Remove it, or set "
            "XDG_STATE_HOME to a folder that you can write."
        ) from None
