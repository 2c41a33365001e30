"""The tools that set a project up and keep it tidy."""

from typing import Annotated

import msgspec
from msgspec import Meta

from piton.control import graph_source, remove_runs
from piton.control.library import trust as trusting
from piton.control.project import Project
from piton.control.setup import config as configs
from piton.control.setup import doctor as checks
from piton.control.setup import init as first
from piton.mcp.tools import ADDS, READS, REPLACES, Tools

TOOLS = Tools()


class Findings(msgspec.Struct):
    findings: list[checks.Finding]


class Changed(msgspec.Struct):
    path: str
    diff: str
    written: bool


@TOOLS.add(ADDS)
def init(project: Project) -> first.Initialised:
    """Write a config and first graphs from what is found in the project. No file is replaced."""
    return first.init(project.workspace)


@TOOLS.add(READS)
def doctor(project: Project) -> Findings:
    """Say what works here, and how to mend what does not."""
    return Findings(checks.doctor(project))


@TOOLS.add(READS)
def config(project: Project) -> configs.ConfigView:
    """The config's layers, and which agent and model serve each tier."""
    return configs.show_config(project.workspace)


@TOOLS.add(REPLACES, grants=True)
def config_set(
    project: Project,
    *,
    values: Annotated[dict[str, str], Meta(description="Dotted key -> value.")] | None = None,
    unset: tuple[str, ...] = (),
    user: bool = False,
    dry_run: bool = False,
) -> Changed:
    """Change the project's config, or with `user` the user's."""
    workspace = project.workspace
    edit = configs.edit_config(workspace, "user" if user else "project", values or {}, unset)
    edit = edit if dry_run else configs.write_config(workspace, edit)
    return Changed(edit.path, edit.diff, edit.written)


@TOOLS.add(REPLACES, grants=True)
def trust(project: Project, *, revoke: bool = False) -> trusting.Trust:
    """If the user agrees, allow this project's config and library graphs to be used."""
    return (trusting.distrust if revoke else trusting.trust)(project.workspace)


@TOOLS.add(REPLACES)
def gc(
    project: Project, *, runs: tuple[str, ...] = (), older_than: str = "14d", dry_run: bool = False
) -> remove_runs.Cleaning:
    """Remove these ended runs, or all that are that old. Runs with unmerged work are kept."""
    age = graph_source.amount("time", older_than)
    return remove_runs.gc(project, runs, older_than=age, dry_run=dry_run)
