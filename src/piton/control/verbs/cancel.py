"""`piton cancel`."""

from piton.control.store.handles import RunHandle
from piton.control.verbs import Outcome, Text, Verb
from piton.control.verbs.shared.recording import record
from piton.kernel import commands as cmd


class Cancel(Verb, frozen=True):
    """Stop a run's nodes, run its clean-up, and end it. Do not cancel just because it is slow."""

    reason: Text = ""

    def apply(self, run: RunHandle) -> Outcome:
        record(run, cmd.Cancel(), self.reason)
        return Outcome("Cancelled")
