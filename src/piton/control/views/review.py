"""For a reviewer: finished work that can be sent back, and what is new since the last review."""

from piton.control.store.file_changes import diff_between
from piton.control.views.pending import diff_so_far, shown_diff
from piton.control.views.refusals import Refusal, refusals, revise_to
from piton.control.views.run_reader import RunReader, handle_of
from piton.graph.model import Frozen
from piton.kernel import events as ev
from piton.kernel.state import State


class Revisable(Refusal, frozen=True, omit_defaults=False):
    """A gate that refused the work, a spent loop, or a complete run, whose `node` is empty."""

    # Give this as the answer's digest, and the answer is refused if the node has run again.
    failure_digest: str | None
    # Why it failed, and the gate's reasons or the end of the command's output.
    text: str
    details: str
    # What people have told those agents so far, and the run's net diff.
    comments: tuple[str, ...]
    diff: str


class SinceReview(Frozen, frozen=True, omit_defaults=False):
    """The last review of a run, and the diff from the files of that request to the present ones."""

    by: str
    at: float
    diff: str


def revisable(run: RunReader, limit: int | None = None) -> list[Revisable]:
    """What a person can send back or overrule, although no request is open for it."""
    handle = handle_of(run)
    with handle.journal() as journal:
        state = journal.state
        is_complete = state.settled and state.settled.state == "COMPLETE"
        found = [Refusal("", revise_to(state, None), False)] if is_complete else refusals(state)
        found = [one for one in found if one.revise_to or one.may_overrule][:limit]
        diff = diff_so_far(handle.folder, state) if found else ""
        return [_describe(state, one, diff) for one in found]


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


def _describe(state: State, refusal: Refusal, diff: str) -> Revisable:
    failed = state.nodes.get(refusal.node)
    failure = failed.failure if failed else None
    text, _, reasons = failure.message.partition("\n") if failure else ("", "", "")
    said = (one for maker in refusal.revise_to for one in state.comments_on(state.nodes[maker]))
    return Revisable(
        refusal.node,
        refusal.revise_to,
        refusal.may_overrule,
        failed.failure_digest if failed else None,
        text,
        reasons or (failure.tail if failure else ""),
        tuple(dict.fromkeys(said)),
        diff,
    )


def _is_a_persons(by: ev.Author) -> bool:
    return by.person and by.channel not in ("", "kernel", "timeout")
