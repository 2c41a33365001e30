import os
import pty
from pathlib import Path

import pytest
from support.prompt_files import compare_prompts
from support.stock_agent import asked, overrule, sample

from piton.control.library.adapt import retargeted
from piton.errors import InvalidGraph

pytestmark = pytest.mark.usefixtures("in_process")

PICK = {"graph": "monitoring", "why": "It watches."}
INPUTS = {"task": "Watch ${{ it }}", "probe": "echo ran >> trace.txt"}
FIT = {"goal": "The app is watched", "inputs": INPUTS}


@pytest.fixture(autouse=True)
def repository(project):
    sample(project)


def on_a_terminal(project, answer, *words):
    ours, theirs = pty.openpty()
    try:
        os.write(ours, f"{answer}\n".encode())
        assert project.start(*words, stdin=theirs, stdout=theirs).wait() == 0
        return os.read(ours, 1 << 16)
    finally:
        os.close(ours)
        os.close(theirs)


def test_errors_are_fed_back_and_nothing_runs_unasked(project):
    broken = FIT | {"patch": {"nodes": {"analyze": {"needs": ["clasify"]}}}}
    mended = FIT | {"patch": {"nodes": {"notify": None}}}
    overrule(project, pick=[PICK | {"graph": "monitor"}, PICK], retarget=[broken, mended])
    said = project.piton("auto", "Watch the app", code=3).stdout
    assert "development-lite: " in asked(project, "pick")[0]
    assert 'Did you mean "monitoring"' in asked(project, "pick")[1]
    assert 'Did you mean "classify"' in asked(project, "retarget")[1].replace("\\", "")
    for shown in ("The app is watched", "It watches.", INPUTS["probe"], '"notify": null'):
        assert shown in said
    assert project.lines() == []

    for answer, lines in (("", []), ("y", ["ran"])):
        assert b"Run it? [y/N]" in on_a_terminal(project, answer, "auto", "Watch the app")
        assert project.lines() == lines

    status = project.json("auto", "Watch the app", "--yes")
    assert (status["state"], status["goal"]) == ("COMPLETE", "The app is watched")
    assert "notify" not in status["nodes"]
    assert project.lines() == ["ran", "ran"]
    assert len(asked(project, "pick")) == 2, "the draft that was shown is the one that ran"
    compare_prompts(project, "auto", only="retarget")


def test_feedback_is_bounded(project):
    overrule(project, pick=[PICK], retarget=[FIT | {"inputs": {}}] * 9)
    assert 'input "probe"' in project.piton("auto", "Watch", "--yes", code=1).stderr
    assert len(asked(project, "retarget")) == 3


def test_the_host_can_be_the_agent(project):
    order = project.json("auto", "Watch", "--agent", "host", code=4)["pending"][0]
    Path(order["file"]).write_text('{"graph": "monitoring", "why": "w"}')
    assert "PAUSE retarget" in project.piton("auto", "Watch", "--agent", "host", code=4).stdout
    assert not asked(project, "pick")


def test_an_approval_cannot_be_patched_away(api):
    inputs = dict.fromkeys(["version", "test", "publish", "confirm"], "x")
    patch = {
        "nodes": {"publish": {"graph": {"nodes": {"act": {"access": "write", "effect": "once"}}}}}
    }
    assert retargeted("release-lite", {"goal": "g", "inputs": inputs}, api.workspace)
    with pytest.raises(InvalidGraph, match="Keep its access"):
        retargeted("release-lite", {"goal": "g", "inputs": inputs, "patch": patch}, api.workspace)


@pytest.mark.parametrize(
    "patch",
    [{"tests": None}, {"nodes": {"fix": {"graph": {"nodes": {"build": {"fails_before": None}}}}}}],
)
def test_the_guards_on_tests_cannot_be_patched_away(api, patch):
    answer = {"goal": "g", "inputs": {"task": "x", "test": "x"}}
    fitted = answer | {"patch": {"version": 1, "tests": ["checks/**"]}}
    assert retargeted("debugging-lite", fitted, api.workspace).startswith("version: 2\n")
    with pytest.raises(InvalidGraph, match=r"`tests` guards|Keep `fails_before`"):
        retargeted("debugging-lite", answer | {"patch": patch}, api.workspace)
