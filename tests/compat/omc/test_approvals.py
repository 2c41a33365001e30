"""Remote approvals, and checkpoints."""

import json
import re

import pytest
from support.descriptors import approval, command, descriptor, save
from support.project import hold, until

RUN = ("graph", "run", "descriptor.json", "--approval-mode", "remote")
DECIDE = ("graph", "approvals", "decide", "trial")


def listed(project):
    return project.json("graph", "approvals", "list")


def answers(project):
    journal = project.piton("journal", "trial", "--json").stdout
    return re.findall(r'"event":"answered".*?"by":({.*?})', journal)


def test_a_waiting_gate_is_listed_and_decided_by_its_activation(project):
    save(project, descriptor("ask z", approval("ask", "Ship it?\nIt is late.")))
    assert project.piton("graph", "approvals", "list").stdout == "No pending approvals.\n"
    runner = project.start(*RUN)
    until(lambda: listed(project))
    head, *rest = project.piton("graph", "approvals", "list").stdout.splitlines()
    assert re.fullmatch(r"trial  ask-act0  node=ask  created=[\d-]+T[\d:]+\.\d{3}Z", head)
    assert rest == [
        *("  Ship it?", "  It is late."),
        "  decide: piton graph approvals decide trial ask-act0 <approved|denied>",
    ]
    assert '"ask-act0"?' in project.piton(*DECIDE, "aks-act0", "approved", code=1).stderr
    done = project.piton(*DECIDE, "ask-act0", "approved", "--by", "release-bot")
    assert done.stdout == "Recorded approved for ask-act0 (run trial).\n"
    assert (runner.wait(), project.lines(), listed(project)) == (0, ["z"], [])
    assert "[approval]" not in runner.stdout.read()
    assert "release-bot" in answers(project)[0]
    assert "first answer stands" in project.piton(*DECIDE, "ask-act0", "denied", code=1).stderr


def test_a_gate_can_be_decided_before_it_is_reached_but_not_by_a_node(project):
    own = "piton graph approvals decide trial ask-act0 approved 2>> trace.txt"
    first = command("a", f"{own}; {hold('go')}")
    save(project, descriptor("a ask, ask z", first, approval("ask")))
    runner = project.start(*RUN)
    assert "only a person" in until(project.lines)[0]
    project.piton(*DECIDE, "ask-act0", "denied")
    project.touch("go")
    assert (runner.wait(), "[denied] ask" in runner.stdout.read()) == (1, True)


@pytest.mark.parametrize(("policy", "code"), [((), 1), (("--approval-timeout-policy=approve",), 0)])
def test_a_timeout_decides_by_its_policy_and_the_journal_says_so(project, policy, code):
    save(project, descriptor("ask z", approval("ask")))
    project.piton(*RUN, "--approval-timeout", "0.1", *policy, code=code)
    assert json.loads(answers(project)[0])["channel"] == "timeout"


def test_a_denial_rolls_back_to_the_checkpoint_and_loses_nothing(project):
    edit = command("a", "echo after > kept.txt; touch new.txt")
    save(project, descriptor("a ask, ask z", edit, approval("ask")))
    kept = project.write("kept.txt", "committed")
    project.git("init", "-q")
    project.git("add", ".")
    project.git("commit", "-qm", "Begin")
    kept.write_text("before")
    runner = project.start(*RUN, "--checkpoint")
    saved = re.match(r"Checkpoint ([0-9a-f]{12}) created", runner.stdout.readline())[1]
    until(lambda: listed(project))

    project.piton(*DECIDE, "ask-act0", "approved", "--rollback", saved, code=1)
    deny = (*DECIDE, "ask-act0", "denied", "--rollback", saved)
    assert "Add --force" in project.piton(*deny, code=1).stderr
    assert (runner.wait(), kept.read_text()) == (1, "after\n")
    undo = re.search(r"in checkpoint (\w+)", project.piton(*deny, "--force").stdout)[1]
    assert (kept.read_text(), (project.path / "new.txt").exists()) == ("before", False)
    assert project.git("show", f"{undo}:kept.txt") == "after"
