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
    help=f"{', '.join(store.AGENTS)} or all. Default: the two folders that all of them read.",
)
@click.option("--scope", type=click.Choice(["project", "user"]), help="Default: project.")
@click.option("--user", "scope", flag_value="user", help="The same as --scope user.")
@click.option("--dir", "folder", type=_FOLDER, help="Install into this folder instead.")
def install(
    session: Session,
    names: tuple[str, ...],
    agents: tuple[str, ...],
    scope: str | None,
    folder: Path | None,
) -> None:
    """Put Piton's skills, or a skill's folder, where agents look. Your edits are kept."""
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
@click.option("--shape", type=click.Choice(store.SHAPES), default="prose", show_default=True)
@click.option("--description", default="", metavar="TEXT", help="What it does, and when to use it.")
@click.option("--dir", "folder", type=_FOLDER, default="skills", show_default=True)
def new(session: Session, name: str, shape: store.Shape, description: str, folder: Path) -> None:
    """Start a skill: advice alone, one recorded result, or setup and then execution."""
    path = store.new_skill(name, folder, shape, description)
    if session.json:
        session.emit({"skill": name, "shape": shape, "path": str(path)})
    else:
        then = shlex.join(["piton", "skills", "install", str(path.parent)])
        say(f"created {plain(str(path))}", f"Write its steps, then: {plain(then)}")


@verb()
@click.argument("folders", nargs=-1, required=True, type=click.Path(path_type=Path))
def check(session: Session, folders: tuple[Path, ...]) -> int:
    """Check skills against the Agent Skills format."""
    problems = [problem for folder in folders for problem in store.check_skill(folder)]
    if session.json:
        session.emit({"problems": problems})
    else:
        say(*problems or [f"valid: {listed([str(folder) for folder in folders])}"])
    return 1 if problems else 0


@click.group(commands=[install, new, check])
def skills() -> None:
    """Teach your coding agent to use Piton, and make skills of your own."""
