"""`piton skills`."""

import shlex
from pathlib import Path

import click

from piton.cli.common import Session, verb
from piton.cli.text import listed, plain, say, table
from piton.control.library import skills as store

_FOLDER = click.Path(path_type=Path, file_okay=False)


@verb()
@click.argument("names", nargs=-1, metavar="[SKILL]...")
@click.option(
    "--agent",
    "agents",
    multiple=True,
    metavar="NAME",
    help=f"{', '.join(store.AGENTS)} or all. Default: two folders that every agent reads.",
)
@click.option(
    "--scope",
    type=click.Choice(["project", "user"]),
    help="Install for this project (the default) or for all of yours.",
)
@click.option("--user", "scope", flag_value="user", help="The same as --scope user.")
@click.option("--dir", "folder", type=_FOLDER, help="Install into this folder instead.")
def install(
    session: Session,
    names: tuple[str, ...],
    agents: tuple[str, ...],
    scope: str | None,
    folder: Path | None,
) -> None:
    """Install skills where coding agents find them.

    SKILL is a built-in skill or a folder (default: all built-in ones). Your edits are kept.
    """
    if folder and (agents or scope):
        raise click.UsageError("--dir says where, so it cannot go with --agent or --scope.")
    usual = store.skill_folders(session.project.workspace, agents, user=scope == "user")
    results = store.install_skills([folder] if folder else usual, names)
    if session.json:
        session.emit(results)
        return
    notes = [f"{listed(one.edited)} has your edits" if one.edited else "" for one in results]
    say(*table((one.outcome, one.path, note) for one, note in zip(results, notes, strict=True)))
    if any(notes):
        say("To take the new version of a skill that was kept, move its folder away first.")


@verb()
@click.argument("name")
@click.option(
    "--shape",
    type=click.Choice(store.SHAPES),
    default="prose",
    show_default=True,
    help="The template.",
)
@click.option("--description", default="", metavar="TEXT", help="What it does, and when to use it.")
@click.option(
    "--dir", "folder", type=_FOLDER, default="skills", show_default=True, help="Where to create it."
)
def new(session: Session, name: str, shape: store.Shape, description: str, folder: Path) -> None:
    """Create a skill from a template.

    A `prose` skill only gives advice, `single` records one result, and `setup-execute` has a
    setup phase and an execution phase.
    """
    path = store.new_skill(name, folder, shape, description)
    then = shlex.join(["piton", "skills", "install", str(path.parent)])
    session.show(
        {"skill": name, "shape": shape, "path": str(path)},
        f"created {plain(str(path))}",
        f"Write its steps, then: {plain(then)}",
    )


@verb()
@click.argument("folders", nargs=-1, required=True, type=click.Path(path_type=Path))
def check(session: Session, folders: tuple[Path, ...]) -> int:
    """Check skills against the Agent Skills format."""
    problems = [problem for folder in folders for problem in store.check_skill(folder)]
    session.show(
        {"problems": problems},
        *problems or [f"valid: {listed([str(folder) for folder in folders])}"],
    )
    return 1 if problems else 0


@click.group(commands=[install, new, check])
def skills() -> None:
    """Teach your coding agent to use Piton, and make skills of your own."""
