"""`piton brief`: agree what is wanted before a run spends anything on it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from piton.control.graph_source import read_mapping
from piton.control.library_runs.helper_runs import created, errand
from piton.control.project import Project
from piton.control.run import Run
from piton.control.store.run_list import LAST
from piton.control.verbs.shared.recording import record
from piton.control.views.pending import Pending
from piton.control.views.run_reader import Views
from piton.errors import NotFound, PitonError, Refused, RunFailed
from piton.formats import brief
from piton.formats.brief import Terms
from piton.graph.expressions import as_text
from piton.graph.model import Brief
from piton.kernel.commands import Agree

# The most rounds of questions at each depth.
DEPTHS = {"light": 1, "standard": 3, "grill": 5}
# Puts questions to the user. None leaves them open.
AskUser = Callable[[Sequence[str]], Sequence[str] | None]

_INTERVIEW = "part-brief"


class Waiver(msgspec.Struct, frozen=True):
    reason: str
    risks: tuple[str, ...]


class Agreement(msgspec.Struct, frozen=True):
    terms: Terms
    waiver: Waiver | None = None

    @property
    def verdict(self) -> Literal["ready", "not_ready", "waived"]:
        return (
            "waived" if self.waiver else "not_ready" if self.terms.blocking_questions else "ready"
        )

    @property
    def fingerprint(self) -> str:
        return brief.fingerprint(self.terms)

    def as_data(self) -> dict[str, Any]:
        """What its file holds. A graph takes the same under `brief:`."""
        head = {"verdict": self.verdict, "fingerprint": self.fingerprint}
        waiver = {"waiver": self.waiver} if self.waiver else {}
        data: dict[str, Any] = msgspec.to_builtins(head | waiver)
        return data | dict(msgspec.to_builtins(self.terms))


class Interview(msgspec.Struct, frozen=True):
    run: str
    # The latest draft. None until there is one.
    agreement: Agreement | None
    # Whether its blocking questions can still be answered, or the rounds have run out.
    answerable: bool = False
    # What else the run waits for, such as the draft itself under `--agent host`.
    pending: tuple[Pending, ...] = ()


def interview(
    project: Project,
    task: str,
    *,
    depth: str = "standard",
    answers: Sequence[str] = (),
    ask: AskUser | None = None,
    agent: str | None = None,
    fresh: bool = False,
) -> Interview:
    """Begin or continue the questions about a task. `answers` are to those that are open."""
    if depth not in DEPTHS:
        raise PitonError(f"the depth must be one of {', '.join(DEPTHS)}, not {depth!r}.")
    run = errand(project, _INTERVIEW, {"task": task, "rounds": DEPTHS[depth]}, agent, fresh)
    if answers and (run.new or not _standing(run).answerable):
        raise Refused(
            "no question about this task was open, so the answers were not taken. "
            "Leave out --answer to see where it stands."
        )
    while (now := _standing(run)).answerable and now.agreement:
        questions = now.agreement.terms.blocking_questions
        said, answers = answers or (ask and ask(questions)), ()
        if not said or not "".join(said).strip():
            break
        if len(said) == len(questions):
            said = [
                f"Q: {q}\nA: {a.strip() or '(none)'}" for q, a in zip(questions, said, strict=True)
            ]
        run.submit(run.pending()[0].node, "\n\n".join(said))
        run.drive()
    return now


def run_named(project: Project, words: str | None, may_be_task: bool) -> Run | None:
    """The run that is to get a brief. None if the words are a task."""
    try:
        run = project.find(words, unended=True)
    except NotFound:
        if may_be_task:
            return None
        raise
    if run.graph().brief and not run.summary().ended:
        return run
    # A task of one word may happen to be the name of a graph.
    if may_be_task and words not in (run.id, LAST):
        return None
    raise Refused(
        f"run {run.id} wants no brief: it has ended, or its graph has no `brief: wanted`. "
        'For a brief of its own, describe the task: piton brief "TASK".'
    )


def task_of(run: Run) -> str:
    """What a run is for, as the task of an interview."""
    graph, inputs = run.graph(), created(run).inputs
    given = [f"{name}: {as_text(value)}" for name, value in inputs.items()]
    steps = ", ".join(node.title or node.id for node in graph.nodes[:40])
    return "\n".join([graph.goal or graph.name, *given, f"The planned steps: {steps}"])


def read_brief(path: Path) -> Agreement:
    """The verdict and the fingerprint are worked out anew. An edit ends a waiver."""
    return agreement_from(read_mapping(path, "the terms of a brief"), str(path))


def agreement_from(data: dict[str, Any], place: str) -> Agreement:
    """From what a brief's file holds. `place` names it in a message."""
    sealed, waiver = data.pop("fingerprint", None), data.pop("waiver", None)
    data.pop("verdict", None)
    try:
        found = Agreement(_terms(data))
        if waiver and sealed == found.fingerprint:
            given = msgspec.convert(waiver, Waiver)
            return waive(found, given.reason, given.risks)
    except (msgspec.ValidationError, PitonError) as error:
        fields = ", ".join(Terms.__struct_fields__)
        raise PitonError(f"{place}: {error} (A brief holds {fields}.)") from None
    return found


def write_brief(agreement: Agreement, path: Path) -> None:
    """Replaces an earlier brief, and no other file."""
    try:
        if path.is_file() and "acceptance_criteria" not in read_mapping(path, "a brief's terms"):
            raise Refused(f"{path} exists and holds no brief. Choose another file.")
        path.write_bytes(msgspec.json.format(msgspec.json.encode(agreement.as_data())) + b"\n")
    except OSError as error:
        raise PitonError(f"{path} cannot be written: {error.strerror}.") from None


def waive(agreement: Agreement, reason: str, risks: Sequence[str]) -> Agreement:
    """Go ahead with questions unanswered."""
    named = tuple(risk.strip() for risk in risks if risk.strip())
    if not (reason.strip() and named):
        raise PitonError("a waiver needs a reason, and at least one --risk that you accept.")
    return Agreement(agreement.terms, Waiver(reason.strip(), named))


def agree(run: Views, agreement: Agreement) -> None:
    """Give a run its brief. Its nodes start only if that is ready or waived."""
    content, waiver = brief.for_nodes(agreement.terms), agreement.waiver
    if waiver:
        if not run._identity.author().person:
            raise Refused("only a person may waive a brief. Ask the user to do it from a terminal.")
        content["accepted_risks"] = list(waiver.risks)
    agreed = Brief(agreement.verdict, content, agreement.fingerprint)
    record(run, Agree(agreed), waiver.reason if waiver else "")


def _standing(run: Run) -> Interview:
    status = run.status()
    if status.state in ("FAILED", "INTERRUPTED"):
        raise RunFailed(
            f"the brief could not be drafted: {status.detail or 'it was interrupted'}\n"
            f"See `piton logs {run.id}`. The same command tries again."
        )
    drafts = [n for n in status.nodes.values() if n.kind == "agent" and n.status == "passed"]
    latest = Agreement(_terms(run.output(drafts[-1].id))) if drafts else None
    asking = any(n.kind == "turn" and n.status == "waiting" for n in status.nodes.values())
    return Interview(run.id, latest, asking, () if asking else tuple(run.pending()))


def _terms(data: Any) -> Terms:
    terms = brief.tidied(data)
    if blank := brief.blanks(terms):
        raise PitonError(f"the brief leaves {', '.join(blank)} blank. Fill that in.")
    return terms
