"""The status and files of a panel's session, whether Skill DAG's launcher or Piton made it."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from piton.control.library_runs import panels
from piton.control.project import Project
from piton.errors import Refused

T = TypeVar("T")

_PLAN = "checkpoints.json"
_RECEIPTS = ".checkpoints.json"


class Stage(msgspec.Struct):
    name: str
    artifact: str | None = None
    prompt: str | None = None


class _Plan(msgspec.Struct):
    skill: str | None = None
    stages: list[Stage] = []
    prior: Any = None


class _Receipts(msgspec.Struct):
    accepted: dict[str, str] = {}
    waiting: Stage | None = None
    stop: dict[str, Any] | None = None


class Session(msgspec.Struct):
    session: str
    skill: str | None
    prior: Any
    stop: dict[str, Any] | None
    accepted: int
    stages: int
    waiting: Stage | None
    gates: list[dict[str, str | None]]


def _read_session(folder: Path) -> Session:
    if not (folder / _PLAN).is_file():
        raise Refused(f"not a hybrid panel session: {folder}")
    plan, file = _read(folder / _PLAN, _Plan), folder / _RECEIPTS
    receipts = _read(file, _Receipts) if file.is_file() else _Receipts()
    stopped_at = receipts.stop.get("index") if receipts.stop else None
    gates, waiting = [], None
    for index, stage in enumerate(plan.stages):
        state = "pending"
        if stage.name in receipts.accepted:
            state = "accepted"
        elif isinstance(stopped_at, int) and index > stopped_at and stage.name != "finalize":
            state = "skipped"
        elif receipts.waiting and receipts.waiting.name == stage.name:
            state, waiting = "waiting", stage
        gates.append({"name": stage.name, "artifact": stage.artifact, "state": state})
    counts = len(receipts.accepted), len(gates)
    return Session(str(folder), plan.skill, plan.prior, receipts.stop, *counts, waiting, gates)


def session_artifact(folder: Path, name: str) -> str:
    """The working copy, else the accepted one. No name or link leads out of the folder."""
    if not name or name.startswith(".") or "/" in name or "\0" in name:
        raise Refused(f"refusing artifact path {name!r}")
    try:
        for place in (folder.resolve(), folder.resolve() / "notes"):
            file = (place / name).resolve()
            if file.parent == place and file.is_file():
                return file.read_text("utf-8", errors="replace")
    except (OSError, ValueError) as error:
        raise Refused(f"cannot read {name!r} in {folder}: {error}") from None
    raise Refused(f"no such artifact in session: {name}")


def _read(file: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(file.read_text("utf-8-sig"), type=kind)
    except (OSError, ValueError) as error:
        raise Refused(f"cannot read {file}: {error}") from None


def session_status(folder: Path) -> Session:
    """A session that Skill DAG's launcher made, or one of `piton panel` in the same terms."""
    if not (folder / panels.MARKER).is_file():
        return _read_session(folder)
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
