"""`piton audit --salvage`."""

from piton.control.store.salvage import salvage
from piton.control.verbs import Outcome, Verb
from piton.control.views.run_reader import Views


class Salvage(Verb, frozen=True):
    """Make a new run from what is sound in a damaged journal. Nothing runs."""

    continues = False
    unended = False

    def apply(self, run: Views) -> Outcome:
        made = salvage(run._folder).run
        return Outcome(f"Salvaged into run {made}", created=made)
