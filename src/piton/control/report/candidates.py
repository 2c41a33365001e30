"""The report's account of each `best_of`: its candidates, and why one won."""

from collections.abc import Iterable, Iterator

from piton.control.report import model
from piton.control.report.history import History
from piton.control.report.translations import Words
from piton.control.views.candidates import gate_reasons
from piton.folder import RunFolder
from piton.graph.results import Changes
from piton.kernel.state import Instance, State


def without_candidates(instances: Iterable[Instance]) -> list[Instance]:
    """A winner's work counts as its parent's, and the other candidates' work counts for nothing."""
    return [one for one in instances if one.role not in ("candidate", "pick")]


def contests(
    state: State, history: History, words: Words, folder: RunFolder
) -> Iterator[model.Contest]:
    for owner in sorted(state.nodes.values(), key=lambda one: one.position):
        inside = state.inside(owner.address) if owner.has_candidates else []
        if candidates := [one for one in inside if one.role == "candidate"]:
            yield model.Contest(
                node=owner.address,
                round=owner.round,
                winner=owner.winner,
                why=_why(owner, candidates, inside[-1], words) if owner.winner else "",
                candidates=tuple(_candidate(state, one, history, folder) for one in candidates),
            )


def _why(owner: Instance, candidates: list[Instance], last: Instance, words: Words) -> str:
    how = owner.node.pick.how
    alone = how != "first" and sum(one.status == "passed" for one in candidates) == 1
    why = words("won.only" if alone else f"won.{how}")
    tested = [one.result for one in candidates if one.status == "passed" and one.result]
    broke = [one for one in tested if one.tests and one.tests.failure]
    if how in ("smallest", "run") and 0 < len(broke) < len(tested):
        why += " " + words("won.old_tests")
    return f"{why} {gate_reasons(last)}".strip()


def _candidate(state: State, one: Instance, history: History, folder: RunFolder) -> model.Candidate:
    results = history.results.get(one, [])
    changes = (one.result and one.result.changes) or Changes()
    costs = [result.usage.cost_usd for result in results if result.usage]
    node = one.node.at_try(one.tries)
    return model.Candidate(
        node=one.address,
        status=one.status,
        agent=(one.fallback or state.config.agent_name(node)) if node.uses_model else None,
        model=one.result.model if one.result else None,
        files=changes.files,
        patch=str(folder.path / changes.patch.path) if changes.patch else None,
        patch_bytes=changes.patch.size if changes.patch else 0,
        score=one.result.score if one.result else None,
        seconds=sum(result.duration for result in results),
        cost_usd=None if None in costs else one.cost_usd,
        ref=changes.unmerged,
        failure=one.failure.message if one.failure and one.status == "failed" else "",
    )
