"""`piton step`."""

from piton.control.store.handles import RunHandle
from piton.control.verbs import Moved, Outcome, Text, Verb
from piton.control.verbs.shared.recording import commit_here
from piton.kernel import commands as cmd


class Step(Verb, frozen=True):
    """Let one more node start, and stay paused."""

    moved: Moved = False
    reason: Text = ""

    def apply(self, run: RunHandle) -> Outcome:
        with run.journal() as journal:
            by = run.author(journal, self.reason)
            commit_here(run, journal, [cmd.Step(by=by)], self.moved, by)
        return Outcome("One more node may start")
