"""What earlier runs decided, and how they failed, where that bears on a subject."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from piton.control.library.keywords import stems
from piton.control.store.run_list import Catalog
from piton.errors import PitonError
from piton.graph.expressions import as_text
from piton.journal.reader import Reader, reading
from piton.kernel import events as ev

# The bounds: runs that are opened, facts of one kind read from each, facts given, and their length.
RUNS, READ, GIVEN, CHARS = 200, 20, 8, 400
FROM_ONE_RUN = 3


class Memory(NamedTuple):
    run: str
    at: float
    about: str
    text: str

    def __str__(self) -> str:
        day = time.strftime("%Y-%m-%d", time.localtime(self.at))
        return f"- {day}, run {self.run} ({self.about}): {self.text}"


def related(subject: str, runs_root: Path, but: str = "") -> list[Memory]:
    """The facts that share the most words with the subject, newest first among equals."""
    wanted, catalog = stems(subject), Catalog(runs_root)
    # One word in common is chance, unless there are hardly more to share.
    enough = 1 if len(wanted) <= 3 else 2

    def shared(memory: Memory) -> int:
        return len(wanted & stems(f"{memory.about} {memory.text}"))

    found: list[Memory] = []
    for entry in catalog.entries()[:RUNS]:
        if entry.run != but and catalog.holds(entry.run):
            # A damaged run is for `audit` to report, and no reason to hold up a panel.
            with suppress(PitonError), reading(catalog.folder(entry.run)) as reader:
                facts = list(dict.fromkeys(map(_shortened, _facts(reader))))
                about = _about(reader) if facts else ""
                memories = [Memory(entry.run, entry.at, about, fact) for fact in facts]
                found += sorted(memories, key=shared, reverse=True)[:FROM_ONE_RUN]
    return sorted((one for one in found if shared(one) >= enough), key=shared, reverse=True)[:GIVEN]


def _about(reader: Reader) -> str:
    created = reader.created()
    asked = created.inputs.get("subject") or created.inputs.get("task") or created.graph.goal
    return _shortened(f"{created.graph.name}: {as_text(asked)}".removesuffix(": "), CHARS // 2)


def _facts(reader: Reader) -> Iterator[str]:
    outputs = reader.summary().outputs or {}
    for name in ("final", "decision"):
        if outputs.get(name):
            yield f"{name}: {as_text(outputs[name])}"
    for node in reader.nodes(("failed",), READ):
        if node.failure and node.failure.kind != "denied":
            yield f'"{node.id}" failed: {node.failure.message} {node.failure.tail[-CHARS // 2 :]}'
    for entry in reader.entries(limit=READ, kind=ev.Answered):
        if isinstance(answer := entry.event, ev.Answered):
            said = "approved" if answer.approved else "denied"
            yield f'"{answer.node}" was {said}. {answer.by.reason}'
    for entry in reader.entries(limit=READ, kind=ev.Retired):
        if isinstance(redone := entry.event, ev.Retired) and (redone.feedback or redone.by.reason):
            yield redone.feedback or f"{redone.why}: {redone.by.reason}"


def _shortened(text: str, limit: int = CHARS) -> str:
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"
