"""`piton gc`."""

import click

from piton.cli.common import Session, verb
from piton.cli.text import counted, say
from piton.control import remove_runs
from piton.control.graph_source import amount


@verb()
@click.argument("runs", nargs=-1, metavar="[RUN...]")
@click.option(
    "--older-than",
    metavar="DURATION",
    help="How long a run must have been idle, such as 12h or 30d (default: 14d).",
)
@click.option(
    "--unmerged", is_flag=True, help="Also remove runs with unmerged work, and old checkpoints."
)
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
def gc(
    session: Session, runs: tuple[str, ...], older_than: str | None, unmerged: bool, dry_run: bool
) -> int:
    """Remove old ended runs, their worktrees and refs, and cached results.

    A RUN that you name is removed whatever its age. Exits 1 if it cannot be removed.
    """
    if runs and older_than is not None:
        raise click.UsageError("name runs or give --older-than, not both.")
    age = remove_runs.OLD if older_than is None else amount("time", older_than)
    done = remove_runs.gc(session.project, runs, older_than=age, unmerged=unmerged, dry_run=dry_run)
    code = 1 if runs and done.kept else 0
    if session.json:
        session.emit(done)
        return code

    did = "Would remove" if dry_run else "Removed"
    for gone in done.removed:
        counts = {"worktree": gone.worktrees, "ref": gone.refs}
        parts = [counted(count, noun) for noun, count in counts.items() if count]
        if gone.branch:
            parts.append(f"the branch {gone.branch}")
        along = f", with {', '.join(parts)}" if parts else ""
        say(f"{did} {gone.run}{along}")
        say(*(f"  unmerged: {name}" for name in gone.unmerged))
    say(*(f"{did} {ref}" for ref in done.checkpoints))
    if done.cached:
        say(f"{did} {counted(done.cached, 'cached result')}")
    for kept in done.kept:
        say(f"Kept {kept.run}: {kept.why}", *(f"  {name}" for name in kept.unmerged))
    recent = (
        f" Too recent: {counted(done.recent, 'run')} (see --older-than)." if done.recent else ""
    )
    say(f"{did} {counted(len(done.removed), 'run')}.{recent}")
    return code
