"""The approvals, turns and questions that a run waits for, with all that an answer needs."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from msgspec import UNSET
from msgspec.structs import replace

from piton.control.store.file_changes import DIFF_BYTES, diff_between, present_diff
from piton.control.store.isolation import worktrees_of
from piton.control.views import logs
from piton.control.views.display import NOBODY_ANSWERS, has_expired
from piton.control.views.refusals import revise_to
from piton.errors import PitonError
from piton.execution.order import HAND_IN as HAND_IN
from piton.folder import RunFolder
from piton.graph.expressions import as_text
from piton.graph.model import Frozen, Kind
from piton.graph.plan import reach
from piton.graph.results import Ref, TestEdits
from piton.kernel.apply import describe as describe_failure
from piton.kernel.events import Action, WaitReason
from piton.kernel.expression_values import plan_of, rendered
from piton.kernel.proofs import is_stale, last_check_of
from piton.kernel.state import Instance, State
from piton.kernel.views import node_view
from piton.runner.orders import turn_file
from piton.runner.upstream import candidates
from piton.workspace.files import not_on_branch, users_uncommitted
from piton.workspace.git import NoRepository

EVIDENCE_SHOWN = 30
ORDER_BYTES = 1 << 20
# For each thing that a node can wait for: the verbs and flags that answer it, the usual one first.
ANSWERS: dict[WaitReason, tuple[tuple[str, ...], ...]] = {
    "approval": (("approve",), ("deny",)),
    "turn": (("submit",),),
    "question": (("send", "TEXT"),),
    "verdict": (("send", "TEXT"),),
    "signal": (("send", "VALUE"),),
    "reconcile": (("resolve", "--done"), ("resolve", "--redo")),
    "conflict": (("resolve", "--done"), ("resolve", "--redo")),
}


class Finding(Frozen, frozen=True, omit_defaults=False):
    """An earlier check, command or verdict, shown as evidence in a request."""

    node: str
    kind: Literal["check", "verify", "command", "verdict"]
    # The command, or the gate's reasons.
    text: str
    # "passed", "failed", the gate's verdict, or "overruled".
    outcome: str
    # The files have changed since then.
    stale: bool


class Pending(Frozen, frozen=True, omit_defaults=False):
    node: str
    reason: WaitReason
    # The question, or the work order of a turn.
    text: str
    title: str = ""
    # Names this request. An answer that gives it is refused if another has taken its place.
    digest: str = ""
    # For an approval: what it lets run, the outputs of its needs, and the run's net diff.
    actions: tuple[Action, ...] = ()
    upstream: dict[str, Any] = {}
    diff: str = ""
    deadline: float | None = None
    # For a turn: where the answer goes.
    file: str | None = None
    evidence: tuple[Finding, ...] = ()
    # What someone other than the run's nodes has changed since the last approval.
    changed: tuple[str, ...] = ()
    changed_diff: str = ""
    # If a writer's code fails the old tests: its diff of the tests, and that failure.
    tests: str = ""
    # Its deadline has passed, so it is denied, fails or takes its default once the run is resumed.
    expired: bool = False
    # The user's own uncommitted files that lie in the run's worktree.
    uncommitted: tuple[str, ...] = ()
    # For a conflict: the diff of the node's work, which could not be merged.
    work: str = ""
    # For a `graph: {from: NODE}`: the plan, as a graph file.
    plan: str = ""
    # The kind of the node. A question from an `ask` is for a person, and an agent's is for anyone.
    kind: Kind | None = None
    # For an `ask`: the answers that it allows, or the schema that JSON must meet, and the answer
    # that it takes at its deadline.
    choices: tuple[str, ...] = ()
    schema: dict[str, Any] | None = None
    default: str | None = None
    # For an approval or a gate: the agents and turns that `revise` would reach, what people have
    # told them so far, and what has changed since the work was last sent back.
    revise_to: tuple[str, ...] = ()
    comments: tuple[str, ...] = ()
    revised_diff: str = ""
    # For `pick: person`: each choice's patch.
    candidates: dict[str, str] = {}
    # Files in `diff` that are not committed to the run's branch, so that a push leaves them out.
    not_on_branch: tuple[str, ...] = ()


def pending(folder: RunFolder, state: State) -> list[Pending]:
    waiting = [i for i in state.waiting.values() if not i.waits_for(*NOBODY_ANSWERS) and i.request]
    asks = any(i.request and i.request.reason == "approval" for i in waiting)
    diff = diff_so_far(folder, state) if asks else ""
    waiting.sort(key=lambda instance: instance.position)
    return [describe(folder, state, instance, diff) for instance in waiting]


def describe(folder: RunFolder, state: State, instance: Instance, diff: str) -> Pending:
    request, node = instance.request, instance.node
    assert request
    found = Pending(
        instance.address,
        request.reason,
        request.text,
        node.title,
        request.digest,
        deadline=request.deadline,
        expired=has_expired(request),
        kind=node.kind,
        choices=request.choices,
    )
    if request.reason == "turn":
        order = logs.head_within(folder.path, folder.prompt(instance.launches[-1]), ORDER_BYTES)
        file = os.path.join(state.workspace, turn_file(folder, state, instance))
        return replace(found, text=order.decode(errors="replace"), file=file)
    if request.reason == "conflict" and instance.result and instance.result.changes:
        return replace(found, work=read_diffs(folder, [instance.result.changes.patch]))
    if instance.role == "pick":
        found = replace(found, candidates=dict(_patches(folder, state, instance)))
    if node.kind == "ask":
        default = None if node.default is UNSET else as_text(node.default)
        return replace(found, schema=rendered(state, instance).schema, default=default)
    if request.reason in ("approval", "verdict"):
        found = _with_revisions(folder, state, instance, found)
    if request.reason != "approval":
        return found
    needs = (state.at(instance.frame, step) for step in instance.step.needs)
    result = instance.result if request.about_tests else None
    if result and result.changes and instance.apart:
        diff = read_diffs(folder, [result.changes.patch])  # Its work is not in the workspace yet.
    return replace(
        found,
        actions=request.actions,
        upstream={need.address: node_view(state, need).output for need in needs},
        diff=diff,
        evidence=tuple(_evidence(state, instance)),
        changed=tuple(dict.fromkeys(path for one in state.tree.outside for path in one.changed)),
        changed_diff=read_diffs(folder, [one.patch for one in state.tree.outside]),
        tests=_tests(folder, result.tests) if result and result.tests else "",
        uncommitted=uncommitted_files(state),
        not_on_branch=_not_on_branch(folder, state) if request.actions else (),
        plan=_plan(state, instance),
    )


def _patches(folder: RunFolder, state: State, pick: Instance) -> Iterator[tuple[str, str]]:
    for one in candidates(state, pick):
        changes = one.result.changes if one.result else None
        yield one.node, read_diffs(folder, [changes.patch if changes else None])


def _with_revisions(folder: RunFolder, state: State, asking: Instance, found: Pending) -> Pending:
    makers, tree = revise_to(state, asking), state.tree
    said = (text for maker in makers for text in state.comments_on(state.nodes[maker]))
    found = replace(found, revise_to=makers, comments=tuple(dict.fromkeys(said)))
    if not (found.comments and tree.before_revise and found.reason == "approval"):
        return found
    diff = diff_between(folder, state, tree.before_revise, tree.known)
    return replace(found, revised_diff=shown_diff(diff or b""))


def _plan(state: State, instance: Instance) -> str:
    if not instance.node.plan_from:
        return ""
    # Writing YAML is slow to import, and most runs have no plan.
    from piton.formats.native.writer import write

    return write(plan_of(state, instance))


def uncommitted_files(state: State) -> tuple[str, ...]:
    """The user's uncommitted files that were copied into the run's worktree."""
    if state.root.plan.graph.isolation != "run":
        return ()
    try:
        return tuple(
            users_uncommitted(Path(state.workspace), state.created.run, state.created.token)
        )
    except PitonError:
        return ()  # The workspace has moved or is gone, so nothing can be approved here.


def _not_on_branch(folder: RunFolder, state: State) -> tuple[str, ...]:
    if state.root.plan.graph.isolation != "run" or not state.tree.known:
        return ()
    try:
        run = worktrees_of(folder, state)
        return tuple(not_on_branch(Path(state.workspace), run, state.tree.known))
    except PitonError:
        return ()  # The branch or the workspace is gone, and the node will say so.


def diff_so_far(folder: RunFolder, state: State) -> str:
    """The net change to the files since the run began."""
    if state.tree.watched or not state.tree.changed_at:
        return read_diffs(folder, [state.tree.diff])
    try:
        return shown_diff(present_diff(folder, state))
    except (PitonError, NoRepository):
        return f"[The workspace cannot be read. `piton report {folder.run}` has each patch.]\n"


def _tests(folder: RunFolder, edits: TestEdits) -> str:
    failure = (
        f"\nWith the tests as they were, {describe_failure(edits.failure)}" if edits.failure else ""
    )
    return read_diffs(folder, [edits.patch]) + failure


def _evidence(state: State, asking: Instance) -> Iterator[Finding]:
    """The checks, proofs and verdicts of the nodes before a request, newest first."""
    earlier: list[Instance] = [asking]
    for holder in (asking, *state.around(asking)):
        for step in reach(holder.step.needs, lambda step: step.needs):
            need = state.at(holder.frame, step)
            earlier += [need, *state.within(need)]
    earlier = [one for one in earlier if one.launches or one.overruled]
    earlier = [one for one in earlier if one.result and one.role not in ("repair", "candidate")]
    for one in sorted(earlier, key=lambda one: (not one.overruled, -one.finished))[:EVIDENCE_SHOWN]:
        latest = last_check_of(state, one)
        assert one.result and latest.result
        stale, node = is_stale(state, latest), one.node
        if one.overruled:
            by = one.overruled.by
            yield Finding(one.address, "verdict", f"{by.name}: {by.reason}", "overruled", False)
        elif node.kind == "gate" and one.verdict:
            said = one.result.output.get("reasons") if isinstance(one.result.output, dict) else None
            reasons = "; ".join(map(as_text, said)) if isinstance(said, list) else ""
            yield Finding(one.address, "verdict", reasons, one.verdict, is_stale(state, one))
        elif node.kind == "run" and (state.is_proof(one) or not node.scope):
            command = node.body if isinstance(node.body, str) else shlex.join(node.body)
            kind: Literal["verify", "command"] = "verify" if state.is_proof(one) else "command"
            yield Finding(one.address, kind, command, one.status, stale)
        for fact in latest.result.evidence:
            if fact.kind == "check":
                outcome = "failed" if fact.exit_code else "passed"
                yield Finding(one.address, "check", fact.name, outcome, stale)


def read_diffs(folder: RunFolder, diffs: list[Ref | None]) -> str:
    paths = (folder.path / ref.path for ref in diffs if ref)
    return shown_diff(
        b"".join(logs.head_within(folder.path, path, DIFF_BYTES + 1) for path in paths)
    )


def shown_diff(diff: bytes) -> str:
    more = "\n[The diff goes on. `git diff` shows all of it.]\n" if len(diff) > DIFF_BYTES else ""
    return diff[:DIFF_BYTES].decode(errors="replace") + more
