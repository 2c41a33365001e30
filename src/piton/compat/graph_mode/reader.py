"""Reads a checkpoint as a Piton graph and the results so far.

A checkpoint holds no prompts or commands, so each node is a turn, described by its title and its
expected output.
"""

import re
from collections.abc import Iterator
from graphlib import TopologicalSorter
from itertools import count, pairwise
from pathlib import Path
from typing import Any

from piton.compat.checks import raise_faults
from piton.compat.graph_mode import FORMAT
from piton.compat.graph_mode.rules import NEEDS_GRANT, check_state
from piton.formats import History, Loaded
from piton.formats.document import Document
from piton.graph.expressions import literal
from piton.graph.model import EVERYWHERE, Access, Graph, Node
from piton.graph.results import Past, Result, failed

ACCESS: dict[str, Access] = {
    "read-only": "read",
    "workspace-write": "write",
    "external-write": "external",
    "destructive": "destructive",
}
WORKERS = 3
MOST_ATTEMPTS = 2**31 - 1

Entry = dict[str, Any]


def read(document: Document) -> Loaded:
    raise_faults(document, check_state(document.data), exit_code=1)
    state = Checkpoint(document.data)
    return Loaded(state.graph(), FORMAT, (), state.run_id, lambda _: state.history(document.path))


class Checkpoint:
    def __init__(self, state: dict[str, Any]) -> None:
        self.task: str = state["task"]
        run_id = _valid_id(state["run_id"]).replace(":", "-").lstrip("_-.") or "unnamed"
        reserved = run_id == "last" or run_id.endswith(".piton")
        self.run_id = f"{run_id}-run" if reserved else run_id
        self.entries: dict[str, Entry] = {entry["id"]: entry for entry in state["nodes"]}
        # A checkpoint's ids are any text. Those that Piton can take keep their spelling.
        self._taken = {name for name in self.entries if name == _valid_id(name)}
        self.ids = {
            n: n if n == _valid_id(n) else self._unused_id(_valid_id(n)) for n in self.entries
        }
        # Piton asks before a risky node by itself. Any other that waits for approval gets a node.
        self.approvals = {
            name: self._unused_id(f"{self.ids[name]}-approval")
            for name, entry in self.entries.items()
            if entry["status"] == "NEEDS_APPROVAL"
            and entry["access"] not in NEEDS_GRANT
            and entry["kind"] != "approve"
        }

    def graph(self) -> Graph:
        nodes = (node for entry in self.entries.values() for node in self._nodes(entry))
        return Graph(tuple(nodes), name=self.run_id, goal=self.task, jobs=WORKERS)

    def history(self, source: Path) -> History:
        order = TopologicalSorter({name: e["depends_on"] for name, e in self.entries.items()})
        past = tuple(
            Past(self.ids[name], result, source.name)
            for name in order.static_order()
            for result in _results(self.entries[name])
        )
        return History(past, str(source))

    def _nodes(self, entry: Entry) -> Iterator[Node]:
        name, title = self.ids[entry["id"]], entry["title"]
        # There a skipped dependency counts as resolved. Here it would skip its dependents.
        needs = tuple(
            self.ids[need]
            for need in entry["depends_on"]
            if self.entries[need]["status"] != "SKIPPED"
        )
        if entry["status"] == "SKIPPED":
            yield Node(name, title=title, condition="false")
            return
        if entry["kind"] == "approve":
            question = literal(f"{title}\n{entry['expected_output']}")
            yield Node(name, "approve", question, title=title, needs=needs)
            return
        if approval := self.approvals.get(entry["id"]):
            yield Node(approval, "approve", literal(f"Go ahead with this? {title}"), needs=needs)
            needs += (approval,)
        access = ACCESS[entry["access"]]
        yield Node(
            name,
            "turn",
            literal(_work_order(entry)),
            title=title,
            needs=needs,
            attempts=min(entry["max_attempts"], MOST_ATTEMPTS),
            access=access,
            # A checkpoint names no targets but in prose, and never proves two writers disjoint.
            targets=(literal(title.replace("\0", " ")),) if access == "destructive" else (),
            writes=EVERYWHERE if access == "write" else (),
        )

    def _unused_id(self, wanted: str) -> str:
        names = (f"{wanted}-{number}" if number > 1 else wanted for number in count(1))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name


def _valid_id(name: str) -> str:
    return re.sub(r"[^\w.:-]+", "-", name).strip(".:-")[:100] or "unnamed"


def _work_order(entry: Entry) -> str:
    lines = [
        entry["title"],
        "",
        f"Kind of step: {entry['kind']}. Role: {entry['role']}. Access: {entry['access']}.",
        f"Expected output: {entry['expected_output']}",
    ]
    if entry["access"] in NEEDS_GRANT and entry["attempt"] and entry["status"] != "PASSED":
        lines.append("It has been started before and may have had its effect. Check that first.")
    if entry["evidence_required"]:
        lines.append("Hand in evidence with it: what you ran or inspected, and what that showed.")
    if entry["evidence"] and entry["status"] != "PASSED":
        lines += ["Evidence so far:", *(f"- {item}" for item in entry["evidence"])]
    return "\n".join(lines)


def fields_from_work_order(node: Node) -> dict[str, str]:
    """The fields of a checkpoint's entry that its turn's work order holds."""
    order = r"^Kind of step: (?P<kind>\w+)\. Role: (?P<role>\w+)\..*\nExpected output: "
    found = re.search(order + r"(?P<expected_output>.*\S)", str(node.body), re.MULTILINE)
    return found.groupdict() if found else {}


def _results(entry: Entry) -> Iterator[Result]:
    status, history = entry["status"], entry["status_history"]
    if status == "SKIPPED":
        return
    gated = entry["access"] in NEEDS_GRANT
    if status == "PASSED":
        yield Result("passed", output="\n".join(entry["evidence"]))
    elif entry["approval"] == "denied" and (gated or entry["kind"] == "approve"):
        yield failed("denied", "the checkpoint records a denial")
    elif entry["kind"] != "approve":
        failures = list(pairwise(history)).count(("RUNNING", "FAILED"))
        if status == "FAILED" and entry["attempt"] == entry["max_attempts"]:
            failures = entry["attempt"]
        elif gated:
            # Replaying an attempt would approve the next, and a checkpoint grants no authority.
            return
        for number in range(1, failures + 1):
            yield failed("exit", f"attempt {number} failed, as the checkpoint records")
