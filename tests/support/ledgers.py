"""Build the files of Graph Mode and Hyper Mass from a few words."""

import json

from support.descriptors import save

KEY = "trim-icons"
HOME = f".hyper/mass/{KEY}"

_PATHS = {
    "PENDING": "",
    "RUNNING": "READY RUNNING",
    "PASSED": "READY RUNNING PASSED",
    "FAILED": "READY RUNNING FAILED",
}


def entry(name, path="PENDING", needs="", **fields):
    """A node of a `state.json`. `path` is a status, or the history after PENDING."""
    history = ["PENDING", *_PATHS.get(path, path).split()]
    return {
        "id": name,
        "title": f"Do {name}",
        "kind": "execute",
        "role": "worker",
        "access": "read-only",
        "status": history[-1],
        "status_history": history,
        "depends_on": needs.split(),
        "expected_output": f"The result of {name}",
        "evidence_required": True,
        "evidence": [f"{name}: exit 0"] * (history[-1] == "PASSED"),
        "attempt": history.count("RUNNING"),
        "max_attempts": 1,
        "approval": "not-required",
    } | fields


def ledger(*nodes, **fields):
    top = {"schema_version": 1, "run_id": "manual-7", "task": "Ship it", "status": "RUNNING"}
    return top | {"nodes": list(nodes)} | fields


def handoff(name):
    return f"{HOME}/nodes/{name}.md"


def task(name, needs="", writes=(), verify="`grep -c . FILE` prints a number", **fields):
    """A node of a `graph.json`."""
    note = handoff(name)
    return {
        "id": name,
        "tier": "low",
        "dependsOn": needs.split(),
        "reads": [handoff(need) for need in needs.split()],
        "writes": [note, *writes],
        "handoff": note,
        "prompt": f"TASK: Do {name}.\nDELIVERABLE: {note}\nSCOPE: write {note}\n"
        f"VERIFY: {verify}\nSTOP WHEN: it is written.",
    } | fields


def definition(*nodes, approval="not required: all is local", **fields):
    return {
        "key": KEY,
        "name": "Trim the icons",
        "goal": "No unused icon is left.",
        "success_criteria": ["`ls assets` lists only icons in use"],
        "justification": {
            "ceiling_removed": "self-grading",
            "topology": "one component",
            "state": "handoffs only",
            "bounds": "the default caps",
            "approval": approval,
            "rollback": "git checkout assets",
        },
        "nodes": list(nodes) or [task("scan"), task("cut", "scan"), task("verify", "scan cut")],
    } | fields


def save_mass(project, data, *events):
    """Write a `graph.json`, and a `run.jsonl` of (event, node or None, fields) if any are given."""
    path = save(project, data, f"{HOME}/graph.json")
    lines = (
        {"ts": "2026-01-02T03:04:05Z", "event": event, "run": KEY}
        | ({"node": node} if node else {})
        | fields
        for event, node, fields in events
    )
    if events:
        path.with_name("run.jsonl").write_text("".join(json.dumps(one) + "\n" for one in lines))
    return path
