"""`piton approve`."""

from piton.control.store.handles import RunHandle
from piton.control.verbs import Digest, Name, Outcome, Text, Verb
from piton.control.verbs.shared.recording import record
from piton.kernel import commands as cmd


class Approve(Verb, frozen=True):
    """Say yes to an open approval, or overrule a gate with a reason.

    Only a person may approve. An agent must show the request to the user and pass on their answer.
    """

    person_only = True

    node: Name
    digest: Digest | None = None
    reason: Text = ""

    def apply(self, run: RunHandle) -> Outcome:
        record(run, cmd.Answer(self.node, True, self.digest), self.reason, grants=True)
        return Outcome(f"Approved {self.node}")
