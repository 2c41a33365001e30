"""`piton graph`: the command line of `omc graph`, with its flags, lines and exit codes."""

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from piton.cli.common import Session, verb
from piton.cli.text import first_line, plain, say, warn
from piton.compat.omc import FORMAT
from piton.compat.omc.progress import drive
from piton.control import graph_source
from piton.control.project import start_run
from piton.control.running import start
from piton.errors import GraphChanged, JournalDamaged, PitonError, Refused, RunBusy

# omc has one exit code for a failed run, a bad file and a bad flag.
FAILED = 1
USAGE = 2


class _Graph(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _as_omc_fails():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _as_omc_fails():
            return super().invoke(ctx)


@contextmanager
def _as_omc_fails() -> Iterator[None]:
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        print(f"Error: {plain(error.format_message(), lines=True)}", file=sys.stderr)
        raise click.exceptions.Exit(FAILED) from None
    except PitonError as error:
        error.exit_code = FAILED if error.exit_code == USAGE else error.exit_code
        if "--json" in sys.argv:
            raise
        print(f"Error: {plain(str(error), lines=True)}", file=sys.stderr)
        raise click.exceptions.Exit(error.exit_code) from None


@click.group(cls=_Graph)
def graph() -> None:
    """Run omc descriptors as `omc graph` does."""


@graph.group()
def approvals() -> None:
    """List and decide the approvals of descriptors' runs."""


@verb()
@click.argument("file", type=click.Path())
@click.option(
    "--approval-mode",
    type=click.Choice(["stdin", "remote"]),
    default="stdin",
    help="Read y or n from standard input (the default), or wait for `approvals decide`.",
)
@click.option(
    "--approval-timeout",
    type=float,
    metavar="SECONDS",
    help="In remote mode, how long each approval waits (default: for ever).",
)
@click.option(
    "--approval-timeout-policy",
    type=click.Choice(["deny", "approve"]),
    default="deny",
    help="What becomes of one that nobody answers in time (default: deny).",
)
@click.option("--checkpoint", is_flag=True, help="First save the git work tree, for --rollback.")
def run(
    session: Session,
    file: str,
    approval_mode: str,
    approval_timeout: float | None,
    approval_timeout_policy: str,
    checkpoint: bool,
) -> int:
    """Run a descriptor, or continue its run: Piton's, or one that omc left."""
    if approval_timeout is not None and not 0 < approval_timeout < float("inf"):
        raise click.UsageError("--approval-timeout must be a number of seconds above 0.")
    source = _read(session, file)
    if checkpoint:
        _checkpoint(session, source.graph.name)
    try:
        run, outcome = start_run(session.project, source, start.Start())
        if approval_mode == "stdin":
            return drive(session, run, outcome)
        from piton.compat.omc.approvals import await_decision

        policy = approval_timeout, approval_timeout_policy == "approve"
        ask = functools.partial(await_decision, session.project, run, *policy)
        return drive(session, run, outcome, ask=ask)
    except GraphChanged as error:
        # The advice names flags that this verb lacks.
        raise GraphChanged(str(error).replace("Add --amend", "Use `piton run --amend`")) from None
    except (RunBusy, JournalDamaged) as error:
        busy = isinstance(error, RunBusy)
        reason = "another writer owns this run" if busy else first_line(str(error))
        if not session.json:
            say(f"[done] failed — {reason}")
        raise


@verb("list")
def list_(session: Session) -> None:
    """List the open approvals of every run, oldest first."""
    from piton.compat.omc.approvals import open_approvals

    found = open_approvals(session.project)
    if session.json:
        session.emit([approval._asdict() for approval in found])
        return
    for run_id, node, activation, prompt, created in found:
        hint = session.command("graph", "approvals", "decide", run_id, activation)
        say(
            plain(f"{run_id}  {activation}  node={node}  created={created}"),
            *(f"  {line}" for line in prompt.split("\n")),
            f"  decide: {hint} <approved|denied>",
        )
    if not found:
        say("No pending approvals.")


@verb()
@click.argument("run")
@click.argument("activation")
@click.argument("decision", type=click.Choice(["approved", "denied"]))
@click.option("--by", metavar="WHO", help="Who decides (default: your user name).")
@click.option("--rollback", metavar="CHECKPOINT", help="After a denial, restore these files.")
@click.option("--force", is_flag=True, help="With --rollback: discard uncommitted changes.")
def decide(
    session: Session, run: str, activation: str, decision: str, rollback: str | None, force: bool
) -> None:
    """Answer one approval, named as `list` names it."""
    from piton.compat.omc import approvals as omc

    approved = decision == "approved"
    if approved and rollback is not None:
        raise Refused("--rollback goes with a denial only. Nothing was recorded.")
    found = omc.decide(session.project, run, activation, approved)
    tell = (lambda line: None) if session.json else say
    tell(f"Recorded {decision} for {activation} (run {found.id}).")
    saved = None
    if rollback is not None:
        try:
            saved = omc.roll_back(session.project, found, rollback, force)
        except PitonError as error:
            raise Refused(f"the denial is recorded, but the rollback failed: {error}") from None
        tell(f"Rolled back working tree to {rollback}.")
        tell(f"The files as they were are in checkpoint {saved}.")
    if session.json:
        session.emit(
            {"run_id": found.id, "activation_id": activation, "decision": decision, "saved": saved}
        )


def _read(session: Session, file: str) -> graph_source.Source:
    source = graph_source.read(Path(file), session.project.workspace)
    if source.loaded.format != FORMAT:
        raise Refused(f"{file} is not an omc descriptor. `piton run {file}` runs it.")
    for problem in source.loaded.warnings:
        warn(problem)
    return source


def _checkpoint(session: Session, run_id: str) -> None:
    """Save the work tree as a commit on no branch, and say how to restore it."""
    from piton.workspace.restore import checkpoint

    try:
        saved = checkpoint(session.project.workspace, f"Before graph run {run_id}")
    except PitonError as error:
        raise Refused(f"--checkpoint is unavailable: {error}") from None
    line = f"Checkpoint {saved} created (restore: deny an approval with --rollback {saved})."
    print(line, file=sys.stderr if session.json else sys.stdout)


graph.add_command(run)
approvals.add_command(list_)
approvals.add_command(decide)
