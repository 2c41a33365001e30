"""`piton resume`."""

from piton.control.store.handles import RunHandle
from piton.control.verbs import Moved, Outcome, Text, Verb
from piton.control.verbs.shared.recording import RunOptions, resume


class Resume(Verb, RunOptions, frozen=True):
    """Continue a paused or interrupted run, and submit each turn whose answer file exists."""

    moved: Moved = False
    reason: Text = ""

    def apply(self, run: RunHandle, will_drive: bool = False) -> Outcome:
        return resume(run, self, moved=self.moved, reason=self.reason, will_drive=will_drive)
