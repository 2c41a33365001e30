"""The verbs that read, and what the command line does with odd input."""

import os
import sqlite3
from contextlib import closing

import pytest
from support.project import hold, until


def test_logs_hold_every_attempt_and_can_be_followed(project):
    project.graph(f"""
        nodes:
          a:
            attempts: 2
            run: seq 3; [ $PITON_ATTEMPT = 2 ] || exit 1; touch began; {hold("go")}; echo end >&2
    """)
    project.run("--detach")
    until((project.path / "began").exists)
    follower = project.start("logs", "a", "-f", "--tail", "1")
    assert [follower.stdout.readline() for _ in range(4)][1::2] == ["3\n", "3\n"]
    project.touch("go")
    assert follower.stdout.read() == "end\n" and follower.wait() == 0
    assert [log["stdout"] for log in project.json("logs", "last", "a")] == ["1\n2\n3\n"] * 2
    assert "Did you mean" in project.piton("logs", "last", "aa", code=2).stderr


def test_terminal_escapes_stay_text(project):
    project.graph(r"""
        goal: "goal \e[2J"
        outputs: {said: "${{ nodes.good.output }}"}
        nodes:
          good: {title: "title \e[31m \x9b", run: "printf 'out \\033[2J \\377'"}
          bad: printf '\033]0;owned\007\n[ok] forged\r' >&2; exit 1
          ask: {approve: "really\e[1A?"}
    """)
    said = project.run(code=3).text
    for verb in ("status", "logs", "next", "journal", "runs", "wait"):
        said += project.piton(verb, code=None).text + project.piton(verb, "--json", code=None).text
    assert "\\x1b]0;owned" in said
    assert not set(said) & set("\x1b\x07\x9b")


def test_saved_forms_and_odd_paths_give_the_same_run(project):
    folder = project.path / "내 프로젝트 ?#%"
    folder.mkdir()
    text = "\ufeffinputs:\r\n  v: {}\r\nnodes:\r\n  가: |\r\n    echo é $INPUT_V\r\n"
    (folder / "그래프.yaml").write_bytes(text.encode())
    (folder / "in.yaml").write_bytes(b"\xef\xbb\xbfv: 1.30\r\n")
    status = project.json("run", "그래프.yaml", "--inputs", "in.yaml", cwd=folder)
    assert status["nodes"]["가"]["output"] == "é 1.30"
    (folder / "deep").mkdir()
    assert project.json("status", "그래프", cwd=folder / "deep")["run"] == status["run"]


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (("run", "missing.yaml"), 2, "missing.yaml"),
        (("run", "graph.yaml", "-i", "n=x", "-i", "m=1"), 2, "must be an integer"),
        (("run", "graph.yaml", "-i", "n"), 2, "NAME=VALUE"),
        (("run", "graph.yaml", "--run-id", "../out"), 2, "cannot be a run's id"),
        (("run", "graph.yaml", "--retry"), 2, "no run"),
        (("run", "graph.yaml", "--runs-root", "graph.yaml/runs"), 1, "cannot keep runs"),
        (("run", "graph.yaml", "--runs-root", "/proc/runs"), 1, "cannot keep runs"),
        (("run", "graph.yaml", "--agent", "cluade"), 2, 'Did you mean "claude"'),
        (("run", "graph.yaml"), 1, "was not found on PATH"),
        (("status",), 2, "no runs"),
        (("stauts",), 2, 'Did you mean "status"'),
        (("graph.yaml",), 2, "piton run graph.yaml"),
    ],
)
def test_bad_input_names_the_cause(project, words, code, said):
    project.graph("inputs: {n: {type: integer, default: 1}}\nnodes: {a: {run: [no-such-program]}}")
    assert said in project.piton(*words, code=code).text


def test_text_that_is_not_utf8_is_refused_and_nothing_is_lost(project):
    project.graph("nodes: {ask: {approve: Go?}}")
    project.run(code=3)
    assert (
        "UTF-8" in project.piton("approve", "ask", "--reason", os.fsdecode(b"\xff"), code=2).stderr
    )
    project.piton("approve", "ask", "--resume")


def test_runs_ignore_themselves_in_git(project):
    project.git("init", "-q")
    project.graph("nodes: {a: 'true'}")
    project.run()
    project.run("--runs-root", "elsewhere")
    assert project.git("status", "--porcelain") == "?? graph.yaml"


def test_a_run_is_driven_in_its_own_folder_from_anywhere(project, tmp_path):
    project.graph("nodes: {ask: {approve: Go?}, a: {needs: [ask], run: touch here}}")
    project.run(code=3)
    root = project.path / ".piton/runs"
    project.piton("approve", "ask", "--resume", "--runs-root", root, cwd=project.home)
    assert (project.path / "here").exists()


def test_diff_compares_graphs_statuses_and_outputs(project):
    project.graph("inputs: {v: {}}\nnodes: {same: 'true', says: echo $INPUT_V, old: 'true'}")
    project.run("--run-id", "a", "-i", "v=one")
    project.graph("inputs: {v: {}}\nnodes: {same: 'true', says: echo $INPUT_V, new: 'false'}")
    project.run("--run-id", "b", "-i", "v=two", code=1)
    found = project.json("diff", "a", "b")
    assert found["graph"] == ['node "new" was added', 'node "old" was removed']
    assert found["inputs"] == {"v": ["one", "two"]}
    assert [n["changed"] for n in found["nodes"][:2]] == [[], ["output"]]
    text = project.piton("diff", "a", "b").stdout
    assert "absent → failed" in text and "-one\n  +two" in text


def test_completion_knows_verbs_runs_and_nodes(project):
    project.graph("nodes: {ask: {approve: Go?}}")
    project.run("--run-id", "release", code=3)
    assert "_PITON_COMPLETE" in project.piton("completion", "zsh").stdout
    for typed, wanted in (("appr", "approve"), ("status rel", "release"), ("deny last a", "ask")):
        words = f"piton {typed}"
        env = {"_PITON_COMPLETE": "bash_complete", "COMP_WORDS": words}
        offered = project.piton(env=env | {"COMP_CWORD": str(words.count(" "))}).stdout
        assert offered.split() == [f"plain,{wanted}"]


def test_the_status_of_a_parked_run_needs_no_replay(project):
    project.graph("nodes: {ask: {approve: Go?}}")
    project.run("--run-id", "r", code=3)
    with closing(sqlite3.connect(project.path / ".piton/runs/r/journal.db")) as db:
        db.executescript("DELETE FROM events")
    assert "piton approve r ask --resume" in project.piton("status").stdout
