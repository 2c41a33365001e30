"""Driving a run from the command line, with the display that fits where the output goes."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

import click

from piton.cli.closing_lines import closing, next_step, summary_line
from piton.cli.common import Session, options
from piton.cli.event_lines import EventLines
from piton.cli.opening_lines import effect_lines, opening, say_who_pays
from piton.cli.text import on_github_actions, say, warn
from piton.control.run import Run
from piton.control.running import billing
from piton.control.running.drive import Drive, Watch
from piton.control.verbs import Outcome
from piton.control.views.run_reader import (
    awaits_clean_up,
    handle_of,
    has_ended,
    outline_of,
    runner_warnings,
)
from piton.errors import RunBusy

if TYPE_CHECKING:
    from piton.control.running.prompting import Ask

INTERRUPTED = 130

driving_options = options(
    click.option("--detach", is_flag=True, help="Run in the background, and return at once."),
    click.option(
        "--wait", is_flag=True, help="Do not exit while the run waits for an approval or an answer."
    ),
    click.option("-q", "--quiet", is_flag=True, help="Print only the result of the run."),
)


def drive(
    session: Session,
    run: Run,
    outcome: Outcome,
    *,
    detach: bool = False,
    wait: bool = False,
    quiet: bool = False,
) -> int:
    """Drive the run after a verb, or leave that to its live runner. Returns the exit code."""
    if on_github_actions():
        from piton.cli.workflow_commands import disarm_output

        # A job may keep a run's progress in a file, and print that later.
        disarm_output(files_too=True)
    for problem in outcome.warnings:
        warn(problem)
    silent = quiet or session.json
    if has_ended(run):
        if outcome.effect is not None and not silent:
            say("[run] nothing to rerun")
        return close(session, run, quiet=quiet)
    if run.live and not outcome.has_work:
        raise RunBusy.of(run.id)
    for problem in () if run.live else runner_warnings(run):
        warn(problem)
    if not silent:
        say(*opening(run.id, "started" if outcome.created else "resumed", outline_of(run)))
        say(*[f"[run] imported from {outcome.imported_from}"] if outcome.imported_from else ())
        say(*(f"[run] {line}" for line in effect_lines(outcome.effect)) if outcome.effect else ())
    # A live runner has the variables of its own shell, which may differ from this one.
    say_who_pays([] if run.live else billing.of_run(run), silent=silent)
    if detach:
        from piton.control.running.background import ends_with_command

        run.detach(wait=wait)
        if ends_with_command():
            warn(
                "this sandbox ends every process when its command ends, and so the run too. "
                f"Run `piton resume {run.id}` without --detach, or outside the sandbox."
            )
        return _left_running(session, run)
    try:
        with ExitStack() as stack:
            watch, ask = _display(stack, session, run, silent)
            driver = Drive(handle_of(run), wait, watch, ask, questions=True)
            driver.run()
    except RunBusy:
        if not outcome.has_work:
            raise
        return _left_running(session, run)
    code = close(session, run, quiet=quiet, interrupted=driver.interrupted)
    return INTERRUPTED if driver.interrupted and not has_ended(run) else code


def close(session: Session, run: Run, *, quiet: bool = False, interrupted: bool = False) -> int:
    summary = run.summary()
    if session.json:
        session.emit(run.status_json())
    elif not (quiet and summary.state == "COMPLETE"):
        lines = closing(session, run, summary)
        if interrupted and summary.parked and awaits_clean_up(run):
            lines[-1] += ". Clean-up waits until you resume or cancel."
        say(*lines)
    else:
        say(f"[done] {summary_line(summary)}")
    if on_github_actions():
        from piton.cli.github_actions import publish

        publish(run, summary)
    return summary.exit_code


def _left_running(session: Session, run: Run) -> int:
    summary = run.summary()
    if session.json:
        session.emit(run.status_json())
    else:
        step = next_step(session, summary, [])
        say(f"[run] {run.id} continues in the background. {step}")
    return 0


def _display(
    stack: ExitStack, session: Session, run: Run, silent: bool
) -> tuple[Watch | None, Ask | None]:
    at_terminal = bool(sys.stdout) and sys.stdout.isatty() and not session.json
    if at_terminal:
        from piton.cli.live import LiveView

        view = stack.enter_context(LiveView(run, silent))
        return view.watch, view.ask if sys.stdin and sys.stdin.isatty() else None
    if silent:
        return None, None
    if on_github_actions():
        from piton.cli.github_actions import with_folded_logs

        return with_folded_logs(run), None
    lines = EventLines()
    return lambda events, progress: say(*lines.of(events, progress)), None
