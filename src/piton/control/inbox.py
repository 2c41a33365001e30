"""The open approvals, turns and questions of all of a project's runs."""

from piton.control.project import Project
from piton.control.views.display import is_open
from piton.graph.model import Frozen
from piton.kernel.events import WaitReason
from piton.kernel.views import RunView


class Open(Frozen, frozen=True):
    """`Run.pending` has all that an answer needs."""

    run: str
    node: str
    reason: WaitReason
    digest: str


def inbox(project: Project) -> list[Open]:
    """The newest run first. No journal is replayed."""
    return [
        Open(summary.run, view.id, view.request.reason, view.request.digest)
        for summary in project.runs(limit=None)
        if isinstance(summary, RunView) and summary.counts.get("waiting")
        for view in project.find(summary.run).nodes("waiting")
        if view.request and is_open(view.request)
    ]
