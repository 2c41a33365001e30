"""`piton brief`."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from piton.cli.closing_lines import request_lines
from piton.cli.common import Session, verb
from piton.cli.driving import drive
from piton.cli.text import plain, say
from piton.control.library_runs import briefs
from piton.control.library_runs.helper_runs import created
from piton.control.run import Run
from piton.control.verbs import Outcome
from piton.control.verbs.shared import agreements
from piton.control.views.run_reader import handle_of

BLOCKED = 4

_FILE = click.Path(path_type=Path, dir_okay=False)


@verb()
@click.argument("what", required=False, metavar="[TASK | RUN]")
@click.option(
    "--depth",
    type=click.Choice(list(briefs.DEPTHS)),
    default="standard",
    help="At most 1, 3 (the default) or 5 rounds of questions.",
)
@click.option("--answer", "answers", multiple=True, metavar="TEXT", help="Answer an open question.")
@click.option("--file", type=_FILE, help="Use the brief in this file, and ask nothing.")
@click.option("-o", "--out", type=_FILE, help="Write the brief to this file.")
@click.option("--waive", metavar="REASON", help="Go ahead with questions unanswered.")
@click.option(
    "--risk", "risks", multiple=True, metavar="TEXT", help="With --waive: a risk that you accept."
)
@click.option(
    "--agent", metavar="NAME", help="The agent that drafts the brief. With `host`, you do."
)
@click.option("--fresh", is_flag=True, help="Start the questions over.")
@click.option("--resume", is_flag=True, help="Continue the run once it has its brief.")
def brief(
    session: Session,
    what: str | None,
    depth: str,
    answers: tuple[str, ...],
    file: Path | None,
    out: Path | None,
    waive: str | None,
    risks: tuple[str, ...],
    agent: str | None,
    fresh: bool,
    resume: bool,
) -> int:
    """Agree on a task's goal and scope before work starts.

    An agent drafts the brief and asks you questions. Exits 4 while the brief is not ready.
    """
    if risks and waive is None:
        raise click.UsageError("--risk goes with --waive.")
    if file and answers:
        raise click.UsageError("--file asks nothing. Put your answers into the file.")
    # Only a lone positional argument can be a task.
    may_be_task = what is not None and not (file or resume)
    for_a_run = what or resume or not file
    run = briefs.run_named(session.project, what, may_be_task) if for_a_run else None
    asked = None
    if file:
        agreement = agreements.read_brief(file)
    else:
        can_ask = waive is None and session.can_ask
        asked = briefs.interview(
            session.project,
            briefs.task_of(run) if run else what or "",
            depth=depth,
            answers=answers,
            ask=_ask if can_ask else None,
            agent=agent or (created(run).config.only if run else None),
            fresh=fresh,
        )
        if asked.agreement is None or asked.pending:
            return _waiting(session, asked)
        agreement = asked.agreement
    if waive is not None:
        agreement = agreements.waive(agreement, waive, risks)
    if out:
        agreements.write_brief(agreement, out)
    if run:
        agreements.agree(handle_of(run), agreement)
    ready, answerable = agreement.verdict != "not_ready", bool(asked and asked.answerable)
    if not session.json:
        say(*_lines(agreement))
    if run and resume and ready:
        return drive(session, run, Outcome("Gave the brief"))
    session.show(agreement.as_data(), _next(session, run, ready, answerable, out))
    return 0 if ready else BLOCKED


def _ask(questions: Sequence[str]) -> list[str]:
    say("Leave every answer empty to stop here.")
    return [
        click.prompt(f"\n{plain(question)}\n", default="", show_default=False, prompt_suffix="> ")
        for question in questions
    ]


def _waiting(session: Session, asked: briefs.Interview) -> int:
    session.show(
        {"verdict": "not_ready", "run": asked.run, "pending": asked.pending},
        *(line for one in asked.pending for line in request_lines(session, asked.run, one)),
        f"[done] {asked.run} is waiting. Afterwards, type this command again without --answer.",
    )
    return BLOCKED


def _lines(agreement: agreements.Agreement) -> list[str]:
    fields = msgspec.to_builtins(agreement.terms)
    goal, scope = fields.pop("goal"), fields.pop("scope")
    lists = {"in scope": scope["in"], "out of scope": scope["out"], **fields}
    if agreement.waiver:
        lists |= {"waived because": [agreement.waiver.reason], "accepted": agreement.waiver.risks}
    lines = [f"Goal: {plain(goal)}"]
    for name, items in lists.items():
        if items:
            lines += [
                f"{name.replace('_', ' ').capitalize()}:",
                *(f"  - {plain(i)}" for i in items),
            ]
    return [*lines, f"Brief: {agreement.verdict.replace('_', ' ')} ({agreement.fingerprint})"]


def _next(
    session: Session, run: Run | None, ready: bool, answerable: bool, out: Path | None
) -> str:
    if not ready:
        how = (
            "add --answer TEXT for each question" if answerable else "edit it (--out, then --file)"
        )
        return f"Next: {how}, or go ahead with --waive REASON --risk RISK."
    if run:
        return f"Next: {session.command('resume', run.id)}"
    if out:
        return f"Next: give it to a run with `piton brief RUN --file {shlex.quote(str(out))}`."
    return "Next: keep it with --out FILE, and give it to a run with `piton brief RUN --file FILE`."
