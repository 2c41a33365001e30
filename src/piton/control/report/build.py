"""Gather a report from a run's state and events."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from piton.control.report import model, notes
from piton.control.report.candidates import contests, without_candidates
from piton.control.report.history import History
from piton.control.report.translations import Words
from piton.control.views.display import item_text, moment
from piton.control.views.pending import read_diffs
from piton.control.views.timeline import critical_seconds, trace
from piton.errors import first_few
from piton.execution.attempt.evidence import is_artifact
from piton.execution.commands import command_text
from piton.folder import RunFolder
from piton.graph.expressions import as_text
from piton.graph.results import Ref
from piton.journal.store import Journal
from piton.kernel import events as ev
from piton.kernel.state import Instance, State
from piton.kernel.views import run_view
from piton.workspace.git import printable

# The bytes of one patch, and of all patches, that a report shows. The rest is named by its path.
DIFF_BYTES = 32 << 10
ALL_DIFF_BYTES = 512 << 10
ITEM_CHARS = 500
# A file's first line in a diff, and the id of its new content.
_FILE_VERSION = re.compile(r"^(diff --git .*)\n(?:[a-z].*\n)*?index \w+\.\.(\w{7})", re.MULTILINE)


def build(
    journal: Journal, events: Sequence[ev.Event], *, live: bool, language: str | None
) -> model.Report:
    state, folder = journal.state, journal.folder
    view = replace(run_view(state), run=folder.run)
    if view.state == "RUNNING" and not live:
        view = replace(view, state="INTERRUPTED")
    words = Words(language or state.root.plan.graph.language or state.config.language)
    history = History(state, events)
    present = sorted(state.nodes.values(), key=lambda instance: instance.position)
    ran = [one for one in (*state.history, *present) if _has_run(one)]
    ran.sort(key=lambda one: (one.started_at or one.ended_at or 0.0, one.launches[:1]))
    counted, worked = without_candidates(present), without_candidates(ran)
    return model.Report(
        run=view.run,
        name=view.name,
        goal=state.root.plan.graph.goal,
        state=view.state,
        reason=view.reason,
        detail=view.detail,
        revision=view.revision,
        language=words.language,
        workspace=view.workspace,
        created_at=view.created_at,
        updated_at=view.updated_at,
        outputs=view.outputs,
        path=tuple(_step(one, history) for one in ran),
        verification=tuple(_verification(state, counted)),
        evidence=tuple(
            fact for one in worked if not one.retired for fact in _facts(state, one, folder)
        ),
        changes=tuple(_changes(worked, history, folder)),
        actions=tuple(history.actions),
        decisions=tuple(history.decisions),
        unresolved=tuple(_unresolved(state, one, words) for one in present if _is_open(state, one)),
        recoveries=tuple(history.recoveries),
        cost=model.Cost(
            cost_usd=view.cost_usd if view.cost_known else None,
            known_usd=view.cost_usd,
            tokens=view.tokens,
            seconds=view.seconds,
            models=tuple(history.spend()),
            limits=view.limits,
            critical_path=critical_seconds(trace(state, events, live=live)),
        ),
        uncertainty=tuple(notes.doubts(view, state, history, words, folder)),
        next=tuple(notes.next_steps(view, state, words, folder, live=live)),
        head=journal.head,
        seq=view.seq,
        best_of=tuple(contests(state, history, words, folder)),
        other_changes=_other_changes(state, history, folder),
        files=tuple(sorted(printable(str(at)) for at in folder.files.rglob("*") if at.is_file())),
    )


def _has_run(instance: Instance) -> bool:
    if instance.is_container or instance.node.kind == "join":
        return False
    return bool(instance.launches) or instance.status in ("passed", "failed")


def _is_open(state: State, instance: Instance) -> bool:
    lost = instance.role == "candidate" and next(state.around(instance)).winner
    return instance.status != "passed" and not lost


def _step(instance: Instance, history: History) -> model.Step:
    results = history.results.get(instance, [])
    output = instance.result.output if instance.result and instance.verdict else None
    said: list[Any] = []
    if instance.node.kind == "gate" and isinstance(output, dict):
        said = [*output.get("reasons", ()), *output.get("findings", ())]
    if overruled := instance.overruled:
        said = [f"{overruled.by.name}: {overruled.by.reason}"]
    costs = [result.usage.cost_usd for result in results if result.usage]
    cut_off = instance.retired and instance.ended_at is None
    return model.Step(
        node=instance.address,
        kind=instance.node.kind,
        title=instance.node.title,
        round=instance.round,
        status="cancelled" if cut_off else instance.status,
        replaced=instance.retired,
        attempts=instance.attempt if instance.launches else 0,
        verdict="overruled" if overruled else instance.verdict,
        reasons=tuple(map(as_text, said)),
        cached=instance.result.cached if instance.result else None,
        model=next((result.model for result in reversed(results) if result.model), None),
        seconds=sum(result.duration for result in results),
        tokens=instance.tokens,
        cost_usd=None if None in costs else instance.cost_usd,
    )


def _verification(state: State, present: list[Instance]) -> Iterator[model.Verification]:
    for one in present:
        if state.is_proof(one) and one.role != "repair":
            tree = one.result.tree if one.result else None
            claim = one.node.title if one.step.criterion else one.frame.plan.graph.goal
            yield model.Verification(node=one.address, claim=claim, status=one.status, tree=tree)


def _facts(state: State, instance: Instance, folder: RunFolder) -> Iterator[model.Fact]:
    node, address, result = instance.node, instance.address, instance.result
    if result is None:
        return
    if node.kind == "run" and instance.role != "repair" and state.is_proof(instance):
        logs = (log(instance.launches[-1]) for log in (folder.stdout, folder.stderr))
        written = [log for log in logs if log.exists()] if instance.launches else []
        yield model.Fact(
            node=address,
            kind="criterion" if instance.step.criterion else "verify",
            name=command_text(node.body),
            claim=node.title if instance.step.criterion else "",
            exit_code=result.exit_code,
            kept=next((str(log) for log in written if log.stat().st_size), None),
        )
    for each in result.evidence:
        yield model.Fact(
            node=address,
            kind=each.kind,
            name=each.name,
            exit_code=each.exit_code,
            size=each.size,
            sha256=each.sha256,
            kept=_kept(folder, each.ref),
        )
    if result.tests and result.tests.passed_old:
        name = first_few(result.tests.files)
        yield model.Fact(node=address, kind="old_tests", name=name, exit_code=0)
    if check := result.tests and result.tests.failed_before:
        yield model.Fact(
            node=address,
            kind="fails_before",
            name=check.name,
            exit_code=check.exit_code,
            kept=_kept(folder, check.ref),
        )
    if (ref := result.ref) and is_artifact(ref):
        yield model.Fact(
            node=address,
            kind="content",
            name=ref.path.rpartition("/")[2],
            size=ref.size,
            sha256=ref.sha256,
            kept=_kept(folder, ref),
        )


def _changes(ran: list[Instance], history: History, folder: RunFolder) -> Iterator[model.Change]:
    """A replaced round is listed too: Piton reverts nothing, so what it wrote is still there."""
    room = ALL_DIFF_BYTES
    for one in ran:
        results = [*history.results.get(one, ()), *filter(None, [one.result])]
        # A later attempt's patch covers the earlier ones. One that was cut short has none.
        seen = [result.changes for result in results if result.changes and result.changes.after]
        if not seen or not (seen[-1].files or seen[-1].outside):
            continue
        changes, diff = seen[-1], None
        if changes.patch and changes.patch.size <= min(DIFF_BYTES, room):
            room -= changes.patch.size
            with suppress(ValueError):
                diff = folder.load(changes.patch)
        yield model.Change(
            node=one.address,
            round=one.round,
            status=one.status,
            files=changes.files,
            outside=changes.outside,
            unmerged=changes.unmerged,
            patch=_kept(folder, changes.patch),
            diff=diff,
        )


def _other_changes(state: State, history: History, folder: RunFolder) -> str:
    """A command without `writes` leaves no patch, so its edits show only in the run's net diff."""
    results = (result for some in history.results.values() for result in some)
    patches = {result.changes.patch for result in results if result.changes}
    shown = {file for ref in patches for file in _FILE_VERSION.findall(read_diffs(folder, [ref]))}
    files = re.split(r"^(?=diff --git )", read_diffs(folder, [state.tree.diff]), flags=re.MULTILINE)
    versions = ((text, _FILE_VERSION.match(text)) for text in files)
    return "".join(text for text, found in versions if found and found.groups() not in shown)


def _unresolved(state: State, instance: Instance, words: Words) -> model.Unresolved:
    request, cause = instance.request, instance.cause
    if instance.status == "skipped":
        root = state.nodes.get(cause or "")
        if root is None or root is instance:
            why = words("why.condition", condition=instance.node.condition or "")
        elif root.verdict and root.status != "skipped":
            why = words("why.verdict", node=root.address, verdict=root.verdict)
        else:
            why = words("why.cause", node=root.address, status=words(root.status))
    elif instance.status == "failed" and instance.failure:
        why = f"[{instance.failure.kind}] {instance.failure.message}"
        why = why if instance.failing else words("why.tolerated", failure=why)
    elif request:
        what: str = "ask" if instance.node.kind == "ask" else request.reason
        what = "check" if what == "time" and request.text else what
        why = f"{words(f'wait.{what}', time=moment(request.deadline or 0))} {request.text}".strip()
    else:
        why = words(f"why.{instance.status}")
    return model.Unresolved(
        node=instance.address,
        status=instance.status,
        cause=cause,
        why=why,
        failure=instance.failure,
        item=item_text(instance)[:ITEM_CHARS],
    )


def _kept(folder: RunFolder, ref: Ref | None) -> str | None:
    return str(folder.path / ref.path) if ref and ref.size else None
