"""A verb is declared once, and is the same on every surface."""

import subprocess
import sys

import pytest
from support.project import until

import piton
from piton.cli import piton as command_line
from piton.control import verbs
from piton.control.inbox import inbox
from piton.control.servers import StartGraph
from piton.mcp.server import TOOLS
from piton.web.app import ENDPOINTS

GUARDED = """
    nodes:
      fix: {run: echo fixed > app.txt, writes: [app.txt], check: test -s app.txt}
      ship: {needs: [fix], run: cat app.txt > ../shipped, access: external, inherit_env: [STAGE]}
"""
NEW_VERB = """
from typing import Annotated
from piton.control.verbs import Count, Outcome, Verb, flag

class Note(Verb, frozen=True):
    "Leave a note."
    text: str
    times: Annotated[Count, flag("How often.", "N")] = 1

    def apply(self, run):
        return Outcome(self.text * self.times)
"""


def test_each_verb_takes_all_of_its_fields_on_every_surface():
    routes = {one.path: one for one in ENDPOINTS if one.method == "POST"}
    commands = command_line.list_commands(None)
    found = {"run": (StartGraph, routes["/api/runs"], TOOLS["run"])}
    for name in verbs.names():
        tool = TOOLS["brief_give" if name == "brief" else name]
        found[name] = verbs.named(name), routes[f"/api/runs/{{run}}/{name}"], tool
        assert tool.grants == verbs.named(name).person_only
        assert name in commands or name == "salvage"  # That is `audit --salvage`.
    for name, (request, *surfaces) in found.items():
        for surface in surfaces:
            assert {*request.__struct_fields__} <= {*surface.parameters.__struct_fields__}, name


def test_a_new_verb_needs_only_its_module(project, tmp_path):
    (tmp_path / "note.py").write_text(NEW_VERB)
    piton.Project(project.path).start(piton.build("nodes: {a: 'true'}"))
    found = f"from piton.control import verbs; verbs.__path__[0:0] = [{str(tmp_path)!r}]"
    script = f"{found}; from piton.cli import main; main()"

    def said(*words):
        command = [sys.executable, "-c", script, *words]
        return subprocess.check_output(command, cwd=project.path, env=project.env, text=True)

    assert "Leave a note." in said("--help")
    assert "hihi in run" in said("note", "hi", "--times", "2")


def test_a_verb_with_no_method_of_its_own_is_called_by_name(project):
    run = piton.Project(project.path).start(piton.build("nodes: {a: 'true'}"))
    with pytest.raises(piton.PitonError, match="gaol"):
        run.brief(brief={"gaol": "A menu"})
    assert not hasattr(run, "aprove")


def test_to_resume_a_run_that_has_ended_records_nothing(project):
    run = piton.Project(project.path).start(piton.build("nodes: {a: 'true'}"))
    last = run.drive().seq
    run.resume(jobs=2)
    assert run.summary().seq == last


@pytest.mark.parametrize(
    "words",
    [
        ("run", "graph.yaml", "--until", "a", "--until=b"),
        ("run", "graph.yaml", "--inputs", "a", "--inputs", "b"),
        ("run", "graph.yaml", "-i", "tag=a", "-i", "tag=b"),
        ("journal", "--node", "a", "--node", "b"),
    ],
    ids=lambda words: words[-2],
)
def test_a_second_value_for_a_flag_is_refused_and_not_dropped(project, words):
    project.write("graph.yaml", "inputs: {tag: {default: x}}\nnodes: {a: touch a, b: touch b}")
    assert "Give it once" in project.piton(*words, code=2).stderr
    assert not (project.path / "a").exists() and not (project.path / "b").exists()


def test_a_setting_may_be_overridden_and_a_value_repeated(project):
    project.graph("nodes: {a: touch a, b: {needs: [a], run: touch b}}")
    project.run("-j", "1", "-j", "2", "--until", "a", "--until", "a", code=4)
    assert (project.path / "a").exists() and not (project.path / "b").exists()


def test_a_turn_shows_its_digest_and_an_answer_to_an_older_one_overwrites_nothing(project):
    project.graph("nodes: {plan: {turn: Plan it}}")
    said = project.run(code=4).stdout
    (old,) = project.json("next")["pending"]
    assert old["digest"] in said
    project.graph("nodes: {plan: {turn: Plan it again}}")
    project.run("--amend", code=4)
    (new,) = project.json("next")["pending"]
    project.write(new["file"], "mine")
    project.write("late.md", "for the old order")
    late = project.piton("submit", "plan", "--file", "late.md", "--digest", old["digest"], code=2)
    assert "has changed" in late.stderr and project.lines(new["file"]) == ["mine"]
    project.piton("submit", "plan", "--digest", new["digest"], "--resume")


def test_an_approval_shows_its_evidence_and_then_what_someone_else_changed(project):
    project.graph(GUARDED)
    project.git("init", "-q")
    project.env["STAGE"] = "staging"
    said = project.run(code=3).stdout
    assert "passed — fix (check): test -s app.txt" in said and "+fixed" in said
    assert "STAGE=staging, from the shell that began the run" in said

    project.write("app.txt", "reverted\n")
    project.env["STAGE"] = "production"
    again = project.piton("approve", "ship", "--resume", code=3)
    assert "was not approved: app.txt changed" in again.stderr and "STAGE" in again.stderr
    assert "[ok] fix/check" in again.stdout
    shown = project.piton("next").stdout
    assert shown.index("changed outside this run") < shown.index("-fixed") < shown.index("will run")
    assert (
        "fix/check" in project.piton("status").stdout and not (project.path / "../shipped").exists()
    )


def test_an_expired_approval_is_not_shown_as_open(project):
    project.graph("nodes: {ask: {approve: Go on?, timeout: 2s}}")
    project.run(code=3)
    run = piton.Project(project.path).find()
    until(lambda: not run.pending())
    assert [request.expired for request in run.pending(expired=True)] == [True]
    assert not inbox(piton.Project(project.path)) and not run.wait(timeout=0).waiting
    listed = project.json("next")
    assert (listed["pending"], listed["expired"]) == ([], ["ask"])
    for verb in ("next", "status"):
        said = project.piton(verb).stdout
        assert "has expired" in said and "piton resume" in said and "piton approve" not in said
