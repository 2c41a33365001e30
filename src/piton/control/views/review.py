"""What has changed in a run's files since a person last reviewed them."""

from piton.control.store.file_changes import diff_between
from piton.control.views.pending import shown_diff
from piton.control.views.run_reader import RunReader, handle_of
from piton.graph.model import Frozen
from piton.kernel import events as ev


class SinceReview(Frozen, frozen=True, omit_defaults=False):
    """The last review of a run, and the diff from the files of that request to the present ones."""

    by: str
    at: float
    diff: str


def since_review(run: RunReader) -> SinceReview | None:
    """None before the first review, and if git no longer has the files of the last one.

    A review is a person's answer to an approval, or their sending its work back. A request that
    was only replaced does not count, since nobody may have read it.
    """
    tree, asked = "", dict[str, str]()
    last: tuple[str, ev.Author, float] | None = None
    handle = handle_of(run)
    with handle.journal() as journal:
        for entry in run.events(limit=journal.seq):
            match event := entry.event:
                case ev.Compared():
                    tree = event.tree
                case ev.Waiting() if event.request.reason == "approval" and tree:
                    # Work that is held back for its edits to the tests may not be in that tree.
                    asked |= {} if event.request.about_tests else {event.node: tree}
                case ev.Answered() | ev.Retired():
                    closed = event.nodes if isinstance(event, ev.Retired) else (event.node,)
                    read = [asked.pop(node) for node in closed if node in asked]
                    if read and _is_a_persons(event.by):
                        last = read[0], event.by, event.at
        diff = diff_between(handle.folder, journal.state, last[0], tree) if last else None
    return (
        SinceReview(last[1].name, last[2], shown_diff(diff)) if last and diff is not None else None
    )


def _is_a_persons(by: ev.Author) -> bool:
    return by.person and by.channel not in ("", "kernel", "timeout")
