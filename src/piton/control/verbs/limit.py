"""`piton limit`."""

from piton.control.store.handles import RunHandle
from piton.control.verbs import Outcome, Text, Verb
from piton.control.verbs.shared.recording import record
from piton.kernel import commands as cmd


class Limit(Verb, frozen=True):
    """Set a run's limits: nodes, retries, amends, high_tier, cost_usd, tokens, time (seconds)."""

    person_only = True

    limits: dict[str, float]
    reason: Text = ""

    def apply(self, run: RunHandle) -> Outcome:
        record(run, cmd.Limit(self.limits), self.reason, grants=True)
        return Outcome("Set " + ", ".join(f"{k}={v:.12g}" for k, v in self.limits.items()))
