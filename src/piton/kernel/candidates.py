"""`best_of`: several candidates do one node's work, each in its own worktree, and one is kept.

A candidate ends once its checks have passed or failed. The winner's result then becomes its
parent's, which merges it as any isolated writer does.
"""

from piton.kernel import events as ev
from piton.kernel.containers import require_room, summary
from piton.kernel.decision import Decision
from piton.kernel.expression_values import rendered
from piton.kernel.flow import deliver, finish
from piton.kernel.state import Instance


def begin(decision: Decision, owner: Instance) -> None:
    """Raises ExpressionError."""
    node = rendered(decision.state, owner)
    require_room(decision.state, len(node.best_of))
    decision.emit(ev.Opened(owner.address, owner.take, scope=node.scope, at=decision.now))


def advance(decision: Decision, owner: Instance) -> None:
    """A candidate has ended, or the gate or person has chosen."""
    state = decision.state
    if owner.status != "running" or owner.task != "enter":
        return
    children = state.inside(owner.address)
    passed = [one for one in children if one.role == "candidate" and one.status == "passed"]
    may_choose = owner.node.pick.how == "first" or not owner.unfinished_children
    if passed and may_choose and not owner.winner and not state.is_halted(owner):
        _choose(decision, owner, passed, children[-1])
    if owner.unfinished_children:
        return
    failed = [one for one in children if one.status == "failed"]
    if state.is_halted(owner) or not (owner.winner or failed):
        decision.end(owner, "cancelled")
    elif owner.winner:
        deliver(decision, owner)
    else:
        finish(decision, owner, summary(failed[-1:] if passed else failed))


def number_of(candidate: Instance) -> str:
    return str(candidate.position[-1])


def _choose(decision: Decision, owner: Instance, passed: list[Instance], last: Instance) -> None:
    how = owner.node.pick.how
    # A candidate that guts the tests would often have the smallest patch or the best score.
    sound = [one for one in passed if not _fails_old_tests(one)] or passed
    among = " of those that pass the old tests" if len(sound) < len(passed) else ""
    if how == "first":
        _pick(decision, owner, min(passed, key=lambda one: one.finished), "it passed first")
    elif len(passed) == 1:
        _pick(decision, owner, passed[0], "it is the only one that passed")
    elif how == "smallest":
        _pick(decision, owner, min(sound, key=_patch_size), f"its patch is the smallest{among}")
    elif how == "run":
        best = min(sound, key=lambda one: (-_score(one), _patch_size(one)))
        _pick(decision, owner, best, f"its score, {_score(best):g}, is the highest{among}")
    elif last.role != "pick":
        numbers = tuple(map(number_of, passed))
        decision.emit(
            ev.Shortlisted(owner.address, owner.take, candidates=numbers, at=decision.now)
        )
    elif last.status == "passed":
        chosen = next(one for one in passed if number_of(one) == last.verdict)
        _pick(decision, owner, chosen, f"{'the gate' if how == 'gate' else 'a person'} chose it")


def _pick(decision: Decision, owner: Instance, winner: Instance, why: str) -> None:
    others = decision.state.inside(owner.address)
    running = tuple(one.launches[-1] for one in others if one.status == "running")
    decision.emit(
        ev.Picked(
            owner.address,
            owner.take,
            winner=winner.address,
            why=why,
            launches=running,
            at=decision.now,
        )
    )
    for one in others:
        if one.status in ("pending", "ready", "waiting"):
            decision.end(one, "cancelled")


def _fails_old_tests(candidate: Instance) -> bool:
    return bool(candidate.result and candidate.result.tests and candidate.result.tests.failure)


def _patch_size(candidate: Instance) -> float:
    """A candidate that changed nothing comes last, or giving up would always win."""
    changes = candidate.result.changes if candidate.result else None
    return changes.patch.size if changes and changes.patch else float("inf")


def _score(candidate: Instance) -> float:
    score = candidate.result.score if candidate.result else None
    return float("-inf") if score is None else score
