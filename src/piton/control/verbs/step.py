"""`piton step`."""

from piton.control.verbs import Moved, Outcome, Text, Verb
from piton.control.verbs.shared.recording import commit_here
from piton.control.views.run_reader import Views
from piton.kernel import commands as cmd


class Step(Verb, frozen=True):
    """Let one more node start, and stay paused."""

    moved: Moved = False
    reason: Text = ""

    def apply(self, run: Views) -> Outcome:
        with run._session() as journal:
            by = run._author(journal, self.reason)
            commit_here(run, journal, [cmd.Step(by=by)], self.moved, by)
        return Outcome("One more node may start")
