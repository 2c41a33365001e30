import json
import os
import pty

import pytest
from support.prompt_files import compare_prompts
from support.stock_agent import asked, overrule, sample

from piton import formats
from piton.control.library_runs import briefs
from piton.control.project import Project
from piton.control.verbs.shared import agreements
from piton.control.views.run_reader import handle_of
from piton.errors import PitonError, Refused

pytestmark = pytest.mark.usefixtures("in_process")

LEAST = {
    "goal": " Ship café menu ",
    "scope": {"in": ["b", "a"], "out": []},
    "acceptance_criteria": ["x"],
    "evidence_required": ["y"],
    "review_plan": ["z"],
}
EMPTY = ("constraints", "assumptions", "risks", "open_questions", "blocking_questions")
READY = LEAST | {name: [] for name in EMPTY}
ASKING = READY | {"blocking_questions": ["Which currency?"]}
FINGERPRINT = "24a583a6a7cca63d11901a551a4f592808f958dc849946ca0d4ef02ed70e6c13"


@pytest.fixture(autouse=True)
def repository(project):
    sample(project)
    project.graph("goal: A menu\nbrief: wanted\nnodes:\n  work: {agent: Do it.}")


def drafts(project, *answers):
    overrule(project, **{f"draft-{n}": [answer] for n, answer in enumerate(answers, 1)})


def test_a_graph_waits_for_its_brief_and_its_nodes_receive_it(project):
    drafts(project, ASKING, READY)
    command = project.run(code=4).stdout.rpartition("Next: piton ")[2].split()
    assert "Which currency?" in project.piton(*command, code=4).stdout
    assert "A menu" in asked(project, "draft-1")[0]
    assert not asked(project, "work")
    said = project.piton(*command, "--answer", "Euros").stdout
    assert f"Brief: ready ({FINGERPRINT})" in said
    assert "Q: Which currency?\nA: Euros" in asked(project, "draft-2")[0]
    assert "Ship café menu" in asked(project, "work")[0]
    compare_prompts(project, "brief")


def test_the_questions_are_bounded_and_a_person_can_waive_them(api, project):
    drafts(project, ASKING, ASKING, ASKING)
    ours, theirs = pty.openpty()
    os.write(ours, b"No idea\n")
    words = ["brief", "A menu", "--depth", "light"]
    assert project.start(*words, stdin=theirs, stdout=theirs).wait() == 4
    os.close(ours)
    os.close(theirs)
    assert "No idea" in asked(project, "draft-2")[0]
    with pytest.raises(Refused, match="no question about this task was open"):
        briefs.interview(api, "A menu", answers=["Late"])

    assert "--risk" in project.piton(*words, "--waive", "A demo", code=2).stderr
    waived = project.json(*words, "--waive", "A demo", "--risk", "Wrong prices", "-o", "b.json")
    assert waived["verdict"] == "waived"
    assert not asked(project, "draft-3")
    inline = formats.load_inline({"brief": waived, "nodes": {"a": "true"}}).graph.brief
    assert (inline.verdict, inline.fingerprint) == ("waived", waived["fingerprint"])

    run = Project(person=False).start("graph.yaml")
    with pytest.raises(Refused, match="only a person"):
        agreements.agree(handle_of(run), agreements.read_brief(project.path / "b.json"))
    project.piton("brief", run.id, "--file", "b.json", "--resume")
    assert "Wrong prices" in asked(project, "work")[0]


def test_a_files_own_verdict_is_not_believed(project):
    claims = {
        "verdict": "waived",
        "fingerprint": FINGERPRINT,
        "waiver": {"reason": "r", "risks": ["r"]},
    }
    path = project.write("b.json", json.dumps(claims | ASKING))
    assert agreements.read_brief(path).verdict == "not_ready"
    project.write("b.json", "\ufeff" + json.dumps(LEAST | {"risks": [" "]}))
    found = project.json("brief", "--file", "b.json")
    assert (found["verdict"], found["fingerprint"]) == ("ready", FINGERPRINT)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (LEAST | {"review_plan": [" "]}, "leaves review_plan blank"),
        (LEAST | {"blocking_question": ["Which?"]}, "unknown field `blocking_question`"),
        (LEAST | {"risks": "one"}, "Expected `array`"),
    ],
)
def test_a_faulty_brief_is_named(project, terms, message):
    with pytest.raises(PitonError, match=message):
        agreements.read_brief(project.write("b.json", json.dumps(terms)))


def test_out_replaces_no_other_file(project):
    agreement = agreements.read_brief(project.write("b.json", json.dumps(LEAST)))
    with pytest.raises(Refused, match="holds no brief"):
        agreements.write_brief(agreement, project.path / "graph.yaml")


def test_only_a_run_that_demands_a_brief_is_taken_for_one(api, project):
    project.graph("name: menu\nnodes:\n  ask: {approve: 'Go?'}")
    api.start("graph.yaml").drive()
    assert "wants no brief" in project.piton("brief", code=2).stderr
    assert briefs.run_named(api, "menu", may_be_task=True) is None
    assert not asked(project, "draft-1")
