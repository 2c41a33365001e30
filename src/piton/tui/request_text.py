"""What a person reads before they answer, and the keys that answer it."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from piton.control.views.approval_text import Section, sections
from piton.control.views.pending import Pending
from piton.control.views.review import Revisable
from piton.tui.text import Line, diff_lines, fact, heading, split, styled

_SECTION_STYLES = {"command": "yellow", "warning": "red"}
_ANSWERS = {
    "approval": "Press a to approve, or d to deny.",
    "question": "Press m to answer.",
    "verdict": "Press m to tell the gate what it needs to know, or a to overrule it.",
    "reconcile": "Press o to say whether it happened.",
    "conflict": "Press o once the conflict is resolved.",
    "signal": "Press m to send the signal.",
    "turn": "The caller hands it in, with `piton submit`.",
}


def how_to_answer(subject: Pending | Revisable) -> Text:
    revise = "Press v to send the work back." if subject.revise_to else ""
    if isinstance(subject, Revisable):
        parts = [revise, "Press a to overrule the gate." if subject.may_overrule else ""]
    elif subject.expired:
        result = "takes its default" if subject.default is not None else "fails"
        result = "is denied" if subject.reason == "approval" else result
        return Text(f"Its {subject.reason} has expired, so it {result}. Press r to go on.", "red")
    else:
        parts = [_ANSWERS[subject.reason], revise, f"(request {subject.digest})"]
    return Text(" ".join(filter(None, parts)), "yellow")


def request_lines(request: Pending) -> Iterator[Line]:
    """The whole of a request: its question, actions, checks and diff."""
    text = request.text or ("It waits for a signal." if request.reason == "signal" else "")
    yield from split(text) if request.reason == "turn" else styled(text, "bold")
    yield from _section_lines(sections(request))
    if request.file:
        yield from ("", fact("write", request.file))


def revisable_lines(subject: Revisable) -> Iterator[Line]:
    yield from styled(subject.text or "The run is complete.", "bold")
    yield from styled(subject.details, indent="  ") if subject.details else ()
    parts = (
        Section("it was sent back with", "\n".join(subject.comments)),
        Section("the run's changes so far", subject.diff, "diff"),
    )
    yield from _section_lines(part for part in parts if part.text)


def _section_lines(parts: Iterable[Section]) -> Iterator[Line]:
    for title, text, kind in parts:
        yield from heading(f"{title}:") if text else styled(title, indent="  ")
        if kind == "diff":
            yield from diff_lines(text)
        elif text:
            yield from styled(text, _SECTION_STYLES.get(kind, ""), "  ")
