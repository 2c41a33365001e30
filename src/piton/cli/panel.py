"""`piton panel`. Skills depend on its arguments and exit codes: see docs/reference/panels.md."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from piton.cli.closing_lines import request_lines
from piton.cli.common import Session, verb
from piton.cli.text import plain, say
from piton.control.library import PANELS, roster
from piton.control.library_runs import panels

# A pause and a failed phase share this exit, and 2 is for bad arguments.
PAUSED = 1

_folder = click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
_roster = click.option(
    "--roster",
    "file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A panelists.json to use instead of the usual one.",
)


@verb("PANEL")
@click.argument("subject")
@click.argument("words", nargs=-1, metavar="[ROUNDS] [DIR]")
def start(session: Session, subject: str, words: tuple[str, ...]) -> int:
    """Begin a session. Only debate and reframe take ROUNDS: 1 to 8, by default 3."""
    found = panels.find_panel(session.project, click.get_current_context().info_name or "")
    if found.source is None:
        session.show(
            {"shape": "prose", "skill": found.skill},
            f"This is a prose skill, so nothing runs. Follow {plain(str(found.skill))}",
        )
        return 0
    rounds, folder = _rounds_and_folder(words, found.has_rounds)
    now = panels.start_panel(session.project, found, subject, rounds=rounds, folder=folder)
    return _present(session, now)


@verb()
@_folder
def resume(session: Session, folder: Path) -> int:
    """Submit the current phase's file, and go on to the next phase."""
    return _present(session, panels.resume_panel(session.project, folder))


@verb()
@_folder
def status(session: Session, folder: Path) -> None:
    """Show each phase, and what the session waits for."""
    now = panels.panel_status(session.project, folder)
    if session.json:
        session.emit(now)
        return
    accepted = sum(phase.state == "accepted" for phase in now.phases)
    lines = [f"skill: {now.panel}  accepted {accepted}/{len(now.phases)}", f"run: {now.run}"]
    if now.prior:
        lines.append(f"prior: {now.prior}")
    if now.decision and now.decision["action"] != "continue":
        lines.append(f"stopped: {now.decision['action']}: {now.decision['reason']}")
    if now.order and now.order.file:
        lines.append(f"waiting: {now.order.node} -> write {Path(now.order.file).name}")
    else:
        lines.append(f"waiting: none ({'complete' if now.state == 'COMPLETE' else 'resume it'})")
    lines += [f"  [{phase.state}] {phase.name} ({phase.file})" for phase in now.phases]
    say(*map(plain, lines))


@verb()
@_folder
@click.argument("phase")
def rewind(session: Session, folder: Path, phase: str) -> None:
    """Reopen a phase. Its file and the later ones are archived."""
    now = panels.rewind_panel(session.project, folder, phase)
    kept = Path(now.run_folder, "archive")
    session.show(now, f"REOPENED: {phase}. Its file and the later ones are in {kept}", _resume(now))


@verb()
@_folder
@click.argument("name", metavar="PANEL")
@click.argument("words", nargs=-1, metavar="[ROUNDS] [NEWDIR]")
def chain(session: Session, folder: Path, name: str, words: tuple[str, ...]) -> int:
    """Begin another panel on the same subject, from this one's final answer."""
    found = panels.find_panel(session.project, name)
    rounds, to = _rounds_and_folder(words, found.has_rounds or len(words) == 2)
    rounds = rounds if found.has_rounds else None
    return _present(
        session, panels.chain_panel(session.project, folder, found, rounds=rounds, to=to)
    )


@verb()
@click.option(
    "--tensions",
    required=True,
    metavar="A,B",
    help="The concerns that conflict, such as speed,safety.",
)
@click.option("--size", type=int, default=4, show_default=True, help="How many lenses: 3 to 5.")
@click.option("--exclude", multiple=True, metavar="ID,ID", help="Lenses to leave out.")
@click.option(
    "--record", is_flag=True, help="Remember this choice, so that later ones prefer other lenses."
)
@_roster
def room(
    session: Session,
    tensions: str,
    size: int,
    exclude: tuple[str, ...],
    record: bool,
    file: Path | None,
) -> None:
    """Choose lenses (points of view) that suit a subject."""
    found = roster.select_room(
        session.project.workspace,
        tensions.split(","),
        size=size,
        exclude=[name.strip() for name in ",".join(exclude).split(",")],
        record=record,
        roster=file,
    )
    session.show(found, str(found))


@verb()
@_roster
def lenses(session: Session, file: Path | None) -> None:
    """List the lenses (points of view) that a panel can use."""
    found = roster.lenses(session.project.workspace, file)
    session.show({"panelists": found}, *map(str, found))


class _Launcher(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        return self.commands.get(cmd_name, start)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str, click.Command, list[str]]:
        return args[0], self.get_command(ctx, args[0]), args[1:]


@click.group(
    cls=_Launcher,
    commands=[resume, status, rewind, chain, room, lenses],
    subcommand_metavar="PANEL SUBJECT [ROUNDS] [DIR] | COMMAND ...",
    epilog=f"PANEL is one of {', '.join(PANELS)}, or a skill or graph of your own.",
)
def panel() -> None:
    """Guide your agent through a debate, brainstorm, review or reframe.

    Exit 1 means that the panel waits: write the file that it names, then run `piton panel resume`.
    Exit 0 means that it is complete.
    """


def _rounds_and_folder(words: Sequence[str], has_rounds: bool) -> tuple[int | None, Path | None]:
    if len(words) > 1 + has_rounds:
        takes = "[ROUNDS] [DIR]" if has_rounds else "[DIR], and no rounds"
        raise click.UsageError(
            f"this panel takes {takes}. Put a subject of several words in quotes."
        )
    rounds = None
    if has_rounds and words:
        if not words[0].isdecimal() or len(words[0]) > 9:
            raise click.UsageError(f"ROUNDS must be 1 to 8, not {words[0]!r}. DIR comes after it.")
        rounds, words = int(words[0]), words[1:]
    return rounds, Path(words[0]) if words else None


def _present(session: Session, now: panels.Session) -> int:
    complete = now.state == "COMPLETE" and not now.refusal
    if session.json:
        session.emit(now)
        return 0 if complete else PAUSED
    files = {phase.name: Path(now.folder, phase.file) for phase in now.phases}
    lines = [f"recorded {now.recorded}: {files[now.recorded]}"] if now.recorded else []
    if complete:
        final = [files[phase.name] for phase in now.phases if phase.state == "accepted"][-1:]
        say(*lines, f"Complete: session-authored answer at {final[0] if final else now.folder}")
        return 0
    if now.order is None:
        lines.append(f"error: {now.refusal or now.detail or 'it was interrupted'}")
    elif now.order.reason != "turn":
        lines += request_lines(session, now.run, now.order)
    else:
        why = f"{now.refusal}\n\n" if now.refusal else ""
        lines.append(f"PAUSE {now.order.node}: {why}{now.order.text.rstrip()}\n")
        if not now.refusal and Path(now.order.file or "").is_file():
            lines.append("The file below is prefilled. It is not taken until you have revised it.")
        lines += [f"Write {now.order.file}", "This pause is yours: no person needs to approve it."]
    say(*lines, _resume(now))
    return PAUSED


def _resume(now: panels.Session) -> str:
    return f"Resume: {shlex.join(['piton', 'panel', 'resume', now.folder])}"
