"""An agreed brief: reading it, saving it, waiving its questions, and giving it to a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from piton.control.graph_source import read_mapping
from piton.control.store.handles import RunHandle
from piton.control.verbs.shared.recording import record
from piton.errors import PitonError, Refused
from piton.formats import brief
from piton.formats.brief import Terms
from piton.graph.model import Brief
from piton.kernel.commands import Agree


class Waiver(msgspec.Struct, frozen=True):
    reason: str
    risks: tuple[str, ...]


class Agreement(msgspec.Struct, frozen=True):
    terms: Terms
    waiver: Waiver | None = None

    @property
    def verdict(self) -> Literal["ready", "not_ready", "waived"]:
        return (
            "waived" if self.waiver else "not_ready" if self.terms.blocking_questions else "ready"
        )

    @property
    def fingerprint(self) -> str:
        return brief.fingerprint(self.terms)

    def as_data(self) -> dict[str, Any]:
        """What its file holds. A graph takes the same under `brief:`."""
        head = {"verdict": self.verdict, "fingerprint": self.fingerprint}
        waiver = {"waiver": self.waiver} if self.waiver else {}
        data: dict[str, Any] = msgspec.to_builtins(head | waiver)
        return data | dict(msgspec.to_builtins(self.terms))


def read_brief(path: Path) -> Agreement:
    """The verdict and the fingerprint are worked out anew. An edit ends a waiver."""
    return agreement_from(read_mapping(path, "the terms of a brief"), str(path))


def agreement_from(data: dict[str, Any], place: str) -> Agreement:
    """From what a brief's file holds. `place` names it in a message."""
    sealed, waiver = data.pop("fingerprint", None), data.pop("waiver", None)
    data.pop("verdict", None)
    try:
        found = Agreement(checked_terms(data))
        if waiver and sealed == found.fingerprint:
            given = msgspec.convert(waiver, Waiver)
            return waive(found, given.reason, given.risks)
    except (msgspec.ValidationError, PitonError) as error:
        fields = ", ".join(Terms.__struct_fields__)
        raise PitonError(f"{place}: {error} (A brief holds {fields}.)") from None
    return found


def write_brief(agreement: Agreement, path: Path) -> None:
    """Replaces an earlier brief, and no other file."""
    try:
        if path.is_file() and "acceptance_criteria" not in read_mapping(path, "a brief's terms"):
            raise Refused(f"{path} exists and holds no brief. Choose another file.")
        path.write_bytes(msgspec.json.format(msgspec.json.encode(agreement.as_data())) + b"\n")
    except OSError as error:
        raise PitonError(f"{path} cannot be written: {error.strerror}.") from None


def waive(agreement: Agreement, reason: str, risks: Sequence[str]) -> Agreement:
    """Go ahead with questions unanswered."""
    named = tuple(risk.strip() for risk in risks if risk.strip())
    if not (reason.strip() and named):
        raise PitonError("a waiver needs a reason, and at least one --risk that you accept.")
    return Agreement(agreement.terms, Waiver(reason.strip(), named))


def agree(run: RunHandle, agreement: Agreement) -> None:
    """Give a run its brief. Its nodes start only if that is ready or waived."""
    content, waiver = brief.for_nodes(agreement.terms), agreement.waiver
    if waiver:
        if not run.identity.author().person:
            raise Refused("only a person may waive a brief. Ask the user to do it from a terminal.")
        content["accepted_risks"] = list(waiver.risks)
    agreed = Brief(agreement.verdict, content, agreement.fingerprint)
    record(run, Agree(agreed), waiver.reason if waiver else "")


def checked_terms(data: Any) -> Terms:
    terms = brief.tidied(data)
    if blank := brief.blanks(terms):
        raise PitonError(f"the brief leaves {', '.join(blank)} blank. Fill that in.")
    return terms
