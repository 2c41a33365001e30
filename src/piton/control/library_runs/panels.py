"""Panel sessions: a run of a library graph of turns, known by the folder that holds its files."""

import os
import re
import shlex
import time
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from piton.control import graph_source, library
from piton.control.library.skills import find_skill
from piton.control.library_runs.helper_runs import created
from piton.control.project import Project, project_handle
from piton.control.run import Run
from piton.control.store.handles import RunHandle
from piton.control.store.run_list import Catalog
from piton.control.verbs.shared.submissions import NotWritten
from piton.control.views.pending import Pending
from piton.control.views.run_reader import Status, handle_of
from piton.errors import NotFound, PitonError, Refused, did_you_mean
from piton.folder import size_and_digest
from piton.kernel.events import RunState
from piton.kernel.views import NodeView

PhaseState = Literal["accepted", "edited", "waiting", "pending", "skipped", "failed"]

MARKER = ".piton-session.json"
PRIOR = "prior-final.md"
_STATES: dict[str, PhaseState] = {"waiting": "waiting", "skipped": "skipped", "failed": "failed"}


class Panel(NamedTuple):
    """What a name stands for. A prose skill has no `source`: there is nothing to run."""

    source: graph_source.Source | None
    skill: Path | None = None

    @property
    def has_rounds(self) -> bool:
        return self.source is not None and "rounds" in self.source.graph.inputs


class Phase(msgspec.Struct, frozen=True):
    name: str
    file: str
    state: PhaseState
    # Where the run keeps what was accepted.
    copy: str | None = None


class Session(msgspec.Struct, frozen=True):
    run: str
    run_folder: str
    panel: str
    subject: str
    folder: str
    state: RunState
    detail: str
    phases: tuple[Phase, ...]
    prior: str = ""
    # The latest `{action, reason}`.
    decision: dict[str, Any] | None = None
    # The open work order, and why its file was not taken just now.
    order: Pending | None = None
    refusal: str = ""
    # The phase that was accepted just now.
    recorded: str | None = None
    final: str | None = None


class _Marker(msgspec.Struct, frozen=True):
    """Paths are from the session's folder, so that the project can move as a whole."""

    run: str
    workspace: str
    runs_root: str
    # The session's folder as the run knows it: from the workspace, if it is inside.
    folder: str


def find_panel(project: Project, name: str) -> Panel:
    """A library graph that takes `subject` and `dir`, or else a skill of some shape."""
    name, workspace = library.panel_aliases().get(name, name), project.workspace
    source = graph_source.read(name, workspace) if library.find(name, workspace) else None
    if source and {"subject", "dir"} <= source.graph.inputs.keys():
        return Panel(source)
    if found := library.is_name(name) and find_skill(name, workspace):
        file, shape = found
        return Panel(
            None if shape == "prose" else graph_source.read(f"skill-{shape}", workspace), file
        )
    if source:
        raise Refused(
            f'"{name}" is no panel: it has no inputs "subject" and "dir". Use `piton run {name}`.'
        )
    hint = did_you_mean(name, library.panel_words()) or f" Try {', '.join(library.PANELS)}."
    raise NotFound(f"there is no panel or skill {name!r}.{hint}")


def start_panel(
    project: Project,
    panel: Panel | str,
    subject: str,
    *,
    rounds: int | None = None,
    folder: Path | None = None,
    prior: str | None = None,
) -> Session:
    """Begin a session and take it to its first pause. `prior` is an earlier session's answer."""
    panel = find_panel(project, panel) if isinstance(panel, str) else panel
    if panel.source is None:
        raise Refused(f"{panel.skill} is a prose skill, which has no session. Just follow it.")
    if not subject.strip():
        raise PitonError("the subject is empty. Say what the session is about.")
    now = f"{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() // 1000 % 10**6:06}"
    home = (project.workspace / (folder or f"session-{now}")).resolve()
    known = home.relative_to(project.workspace) if home.is_relative_to(project.workspace) else home
    inputs: dict[str, Any] = {"subject": subject, "dir": str(known)}
    inputs |= {} if rounds is None else {"rounds": rounds}
    inputs |= {} if prior is None else {"prior": str(known / PRIOR)}
    inputs |= {} if panel.skill is None else {"skill": str(panel.skill)}
    # Checked before anything is written, so that a refusal leaves the folder free.
    graph_source.bind_inputs(panel.source.graph, inputs)
    try:
        home.mkdir(parents=True, exist_ok=True)
        if any(home.iterdir()):
            again = f", or `{_command('resume', home)}`" if (home / MARKER).exists() else ""
            raise Refused(f"{home} is not empty. Name a new folder{again}.")
        run = project.start(panel.source, inputs, fresh=True)
        paths = [os.path.relpath(path, home) for path in (project.workspace, project.runs_root)]
        marker = _Marker(run.id, paths[0], paths[1], str(known))
        (home / MARKER).write_bytes(msgspec.json.encode(marker))
        if prior is not None:
            (home / PRIOR).write_text(prior, "utf-8")
    except OSError as error:
        raise PitonError(f"{home} cannot hold a session: {error.strerror}.") from None
    run.drive()
    return _session(run, home)


def resume_panel(project: Project, folder: Path, text: str | None = None) -> Session:
    """Take in the open phase if `text`, or else its file, is fit, and go on to the next pause."""
    run, home = _open(project, folder)
    handle_of(run).require_in_place(handle_of(run).state())
    session, recorded = _session(run, home), None
    for phase in session.phases:
        if phase.state == "edited":
            refusal = (
                f"accepted artifact changed: {home / phase.file}. Restore it from "
                f"{phase.copy}, or reopen it: {_command('rewind', home, phase.name)}"
            )
            return msgspec.structs.replace(session, order=None, refusal=refusal)
    if session.order and session.order.reason == "turn":
        try:
            run.submit(session.order.node, text)
        except Refused as refusal:
            return msgspec.structs.replace(session, refusal=_why(refusal, session.order))
        recorded = session.order.node
    elif session.state == "FAILED" and run.summary().reason != "cancelled":
        run.retry()
    if run.summary().reason == "paused":
        run.resume()
    run.drive()
    session = _session(run, home)
    taken = any(phase.name == recorded and phase.state == "accepted" for phase in session.phases)
    return msgspec.structs.replace(session, recorded=recorded if taken else None)


def panel_status(project: Project, folder: Path) -> Session:
    return _session(*_open(project, folder))


def rewind_panel(project: Project, folder: Path, phase: str) -> Session:
    """Reopen a phase. Its file and the later ones move into the run's archive."""
    run, home = _open(project, folder)
    states = {one.name: one.state for one in _session(run, home).phases}
    if states.get(phase, "pending") in ("pending", "skipped"):
        reached = [name for name, state in states.items() if state not in ("pending", "skipped")]
        hint = f" It has reached {', '.join(reached)}." if reached else ""
        raise NotFound(f"this session has no phase {phase!r} to reopen.{hint}")
    run.rewind(phase)
    return _session(run, home)


def chain_panel(
    project: Project,
    folder: Path,
    panel: Panel | str,
    *,
    rounds: int | None = None,
    to: Path | None = None,
) -> Session:
    """Begin a session on the same subject, starting from this one's final answer."""
    earlier = panel_status(project, folder)
    if earlier.final is None:
        raise Refused(
            f"{earlier.folder} has no accepted final answer to carry on from. "
            f"Finish it first: {_command('resume', Path(earlier.folder))}"
        )
    return start_panel(
        project, panel, earlier.subject, rounds=rounds, folder=to, prior=earlier.final
    )


def _open(project: Project, folder: Path) -> tuple[Run, Path]:
    home = (project.workspace / folder).resolve()
    try:
        marker = msgspec.json.decode((home / MARKER).read_bytes(), type=_Marker)
    except (OSError, ValueError):
        if (home / "checkpoints.json").exists():
            raise NotFound(f"{home} is another program's session. Finish it there.") from None
        raise NotFound(
            f"{home} holds no panel session. Start one with `piton panel debate SUBJECT`."
        ) from None
    workspace = (home / marker.workspace).resolve()
    catalog = Catalog((home / marker.runs_root).resolve())
    if (workspace / marker.folder).resolve() != home:
        raise Refused(
            f"this session began in the folder {marker.folder}, and {home} is a copy or has been "
            "moved. Use the original, or move it back."
        )
    if not catalog.holds(marker.run):
        raise NotFound(
            f"this session's run, {marker.run}, is no longer in {catalog.root}. "
            "Its files are still yours to read; start a new session to go on."
        )
    return Run(
        RunHandle(catalog.folder(marker.run), workspace, project_handle(project).identity)
    ), home


def _session(run: Run, home: Path) -> Session:
    status, inputs = run.status(), created(run).inputs
    turns = [
        (node, status.nodes[node.id])
        for node in run.graph().nodes
        if node.kind == "turn" and _round(node.id) <= inputs.get("rounds", _round(node.id))
    ]
    phases = tuple(
        _phase(run, view, (node.handoff or "").rpartition("/")[2]) for node, view in turns
    )
    decisions = [view.output for _, view in turns if isinstance(view.output, dict)]
    return Session(
        run.id,
        str(run.path),
        Path(inputs["skill"]).parent.name if "skill" in inputs else status.name,
        inputs["subject"],
        str(home),
        status.state,
        status.detail,
        phases,
        inputs.get("prior", ""),
        next((one for one in reversed(decisions) if {"action", "reason"} <= one.keys()), None),
        next(iter(run.pending()), None),
        final=_final(status),
    )


def _round(phase: str) -> int:
    numbered = re.search(r"-([0-9]{1,3})$", phase)
    return int(numbered[1]) if numbered else 0


def _phase(run: Run, view: NodeView, file: str) -> Phase:
    if view.status != "passed":
        return Phase(view.id, file, _STATES.get(view.status, "pending"))
    for evidence in view.evidence:
        if evidence.kind == "file" and evidence.ref:
            path, copy = handle_of(run).here / evidence.name, str(run.path / evidence.ref.path)
            same = path.is_file() and size_and_digest(path)[1] == evidence.sha256
            return Phase(view.id, file, "accepted" if same else "edited", copy)
    return Phase(view.id, file, "accepted")


def _why(refusal: Refused, order: Pending) -> str:
    """Skills look for these exact words."""
    file = Path(order.file or "")
    if not isinstance(refusal, NotWritten):
        return f"invalid decision: {refusal}" if file.suffix == ".json" else str(refusal)
    if file.is_file() and file.read_text("utf-8-sig", "replace").strip():
        return f"prefilled artifact has not been revised since this pause began: {file}"
    return f"missing or empty {file}"


def _final(status: Status) -> str | None:
    final = (status.outputs or {}).get("final") if status.state == "COMPLETE" else None
    return final if isinstance(final, str) else None


def _command(verb: str, home: Path, *more: str) -> str:
    return shlex.join(["piton", "panel", verb, str(home), *more])
