"""The 17 rules of Graph Mode's validator. Every fault is reported."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from piton.compat import checks
from piton.compat.checks import Fields, Rule, check_fields, check_version, quote, subject_of
from piton.compat.edges import cycle
from piton.errors import did_you_mean
from piton.graph.validate.problems import Fault

VERSION = 1
TRANSITIONS = {
    "PENDING": ("READY", "SKIPPED", "BLOCKED", "NEEDS_APPROVAL"),
    "READY": ("RUNNING", "SKIPPED", "BLOCKED", "NEEDS_APPROVAL"),
    "RUNNING": ("PASSED", "FAILED", "BLOCKED", "NEEDS_APPROVAL"),
    "NEEDS_APPROVAL": ("READY", "BLOCKED", "SKIPPED"),
    "FAILED": ("READY",),
    "BLOCKED": ("READY",),
    "PASSED": (),
    "SKIPPED": (),
}
ACTIVE = ("READY", "RUNNING", "PASSED")
RESOLVED = ("PASSED", "SKIPPED")
STOPPED = ("BLOCKED", "NEEDS_APPROVAL", "FAILED")
NEEDS_GRANT = ("external-write", "destructive")
KINDS = (
    *("scope", "explore", "execute", "verify", "review"),
    *("synthesize", "approve", "monitor", "repair"),
)

_STATE = checks.one_of(*TRANSITIONS)
_RUN: Fields = {
    "schema_version": Rule(lambda value: value == VERSION and value is not True, str(VERSION)),
    "run_id": checks.TEXT,
    "task": checks.TEXT,
    "status": checks.one_of("PLANNING", "RUNNING", "COMPLETE", *STOPPED),
    "nodes": checks.list_of(checks.ANYTHING, "a list of one or more nodes", 1),
}
_NODE: Fields = {
    "id": checks.TEXT,
    "title": checks.TEXT,
    "kind": checks.one_of(*KINDS),
    "role": checks.one_of("main", "explorer", "worker", "reviewer", "tool", "human"),
    "access": checks.one_of("read-only", "workspace-write", *NEEDS_GRANT),
    "status": _STATE,
    "status_history": checks.list_of(
        _STATE, f"a list of one or more of {', '.join(TRANSITIONS)}", 1
    ),
    "depends_on": checks.list_of(checks.TEXT, "a list of node ids"),
    "expected_output": checks.TEXT,
    "evidence_required": checks.BOOLEAN,
    "evidence": checks.list_of(checks.TEXT, "a list of text, none of it blank"),
    "attempt": checks.integer(0),
    "max_attempts": checks.integer(1),
    "approval": checks.one_of("not-required", "required", "granted", "denied"),
}

# The fields of a node that are well typed. A rule is applied where the fields that it reads are.
ValidFields = dict[str, Any]
# The key at fault, and what to say after the node's name.
KeyFault = tuple[str, str]


def check_state(state: Any) -> Iterator[Fault]:
    subject = "this Graph Mode state has schema_version"
    if newer := check_version(state, "schema_version", VERSION, subject):
        yield newer
        return
    yield from check_fields(state, _RUN, "the state")
    if not isinstance(state, dict) or not _RUN["nodes"].accepts(state.get("nodes")):
        return
    nodes = [_valid_fields(record) for record in state["nodes"]]
    # For a repeated id, the rules about the graph use the first node.
    first = {node["id"]: node for node in reversed(nodes) if "id" in node}
    for index, (record, node) in enumerate(zip(state["nodes"], nodes, strict=True)):
        subject, where = subject_of(record, "node", index), ("nodes", index)
        yield from check_fields(record, _NODE, subject, where)
        faults = [*_check_history(node), *_check_attempts_and_evidence(node)]
        if first.get(node.get("id"), node) is node:
            faults += [*_check_dependencies(node, first), *_check_approval(node)]
        else:
            faults.append(("id", "is a duplicate. Rename or remove one."))
        yield from (Fault(f"{subject} {fault}", (*where, key)) for key, fault in faults)
    needs = {name: node.get("depends_on", ()) for name, node in reversed(first.items())}
    if path := cycle({name: [n for n in found if n != name] for name, found in needs.items()}):
        yield Fault(f"the dependencies form a cycle: {' -> '.join(path)}.", ("nodes",))
    for fault in _check_run_status(state.get("status"), first):
        yield Fault(f"the run is {state['status']}, but {fault}.", ("status",))


def _valid_fields(record: Any) -> ValidFields:
    fields = record.items() if isinstance(record, dict) else ()
    return {key: value for key, value in fields if key in _NODE and _NODE[key].accepts(value)}


def _check_history(node: ValidFields) -> Iterator[KeyFault]:
    key = "status_history"
    if not (history := node.get(key)):
        return
    if history[0] != "PENDING":
        yield key, f"has a {key} that starts with {history[0]}. It must start with PENDING."
    if history[-1] != node.get("status", history[-1]):
        yield key, f"is {node['status']}, but its {key} ends with {history[-1]}."
    for before, after in dict.fromkeys(pairwise(history)):
        if after not in TRANSITIONS[before]:
            legal = ", ".join(TRANSITIONS[before]) or "nothing"
            yield key, f"has the illegal transition {before} -> {after}. {before} leads to {legal}."
    runs = history.count("RUNNING")
    if node.get("attempt", runs) != runs:
        yield "attempt", f"has attempt {node['attempt']}, but {runs} RUNNING in its {key}."


def _check_attempts_and_evidence(node: ValidFields) -> Iterator[KeyFault]:
    if "max_attempts" in node and node.get("attempt", 0) > node["max_attempts"]:
        yield "attempt", f"has attempt {node['attempt']}, over max_attempts {node['max_attempts']}."
    if (
        node.get("status") == "PASSED"
        and node.get("evidence_required")
        and not node.get("evidence")
    ):
        yield "evidence", "is PASSED and requires evidence, but has none."


def _check_dependencies(node: ValidFields, first: dict[str, ValidFields]) -> Iterator[KeyFault]:
    key, seen = "depends_on", set()
    for name in node.get(key, ()):
        if name in seen:
            yield key, f"has a duplicate dependency on {quote(name)}."
        elif name == node.get("id"):
            yield key, "depends on itself."
        elif name not in first:
            yield key, f"depends on {quote(name)}, which does not exist.{did_you_mean(name, first)}"
        elif node.get("status") in ACTIVE and first[name].get("status", "PASSED") not in RESOLVED:
            theirs = first[name]["status"]
            yield key, f"is {node['status']}, but its dependency {quote(name)} is {theirs}."
        seen.add(name)


def _check_approval(node: ValidFields) -> Iterator[KeyFault]:
    if node.get("access") not in NEEDS_GRANT or not (status := node.get("status")):
        return
    if status in ACTIVE and node.get("approval") != "granted":
        yield "approval", f"is {status} with {node['access']} access, but approval is not granted."
    if node.get("approval") == "denied" and status not in ("SKIPPED", "BLOCKED"):
        yield "approval", f"was denied approval, so it must be SKIPPED or BLOCKED, not {status}."


def _check_run_status(status: Any, first: dict[str, ValidFields]) -> Iterator[str]:
    statuses = {name: node["status"] for name, node in reversed(first.items()) if "status" in node}
    if status in ("PLANNING", "COMPLETE"):
        allowed = RESOLVED if status == "COMPLETE" else ("PENDING",)
        for name, theirs in statuses.items():
            if theirs not in allowed:
                yield f"node {quote(name)} is {theirs}"
    if status in ("COMPLETE", *STOPPED):
        wanted = "PASSED" if status == "COMPLETE" else status
        if wanted not in statuses.values():
            yield f"no node is {wanted}"
