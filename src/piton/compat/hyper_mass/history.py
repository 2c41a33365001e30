"""Reads a `run.jsonl`, so that Piton can continue the run. Nothing here writes."""

import hashlib
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import msgspec

from piton.compat.edges import adjacency, reach
from piton.compat.hyper_mass.definition import Definition, Task
from piton.compat.hyper_mass.nodes import APPROVAL, VERDICT, criteria_of
from piton.errors import GraphChanged, JournalDamaged
from piton.formats import History
from piton.formats.document import read_text
from piton.formats.tree import Unreadable
from piton.graph.expressions import as_text
from piton.graph.results import Evidence, Past, Result, failed


class _Line(msgspec.Struct):
    event: str
    run: str
    node: str = ""
    attempt: int = 0
    nodes: Any = None
    changed: list[str] = []
    status: str = ""
    error: Any = "failed"
    evidence: Any = ""
    model: str | None = msgspec.field(name="resolvedModel", default=None)


def read_history(definition: Definition, journal: Path, root: Path) -> History | None:
    """What the journal says became of each node; None if it is empty."""
    notes: list[str] = []
    found = list(_read(journal, notes))
    if not found:
        return None
    lines = [line for line in found if line.run == definition.key]
    if others := sorted({line.run for line in found} - {definition.key}):
        notes.append(f"{journal.name} has lines of other runs, left out: {', '.join(others)}.")
    _check_size(definition, lines, journal)
    by_node = _lines_by_node(definition, lines)
    results = {
        task.id: list(_results(definition, task, by_node[task.id], root))
        for task in definition.nodes
    }
    order = TopologicalSorter({t.id: t.depends_on for t in definition.nodes}).static_order()
    past = [Past(name, result, regardless=True) for name in order for result in results[name]]
    done = all(found and found[-1].outcome == "passed" for found in results.values())
    # The journal does not record an approval, so it is asked for again while work remains.
    if definition.needs_approval and done:
        past.insert(0, Past(APPROVAL, Result("passed"), journal.name))
    ending = _ending(lines)
    if done and ending == "completed":
        verdict = {"verdict": "accept", "reasons": [f"{journal.name} settled as completed"]}
        past.append(Past(VERDICT, Result("passed", output=verdict, verdict="accept")))
        checks = range(1, len(criteria_of(definition)) + 1)
        past += [Past(f"criteria[{number}]", Result("passed")) for number in checks]
    if unknown := sorted({line.node for line in lines} - {"", *by_node}):
        notes.append(f"{journal.name} names nodes that the graph lacks: {', '.join(unknown)}.")
    return History(tuple(past), str(journal), tuple(notes), ending == "cancelled")


def _read(journal: Path, notes: list[str]) -> Iterator[_Line]:
    try:
        texts = read_text(journal).split("\n")
    except Unreadable as error:
        raise JournalDamaged(f"{journal}: {error.message}") from None
    for number, text in enumerate(texts, 1):
        try:
            if text.strip():
                fields = msgspec.json.decode(text, type=dict[str, Any])
                stated = {key: value for key, value in fields.items() if value is not None}
                yield msgspec.convert(stated, _Line, strict=False)
        except msgspec.DecodeError as error:
            if number < len(texts) or isinstance(error, msgspec.ValidationError):
                raise JournalDamaged(
                    f"{journal}:{number}: this line is not an event ({error}). Nothing was run. "
                    "Mend the line, or give the graph a new key."
                ) from None
            notes.append(f"{journal.name} ends in half a line, which was left out.")


def _check_size(definition: Definition, lines: list[_Line], journal: Path) -> None:
    """The digest of a definition has no fixed recipe, so only its size can be compared."""
    sizes = [line.nodes for line in lines if line.event in ("run.created", "run.amended")]
    if sizes and type(sizes[-1]) is int and sizes[-1] != len(definition.nodes):
        raise GraphChanged(
            f"{journal} began with {sizes[-1]} nodes and records no amendment since, but the "
            f"graph has {len(definition.nodes)}. Restore the graph, or give it a new key."
        )


def _lines_by_node(definition: Definition, lines: list[_Line]) -> dict[str, list[_Line]]:
    """Each node's lines since the last amendment that touched it or an ancestor."""
    by_node: dict[str, list[_Line]] = {task.id: [] for task in definition.nodes}
    dependents = adjacency((need, task.id) for task in definition.nodes for need in task.depends_on)
    for line in lines:
        if line.event == "run.amended":
            by_node.update({name: [] for name in reach(line.changed, dependents) & by_node.keys()})
        elif line.node in by_node and line.event != "node.sent":
            by_node[line.node].append(line)
    return by_node


def _results(
    definition: Definition, task: Task, lines: list[_Line], root: Path
) -> Iterator[Result]:
    """A node's failed attempts, and then how it ended, if it did."""
    if not lines:
        return
    last, allowed = lines[-1], definition.caps.retries + 1
    errors = {line.attempt: line.error for line in lines if line.event == "node.failed"}
    attempt = max(1, len(errors), *(line.attempt for line in lines))
    # The last attempt is kept for the last line, even where the leader went past the cap.
    for number in range(1, min(attempt, allowed)):
        error = as_text(errors.get(number, "it failed"))
        # The same error twice ends a node. The number tells them apart where the leader went on.
        ends_it = last.event == "node.failed" and number == attempt - 1
        yield failed("agent", error if ends_it else f"attempt {number}: {error}")
    if last.event == "node.completed":
        yield _completed(task, last, root)
    elif last.event == "node.failed":
        yield failed("agent", as_text(last.error))


def _completed(task: Task, line: _Line, root: Path) -> Result:
    try:
        note = (root / task.handoff).read_bytes()
    except OSError:
        note = b""
    if not note.strip():
        return failed("evidence", f"the handoff {task.handoff} is missing or empty")
    digest = hashlib.sha256(note).hexdigest()
    evidence = Evidence("handoff", task.handoff, size=len(note), sha256=digest)
    return Result("passed", output=line.evidence, evidence=(evidence,), model=line.model)


def _ending(lines: list[_Line]) -> str:
    """The status with which the run ended; empty if it has not, or has been taken up since."""
    for line in reversed(lines):
        if line.event == "node.cancelled":
            return "cancelled"
        if line.event in ("run.settled", "run.amended", "node.started", "node.retried"):
            return line.status if line.event == "run.settled" else ""
    return ""
