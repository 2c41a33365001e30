"""What a run leaves in doubt, and what its user has to do."""

import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from piton.control.report.candidates import without_candidates
from piton.control.report.history import History
from piton.control.report.model import Note
from piton.control.report.translations import Words
from piton.control.store.audit import left_files
from piton.control.store.isolation import worktrees_of
from piton.control.views.pending import ANSWERS, uncommitted_files
from piton.control.views.refusals import refusals, revise_to
from piton.execution.attempt.answers import must_change_files
from piton.folder import RunFolder
from piton.graph.plan import reach
from piton.graph.results import Changes
from piton.kernel.proofs import stale_proofs
from piton.kernel.rerun import is_out_of_retries
from piton.kernel.run_outcome import failing_nodes
from piton.kernel.state import Instance, State
from piton.kernel.state.budget import BUDGETS
from piton.kernel.views import RunView
from piton.workspace.cleanup import Leftovers
from piton.workspace.errors import WorkspaceError

NAMED = 10
# What would end a name's code span early.
_IN_CODE = {ord("`"): r"\x60", ord("\n"): r"\n"}


def doubts(
    view: RunView, state: State, history: History, words: Words, folder: RunFolder
) -> Iterator[Note]:
    graph, present = state.root.plan.graph, without_candidates(state.nodes.values())
    passed = [one for one in present if one.status == "passed" and not one.is_container]
    seen = [(one, one.result.changes) for one in present if one.result and one.result.changes]
    proofs = [one for one in passed if state.is_proof(one) and one.role != "recheck"]
    disturbed = max(history.outside.values(), default=0)

    if view.only:
        yield Note(kind="partial", text=words("doubt.partial", nodes=listed(view.only)))
    if not state.ended:
        yield Note(kind="unfinished", text=words("doubt.unfinished"))
    elif view.state == "COMPLETE" and graph.goal and not (graph.verify or graph.criteria):
        yield Note(kind="no_proof", text=words("doubt.no_proof"))
    about_nodes = {
        "unchecked_claim": _taken_on_trust(state, passed),
        "judged": () if any(map(_is_measured, proofs)) else proofs,
        "stale_proof": stale_proofs(state)[:1],
        "stale_gate": (one for one in passed if one.node.kind == "gate" and one.began < disturbed),
        "overruled": (one for one in passed if one.overruled),
        "defaulted": (one for one in passed if one in history.defaulted),
        "retold": (one for one in passed if one.result and one.result.retold),
        "no_change": (one for one, changes in seen if _changed_nothing(one, changes)),
        "unchecked_scope": (one for one, changes in seen if changes.unchecked),
        "unmerged": (one for one, changes in seen if changes.unmerged),
        "tolerated": (one for one in present if one.status == "failed" and one.node.optional),
        "some": (one for one in present if one.handled and one.node.kind != "gate"),
        "effect": (one for one in present if _may_have_acted(state, one)),
    }
    for kind, instances in about_nodes.items():
        if nodes := tuple(one.address for one in instances):
            yield Note(kind=kind, text=words(f"doubt.{kind}", nodes=listed(nodes)), nodes=nodes)
    for address, person in sorted(history.by_hand):
        text = words("doubt.by_hand", nodes=listed([address]), person=listed([person]))
        yield Note(kind="by_hand", text=text, nodes=(address,))
    # A replaced round counts too, since what it did to the tests is still in the files.
    edits = [
        (one, one.result.tests)
        for one in (*without_candidates(state.history), *present)
        if one.result and one.result.tests and not (one.apart and one.status == "failed")
    ]
    # A check in a shared folder also sees the files that other nodes make meanwhile.
    written = {path for _, changes in seen for path in changes.files}
    attempts = ((one, result) for one, results in history.results.items() for result in results)
    ever = [(one, result.changes) for one, result in attempts if result.changes]
    about_files = {
        "weakened_tests": {path: one for one, tests in edits for path in tests.weakened},
        "test_config": {path: one for one, tests in edits for path in tests.config},
        "old_tests": {path: one for one, tests in edits if tests.failure for path in tests.files},
        "left_by_checks": {
            path: one
            for one, changes in seen
            for path in changes.left_by_checks
            if path not in written
        },
        "unattributed": {path: one for one, changes in ever for path in changes.unattributed},
        "overwritten": {name: one for one, changes in ever for name in changes.overwritten},
        "left_behind": {path: one for one, changes in seen for path in changes.left_behind},
        "git": {change: one for one, changes in ever for change in changes.git},
        "changed_evidence": {path: one for path, one, fault in left_files(folder, state) if fault},
    }
    for kind, files in about_files.items():
        if files:
            nodes = tuple(dict.fromkeys(one.address for one in files.values()))
            text = words(f"doubt.{kind}", files=listed(files), nodes=listed(nodes))
            yield Note(kind=kind, text=text, nodes=nodes)
    mine = uncommitted_files(state) if view.state == "COMPLETE" else ()
    unlisted = {*written, state.created.source}
    if lacking := [at for at in mine if at not in unlisted and not at.startswith(".piton/")]:
        yield Note(kind="uncommitted", text=words("doubt.uncommitted", files=listed(lacking)))
    if history.outside:
        yield Note(kind="outside", text=words("doubt.outside", files=listed(history.outside)))
    if not view.cost_known:
        kind = "cost" if view.limits.cost_usd is None else "cost_cap"
        yield Note(kind=kind, text=words(f"doubt.{kind}"))
    for event in history.imports:
        kind = "salvaged" if event.doubt else "imported"
        text = " ".join([words(f"doubt.{kind}", source=event.source), *event.notes])
        yield Note(kind=kind, text=text)


def next_steps(
    view: RunView, state: State, words: Words, folder: RunFolder, *, live: bool
) -> Iterator[Note]:
    root = folder.path.parent
    flags = () if root == Path(state.workspace, ".piton", "runs") else ("--runs-root", str(root))

    def command(verb: str, *rest: str) -> str:
        return shlex.join(["piton", verb, view.run, *rest, *flags])

    def note(kind: str, *commands: str, about: Iterable[Instance] = ()) -> Note:
        nodes = tuple(one.address for one in about)
        text = words(f"do.{kind}", nodes=listed(nodes))
        return Note(kind=kind, text=text, nodes=nodes, commands=commands)

    drive = () if live else ("--resume",)
    for one in state.waiting.values():
        if one.request and (answers := ANSWERS.get(one.request.reason)):
            commands = [command(verb, one.address, *rest, *drive) for verb, *rest in answers]
            if one.waits_for("approval", "verdict") and revise_to(state, one):
                commands.append(command("revise", one.address, "COMMENT", *drive))
            yield note(one.request.reason, *commands, about=[one])
    if view.state == "RUNNING":
        yield note("wait", command("wait"))
    elif view.state == "INTERRUPTED" or view.reason == "paused":
        yield note("resume", command("resume"))
    elif view.reason == "quota":
        yield note("quota", command("resume"))
    elif view.reason == "brief":
        yield note("brief", command("brief", *drive))
    elif view.reason == "budget":
        raised = [f"{name}=MORE" for name in BUDGETS if state.budget.is_spent(name)]
        yield note("budget", command("limit", *raised, *drive))
    elif view.state == "COMPLETE" and (name := _untaken_branch(state, folder)):
        yield note("branch", shlex.join(["git", "merge", name]))
    elif view.in_doubt:
        either = (command(verb, view.in_doubt, how, *drive) for verb, how in ANSWERS["reconcile"])
        yield note("reconcile", *either, about=[state.find(view.in_doubt)])
    elif view.state == "FAILED" or (view.reason == "verdict" and not state.waiting):
        failing = [one for one in failing_nodes(state) if one.status == "failed"]
        locked_out = any(one.failure and one.failure.kind == "auth" for one in failing)
        kind = "login" if locked_out else "mend" if failing else "retry"
        amend = command("amend", view.source or "FILE", "--resume")
        for refusal in refusals(state)[:NAMED]:
            name, about = refusal.node, [state.nodes[refusal.node]]
            if refusal.revise_to:
                yield note("revise", command("revise", name, "COMMENT", *drive), about=about)
            if refusal.may_overrule:
                overrule = command("approve", name, "--reason", "WHY", *drive)
                yield note("overrule", overrule, about=about)
        if capped := [one for one in state.nodes.values() if is_out_of_retries(state, one)]:
            more = command("limit", f"retries={(view.limits.retries or 0) + 1}")
            yield note("retries", more, command("retry"), amend, about=capped)
        else:
            yield note(kind, command("retry"), amend, about=failing)


def listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" (+{len(names) - NAMED:,})" if len(names) > NAMED else ""
    return ", ".join(f"`{name.translate(_IN_CODE)}`" for name in names[:NAMED]) + more


def _untaken_branch(state: State, folder: RunFolder) -> str | None:
    """The branch of an isolated run, while it has commits that are nowhere else."""
    if state.root.plan.graph.isolation != "run":
        return None
    try:
        left = Leftovers(Path(state.workspace), worktrees_of(folder, state))
        return left.branch if left.has_untaken_branch() else None
    except WorkspaceError:
        return None


def _taken_on_trust(state: State, passed: list[Instance]) -> Iterator[Instance]:
    """The agents after which no check, command, gate or person has looked at anything."""
    lookers = (one for one in passed if one.node.traits.runs_code or one.node.traits.judges)
    looking = [one.step for one in lookers if not one.node.risky]
    looking += [one.step for one in passed if one.node.check]
    covered = reach(looking, lambda step: step.needs + step.waits)
    for one in passed:
        if one.node.traits.is_agent_work and one.role != "repair":
            steps = (holder.step for holder in (one, *state.around(one)))
            if covered.isdisjoint(steps):
                yield one


def _is_measured(proof: Instance) -> bool:
    return proof.node.traits.runs_code or bool(proof.node.check)


def _changed_nothing(instance: Instance, changes: Changes) -> bool:
    quiet = not (changes.files or changes.unchecked or (instance.result and instance.result.cached))
    return quiet and instance.status == "passed" and must_change_files(instance.node)


def _may_have_acted(state: State, instance: Instance) -> bool:
    return instance.status not in ("passed", "running") and state.effects.may_have_happened(
        instance
    )
