"""`piton resume`."""

from piton.control.store.handles import RunHandle
from piton.control.verbs import Moved, Outcome, Text, Verb
from piton.control.verbs.shared.recording import RunOptions, resume


class Resume(Verb, RunOptions, frozen=True):
    """Go on with a paused or interrupted run, taking in each turn whose file has been written."""

    moved: Moved = False
    reason: Text = ""

    def apply(self, run: RunHandle) -> Outcome:
        return resume(run, self, moved=self.moved, reason=self.reason)
