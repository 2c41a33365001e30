"""Deep mode's admission: the brief that was agreed, its verdict and its fingerprint."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from piton.formats.graphagent.spec import STRING, Findings
from piton.formats.shapes import ANYTHING, OBJECT, Fields, integer, list_of, one_of, optional
from piton.graph.model import Brief

GOAL_CHARS, LIST_ITEMS, ITEM_CHARS = 2000, 20, 500

_TEXTS = list_of(STRING, "a list of texts")
_ADMISSION: Fields = {
    "brief_revision": integer(1),
    "qa_mode": one_of("LIGHT", "STANDARD", "GRILL"),
    "verdict": one_of("READY", "NOT_READY", "WAIVED"),
    "brief": OBJECT,
    "waiver_reason": optional(STRING),
    "acknowledged_risks": optional(_TEXTS),
    # The engine's own: whatever a file says of them is dropped.
    **dict.fromkeys(("protocol_version", "state", "fingerprint"), optional(ANYTHING)),
}
_QUESTIONS = ("open_questions", "blocking_questions")
# In the order in which the fingerprint takes them.
_LISTS = (
    *("constraints", "assumptions", "acceptance_criteria", "evidence_required", "risks"),
    *("review_plan", *_QUESTIONS),
)
_BRIEF: Fields = {"goal": STRING, "scope": OBJECT, **dict.fromkeys(_LISTS, _TEXTS)}
_SCOPE: Fields = {"in": _TEXTS, "out": _TEXTS}
_AT = ("admission", "brief")


def admit(root: dict[str, Any], findings: Findings) -> Brief | None:
    """The brief of a start file. Nothing starts unless it is ready or waived."""
    admission = root.get("admission")
    if root.get("mode") != "deep":
        if admission is not None:
            findings.warn('"admission" is ignored without `mode: deep`.', "admission")
        return None
    if admission is None:
        findings.warn('deep mode starts nothing without an "admission". Add one.', "mode")
        return Brief("wanted")
    if not (
        findings.fits(admission, _ADMISSION, '"admission"', _AT[:1])
        and findings.fits(admission["brief"], _BRIEF, '"brief"', _AT)
        and findings.fits(admission["brief"]["scope"], _SCOPE, '"scope"', (*_AT, "scope"))
    ):
        return None
    brief = _tidied(admission["brief"])
    for fault in _faults(admission, brief):
        findings.error(fault, *_AT)
    if admission["verdict"] == "NOT_READY" and brief["blocking_questions"]:
        questions = " ".join(brief["blocking_questions"])
        findings.warn(f"nothing starts until this is answered: {questions}", "admission", "verdict")
    return Brief(admission["verdict"].lower(), _for_nodes(brief), fingerprint(brief))


def fingerprint(brief: dict[str, Any]) -> str:
    text = json.dumps(_ordered(_tidied(brief)), ensure_ascii=False, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _tidied(brief: dict[str, Any]) -> dict[str, Any]:
    def filled(items: list[str]) -> list[str]:
        return [item.strip() for item in items if item.strip()]

    return {
        "goal": brief["goal"].strip(),
        "scope": {side: filled(brief["scope"][side]) for side in _SCOPE},
        **{name: filled(brief[name]) for name in _LISTS},
    }


def _ordered(value: Any) -> Any:
    """Lists in JavaScript's order, which goes by UTF-16 code units."""
    if isinstance(value, dict):
        return {key: _ordered(each) for key, each in value.items()}
    if isinstance(value, list):
        return sorted(value, key=lambda item: item.encode("utf-16-be"))
    return value


def _faults(admission: dict[str, Any], brief: dict[str, Any]) -> Iterator[str]:
    needed = ("goal", "acceptance_criteria", "evidence_required", "review_plan")
    for name, value in {"scope.in": brief["scope"]["in"], **{n: brief[n] for n in needed}}.items():
        if not value:
            yield f'"{name}" of the brief is blank. Fill it in, even for a waiver.'
    verdict, blocking = admission["verdict"], brief["blocking_questions"]
    if verdict == "READY" and blocking:
        yield 'a READY brief has no "blocking_questions". Answer them, or waive them.'
    if verdict == "NOT_READY" and not blocking:
        yield 'a NOT_READY brief needs "blocking_questions". Say what is missing.'
    risks = "".join(admission.get("acknowledged_risks", ()))
    if verdict == "WAIVED" and not (admission.get("waiver_reason", "").strip() and risks.strip()):
        yield 'a WAIVED brief needs a "waiver_reason" and at least one of "acknowledged_risks".'


def _for_nodes(brief: dict[str, Any]) -> dict[str, Any]:
    def bounded(items: list[str]) -> list[str]:
        return [item[:ITEM_CHARS] for item in items[:LIST_ITEMS]]

    return {
        "goal": brief["goal"][:GOAL_CHARS],
        "scope": {side: bounded(items) for side, items in brief["scope"].items()},
        **{name: bounded(brief[name]) for name in _LISTS if name not in _QUESTIONS},
    }
