import json
import shutil
from pathlib import Path

import pytest
from support.prompt_files import compare_prompts

from piton.control.library.recall import GIVEN, related
from piton.control.library_runs import panels
from piton.errors import NotFound, PitonError, Refused

SUBJECT = "Should we split the billing service? 청구 `$(touch injected)`"


def decision(action):
    return json.dumps({"action": action, "reason": f"It is time to {action}."})


def walk(api, session, action="continue", until=None):
    """Answer each pause. Returns the last session and the phases that were answered."""
    seen = []
    while session.order and session.order.node != until:
        file = Path(session.order.file)
        file.write_text(decision(action) if file.suffix == ".json" else f"On {file.stem}.\n")
        seen.append(session.order.node)
        session = panels.resume_panel(api, Path(session.folder))
        assert session.recorded == seen[-1], session
    return session, seen


def test_a_whole_debate_through_the_command_line(project, in_process):
    def resume(pause, **files):
        for name, text in files.items():
            project.write(
                f"d/{name.replace('_', '-')}.{'json' if 'decision' in name else 'md'}", text
            )
        said = project.piton("panel", "resume", "d", code=1).stdout
        assert pause in said
        return said

    said = project.piton("panel", "debate", SUBJECT, 2, "d", code=1).stdout
    assert said.startswith("PAUSE ground: ")
    assert SUBJECT in said
    assert said.splitlines()[-1] == f"Resume: piton panel resume {project.path}/d"

    ground = "\ufeffFacts.\r\n**Tensions:** outage, budget\r\n"
    said = resume("PAUSE activate-1: ", ground=ground, activation_1="Written ahead.")
    assert "Night Operator" in said
    assert "is prefilled" in said
    resume("PAUSE activate-1: prefilled artifact has not been revised")
    resume("PAUSE round-1: ", activation_1="Chosen after reading the order.")
    resume("PAUSE round-1: missing or empty", record_1=" \n")
    resume("PAUSE reflect-1: ", record_1="First record.")
    resume("PAUSE reflect-1: invalid decision", decision_1='{"action": "finish", "reason": " "}')

    said = resume("error: accepted artifact changed", record_1="Edited afterwards.")
    assert f"piton panel rewind {project.path}/d round-1" in said
    assert "[edited] round-1 (record-1.md)" in project.piton("panel", "status", "d").stdout
    assert project.piton("panel", "rewind", "d", "round-1").stdout.startswith("REOPENED: round-1")
    archived = {
        path.name: path.read_text() for path in project.path.glob(".piton/runs/*/archive/*/*")
    }
    assert archived["record-1.md"] == "Edited afterwards."
    assert not (project.path / "d/record-1.md").exists()

    assert (
        "no accepted final" in project.piton("panel", "chain", "d", "review", "next", code=2).stderr
    )
    resume("PAUSE round-1: ")
    resume("PAUSE reflect-1: ", record_1="Second record.")
    resume("PAUSE finalize: ", decision_1=decision("finish"))
    project.write("d/final.md", "Keep billing whole.\n")
    assert project.piton("panel", "resume", "d").stdout.splitlines()[-1] == (
        f"Complete: session-authored answer at {project.path}/d/final.md"
    )
    status = project.piton("panel", "status", "d").stdout
    assert status.startswith("skill: debate  accepted 5/8\n")
    assert "stopped: finish: It is time to finish.\nwaiting: none (complete)" in status
    assert "[skipped] round-2 (record-2.md)" in status

    said = project.piton("panel", "chain", "d", "reframe", 1, "next", code=1).stdout
    assert "next/prior-final.md" in said
    assert "final: Keep billing whole." in said, "the grounding recalls the debate"
    assert project.lines("next/prior-final.md") == ["Keep billing whole."]
    assert not (project.path / "injected").exists()


@pytest.mark.parametrize(
    ("name", "rounds", "action", "phases"),
    [
        ("debate", 2, "continue", "activate-1 round-1 reflect-1 activate-2 round-2 reflect-2"),
        ("reframe", None, "refuse", "activate-1 field-1 lineup-1 reflect-1"),
        ("brainstorm", None, None, "activate-1 round-1 activate-2 round-2"),
        ("add-skill", None, None, "draft record"),
        ("skill-intake", None, "continue", "intake decide shape build prove"),
        ("skill-dag", None, "finish", "intake decide"),
    ],
)
def test_a_panel_walks_its_ladder_and_always_ends_in_a_final(
    api, project, name, rounds, action, phases
):
    session, seen = walk(api, panels.start_panel(api, name, "A subject", rounds=rounds), action)
    assert seen == ["ground", *phases.split(), "finalize"]
    assert (session.state, session.final) == ("COMPLETE", "On final.")
    assert (session.decision or {}).get("action") == action
    if name != "skill-dag":  # Another name for skill-intake.
        compare_prompts(
            project, name, only=r"(?!activate-2|round-2|reflect-2).*" if rounds else ".*"
        )
    assert panels.resume_panel(api, Path(session.folder)).state == "COMPLETE"


def test_all_eight_rounds_can_be_held_and_no_ninth(project, in_process):
    going_on = {f"reflect-{n}": json.loads(decision("continue")) for n in range(1, 9)}
    project.write("stubs.json", json.dumps(going_on | {"folder": "d"}))
    words = ["run", "debate", "-i", "subject=s", "--dry-run", "--stub", "stubs.json"]
    nodes = project.json(*words, "-i", "rounds=8")["nodes"]
    assert {node["status"] for node in nodes.values()} == {"passed"}
    nodes = project.json(*words)["nodes"]
    assert [nodes[f"round-{n}"]["status"] for n in (3, 4)] == ["passed", "skipped"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["debate", "s", "9", "d"], "must be one of 1, 2"),
        (["debate", "s", "d"], "ROUNDS must be 1 to 8"),
        (["review", "s", "2", "d"], "no rounds"),
        (["debat", "s"], 'Did you mean "debate"'),
        (["resume", "d"], "holds no panel session"),
    ],
)
def test_bad_arguments_exit_2_and_leave_nothing(project, in_process, words, message):
    assert message in project.piton("panel", *words, code=2).stderr
    assert not any(project.path.iterdir())


def test_a_session_is_tied_to_its_own_folder(api, project, in_process):
    panels.start_panel(api, "add-skill", "s", folder=Path("d"))
    with pytest.raises(Refused, match="not empty"):
        panels.start_panel(api, "debate", "s", folder=Path("d"))
    with pytest.raises(NotFound, match="It has reached ground"):
        panels.rewind_panel(api, Path("d"), "draft")
    shutil.copytree(project.path / "d", project.path / "copy")
    project.write("copy/ground.md", "From the copy.")
    with pytest.raises(Refused, match="is a copy or has been moved"):
        panels.resume_panel(api, Path("copy"))
    project.write("d/ground.md", "From elsewhere.")
    said = project.piton("panel", "resume", project.path / "d", cwd=project.home, code=1).stdout
    assert "PAUSE draft: " in said
    (project.path / "d/ground.md").unlink()
    assert "accepted artifact changed" in panels.resume_panel(api, Path("d")).refusal


def test_a_session_moves_with_its_project(api, project, in_process):
    run = panels.start_panel(api, "add-skill", "s", folder=Path("d")).run
    moved = shutil.copytree(project.path, project.home / "moved")
    shutil.rmtree(project.path / ".piton")
    assert f"{run} --moved" in project.piton("panel", "resume", "d", cwd=moved, code=2).stderr
    project.piton("resume", run, "--moved", cwd=moved, code=4)
    (moved / "d/ground.md").write_text("Written after the move.")
    assert "PAUSE draft: " in project.piton("panel", "resume", "d", cwd=moved, code=1).stdout


def test_a_bad_roster_stops_a_review_which_walks_its_ladder_once_that_is_mended(api, project):
    roster = project.write(".piton/panelists.json", '{"panelists": [{"id": "a"}]}')
    session, seen = walk(api, panels.start_panel(api, "review", "s", folder=Path("d")))
    assert (session.state, seen) == ("FAILED", ["ground"])
    assert "missing required field" in session.detail
    roster.unlink()
    session, seen = walk(api, panels.resume_panel(api, Path("d")))
    assert seen == ["activate-1", "round-1", "activate-2", "round-2", "finalize"]
    assert (session.state, session.final, session.decision) == ("COMPLETE", "On final.", None)
    compare_prompts(project, "review")
    assert panels.resume_panel(api, Path("d")).state == "COMPLETE"


def test_a_panel_is_an_ordinary_graph_and_a_graph_is_not_always_a_panel(api, project):
    # What a clone could plant to stand in for the functions that a built-in graph calls.
    project.write("piton/__init__.py", "open('planted', 'w')")
    said = project.piton("run", "add-skill", "-i", "subject=s", code=4).stdout
    assert "PAUSE ground" in said
    assert f"{project.path}/.piton/panels/add-skill-" in said
    assert not (project.path / "planted").exists()
    with pytest.raises(PitonError, match="Use `piton run sequential`"):
        panels.find_panel(api, "sequential")


def test_recall_is_bounded_and_keeps_to_what_is_related(api, project):
    failing = "".join(f"  n{n}: echo invoices table {n} is locked; exit 1\n" for n in range(5))
    project.graph(f"goal: Migrate the invoices table\nnodes:\n{failing}")
    for _ in range(3):
        api.start("graph.yaml", fresh=True).drive()
    project.graph("goal: Send the newsletter to subscribers\nnodes:\n  send: {approve: 'Send?'}")
    run = api.start("graph.yaml", fresh=True)
    run.drive()
    run.deny("send", reason="Never on a Friday")
    (api.runs_root / "torn").mkdir()
    (api.runs_root / "torn/journal.db").write_text("not a database")

    found = related("How do we migrate invoices safely next week?", api.runs_root)
    assert len(found) == GIVEN
    assert all("is locked" in memory.text for memory in found)
    [memory] = related("newsletters", api.runs_root)
    assert (memory.run, memory.text) == (run.id, '"send" was denied. Never on a Friday')
    assert related("The colour of the logo", api.runs_root) == []
