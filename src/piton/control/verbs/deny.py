"""`piton deny`."""

from piton.control.store.handles import RunHandle
from piton.control.verbs import Digest, Name, Outcome, Text, Verb
from piton.control.verbs.shared.recording import record
from piton.kernel import commands as cmd


class Deny(Verb, frozen=True):
    """Say no to an open approval, which fails its node."""

    node: Name
    digest: Digest | None = None
    reason: Text = ""

    def apply(self, run: RunHandle) -> Outcome:
        record(run, cmd.Answer(self.node, False, self.digest), self.reason)
        return Outcome(f"Denied {self.node}")
