"""Validating, continuing and exporting a `state.json` from the command line."""

import json

import pytest
from support.descriptors import save
from support.ledgers import entry, ledger

from piton.compat.graph_mode.rules import check_state

PLACE = ".codex/graph-runs/manual-7/state.json"
GATED = {"access": "external-write", "approval": "required"}


def read(path):
    state = json.loads(path.read_text())
    assert not list(check_state(state))
    return state | {"nodes": {node["id"]: node for node in state["nodes"]}}


def test_validate_has_the_validators_lines_and_exit_codes(project):
    path = save(project, ledger(entry("a")), "state.json")
    [line] = project.piton("validate", "state.json").text.splitlines()
    assert "manual-7" in line
    assert project.piton("validate", "state.json", "--quiet").text == ""
    invalid = json.dumps(ledger(entry("a", attempt=1), entry("b", needs="c")))
    for text, problems in ((invalid, 2), ("[]", 1), ("{", 1), ("not JSON", 1)):
        path.write_text(text)
        done = project.piton("validate", "state.json", code=1)
        assert done.stdout == ""
        assert [line[:7] for line in done.stderr.splitlines()] == ["error: "] * problems
    project.write("other.json", '{"schema_version": 1, "run_id"')
    project.piton("validate", "other.json", code=1)
    path.unlink()
    project.piton("validate", "state.json", code=1)


@pytest.mark.parametrize("name", ["last", "2026-01-02T03:04", "_x"])
def test_any_valid_ledger_can_be_taken_in(project, name):
    save(project, ledger(entry("a", max_attempts=10**30)) | {"run_id": name}, "state.json")
    project.piton("import", "state.json")


def carry_through(project, file):
    """Do what each stop asks until the run is complete. Returns the stops."""
    stops = []
    status = project.json("run", file, code=None)
    while status["state"] != "COMPLETE":
        name, node = next(item for item in status["nodes"].items() if item[1].get("request"))
        stops.append(f"{node['request']['reason']} {name}")
        verb = ("submit", "--file", "-") if node["request"]["reason"] == "turn" else ("approve",)
        status = project.json(*verb, "last", name, "--resume", stdin="Done.", code=None)
    return stops


def test_every_field_runs_and_gives_the_same_stops_after_convert(project):
    state = ledger(
        entry("look", kind="explore", role="explorer"),
        entry("old", "SKIPPED"),
        entry("edit it", needs="look old", access="workspace-write", max_attempts=2),
        entry("sign", needs="look", kind="approve", role="human", evidence_required=False),
        entry("purge", needs="sign", **GATED | {"access": "destructive"}),
    )
    save(project, state, "state.json")
    stops = carry_through(project, "state.json")
    assert stops == ["turn look", "turn edit-it", "approval sign", "approval purge", "turn purge"]
    project.piton("convert", "state.json", "-o", "graph.yaml")
    assert carry_through(project, "graph.yaml") == stops


def test_a_checkpoint_is_continued_and_then_brought_up_to_date(project):
    build = entry("build", "PASSED", role="tool", access="workspace-write")
    upload = entry("upload", "RUNNING", "build", **GATED | {"approval": "granted"})
    path = save(project, ledger(build, upload), PLACE)
    before = path.read_bytes()
    # The ledger's own "granted" is no authority, least of all for a second try.
    assert "may have had its effect" in project.piton("run", PLACE, code=3).stdout
    assert carry_through(project, PLACE) == ["approval upload", "turn upload"]
    assert path.read_bytes() == before

    made = project.json("export")
    assert (made["path"], (project.path / made["kept"]).read_bytes()) == (str(path), before)
    state = read(path)
    assert (state["status"], state["nodes"]["upload"]["approval"]) == ("COMPLETE", "granted")
    assert state["nodes"]["build"] == build
    assert project.json("export")["kept"] is None


@pytest.mark.parametrize(
    ("node", "state", "reason"),
    [
        (entry("a", "PASSED", **GATED | {"approval": "granted"}), "COMPLETE", None),
        (entry("a", "FAILED"), "FAILED", "node_failed"),
        (entry("a", "FAILED", max_attempts=2), "BLOCKED", "turn"),
        (entry("a", "FAILED", max_attempts=2, **GATED), "NEEDS_APPROVAL", None),
        (entry("a", "NEEDS_APPROVAL"), "NEEDS_APPROVAL", None),
        (entry("a", "BLOCKED", **GATED | {"approval": "denied"}), "FAILED", "denied"),
    ],
)
def test_what_the_ledger_settled_stays_settled(project, node, state, reason):
    save(project, ledger(node), "state.json")
    status = project.json("run", "state.json", code=None)
    assert (status["state"], status["reason"]) == (state, reason)


def test_a_run_with_a_repair_a_loop_and_a_map_is_exported_only_where_git_ignores_it(project):
    project.graph("""
        nodes:
          make: {run: echo x >> rounds, for_each: [a, b]}
          test: {needs: [make], run: test -e fixed, repair: {run: touch fixed}}
          judge: {needs: [test], run: test $(wc -l < rounds) = 4, back: {to: make, max: 1}}
    """)
    project.git("init", "-q")
    project.run("--run-id", "manual-7")
    assert "--format graph-mode" in project.piton("export", code=2).stderr
    export = ("export", "manual-7", "--format", "graph-mode")
    assert "git does not ignore" in project.piton(*export, code=2).stderr
    assert not (project.path / ".codex").exists()
    project.write(".gitignore", ".codex/")
    project.piton(*export)
    project.piton("validate", PLACE)
    nodes = read(project.path / PLACE)["nodes"]
    assert nodes["test#1"]["status_history"][-3:] == ["FAILED", "READY", "SKIPPED"]
    [repair] = [node for node in nodes.values() if node["kind"] == "repair"]
    assert (repair["depends_on"], repair["id"] in nodes["test#2"]["depends_on"]) == (
        ["test#1"],
        True,
    )
    assert nodes["make"]["depends_on"] == ["judge#1", "make[a]", "make[b]"]
    project.piton(*export, "-o", "tracked.json")
    assert read(project.path / "tracked.json")["status"] == "COMPLETE"
