"""`piton pause`."""

from piton.control.store.handles import RunHandle
from piton.control.verbs import Outcome, Text, Verb
from piton.control.verbs.shared.recording import record
from piton.kernel import commands as cmd


class Pause(Verb, frozen=True):
    """Start no more nodes. Those that are running are left to finish."""

    continues = False

    reason: Text = ""

    def apply(self, run: RunHandle) -> Outcome:
        record(run, cmd.Pause(), self.reason)
        return Outcome("Paused")
