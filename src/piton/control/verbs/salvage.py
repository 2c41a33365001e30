"""`piton audit --salvage`."""

from piton.control.store.handles import RunHandle
from piton.control.store.salvage import salvage
from piton.control.verbs import Outcome, Verb


class Salvage(Verb, frozen=True):
    """Make a new run from the undamaged part of a journal. Nothing runs."""

    continues = False
    unended = False

    def apply(self, run: RunHandle) -> Outcome:
        made = salvage(run.folder).run
        return Outcome(f"Salvaged into run {made}", created=made)
