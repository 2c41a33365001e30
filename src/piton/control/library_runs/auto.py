"""`piton auto`: an agent chooses a library graph for a task and fits it. Nothing here runs it."""

from typing import Any

import msgspec

from piton.control.library.catalog import list_graphs
from piton.control.library_runs.helper_runs import drive_for_task
from piton.control.project import Project
from piton.control.store.run_list import ignore_in_git
from piton.control.views.pending import Pending
from piton.errors import RunFailed, Unavailable

DRAFTS = ".piton/auto"


class Draft(msgspec.Struct, frozen=True):
    # The run that drafts it, and what that waits for while there is no `file` yet.
    run: str
    pending: tuple[Pending, ...] = ()
    # From the workspace.
    file: str | None = None
    graph: str = ""
    why: str = ""
    # What the agent changed besides the goal and the inputs, as a JSON merge patch.
    patch: dict[str, Any] = {}


def draft_graph(
    project: Project, task: str, *, agent: str | None = None, fresh: bool = False
) -> Draft:
    """Asking again for the same task gives the same file, with any edit that it has had since."""
    catalog = {
        entry.name: f"{entry.goal}. {entry.when}".strip(". ")
        for entry in list_graphs(project.workspace)
        if entry.group != "panels" and not entry.problem
    }
    run = drive_for_task(project, "part-auto", {"task": task, "catalog": catalog}, agent, fresh)
    status = run.summary()
    if status.state in ("FAILED", "INTERRUPTED"):
        problems = (run.output("validate") or {}).get("problems")
        why = "\n".join(problems) if problems else status.detail or "it was interrupted"
        raise RunFailed(
            f"no valid graph was drafted: {why}\nThe same command tries again, and "
            "`piton library list` shows the graphs that you can run yourself."
        )
    if status.state != "COMPLETE":
        return Draft(run.id, tuple(run.pending()))
    pick = run.output("pick")
    file = f"{DRAFTS}/{pick['graph']}-{run.id.rpartition('-')[2]}.yaml"
    path = project.workspace / file
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            ignore_in_git(path.parent)
            path.write_text(run.output("validate")["graph"], "utf-8")
    except OSError as error:
        raise Unavailable(f"{path} cannot be written: {error.strerror}.") from None
    return Draft(
        run.id, (), file, pick["graph"], pick["why"], run.output("retarget").get("patch", {})
    )
