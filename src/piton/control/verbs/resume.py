"""`piton resume`."""

from piton.control.verbs import Allow, Jobs, Moved, Name, Outcome, Text, Until, Verb
from piton.control.verbs.shared.recording import Terms, resume
from piton.control.views.run_reader import Views


class Resume(Verb, frozen=True):
    """Go on with a paused or interrupted run, taking in each turn whose file has been written."""

    allow: Allow = ()
    jobs: Jobs | None = None
    until: Until | None = None
    fail_fast: bool = False
    queue: Name | None = None
    moved: Moved = False
    reason: Text = ""

    def apply(self, run: Views) -> Outcome:
        terms = Terms(self.allow, self.jobs, self.until, self.fail_fast, self.queue)
        return resume(run, terms, moved=self.moved, reason=self.reason)
