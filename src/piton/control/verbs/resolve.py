"""`piton resolve`."""

from piton.control.store.handles import RunHandle
from piton.control.verbs import Digest, Name, Outcome, Text, Verb
from piton.control.verbs.shared.recording import record
from piton.kernel import commands as cmd


class Resolve(Verb, frozen=True):
    """Say whether a `once` node had its effect, or a conflict is mended. If not, it reruns."""

    person_only = True

    node: Name
    done: bool
    digest: Digest | None = None
    reason: Text = ""

    def apply(self, run: RunHandle) -> Outcome:
        record(run, cmd.Resolve(self.node, self.done, digest=self.digest), self.reason, grants=True)
        return Outcome(f"Resolved {self.node}")
