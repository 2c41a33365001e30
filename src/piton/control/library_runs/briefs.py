"""`piton brief`: agree what is wanted before a run spends anything on it."""

from collections.abc import Callable, Sequence

import msgspec

from piton.control.library_runs.helper_runs import created, drive_for_task
from piton.control.project import Project
from piton.control.run import Run
from piton.control.store.run_list import LAST
from piton.control.verbs.shared.agreements import Agreement, checked_terms
from piton.control.views.pending import Pending
from piton.errors import NotFound, PitonError, Refused, RunFailed
from piton.graph.expressions import as_text

# The most rounds of questions at each depth.
DEPTHS = {"light": 1, "standard": 3, "grill": 5}
# Puts questions to the user. None leaves them open.
AskUser = Callable[[Sequence[str]], Sequence[str] | None]

_INTERVIEW = "part-brief"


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
    run = drive_for_task(project, _INTERVIEW, {"task": task, "rounds": DEPTHS[depth]}, agent, fresh)
    if answers and (run.new or not _interview_so_far(run).answerable):
        raise Refused(
            "no question about this task was open, so the answers were not taken. "
            "Leave out --answer to see where it stands."
        )
    while (now := _interview_so_far(run)).answerable and now.agreement:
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


def _interview_so_far(run: Run) -> Interview:
    status = run.status()
    if status.state in ("FAILED", "INTERRUPTED"):
        raise RunFailed(
            f"the brief could not be drafted: {status.detail or 'it was interrupted'}\n"
            f"See `piton logs {run.id}`. The same command tries again."
        )
    drafts = [n for n in status.nodes.values() if n.kind == "agent" and n.status == "passed"]
    latest = Agreement(checked_terms(run.output(drafts[-1].id))) if drafts else None
    asking = any(n.kind == "turn" and n.status == "waiting" for n in status.nodes.values())
    return Interview(run.id, latest, asking, () if asking else tuple(run.pending()))
