"""The commands for the verbs in `control/verbs/`, made from each verb's fields and docstring.

A verb has a function here only if it needs its own argument parsing or output.
"""

import functools
import re
import sys
import time
from typing import Any

import click
from msgspec.structs import asdict, fields

from piton.cli import common
from piton.cli.closing_lines import failure_lines, next_step
from piton.cli.common import Session, authored, run_argument, take, words_argument
from piton.cli.driving import drive, driving_options
from piton.cli.opening_lines import effect_lines
from piton.cli.run import show_effect
from piton.cli.text import first_line, plain, say, warn
from piton.control import verbs
from piton.control.graph_source import amount
from piton.control.run import Run
from piton.control.verbs import Outcome
from piton.control.verbs.resume import Resume
from piton.control.verbs.shared import recording
from piton.control.views.run_reader import handle_of
from piton.errors import FilesChanged, NotFound, Refused

decision = common.options(
    authored,
    click.option("--resume", is_flag=True, help="Then continue the run, if it has no runner."),
    driving_options,
)


@functools.cache
def command(name: str) -> click.Command:
    kind = verbs.named(name)
    required = [field.name.upper() for field in fields(kind) if field.required]

    @words_argument(" ".join(["[RUN]", *required]))
    @decision
    def usual(session: Session, words: tuple[str, ...], **flags: Any) -> int:
        return _decide(session, name, words, *required, **flags)

    usual.__doc__ = kind.__doc__
    special = (resume, retry, step, revise, submit, resolve, amend, limit, cancel)
    function = next((one for one in special if one.__name__ == name), usual)
    return common.verb(name)(common.flags_of(kind)(function))


@run_argument
@driving_options
@authored
def resume(session: Session, run: str | None, **flags: Any) -> int:
    """Continue a run that was paused, interrupted or waiting.

    It uses the copy of the graph that the run stores. To apply an edit, use `piton amend`.
    """
    found = session.project.find(run, unended=True)
    verb = Resume(**take(flags, Resume.__struct_fields__))
    return drive(session, found, verb.apply(handle_of(found), will_drive=True), **flags)


@words_argument("[RUN] [NODE]...")
@driving_options
@authored
def retry(session: Session, words: tuple[str, ...], **flags: Any) -> int:
    """Run failed and cancelled nodes again, and continue the run."""
    found, nodes = session.run_and_nodes(words)
    dry_run, outcome = flags["dry_run"], _apply("retry", found, flags, nodes=tuple(nodes))
    if dry_run and outcome.effect:
        return show_effect(session, outcome.effect)
    return drive(session, found, outcome, **flags)


@run_argument
@driving_options
@authored
def step(session: Session, run: str | None, **flags: Any) -> int:
    """Run one more node, then pause."""
    found = session.project.find(run, unended=True)
    outcome = _apply("step", found, flags)
    return drive(session, found, outcome, **flags)


@words_argument("[RUN] [NODE] COMMENT")
@click.option(
    "--line", "lines", multiple=True, metavar="FILE:LINE:TEXT", help="Also comment on this line."
)
@decision
def revise(session: Session, words: tuple[str, ...], lines: tuple[str, ...], **flags: Any) -> int:
    """Send work back to its agents with a comment.

    NODE is the approval, or the gate that refused the work. Leave it out if only one could be
    meant, or to open a complete run again. The checks and gates in between run again.
    With --line, COMMENT may be left out too.
    """
    from piton.control.verbs.revise import LineComment

    *named, comment = (*words, "") if _only_names(session, words) else words
    if not (comment or lines):
        raise click.UsageError("expected [RUN] [NODE] COMMENT. Add a COMMENT: what should change?")
    nodes = named
    if len(named) <= 2:
        found, nodes = session.run_and_nodes(named) if named else (session.run_and(())[0], [])
    if len(nodes) > 1:
        raise click.UsageError("expected [RUN] [NODE] COMMENT. Put the comment in quotes.")
    on_lines = []
    for typed in lines:
        if not (parts := re.fullmatch(r"(.+?):([1-9][0-9]{0,8}):(.*)", typed, re.DOTALL)):
            raise click.UsageError(f'--line {typed}: write it as in "src/a.py:12: rename this".')
        on_lines.append(LineComment(parts[1], int(parts[2]), parts[3]))
    flags |= {"comment": comment, "node": next(iter(nodes), None), "lines": tuple(on_lines)}
    return _decide(session, "revise", (found.id,), **flags)


def _only_names(session: Session, words: tuple[str, ...]) -> bool:
    """Whether the words name a run or a node. Such a name must not be taken for the comment."""
    if not words:
        return True
    try:
        run, nodes = session.run_and_nodes(words)
        for name in nodes:
            run.node(name)
    except (NotFound, Refused):
        return False
    return True


@words_argument("[RUN] NODE")
@click.option("--file", metavar="FILE", help="The file with the answer, or - for standard input.")
@decision
def submit(session: Session, words: tuple[str, ...], **flags: Any) -> int:
    """Hand in the answer to a turn, which is work that you do yourself.

    Without --file, the answer is read from the file that `piton next` names.
    """
    if flags["file"] == "-":
        flags |= {"file": None, "text": sys.stdin.buffer.read().decode("utf-8-sig", "replace")}
    return _decide(session, "submit", words, "NODE", **flags)


@words_argument("[RUN] NODE")
@click.option("--done", is_flag=True, help="The effect happened, or you have merged by hand.")
@click.option("--redo", is_flag=True, help="Run the node again.")
@decision
def resolve(session: Session, words: tuple[str, ...], done: bool, redo: bool, **flags: Any) -> int:
    """Say whether a `once` node had its effect, or settle a merge conflict."""
    if done == redo:
        raise click.UsageError("say --done if it happened, or --redo to run it again.")
    return _decide(session, "resolve", words, "NODE", done=done, **flags)


@words_argument("[RUN] FILE")
@common.with_inputs
@decision
def amend(session: Session, words: tuple[str, ...], **flags: Any) -> int:
    """Apply an edited graph to a run. Only what the edit affects runs again."""
    inputs = common.inputs_from(flags.pop("typed"), flags.pop("inputs_file"))
    return _decide(session, "amend", words, "FILE", inputs=inputs, **flags)


@words_argument("[RUN] NAME=VALUE...")
@decision
def limit(session: Session, words: tuple[str, ...], **flags: Any) -> int:
    """Raise or lower a run's limits, as in cost_usd=20 or time=2h."""
    first = 1 if words and "=" not in words[0] else 0
    named, settings = words[:first], words[first:]
    if not (edits := common.pairs(settings, "limit")):
        raise click.UsageError("expected [RUN] NAME=VALUE, such as cost_usd=20.")
    limits = {name: amount(name, text) for name, text in edits.items()}
    return _decide(session, "limit", named, limits=limits, **flags)


@run_argument
@decision
def cancel(session: Session, run: str | None, **flags: Any) -> int:
    """Stop a run's nodes, run its clean-up, and end it."""
    found, _ = _run_and(session, flags, (run,) if run else ())
    began, left_to_others = time.time(), _drives(flags) or found.live
    found.cancel(reason=flags.pop("reason"), finish=not _drives(flags))
    if left_to_others:
        return _drive_or_report(session, found, Outcome("Cancelled"), **flags)
    # This process ran the clean-up, so nobody else will say how that went.
    failed = [n for n in found.nodes("failed") if (n.ended_at or 0) >= began and not n.tolerated]
    if not session.json:
        said = ((plain(n.id), first_line(n.failure.message)) for n in failed if n.failure)
        say(*(f"[fail] {node} — {message}" for node, message in said), *failure_lines(found, began))
    _drive_or_report(session, found, Outcome("Cancelled"), **flags)
    return 1 if failed else 0


def _apply(name: str, run: Run, flags: dict[str, Any], **given: Any) -> Outcome:
    """Apply a verb. The options that are its fields are removed from `flags`."""
    kind = verbs.named(name)
    verb = kind(**take(flags, flags.keys() & kind.__struct_fields__), **given)
    return verb.apply(handle_of(run))


def _decide(
    session: Session, name: str, words: tuple[str, ...], /, *names: str, **flags: Any
) -> int:
    """`words` are an optional run, and then a value for each of the verb's fields in `names`."""
    run, values = _run_and(session, flags, words, *names)
    flags.update(zip(map(str.lower, names), values, strict=True))
    try:
        dry_run, outcome = flags.get("dry_run"), _apply(name, run, flags)
    except FilesChanged as refusal:
        if not _drives(flags):
            raise
        # The run goes on to check the present files, and then asks again.
        dry_run, outcome = False, Outcome("Not approved", warnings=(f"{refusal} Resuming it now.",))
    for warning in outcome.warnings:
        warn(warning)
    if dry_run and outcome.effect:
        return show_effect(session, outcome.effect)
    stays = not verbs.named(name).continues
    return _drive_or_report(session, run, outcome._replace(warnings=()), pausing=stays, **flags)


def _drives(flags: dict[str, Any]) -> bool:
    return bool(flags["resume"] or flags["detach"] or flags["wait"])


def _run_and(
    session: Session, flags: dict[str, Any], words: tuple[str, ...], *names: str
) -> tuple[Run, list[str]]:
    run, rest = session.run_and(words, *names)
    if _drives(flags):
        recording.require_drivable(handle_of(run))
    return run, rest


def _drive_or_report(
    session: Session, run: Run, outcome: Outcome, pausing: bool = False, **flags: Any
) -> int:
    if flags.pop("resume") or flags["detach"] or flags["wait"]:
        return drive(session, run, outcome, **flags)
    summary, said, effect = run.summary(), outcome.message, outcome.effect
    if session.json:
        session.emit(asdict(summary) | (asdict(effect) if effect else {}))
    elif not flags["quiet"]:
        if summary.ended or (summary.parked and not pausing):
            step = next_step(session, summary, run.pending(expired=True) if summary.parked else [])
        elif run.live and not pausing:
            step = "It is running, and will act on this."
        else:
            step = f"Next: {session.command('resume', run.id)}"
        # "Paused run X", but "Approved deploy in run X".
        where = f"run {run.id}" if said in ("Paused", "Cancelled") else f"in run {run.id}"
        say(*effect_lines(effect) if effect else (), f"{plain(said)} {where}. {step}")
    return 0
