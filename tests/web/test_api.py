"""The verbs and views over HTTP."""

import contextlib
import itertools
import json
import re
import sqlite3

import jsonschema_rs
import pytest
from support.project import hold, until
from support.served import Served, messages

from piton.control.project import Project
from piton.control.run import Run

ASKING = {"nodes": {"ask": {"approve": "Go?"}, "then": {"needs": ["ask"], "run": "echo went"}}}


def test_an_approval_is_answered_by_its_digest_and_the_run_goes_on(served):
    run = served.start(ASKING)
    served.reaches(run, "NEEDS_APPROVAL")
    (request,) = served.get(f"{run}/pending")
    waiting = {"node": "ask", "reason": "approval", "digest": request["digest"]}
    assert waiting | {"run": run.removeprefix("runs/")} in served.get("inbox")

    assert served.post(f"{run}/approve", 409, node="ask", digest="older")["kind"] == "Refused"
    assert 'Did you mean "ask"' in served.post(f"{run}/approve", 404, node="aks")["error"]
    served.post(f"{run}/approve", node="ask", digest=request["digest"], by="ana", reason="fine")

    assert served.reaches(run, "COMPLETE")["nodes"]["then"]["output"] == "went"
    (decision,) = served.get(f"{run}/report")["decisions"]
    assert (decision["by"], decision["channel"], decision["reason"]) == ("ana", "web", "fine")


def test_a_run_outlives_the_server_and_never_sees_its_token(project):
    secret = {"PITON_TOKEN": "s3cret-of-the-server"}
    server = Served(project, env=secret, token=secret["PITON_TOKEN"])
    project.graph(f"{{inherit_env: ['*'], nodes: {{a: '{hold('go')}; env'}}}}")
    server.post("runs", file="graph.yaml")
    stream = server.open("GET", "/api/runs/last/stream")
    next(messages(stream))

    assert "s3cret" not in server.stop() + str(server.told)
    project.touch("go")
    until(lambda: project.status()["state"] == "COMPLETE")
    # Nor does a run from a shell in which the token is exported.
    project.run("--fresh", env=secret)
    kept = b"".join(path.read_bytes() for path in project.path.rglob("*") if path.is_file())
    assert b"PITON_NODE=a" in kept
    assert b"s3cret" not in kept


def test_a_failed_run_is_retried_amended_and_rewound(served):
    graph = {"nodes": {"ok": "echo ok", "bad": {"needs": ["ok"], "run": "exit 1"}}}
    run = served.start(graph)
    seq = served.reaches(run, "FAILED")["seq"]
    foreseen = served.post(f"{run}/retry", dry_run=True)
    assert (list(foreseen["effect"]["rerun"]), foreseen["seq"]) == (["bad"], seq)

    graph["nodes"]["bad"]["run"] = "echo mended"
    served.post(f"{run}/amend", 409, graph=graph, expect_revision=7)
    assert served.post(f"{run}/amend", graph=graph, reason="typo")["effect"]["kept"] == ["ok"]
    served.reaches(run, "COMPLETE")
    _, second = served.get(f"{run}/revisions")
    assert (second["edits"], second["by"]["reason"]) == (['node "bad": run changed'], "typo")
    launches = served.get(f"{run}/detail", node="bad")["launches"]
    assert [launch["replaced"] for launch in launches] == [True, False]

    assert served.post(f"{run}/rewind", node="ok", drive=False)["state"] == "INTERRUPTED"
    served.post(f"{run}/step")
    assert served.reaches(run, "BLOCKED")["nodes"]["bad"]["status"] == "ready"
    served.post(f"{run}/cancel")
    assert served.reaches(run, "FAILED")["reason"] == "cancelled"


def test_a_turn_is_handed_in_under_a_new_limit(served):
    run = served.start("nodes: {write: {turn: Write a line.}}")
    served.reaches(run, "BLOCKED")
    assert served.post(f"{run}/limit", limits={"time": 90}, drive=False)["limits"] == {"time": 90}
    served.post(f"{run}/submit", node="write", text="한 줄")
    served.reaches(run, "COMPLETE")
    assert served.get(f"{run}/output", node="write") == "한 줄"
    assert served.get(f"{run}/wait")["why"] == "ended"


def test_a_brief_and_an_agents_question_are_answered(served):
    script = "grep -q turquoise && echo painted || echo 'BLOCKED: Which colour?'"
    agent = f'[agents.a]\nbackend = "command"\ncommand = {json.dumps(["sh", "-c", script])}\n'
    served.project.write(".piton/config.toml", f'agent = "a"\n{agent}')
    run = served.start({"brief": "wanted", "nodes": {"paint": {"agent": "Paint it."}}})
    assert served.reaches(run, "BLOCKED")["reason"] == "brief"
    terms = {"goal": "Paint", "scope": {"in": ["door"], "out": ["wall"]}}
    terms |= {name: ["x"] for name in ("acceptance_criteria", "evidence_required", "review_plan")}
    served.post(f"{run}/brief", brief=terms | {"assumptions": ["x"], "risks": ["x"]})
    assert served.reaches(run, "BLOCKED")["reason"] == "question"
    served.post(f"{run}/send", node="paint", text="turquoise")
    assert served.reaches(run, "COMPLETE")["nodes"]["paint"]["output"] == "painted"
    served.post(f"{run}/revise", lines=[{"file": "door", "line": 3, "text": "turquoise again"}])
    assert served.reaches(run, "COMPLETE")["nodes"]["paint"]["round"] == 2
    assert served.get(f"{run}/report")["decisions"][-1]["text"] == "paint: door:3: turquoise again"


def test_a_run_can_be_removed_while_it_is_watched(served):
    run = served.start("nodes: {a: exit 0}")
    served.reaches(run, "COMPLETE")
    with served.open("GET", f"/api/{run}/stream?stay=true") as stream:
        heard = messages(stream)
        next(heard)
        served.post("gc", runs=[run.removeprefix("runs/")])
        assert list(heard)[-1]["event"] == "error"
    served.get(run, 404)


def test_an_invalid_graph_is_refused_with_its_problems(served):
    trouble = served.post("runs", 422, graph="nodes:\n  a: {run: x, needs: [b]}\n")
    assert [problem["line"] for problem in trouble["problems"]] == [2]
    assert served.post("validate", graph=ASKING)["nodes"] == 2


def test_a_stream_resumes_from_its_cursor_with_nothing_lost_or_repeated(served):
    run = served.start(ASKING)
    with served.open("GET", f"/api/{run}/stream") as stream:
        first = list(itertools.islice((one for one in messages(stream) if "id" in one), 2))
    served.reaches(run, "NEEDS_APPROVAL")
    with served.open("GET", f"/api/{run}/stream?after=0", None, {"Last-Event-ID": "2"}) as stream:
        heard = messages(stream)
        rest = list(itertools.takewhile(lambda message: "id" in message, heard))
        served.post(f"{run}/approve", node="ask")
        rest += heard

    assert (rest[-1]["event"], rest[-1]["data"]["state"]) == ("end", "COMPLETE")
    entries = [message for message in first + rest if "id" in message]
    assert [message["data"] for message in entries] == served.get(f"{run}/events")
    assert [message["id"] for message in entries] == list(range(1, len(entries) + 1))
    with served.open("GET", f"/api/{run}/stream?after={len(entries) - 1}") as stream:
        assert [one.get("event") for one in messages(stream)] == [None, "summary", "end"]
    served.get(f"{run}/stream", 409, after=len(entries) + 1)


def test_the_critical_path_runs_through_loops_maps_and_joins(served):
    run = served.start("""
        nodes:
          first: 'true'
          aside: {needs: [first], run: 'true', priority: 1}
          make: {needs: [first], run: 'true'}
          judge: {needs: [make], run: [test, '${{ round }}', '=', '2'], back: {to: make}}
          each: {needs: [judge, aside], for_each: [x], run: 'true'}
          joined: {needs: [each]}
          last: {needs: [joined], run: 'true'}
        jobs: 1
    """)
    served.reaches(run, "COMPLETE")
    spans = served.get(f"{run}/timeline")
    path = [span["node"] for span in spans if span["critical"] and span["phase"] == "work"]
    assert path == ["first", "make", "judge", "make", "judge", "each[x]", "last"]


def test_windows_on_a_log_hold_whole_characters_and_add_up_to_it(served):
    text = "가a😀é\n" * 9
    run = served.start({"nodes": {"a": {"run": ["printf", text]}}})
    served.reaches(run, "COMPLETE")
    path = served.get(f"{run}/detail", node="a")["launches"][0]["stdout"]["path"]
    read, window = "", {"end": 0, "size": 1}
    while window["end"] < window["size"]:
        window = served.get(f"{run}/window", path=path, offset=window["end"], limit=9)
        read += window["text"]
    assert read == text == served.get(f"{run}/file", path=path).decode()
    assert served.get(f"{run}/window", path=path, offset=-5)["text"] == "é\n"


def test_a_damaged_run_is_refused_and_salvaged(served):
    run = served.start("nodes: {a: echo sound, b: {needs: [a], run: echo marker}}")
    served.reaches(run, "COMPLETE")
    journal = served.project.path / ".piton" / run / "journal.db"
    with contextlib.closing(sqlite3.connect(journal)) as db, db:
        db.execute("UPDATE events SET hash = 'x' WHERE seq = (SELECT max(seq) FROM events)")
    assert served.get(f"{run}/audit", 409)["kind"] == "JournalDamaged"
    assert served.post(f"{run}/rewind", 409, node="a")["kind"] == "JournalDamaged"
    salvaged = served.post(f"{run}/salvage")["run"]
    assert served.get(f"runs/{salvaged}/output", node="a") == "sound"


def test_every_view_answers_as_the_openapi_document_says(served):
    run = served.start(ASKING | {"name": "described"})
    served.reaches(run, "NEEDS_APPROVAL")
    document = served.get("openapi.json")
    given = {"digest": "none", "node": "ask", "other": "described"}
    for path, methods in document["paths"].items():
        operation = methods.get("get")
        if not operation or operation["operationId"] in ("stream", "window", "file", "export"):
            continue
        needed = [p["name"] for p in operation["parameters"] if p["required"] and p["in"] != "path"]
        route = path.replace("runs/{run}", run).removeprefix("/api/")
        answer = served.get(route, **{name: given[name] for name in needed})
        if described := operation["responses"]["200"]["content"].get("application/json"):
            schema = described["schema"] | {"components": document["components"]}
            jsonschema_rs.validate(schema, answer)


@pytest.mark.parametrize("kind", [Project, Run])
def test_every_public_method_of_control_has_an_endpoint(served, kind):
    paths = served.get("openapi.json")["paths"]
    offered = {one["operationId"] for methods in paths.values() for one in methods.values()}
    renamed = {"find": "summary", "agree": "brief", "node": "node_detail", "head": "report"}
    renamed |= {"follow": "stream", "changes": "stream", "status_json": "status"}
    renamed |= dict.fromkeys(("drive", "drive_async", "detach"), "resume")
    methods = [n for n in dir(kind) if re.match("[a-z]", n) and callable(getattr(kind, n))]
    assert {renamed.get(name, name) for name in methods} <= offered
