"""Listing and answering approvals by omc's activation ids, and rolling back to a checkpoint."""

import json
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from piton.compat.omc import FORMAT, history
from piton.compat.omc.history import read_decision
from piton.compat.omc.reader import activation_id
from piton.compat.run_record import timestamp
from piton.control.exchange import import_run
from piton.control.project import Project, project_handle
from piton.control.run import Run
from piton.control.store.handles import RunHandle
from piton.control.store.identity import Identity
from piton.control.views.pending import Pending
from piton.control.views.run_reader import handle_of
from piton.errors import NotFound, Refused, did_you_mean
from piton.kernel import events as ev
from piton.kernel.views import RunView
from piton.workspace import files, restore
from piton.workspace.git import Repo

POLL_SECONDS = 0.2


class OpenApproval(NamedTuple):
    """The fields of omc's pending file."""

    run_id: str
    node_id: str
    activation_id: str
    prompt_text: str
    created_at: str


def open_approvals(project: Project) -> list[OpenApproval]:
    """Those of every descriptor's run, and of omc's runs that are not imported. Oldest first."""
    found = [
        approval
        for summary in project.runs(limit=None)
        if isinstance(summary, RunView) and summary.format == FORMAT
        if summary.counts.get("waiting")
        for approval in _open_in(project.find(summary.run))
    ]
    for pending in _omc_root(project).glob("*/approvals/pending"):
        folder = pending.parents[1]
        if not project_handle(project).nearest().holds(folder.name):
            left = (OpenApproval(**fields) for fields in history.read_pending(folder))
            found += [one for one in left if not read_decision(folder, one.activation_id)]
    return sorted(found, key=lambda approval: (approval.created_at, approval.activation_id))


def decide(project: Project, run_id: str, activation: str, approved: bool) -> Run:
    """Answer an approval. One that is still to come is answered when remote mode reaches it."""
    run = _run(project, run_id)
    node, number = _approval_of(run, activation)
    answers = _answers(run, node)
    if number < len(answers):
        # To repeat a decision is no error, so that `--rollback` can be tried again.
        if answers[number].approved != approved:
            said = "approved" if answers[number].approved else "denied"
            raise Refused(f"{activation} has already been {said}, and the first answer stands.")
    elif number == len(answers) and run.node(node).status == "waiting":
        (run.approve if approved else run.deny)(node)
    else:
        _decide_ahead(run, activation, approved)
    return run


def await_decision(
    project: Project,
    run: Run,
    timeout: float | None,
    approve_on_timeout: bool,
    question: Pending,
    withdrawn: threading.Event,
) -> None:
    """Remote mode: wait until a question is answered by a verb, a decision file or the clock."""
    activation = activation_id(question.node, len(_answers(run, question.node)) + 1)
    omc_folder, began = _omc_root(project) / run.id, time.monotonic()
    while not withdrawn.is_set():
        decision = read_decision(run.path, activation) or read_decision(omc_folder, activation)
        channel, reason = "decision file", ""
        if not decision and timeout is not None and time.monotonic() - began >= timeout:
            decision = history.Decision(approve_on_timeout, "piton")
            channel, reason = "timeout", f"nobody answered in {timeout:g} seconds"
        if decision:
            identity = Identity(channel, decision.by or None, True)
            theirs = Run(RunHandle(handle_of(run).folder, handle_of(run).here, identity))
            answer = theirs.approve if decision.approved else theirs.deny
            # Someone else may have answered first.
            with suppress(Refused):
                answer(question.node, digest=question.digest, reason=reason)
            return
        withdrawn.wait(POLL_SECONDS)


def roll_back(project: Project, run: Run, checkpoint: str, force: bool) -> str:
    """Restore a checkpoint. Returns the one that holds the files as they were."""
    here = project.workspace
    at_risk = set(files.changed_since(here, checkpoint, run.path))
    if head := Repo.find(here).resolve("HEAD"):
        at_risk &= set(files.changed_since(here, head, run.path))
    if at_risk and not force:
        raise Refused(
            f"it would discard uncommitted changes to {len(at_risk)} file(s), such as "
            f"{min(at_risk)}. Add --force to go ahead."
        )
    return restore.restore(here, checkpoint, run.path)[0]


def _omc_root(project: Project) -> Path:
    given = project_handle(project).root_given
    return project.runs_root if given else project.workspace / history.RUNS_ROOT


def _run(project: Project, run_id: str) -> Run:
    stored = _omc_root(project) / run_id / history.STORED
    if not project_handle(project).nearest().holds(run_id) and stored.is_file():
        return import_run(project, stored)[0]
    return project.find(run_id)


def _open_in(run: Run) -> Iterator[OpenApproval]:
    for node in run.nodes("waiting"):
        if node.request and node.request.reason == "approval":
            activation = activation_id(node.id, len(_answers(run, node.id)) + 1)
            created = timestamp(run.events(node=node.id)[-1].event.at)
            yield OpenApproval(run.id, node.id, activation, node.request.text, created)


def _answers(run: Run, node: str) -> list[ev.Answered]:
    events = (entry.event for entry in run.events(node=node))
    return [event for event in events if isinstance(event, ev.Answered)]


def _approval_of(run: Run, activation: str) -> tuple[str, int]:
    """The node that an activation id names, and how many answers come before this one."""
    gates = [node.id for node in run.graph().nodes if node.kind == "approve"]
    named = re.fullmatch(r"(.+)-act(0|[1-9][0-9]{0,8})", activation)
    if named and named[1] in gates:
        return named[1], int(named[2])
    hint = did_you_mean(activation, (activation_id(gate, 1) for gate in gates))
    raise NotFound(
        f'run {run.id} has no approval "{activation}".{hint} '
        "`piton graph approvals list` shows those that are open."
    )


def _decide_ahead(run: Run, activation: str, approved: bool) -> None:
    with handle_of(run).journal() as journal:
        by, ended = handle_of(run).author(journal, "", grants=True), journal.state.ended
    if ended:
        raise Refused(f"run {run.id} has ended, and never came to {activation}.")
    if approved and not by.person:
        raise Refused(f"only a person may approve, and this came from {by.channel}.")
    path = history.decision_file(run.path, activation)
    path.parent.mkdir(parents=True, exist_ok=True)
    decision = {"decision": "approved" if approved else "denied", "decided_by": by.name}
    path.write_text(json.dumps(decision))
