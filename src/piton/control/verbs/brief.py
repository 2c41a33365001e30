"""`piton brief`."""

from typing import Annotated, Any

from msgspec import Meta

from piton.control.store.handles import RunHandle
from piton.control.verbs import Outcome, Verb
from piton.control.verbs.shared import agreements
from piton.formats.brief import Terms


class Brief(Verb, frozen=True):
    """Give a run the brief that it waits for: a drafted one, or one in the form of a brief file."""

    brief: Annotated[dict[str, Any], Meta(description=", ".join(Terms.__struct_fields__))]

    def apply(self, run: RunHandle) -> Outcome:
        agreements.agree(run, agreements.agreement_from(dict(self.brief), "brief"))
        return Outcome("Gave the brief")
