"""What the runs of a project need a person for, and what became of a request that has closed."""

from collections.abc import Iterator
from typing import Literal

from piton.control.project import Project
from piton.control.report.history import decisions_in
from piton.control.report.model import Decision
from piton.control.views.display import is_open
from piton.control.views.run_reader import RunReader
from piton.graph.model import Frozen
from piton.kernel import events as ev
from piton.kernel.views import RunView


class Open(Frozen, frozen=True):
    """An open request, whose text is in `Run.pending`, or a run that only a person can move on.

    Such a run has spent a budget, or `node` may have had its effect. It has no `digest`.
    """

    run: str
    node: str
    reason: ev.WaitReason | Literal["budget", "in_doubt"]
    digest: str


class RequestOutcome(Frozen, frozen=True, omit_defaults=False):
    """A request that is not open and has no `answer` was withdrawn, as by a cancel or a rewind."""

    open: bool
    answer: Decision | None = None


def inbox(project: Project) -> list[Open]:
    """The newest run first. No journal is replayed."""
    readable = (one for one in project.runs(limit=None) if isinstance(one, RunView))
    return [one for summary in readable for one in _open_in(project, summary)]


def _open_in(project: Project, summary: RunView) -> Iterator[Open]:
    if summary.in_doubt:
        yield Open(summary.run, summary.in_doubt, "in_doubt", "")
    if summary.parked and summary.reason == "budget":
        yield Open(summary.run, "", "budget", "")
    for view in project.find(summary.run).nodes("waiting") if "waiting" in summary.counts else ():
        if view.request and is_open(view.request):
            yield Open(summary.run, view.id, view.request.reason, view.request.digest)


def request_outcome(run: RunReader, node: str, digest: str) -> RequestOutcome:
    # Read first, so that an answer which comes between the two reads is found below.
    if any(one.request and one.request.digest == digest for one in run.nodes("waiting")):
        return RequestOutcome(open=True)
    for entry in run.events(node=node):
        if isinstance(entry.event, ev.Waiting) and entry.event.request.digest == digest:
            later = (one.event for one in run.events(entry.seq))
            return RequestOutcome(open=False, answer=_answer(node, later))
    return RequestOutcome(open=False)


def _answer(node: str, later: Iterator[ev.Event]) -> Decision | None:
    """An answer is the very next event that concerns the node."""
    for event in later:
        # An overruled gate is first replaced, and the decision is recorded on the new instance.
        if isinstance(event, ev.Retired) and node in event.nodes and event.why != "overrule":
            return next(decisions_in(event), None) if event.why == "revise" else None
        if isinstance(event, ev.NodeEvent | ev.Signalled) and event.node == node:
            return next(decisions_in(event), None)
    return None
