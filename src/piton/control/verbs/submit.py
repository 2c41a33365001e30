"""`piton submit`."""

from piton.control.store.handles import RunHandle
from piton.control.verbs import Digest, Name, Outcome, Text, Verb
from piton.control.verbs.shared import submissions
from piton.kernel.verbs import waiting_for


class Submit(Verb, frozen=True):
    """Hand in a turn: this text, or this file, or else the file that its work order names."""

    node: Name
    text: Text | None = None
    file: Name | None = None
    digest: Digest | None = None
    reason: Text = ""

    def apply(self, run: RunHandle) -> Outcome:
        folder, path = run.folder, None if self.file is None else run.here / self.file
        with run.journal() as journal:
            state, by = journal.state, run.author(journal, self.reason)
            turn = waiting_for(state, self.node, "turn")
            submissions.require_unedited(folder, state)
            answer = submissions.submission(folder, state, turn, self.text, path, by, self.digest)
            run.commit(journal, [answer])
        return Outcome(f"Submitted {self.node}")
