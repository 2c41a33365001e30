"""A `graph.json` run by a scripted agent, and `run.jsonl` in both directions."""

import json

import pytest
from support.ledgers import HOME, KEY, definition, handoff, save_mass, task
from support.scripted_agent import prompts, script

FILE = f"{HOME}/graph.json"
ACCEPT = {"verdict": "accept", "reasons": ["the listing shows it"]}
CREATED = ("run.created", None, {"mode": "waves", "nodes": 3})


def works(name, note="done", also=":"):
    """The step of an agent that leaves its handoff."""
    note = f"mkdir -p {HOME}/nodes; echo {note} > {handoff(name)}"
    return {"sh": f'echo {name} >> "$HOME/trace.txt"; {note}; {also}'}


def agents(project, **steps):
    usual = {name: [works(name)] for name in ("scan", "cut", "verify")}
    script(project, usual | {"success_criteria": [ACCEPT]} | steps)


def trace(project):
    return project.lines(project.home / "trace.txt")


def exported(project):
    text = project.piton("export", KEY, "-o", "-").stdout
    return [json.loads(line) for line in text.splitlines()]


def completed(project, name):
    project.write(handoff(name), "written under the leader")
    return "node.completed", name, {"handoff": handoff(name), "evidence": "3 icons"}


def test_every_field_runs_and_gives_the_same_trace_after_convert(project):
    cut = task("cut", "scan", ["assets/**"], "`test -f assets/kept` exits 0", kind="visual")
    cut |= {"tier": "high", "reason": "one hard step", "solutionSpace": ["by-hand", "by-script"]}
    last = task("verify", "scan cut", tier="medium", reason="it judges", resolvedModel="seen")
    data = definition(task("scan"), cut, last, approval="cut deletes files: ask first", phase="1")
    data["caps"] = {"nodes": 3, "concurrency": 2, "retries": 2, "amends": 1}
    data["success_criteria"].append("`test ! -e stray` exits 0")
    save_mass(project, data)
    project.git("init", "-q")
    keep = "mkdir -p assets; touch assets/kept"
    tries = [
        works("cut", "by-magic", keep),
        works("cut", "by-script", "touch stray"),
        works("cut", "by-script", "rm stray"),
    ]
    agents(project, cut=tries)

    assert "cut deletes files" in project.piton("run", FILE, code=3).stdout
    assert trace(project) == []
    project.piton("approve", KEY, "run_approval", "--resume")
    assert trace(project) == ["scan", "cut", "cut", "cut", "verify"]
    assert "stray" in prompts(project, "cut")[2]
    assert "Korean" in prompts(project, "scan")[0]
    assert all(claim in prompts(project, "verify")[0] for claim in data["success_criteria"])
    assert handoff("verify") in prompts(project, "success_criteria")[0]
    assert any("가" <= letter <= "힣" for letter in project.piton("report", KEY).stdout)
    assert {line.get("node") for line in exported(project)} == {None, "scan", "cut", "verify"}
    project.piton("run", FILE)
    first = trace(project)

    project.piton("convert", FILE, "-o", "graph.yaml")
    for leftover in (*project.home.glob("asked-*"), project.home / "trace.txt"):
        leftover.unlink()
    project.git("clean", "-fdq", "assets", f"{HOME}/nodes")
    project.run(code=3)
    project.piton("approve", "last", "run_approval", "--resume")
    assert (len(first), trace(project)) == (5, first)


def test_a_criterion_that_the_evidence_does_not_show_fails_the_run(project):
    save_mass(project, definition(task("verify")))
    agents(project, success_criteria=[{"verdict": "reject", "reasons": ["an icon is left"]}])
    assert "an icon is left" in project.piton("run", FILE, code=1).stdout
    settled = exported(project)[-1]
    assert (settled["status"], [one["met"] for one in settled["criteria"]]) == ("failed", [False])


def test_the_export_has_all_ten_events_and_can_be_imported(project):
    data = definition(language="en")
    save_mass(project, data)
    blocked = {"say": "BLOCKED: which icons?"}
    agents(project, cut=["No handoff.", blocked, works("cut")], verify=[blocked, works("verify")])
    project.piton("run", FILE, code=4)
    project.piton("send", KEY, "cut", "only assets/", "--resume", code=4)
    project.piton("cancel", KEY, code=None)
    data["nodes"][2]["prompt"] += " Be brief."
    save_mass(project, data)
    project.piton("run", FILE, code=21)
    project.piton("run", FILE, "--amend", "--reason", "too wordy")
    assert "Korean" not in prompts(project, "scan")[0]

    assert project.piton("export", KEY).stdout == f"Wrote {HOME}/run.jsonl.\n"
    lines = [json.loads(line) for line in project.lines(f"{HOME}/run.jsonl")]
    fields = {line["event"]: line.keys() - {"ts", "event", "run"} for line in lines}
    assert fields == {
        "run.created": {"mode", "nodes", "definition_digest", "justification"},
        "run.resumed": {"from_event", "reused_nodes"},
        "node.started": {"node", "attempt"},
        "node.completed": {"node", "handoff", "evidence", "resolvedModel", "verifier"},
        "node.failed": {"node", "attempt", "error"},
        "node.retried": {"node", "attempt", "reason"},
        "node.sent": {"node", "boundary"},
        "node.cancelled": {"node", "reason"},
        "run.amended": {"changed", "reason"},
        "run.settled": {"status", "reason", "criteria"},
    }
    assert {line["run"] for line in lines} == {KEY}
    assert [line["ts"] for line in lines] == sorted(line["ts"] for line in lines)
    settled = [line["status"] for line in lines if line["event"] == "run.settled"]
    assert settled == ["blocked", "blocked", "cancelled", "completed"]
    assert project.json("import", HOME, "--runs-root", "other")["state"] == "COMPLETE"


def test_a_journal_is_continued_by_the_last_event_of_each_node(project):
    nodes = task("kept"), task("scan"), task("cut"), task("verify", "kept scan cut")
    gone = completed(project, "scan")
    (project.path / handoff("scan")).write_text("")
    journal = save_mass(
        project,
        definition(*nodes),
        ("run.created", None, {"nodes": 4}),
        completed(project, "kept"),
        gone,
        ("node.failed", "cut", {"attempt": 1, "error": "the disk was full"}),
        ("node.retried", "cut", {"attempt": 2, "reason": "try again"}),
        ("node.started", "cut", {"attempt": 2}),
    ).with_name("run.jsonl")
    before = journal.read_bytes()
    # Git then sees no change by a node that writes only its handoff.
    project.write(".gitignore", ".hyper/")
    project.git("init", "-q")
    agents(project)
    assert f"[run] imported from {journal}" in project.piton("run", FILE).stdout
    assert sorted(trace(project)) == ["cut", "scan", "verify"]
    assert "the disk was full" in prompts(project, "cut")[0]
    attempts = {name: node["attempts"] for name, node in project.status()["nodes"].items()}
    assert (attempts["scan"], attempts["cut"]) == (2, 2)

    for _ in range(2):
        assert "run.piton.jsonl" in project.piton("export", KEY).stdout
    assert journal.read_bytes() == before
    assert len(list(journal.parent.glob("*.jsonl"))) == 2


def failure(attempt, error):
    return "node.failed", "cut", {"attempt": attempt, "error": error}


@pytest.mark.parametrize(
    ("events", "reason"),
    [
        ([failure(1, "one"), failure(2, "two"), failure(3, "three")], "exhausted"),
        ([failure(1, "no icons at 10:01"), failure(2, "no icons at 10:07")], "node_failed"),
        (
            [("node.cancelled", "cut", {}), ("run.settled", None, {"status": "cancelled"})],
            "cancelled",
        ),
    ],
)
def test_a_run_that_had_ended_starts_nothing(project, events, reason):
    save_mass(project, definition(), CREATED, completed(project, "scan"), *events)
    agents(project)
    status = project.json("run", FILE, code=1)
    assert (status["reason"], trace(project)) == (reason, [])


def test_an_amendment_in_the_journal_undoes_what_came_before_it(project):
    done = [completed(project, name) for name in ("scan", "cut", "verify")]
    save_mass(project, definition(), CREATED, *done, ("run.amended", None, {"changed": ["cut"]}))
    agents(project)
    nodes = project.json("import", f"{HOME}/run.jsonl")["nodes"]
    statuses = [nodes[name]["status"] for name in ("scan", "cut", "verify")]
    assert statuses == ["passed", "ready", "pending"]


def test_completed_nodes_are_kept_while_the_run_is_approved_again(project):
    save_mass(project, definition(approval="ask first"), CREATED, completed(project, "scan"))
    agents(project)
    status = project.json("import", HOME)
    assert (status["state"], status["nodes"]["scan"]["status"]) == ("NEEDS_APPROVAL", "passed")


@pytest.mark.parametrize(
    ("errors", "asked", "reason"),
    [("one two", 1, "exhausted"), ("one two three", 0, "exhausted"), ("one one", 0, "node_failed")],
)
def test_failed_attempts_still_count_once_the_run_is_approved_again(project, errors, asked, reason):
    failures = [failure(number, error) for number, error in enumerate(errors.split(), 1)]
    data = definition(approval="ask first")
    save_mass(project, data, CREATED, completed(project, "scan"), *failures)
    agents(project, cut=[{"exit": 1}] * 3)
    project.piton("import", HOME)
    assert project.json("approve", KEY, "run_approval", "--resume", code=1)["reason"] == reason
    assert ["two" in text for text in prompts(project, "cut")] == [True] * asked


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("not JSON\n", 20, "run.jsonl:2: this line is not an event"),
        (json.dumps({"event": "run.created", "run": KEY, "nodes": 5}), 21, "began with 5 nodes"),
        ('{"event": "run.created", "run": "other", "node": null}', 0, "lines of other runs"),
        ('{"event": "node.sta', 0, "ends in half a line"),
    ],
)
def test_a_journal_that_does_not_fit_is_explained(project, line, code, said):
    journal = save_mass(project, definition(), CREATED).with_name("run.jsonl")
    journal.write_text(journal.read_text() + line)
    agents(project)
    assert said in project.piton("import", HOME, code=code).stderr
