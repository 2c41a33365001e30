"""Any run as a `run.jsonl`."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from piton.compat.hyper_mass import FORMAT
from piton.compat.hyper_mass.definition import JUSTIFICATION, run_folder
from piton.compat.hyper_mass.nodes import APPROVAL, VERDICT
from piton.compat.run_record import Change, RunRecord, evidence_of, record_of, timestamp
from piton.control.run import Run

MUST_BE_IGNORED = False
# A journal that a leader wrote is never replaced.
APPEND_ONLY = True

Event = dict[str, Any]


def render(run: Run) -> tuple[str, str]:
    record = record_of(run)
    return write(record), f"{run_folder(_key(record))}/run.jsonl"


def write(record: RunRecord) -> str:
    journal = _Journal(record)
    for change in record.changes:
        journal.add(change)
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in journal.lines)


def _key(record: RunRecord) -> str:
    """The key in the handoffs' paths, which outlives a fresh run id; else one made of that id."""
    handoffs = "\n".join(node.handoff or "" for node in record.graph.nodes)
    if named := re.search(r"^\.hyper/mass/([a-z0-9-]+)/nodes/", handoffs, re.MULTILINE):
        return named[1]
    return "-".join(re.findall("[a-z0-9]+", record.run.lower()))[-48:].strip("-") or "run"


class _Journal:
    def __init__(self, record: RunRecord) -> None:
        self.record = record
        self.key = _key(record)
        self.lines: list[Event] = []
        # The nodes that `nodes.py` added are not in the definition that this journal is for.
        graph = record.graph
        self.checks = {f"criteria[{n}]": item.claim for n, item in enumerate(graph.criteria, 1)}
        self.hidden = (APPROVAL, VERDICT, *self.checks) if record.format == FORMAT else ()
        proof = next((node for node in graph.nodes if node.id == graph.verify), None)
        self.verifiers = (proof.needs if proof.id in self.hidden else (proof.id,)) if proof else ()
        self.failures: Counter[str] = Counter()
        # The failure of each node that has not been tried again since.
        self.errors: dict[str, str] = {}
        self.passed: set[str] = set()
        self.prose: list[str] = []
        if self.hidden and proof and isinstance(proof.body, str):
            self.prose = re.findall(r"^- (.*)", proof.body, re.MULTILINE)
        why = graph.justification
        self._write(
            record.created_at,
            "run.created",
            mode="native",
            nodes=sum(node.id not in self.hidden for node in graph.nodes),
            definition_digest="sha256:" + hashlib.sha256(msgspec.json.encode(graph)).hexdigest(),
            justification={k: why[k] for k in JUSTIFICATION if k in why}
            if isinstance(why, dict)
            else why,
        )

    def add(self, change: Change) -> None:
        nodes = [name for name in change.nodes if name not in self.hidden]
        if change.what == "passed":
            self.passed.update(change.nodes)
        elif change.what in ("started", "amended"):
            self.passed.difference_update(change.nodes)
        match change.what:
            case "resumed":
                last = self.lines[-1]["event"]
                self._write(change.at, "run.resumed", from_event=last, reused_nodes=nodes)
            case "amended":
                self._write(change.at, "run.amended", changed=nodes, reason=change.text)
            case "settled":
                self._write(change.at, "run.settled", **self._settled(change))
            case _ if nodes:
                for event, fields in self._on_node(nodes[0], change):
                    self._write(change.at, event, node=nodes[0], **fields)

    def _on_node(self, node: str, change: Change) -> Iterator[tuple[str, Event]]:
        attempt = self.failures[node] + 1
        match change.what:
            case "started":
                if node in self.errors:
                    yield "node.retried", {"attempt": attempt, "reason": self.errors.pop(node)}
                yield "node.started", {"attempt": attempt}
            case "failed":
                self.failures[node] += 1
                self.errors[node] = change.text
                yield "node.failed", {"attempt": attempt, "error": change.text}
            case "passed":
                yield "node.completed", self._completed(node, change)
            case "sent":
                yield "node.sent", {"boundary": change.text}
            case "cancelled":
                yield "node.cancelled", {"reason": change.text or "the run was cancelled"}

    def _completed(self, node: str, change: Change) -> Event:
        result = change.result
        notes = (item.name for item in result.evidence if item.kind == "handoff") if result else ()
        return {
            "handoff": next(iter(notes), None),
            "evidence": "; ".join(evidence_of(result)),
            "resolvedModel": result.model if result else None,
            **({"verifier": node} if node in self.verifiers else {}),
        }

    def _settled(self, change: Change) -> Event:
        reason = change.text.partition(":")[0]
        status = {"COMPLETE": "completed", "FAILED": "failed"}.get(change.state, "blocked")
        if status == "failed" and (reason in ("exhausted", "cancelled") or self._out_of_retries()):
            status = "cancelled" if reason == "cancelled" else "exhausted"
        criteria = dict.fromkeys(self.prose, VERDICT in self.passed)
        criteria |= {claim: check in self.passed for check, claim in self.checks.items()}
        return {
            "status": status,
            "reason": change.text or "every node passed",
            "criteria": [{"criterion": claim, "met": met} for claim, met in criteria.items()],
        }

    def _out_of_retries(self) -> bool:
        cap = self.record.graph.limits.retries
        return cap is not None and any(self.failures[node] > cap for node in self.errors)

    def _write(self, at: float, event: str, **fields: Any) -> None:
        self.lines.append({"ts": timestamp(at), "event": event, "run": self.key} | fields)
