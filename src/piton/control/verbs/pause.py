"""`piton pause`."""

from piton.control.store.handles import RunHandle
from piton.control.verbs import Outcome, Text, Verb
from piton.control.verbs.shared.recording import record
from piton.kernel import commands as cmd


class Pause(Verb, frozen=True):
    """Start nothing new. Nodes that are running go on to their end."""

    continues = False

    reason: Text = ""

    def apply(self, run: RunHandle) -> Outcome:
        record(run, cmd.Pause(), self.reason)
        return Outcome("Paused")
