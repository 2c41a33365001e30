"""Any run as a checkpoint that passes Graph Mode's rules.

A checkpoint has no loops, no cancelled state and no tolerated failure. So each take of a node is
an entry of its own, and a failure that no longer matters is written as FAILED, READY, SKIPPED.
"""

import json
from typing import Any

from piton.compat.graph_mode import FILE_NAME, FORMAT
from piton.compat.graph_mode.reader import ACCESS, fields_from_work_order
from piton.compat.graph_mode.rules import ACTIVE, RESOLVED, STOPPED, VERSION
from piton.compat.run_record import RunRecord, Take, evidence_of, record_of
from piton.control.run import Run
from piton.graph.expressions import as_text
from piton.graph.model import Node

# Graph Mode keeps a checkpoint in a repository only where git ignores it.
MUST_BE_IGNORED = True
APPEND_ONLY = False
SUMMARY_CHARS = 200

_ACCESS = {ours: theirs for theirs, ours in ACCESS.items()}
_ROLES = {"agent": "worker", "gate": "reviewer", "approve": "human", "turn": "main"}
_KINDS = {"gate": "review", "approve": "approve", "join": "synthesize"}
_RAN = ["READY", "RUNNING"]


def render(run: Run) -> tuple[str, str]:
    record = record_of(run)
    return write(record), f".codex/graph-runs/{record.run}/{FILE_NAME}"


def write(record: RunRecord) -> str:
    takes = [t for t in record.takes if not t.retired or t.attempts or t.status == "passed"]
    entries = {(take.address, take.number): _entry(take) for take in takes}
    for take in takes:
        entry = entries[take.address, take.number]
        if record.format == FORMAT:
            entry |= fields_from_work_order(take.node)
        earlier = (entries[key] for key in take.after if key in entries)
        # Clean-up runs after a failure, which a checkpoint can say only by leaving the edge out.
        strict = entry["status"] in ACTIVE
        entry["depends_on"] = [e["id"] for e in earlier if not strict or e["status"] in RESOLVED]
    status = record.state if record.state in ("COMPLETE", *STOPPED) else "RUNNING"
    nodes = list(entries.values())
    wanted = {"COMPLETE": "PASSED", "RUNNING": None}.get(status, status)
    if wanted and not any(entry["status"] == wanted for entry in nodes):
        nodes.append(_run_entry(record, wanted))
    state = {
        "schema_version": VERSION,
        "run_id": record.run,
        "task": record.graph.goal.strip() or record.graph.name.strip() or record.run,
        "status": status,
        "nodes": nodes,
    }
    return json.dumps(state, indent=2, ensure_ascii=False) + "\n"


def _entry(take: Take) -> dict[str, Any]:
    node = take.node
    history = _history(take)
    attempt = history.count("RUNNING")
    works = take.role != "container" and node.kind not in ("join", "approve")
    evidence = _evidence(take)
    return {
        "id": f"{take.address}#{take.number}" if take.retired else take.address,
        "title": node.title.strip() or take.address,
        "kind": _kind(take),
        "role": _ROLES.get(node.kind, "tool"),
        "access": _ACCESS[node.authority if works else "read"],
        "status": history[-1],
        "status_history": history,
        "depends_on": [],
        "expected_output": _expected(node),
        "evidence_required": history[-1] == "PASSED" and bool(evidence),
        "evidence": evidence,
        "attempt": attempt,
        "max_attempts": max(node.attempts, attempt),
        "approval": _approval(take, history, works),
    }


def _history(take: Take) -> list[str]:
    """A legal path to the state that says the most about this take."""
    tried = ["PENDING", *[*_RAN, "FAILED"] * max(take.attempts - 1, 0)]
    if take.status == "passed":
        return [*tried, *_RAN, "PASSED"]
    if take.retired or (take.status in ("failed", "skipped", "cancelled") and not take.failing):
        ending = "FAILED" if take.status == "failed" else "BLOCKED"
        return [*tried, *([*_RAN, ending, "READY"] if take.attempts else []), "SKIPPED"]
    if take.reason == "denied" and take.node.kind != "approve":
        return [*tried, *(["READY"] if tried[-1] == "FAILED" else []), "NEEDS_APPROVAL", "BLOCKED"]
    if take.status == "failed":
        return [*tried, *_RAN, "FAILED"]
    if take.status in ("pending", "skipped") or take.role == "container":
        return ["PENDING"]
    if take.status == "running":
        return [*tried, *_RAN]
    if take.status == "ready":
        return ["PENDING", *[*_RAN, "FAILED"] * take.attempts, "READY"]
    ending = "NEEDS_APPROVAL" if take.reason == "approval" else "BLOCKED"
    return [*tried, *(_RAN if take.attempts else []), ending]


def _approval(take: Take, history: list[str], works: bool) -> str:
    if not (take.node.kind == "approve" or (works and take.node.risky)):
        return "not-required"
    if take.reason == "denied":
        return "denied"
    # Piton lets a risky node become ready only once it is approved or allowed.
    begun = "READY" in history and history[-1] != "NEEDS_APPROVAL"
    return "granted" if begun else "required"


def _kind(take: Take) -> str:
    if take.role in ("repair", "proof", "container"):
        return {"repair": "repair", "proof": "verify", "container": "synthesize"}[take.role]
    return _KINDS.get(take.node.kind, "explore" if take.node.authority == "read" else "execute")


def _expected(node: Node) -> str:
    if files := [*node.produces, *filter(None, [node.handoff])]:
        return ", ".join(files)
    body = node.body if isinstance(node.body, str) else " ".join(node.body)
    if node.kind == "run":
        return f"exit 0 from: {_summary(body)}"
    return _summary(body) or "its dependencies have ended"


def _evidence(take: Take) -> list[str]:
    result = take.result
    if result is None:
        return []
    found = evidence_of(result)
    if result.failure:
        found.append(_summary(result.failure.message))
    elif result.ref:
        found.append(f"output kept as {result.ref.path}")
    elif not found and result.output is not None:
        found.append(_summary(as_text(result.output)))
    return list(filter(None, found))


def _summary(text: str) -> str:
    return " ".join(text[: SUMMARY_CHARS * 4].split())[:SUMMARY_CHARS]


def _run_entry(record: RunRecord, status: str) -> dict[str, Any]:
    """An extra entry for the run itself: the rules need one node that has the run's status."""
    title = f"The run is {record.state}" + (f": {record.reason}" if record.reason else "")
    states = {"PASSED": "passed", "FAILED": "failed"}
    reason = "approval" if status == "NEEDS_APPROVAL" else ""
    node = Node("#run", title=title)
    take = Take(node.id, 1, node, "node", states.get(status, "waiting"), False, (), 0)
    return _entry(take._replace(reason=reason, failing=True))
