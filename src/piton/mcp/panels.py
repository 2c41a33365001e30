"""The tools of panels and skills."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from piton.control.library import PANELS, roster, skills
from piton.control.library_runs import panels
from piton.control.library_runs.panels import Session
from piton.control.project import Project
from piton.control.verbs import Count
from piton.errors import Refused
from piton.mcp import size_limits
from piton.mcp.size_limits import Page
from piton.mcp.tools import ADDS, READS, REPLACES, RUNS, Tools

TOOLS = Tools()

Panel = Annotated[str, Meta(description=f"{', '.join(PANELS)}, or a skill or graph of the user's.")]
Rounds = Annotated[int | None, Meta(description="For debate and reframe: 1 to 8, by default 3.")]
Folder = Annotated[str, Meta(description="The session's folder.")]


class Installed(msgspec.Struct):
    skills: list[skills.Installed]


class Created(msgspec.Struct):
    path: str


class Checked(msgspec.Struct):
    problems: list[str]


@TOOLS.add(RUNS)
def panel_start(
    project: Project,
    *,
    panel: Panel,
    subject: str,
    rounds: Rounds = None,
    folder: Folder | None = None,
) -> Session:
    """Begin a panel, in which you do the thinking. Do its `order`, then call panel_resume."""
    place = Path(folder) if folder else None
    return panels.start_panel(project, panel, subject, rounds=rounds, folder=place)


@TOOLS.add(RUNS)
def panel_resume(project: Project, *, folder: Folder, text: str | None = None) -> Session:
    """Hand in the open phase, as `text` or in the order's file, and get the next order."""
    session = panels.resume_panel(project, Path(folder), text)
    if session.refusal:
        raise Refused(session.refusal)
    return session


@TOOLS.add(READS)
def panel_status(project: Project, *, folder: Folder) -> Session:
    """A panel's phases, and the order that is open."""
    return panels.panel_status(project, Path(folder))


@TOOLS.add(REPLACES)
def panel_rewind(project: Project, *, folder: Folder, phase: str) -> Session:
    """Reopen a phase, archiving its file and the later ones. panel_resume then gives its order."""
    return panels.rewind_panel(project, Path(folder), phase)


@TOOLS.add(RUNS)
def panel_chain(
    project: Project,
    *,
    folder: Folder,
    panel: Panel,
    rounds: Rounds = None,
    to: Annotated[str | None, Meta(description="The new session's folder.")] = None,
) -> Session:
    """Begin another panel on the same subject, from a finished one's final answer."""
    place = Path(to) if to else None
    return panels.chain_panel(project, Path(folder), panel, rounds=rounds, to=place)


@TOOLS.add(ADDS)
def panel_room(
    project: Project,
    *,
    tensions: tuple[str, ...],
    size: int = 4,
    exclude: tuple[str, ...] = (),
    record: Annotated[
        bool, Meta(description="Remember this choice, so that later ones prefer other lenses.")
    ] = False,
) -> roster.Room:
    """Choose 3 to 5 lenses from different families that fit some tensions."""
    workspace = project.workspace
    return roster.select_room(workspace, tensions, size=size, exclude=exclude, record=record)


@TOOLS.add(READS)
def panel_lenses(project: Project, *, offset: Count = 0) -> Page[roster.Lens]:
    """List the roster of lenses."""
    lenses = roster.lenses(project.workspace)
    return size_limits.page(lenses, offset, len(lenses))


@TOOLS.add(REPLACES)
def skills_install(
    project: Project,
    *,
    names: Annotated[tuple[str, ...], Meta(description="Built-in names or folders.")] = (),
    agents: Annotated[tuple[str, ...], Meta(description=", ".join(skills.AGENTS))] = (),
    user: bool = False,
) -> Installed:
    """Put skills, by default all of Piton's, where agents look. Local edits are kept."""
    folders = skills.skill_folders(project.workspace, agents, user=user)
    return Installed(skills.install_skills(folders, names))


@TOOLS.add(ADDS)
def skills_new(
    project: Project,
    *,
    name: str,
    shape: skills.Shape = "prose",
    description: str = "",
    folder: str = "skills",
) -> Created:
    """Start a skill: advice alone, one recorded result, or setup and then execution."""
    return Created(str(skills.new_skill(name, project.workspace / folder, shape, description)))


@TOOLS.add(READS)
def skills_check(project: Project, *, folder: str) -> Checked:
    """Check a skill against the Agent Skills format."""
    return Checked(skills.check_skill(project.workspace / folder))
