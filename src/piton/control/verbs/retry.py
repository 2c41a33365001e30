"""`piton retry`."""

from piton.control.store.handles import RunHandle
from piton.control.verbs import Allow, DryRun, Moved, Name, Outcome, Text, Verb
from piton.control.verbs.shared.recording import RunOptions, record_rerun
from piton.kernel import commands as cmd


class Retry(Verb, frozen=True):
    """Run these nodes again, or all that failed or were cancelled, with what follows them."""

    unended = False

    nodes: tuple[Name, ...] = ()
    allow: Allow = ()
    moved: Moved = False
    dry_run: DryRun = False
    reason: Text = ""

    def apply(self, run: RunHandle) -> Outcome:
        command = cmd.Rerun(failed=not self.nodes, retry=self.nodes)
        how = {"moved": self.moved, "dry_run": self.dry_run, "keep_pause": True}
        done = record_rerun(run, command, self.reason, RunOptions(self.allow), **how)
        return Outcome("Retrying", done.effect, has_work=done.has_work)
