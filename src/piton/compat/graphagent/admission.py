"""Deep mode's admission: the brief that was agreed, its verdict and its fingerprint."""

from collections.abc import Iterator
from typing import Any

from piton.compat import checks
from piton.compat.checks import Fields
from piton.compat.graphagent.tasks import Problems
from piton.formats.brief import Terms, blanks, fingerprint, for_nodes, tidied
from piton.graph.model import Brief

_TEXTS = checks.list_of(checks.STRING, "a list of texts")
_ADMISSION: Fields = {
    "brief_revision": checks.integer(1),
    "qa_mode": checks.one_of("LIGHT", "STANDARD", "GRILL"),
    "verdict": checks.one_of("READY", "NOT_READY", "WAIVED"),
    "brief": checks.OBJECT,
    "waiver_reason": checks.STRING.optional,
    "acknowledged_risks": _TEXTS.optional,
    # The engine's own: whatever a file says of them is dropped.
    **dict.fromkeys(("protocol_version", "state", "fingerprint"), checks.ANYTHING.optional),
}
_BRIEF: Fields = dict.fromkeys(Terms.__struct_fields__, _TEXTS) | {
    "goal": checks.STRING,
    "scope": checks.OBJECT,
}
_SCOPE: Fields = {"in": _TEXTS, "out": _TEXTS}
_AT = ("admission", "brief")


def read_brief(root: dict[str, Any], problems: Problems) -> Brief | None:
    """The brief of a start file. Nothing starts unless it is ready or waived."""
    admission = root.get("admission")
    if root.get("mode") != "deep":
        if admission is not None:
            problems.warn('"admission" is ignored without `mode: deep`.', "admission")
        return None
    if admission is None:
        problems.warn('deep mode starts nothing without an "admission". Add one.', "mode")
        return Brief("wanted")
    if not (
        problems.check(admission, _ADMISSION, '"admission"', _AT[:1])
        and problems.check(admission["brief"], _BRIEF, '"brief"', _AT)
        and problems.check(admission["brief"]["scope"], _SCOPE, '"scope"', (*_AT, "scope"))
    ):
        return None
    written = {name: admission["brief"][name] for name in _BRIEF}
    terms = tidied(written | {"scope": {side: written["scope"][side] for side in _SCOPE}})
    for fault in _faults(admission, terms):
        problems.error(fault, *_AT)
    if admission["verdict"] == "NOT_READY" and terms.blocking_questions:
        questions = " ".join(terms.blocking_questions)
        problems.warn(f"nothing starts until this is answered: {questions}", "admission", "verdict")
    return Brief(admission["verdict"].lower(), for_nodes(terms), fingerprint(terms))


def _faults(admission: dict[str, Any], terms: Terms) -> Iterator[str]:
    for name in blanks(terms):
        yield f'"{name}" of the brief is blank. Fill it in, even for a waiver.'
    verdict, blocking = admission["verdict"], terms.blocking_questions
    if verdict == "READY" and blocking:
        yield 'a READY brief has no "blocking_questions". Answer them, or waive them.'
    if verdict == "NOT_READY" and not blocking:
        yield 'a NOT_READY brief needs "blocking_questions". Say what is missing.'
    risks = "".join(admission.get("acknowledged_risks", ()))
    if verdict == "WAIVED" and not (admission.get("waiver_reason", "").strip() and risks.strip()):
        yield 'a WAIVED brief needs a "waiver_reason" and at least one of "acknowledged_risks".'
