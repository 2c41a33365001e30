"""`piton brief`."""

from typing import Annotated, Any

from msgspec import Meta

from piton.control.library_runs import briefs
from piton.control.verbs import Outcome, Verb
from piton.control.views.run_reader import Views
from piton.formats.brief import Terms


class Brief(Verb, frozen=True):
    """Give a run the brief that it waits for: a drafted one, or one in the form of a brief file."""

    brief: Annotated[dict[str, Any], Meta(description=", ".join(Terms.__struct_fields__))]

    def apply(self, run: Views) -> Outcome:
        briefs.agree(run, briefs.agreement_from(dict(self.brief), "brief"))
        return Outcome("Gave the brief")
