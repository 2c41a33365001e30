"""The evidence in the body of a pull request, taken from the run's report.

The body leaves this machine, so it has none of the report's paths, logs or costs.
"""

from collections.abc import Iterator

from piton.control.report import report
from piton.control.report.markdown import markdown_of
from piton.control.report.model import Report
from piton.control.report.sections import Items, Line, Mono, Section
from piton.control.run import Run

# The report's doubts that a reviewer of the change should hear.
_ABOUT_TESTS = ("weakened_tests", "test_config", "old_tests")


def evidence(run: Run, test: str, commit: str) -> str:
    found = report(run, "en")
    parts: dict[str, list[Line]] = {
        "Evidence": list(_proofs(found, test, commit)),
        "Look closely": [(note.text,) for note in found.uncertainty if note.kind in _ABOUT_TESTS],
        "Review by an agent": list(_reviews(found)),
    }
    return markdown_of(
        Section(title, title, [Items(lines)]) for title, lines in parts.items() if lines
    )


def _proofs(found: Report, test: str, commit: str) -> Iterator[Line]:
    if any(proof.status == "passed" for proof in found.verification):
        yield "Piton ran ", Mono(test), f" on commit {commit}, and it passed."
    kinds: dict[str, str] = {fact.kind: fact.name for fact in found.evidence}
    if "fails_before" in kinds:
        yield ("With the new tests, the same command fails on the code as it was.",)
    else:
        yield ("No test was shown to fail without this change.",)
    if "old_tests" in kinds:
        yield (f"The change also passes these tests as they were: {kinds['old_tests']}.",)


def _reviews(found: Report) -> Iterator[Line]:
    for step in found.path:
        if step.kind == "gate" and step.reasons:
            yield f"Round {step.round}: ", Mono(step.verdict or ""), f". {' '.join(step.reasons)}"
