"""`piton retry`."""

from piton.control.verbs import Allow, Moved, Name, Outcome, Text, Verb
from piton.control.verbs.shared.recording import Terms, rework
from piton.control.views.run_reader import Views
from piton.kernel import commands as cmd


class Retry(Verb, frozen=True):
    """Run these nodes again, or all that failed or were cancelled, with what follows them."""

    unended = False

    nodes: tuple[Name, ...] = ()
    allow: Allow = ()
    moved: Moved = False
    dry_run: bool = False
    reason: Text = ""

    def apply(self, run: Views) -> Outcome:
        command, terms = cmd.Rerun(failed=not self.nodes, retry=self.nodes), Terms(self.allow)
        done = rework(run, command, self.reason, terms, moved=self.moved, dry_run=self.dry_run)
        return Outcome("Retrying", done.effect, has_work=done.has_work)
