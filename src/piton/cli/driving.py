"""Driving a run from the command line, with the display that fits where the output goes."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

import click

from piton.cli.closing import closing, next_step, standing
from piton.cli.lines import Lines
from piton.cli.route import effect_lines, opening
from piton.cli.session import Session, options
from piton.cli.text import say, warn
from piton.control.driving import Drive, Watch
from piton.control.run import Run
from piton.errors import RunBusy

if TYPE_CHECKING:
    from piton.control.asking import Ask

INTERRUPTED = 130

driving_options = options(
    click.option("--detach", is_flag=True, help="Run in the background, and return at once."),
    click.option("--wait", is_flag=True, help="Stay up while the run waits for an answer."),
    click.option("-q", "--quiet", is_flag=True, help="Print only how the run closes."),
)


def drive(
    session: Session,
    run: Run,
    *,
    detach: bool = False,
    wait: bool = False,
    quiet: bool = False,
    shared: bool = False,
) -> int:
    """Returns the exit code. `shared` leaves what was just recorded to a live runner, if any."""
    for problem in (*run._unfit, *(run._history.notes if run._history else ())):
        warn(problem)
    silent = quiet or session.json
    if run._ended():
        if run.effect is not None and not silent:
            say("[run] nothing to rerun")
        return close(session, run, quiet=quiet)
    if run.live and not shared:
        raise RunBusy.of(run.id)
    if not silent:
        say(*opening(run.id, "started" if run.new else "resumed", run._outline()))
        say(*[f"[run] imported from {run._history.source}"] if run._history else ())
        say(*(f"[run] {line}" for line in effect_lines(run.effect)) if run.effect else ())
    if detach:
        run.detach(wait=wait)
        return _left_running(session, run)
    try:
        with ExitStack() as stack:
            driver = Drive(run, wait, *_display(stack, session, run, silent))
            driver.run()
    except RunBusy:
        if not shared:
            raise
        return _left_running(session, run)
    code = close(session, run, quiet=quiet, interrupted=driver.interrupted)
    return INTERRUPTED if driver.interrupted and not run._ended() else code


def close(session: Session, run: Run, *, quiet: bool = False, interrupted: bool = False) -> int:
    summary = run.summary()
    if session.json:
        session.emit(run.status_json())
    elif not (quiet and summary.state == "COMPLETE"):
        lines = closing(session, run, summary)
        if interrupted and summary.parked:
            lines[-1] += ". Clean-up waits until you resume or cancel."
        say(*lines)
    else:
        say(f"[done] {standing(summary)}")
    return summary.exit_code


def _left_running(session: Session, run: Run) -> int:
    summary = run.summary()
    if session.json:
        session.emit(run.status_json())
    else:
        step = next_step(session, summary, [])
        say(f"[run] {run.id} goes on under a runner of its own. {step}")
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
    lines = Lines()
    return lambda events, progress: say(*lines.of(events, progress)), None
