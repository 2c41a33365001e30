"""The verbs that record a decision, with or without a live runner."""

import sys
import time
from pathlib import Path
from typing import Any

import click

from piton.cli.closing_lines import failure_lines, next_step
from piton.cli.common import (
    Session,
    authored,
    inputs_from,
    options,
    pairs,
    run_argument,
    verb,
    with_inputs,
    words_argument,
)
from piton.cli.driving import drive, driving_options
from piton.cli.opening_lines import effect_lines
from piton.cli.run import apply, dry_run_option, restart_option, show_effect
from piton.cli.text import first_line, plain, say, warn
from piton.control.run import Run
from piton.control.verbs import Outcome
from piton.control.verbs.shared.recording import require_drivable
from piton.control.views.run_reader import handle_of
from piton.errors import FilesChanged

decision = options(
    authored,
    click.option("--resume", is_flag=True, help="Then drive the run."),
    driving_options,
)
digest_option = click.option(
    "--digest", metavar="REQUEST", help="Answer only if this is still the open request."
)


@verb()
@words_argument("[RUN] NODE")
@digest_option
@decision
def approve(session: Session, words: tuple[str, ...], **flags: Any) -> int:
    """Say yes to an open approval."""
    return _decide(session, "approve", words, "NODE", **flags)


@verb()
@words_argument("[RUN] NODE")
@digest_option
@decision
def deny(session: Session, words: tuple[str, ...], **flags: Any) -> int:
    """Say no to an open approval, which fails its node."""
    return _decide(session, "deny", words, "NODE", **flags)


@verb()
@words_argument("[RUN] NODE")
@click.option("--file", metavar="FILE", help="The answer, or - for standard input.")
@digest_option
@decision
def submit(session: Session, words: tuple[str, ...], **flags: Any) -> int:
    """Hand in a turn: FILE, or else the file that its work order names."""
    if flags["file"] == "-":
        flags |= {"file": None, "text": sys.stdin.buffer.read().decode("utf-8-sig", "replace")}
    return _decide(session, "submit", words, "NODE", **flags)


@verb()
@words_argument("[RUN] NODE")
@click.option("--done", is_flag=True, help="The effect happened, or the conflict is mended.")
@click.option("--redo", is_flag=True, help="Run the node again.")
@digest_option
@decision
def resolve(session: Session, words: tuple[str, ...], done: bool, redo: bool, **flags: Any) -> int:
    """Settle a `once` node that is in doubt, or a merge conflict."""
    if done == redo:
        raise click.UsageError("say --done if it happened, or --redo to run it again.")
    return _decide(session, "resolve", words, "NODE", done=done, **flags)


@verb()
@words_argument("[RUN] NODE TEXT")
@digest_option
@decision
def send(session: Session, words: tuple[str, ...], **flags: Any) -> int:
    """Answer a blocked agent, or steer a running one."""
    return _decide(session, "send", words, "NODE TEXT", **flags)


@verb()
@words_argument("[RUN] FILE")
@with_inputs
@click.option("--agent", metavar="NAME", help="Use this agent for every node from now on.")
@click.option("--expect-revision", type=int, metavar="N", help="Refuse unless the run is at N.")
@restart_option
@dry_run_option
@decision
def amend(
    session: Session,
    words: tuple[str, ...],
    typed: tuple[str, ...],
    inputs_file: Path | None,
    **flags: Any,
) -> int:
    """Apply an edited graph to a run. Only what the edit affects runs again."""
    inputs = inputs_from(typed, inputs_file)
    return _decide(session, "amend", words, "FILE", inputs=inputs, **flags)


@verb()
@words_argument("[RUN] NODE")
@click.option("--files", is_flag=True, help="Also restore the files as they were before NODE.")
@restart_option
@dry_run_option
@decision
def rewind(session: Session, words: tuple[str, ...], **flags: Any) -> int:
    """Have a node and its descendants run again."""
    return _decide(session, "rewind", words, "NODE", **flags)


@verb()
@words_argument("[RUN] NAME=VALUE...")
@decision
def limit(session: Session, words: tuple[str, ...], **flags: Any) -> int:
    """Raise or lower a run's limits, as in cost_usd=20 or time=2h."""
    from piton.control.graph_source import amount

    first = 1 if words and "=" not in words[0] else 0
    named, settings = words[:first], words[first:]
    if not (edits := pairs(settings, "limit")):
        raise click.UsageError("expected [RUN] NAME=VALUE, such as cost_usd=20.")
    limits = {name: amount(name, text) for name, text in edits.items()}
    return _decide(session, "limit", named, limits=limits, **flags)


@verb()
@run_argument
@decision
def pause(session: Session, run: str | None, **flags: Any) -> int:
    """Start nothing new. Nodes that are running go on to their end."""
    return _decide(session, "pause", (run,) if run else (), pausing=True, **flags)


@verb()
@run_argument
@decision
def cancel(session: Session, run: str | None, **flags: Any) -> int:
    """Stop a run's nodes, run its clean-up, and end it."""
    found, _ = _run_and(session, flags, (run,) if run else ())
    began, left_to_others = time.time(), _drives(flags) or found.live
    found.cancel(reason=flags.pop("reason"), finish=not _drives(flags))
    if left_to_others:
        return _then(session, found, Outcome("Cancelled"), **flags)
    # This process ran the clean-up, so nobody else will say how that went.
    failed = [n for n in found.nodes("failed") if (n.ended_at or 0) >= began and not n.tolerated]
    if not session.json:
        said = ((plain(n.id), first_line(n.failure.message)) for n in failed if n.failure)
        say(*(f"[fail] {node} — {message}" for node, message in said), *failure_lines(found, began))
    _then(session, found, Outcome("Cancelled"), **flags)
    return 1 if failed else 0


def _decide(
    session: Session, name: str, words: tuple[str, ...], fields: str = "", /, **flags: Any
) -> int:
    """`words` are an optional run, and then a value for each of the verb's `fields`."""
    run, values = _run_and(session, flags, words, *fields.split())
    flags.update(zip(fields.lower().split(), values, strict=True))
    try:
        dry_run, outcome = flags.get("dry_run"), apply(name, run, flags)
    except FilesChanged as refusal:
        if not _drives(flags):
            raise
        # The run goes on to check the present files, and then asks again.
        dry_run, outcome = False, Outcome("Not approved", warnings=(f"{refusal} Resuming it now.",))
    for warning in outcome.warnings:
        warn(warning)
    if dry_run and outcome.effect:
        return show_effect(session, outcome.effect)
    return _then(session, run, outcome._replace(warnings=()), **flags)


def _drives(flags: dict[str, Any]) -> bool:
    return bool(flags["resume"] or flags["detach"] or flags["wait"])


def _run_and(
    session: Session, flags: dict[str, Any], words: tuple[str, ...], *names: str
) -> tuple[Run, list[str]]:
    run, rest = session.run_and(words, *names)
    if _drives(flags):
        require_drivable(handle_of(run))
    return run, rest


def _then(
    session: Session,
    run: Run,
    outcome: Outcome,
    *,
    resume: bool,
    pausing: bool = False,
    **flags: Any,
) -> int:
    if resume or flags["detach"] or flags["wait"]:
        return drive(session, run, outcome, **flags)
    summary, said, effect = run.summary(), outcome.said, outcome.effect
    if session.json:
        from msgspec.structs import asdict

        session.emit(asdict(summary) | (asdict(effect) if effect else {}))
    elif not flags["quiet"]:
        if summary.ended or (summary.parked and not pausing):
            step = next_step(session, summary, run.pending(expired=True) if summary.parked else [])
        elif run.live and not pausing:
            step = "Its runner takes it from here."
        else:
            step = f"Next: {session.command('resume', run.id)}"
        say(*effect_lines(effect) if effect else (), f"{plain(said)} in run {run.id}. {step}")
    return 0
