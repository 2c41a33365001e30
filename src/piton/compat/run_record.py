"""A run in plain terms, for the formats that write one out."""

from typing import Literal, NamedTuple

from piton.graph.model import Graph, Node
from piton.graph.results import Result


class Take(NamedTuple):
    """One instance of a node. A loop, a repair or a retry makes the next take of its address."""

    address: str
    number: int
    node: Node
    role: Literal["node", "item", "repair", "container", "proof"]
    status: str
    # Whether a later take, or an amendment, has replaced it.
    retired: bool
    # The address and number of each take that it follows.
    after: tuple[tuple[str, int], ...]
    # How many attempts have started.
    attempts: int
    result: Result | None = None
    # Why it waits, or the class of its failure.
    reason: str = ""
    # Whether a failure counts against the run, or is the cause of a skip.
    failing: bool = False


class Moment(NamedTuple):
    """Something that happened. `at` is in seconds since the epoch."""

    at: float
    what: Literal[
        "resumed", "started", "passed", "failed", "sent", "cancelled", "amended", "settled"
    ]
    # The node that it happened to; or those that an amendment changed or a resume kept.
    nodes: tuple[str, ...] = ()
    # A failure, a message or a reason.
    text: str = ""
    result: Result | None = None
    state: str = ""


class Story(NamedTuple):
    run: str
    # The format that the run's graph was written in.
    format: str
    graph: Graph
    created_at: float
    state: str
    reason: str | None
    takes: tuple[Take, ...]
    moments: tuple[Moment, ...]


def evidence_of(result: Result | None) -> list[str]:
    """Short pointers to what Piton observed, with the bulk left in the run's folder."""
    if result is None:
        return []
    found = [
        f"{item.name}: exit {item.exit_code}"
        if item.kind == "check"
        else f"{item.name}: {item.size} bytes, sha256 {item.sha256}"
        for item in result.evidence
    ]
    if result.exit_code is not None:
        found.append(f"exit {result.exit_code}")
    if result.verdict:
        found.append(f"verdict: {result.verdict}")
    if result.changes and result.changes.files:
        found.append(f"changed {len(result.changes.files)} file(s)")
    return found
