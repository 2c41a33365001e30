"""Approvals: who may answer, what an answer covers, and asking on a terminal."""

import os
import pty
import select

from support.project import hold, until
from support.scripted_agent import prompts, script


def test_three_wait_at_once_and_are_answered_in_any_order_while_work_goes_on(project):
    project.graph(f"""
        nodes:
          slow: {hold("go")}
          ask: {{approve: One?}}
          ship: {{for_each: [eu, us], access: external, run: echo $ITEM >> trace.txt}}
    """)
    runner = project.start("run", "graph.yaml")
    until(lambda: (project.path / ".piton/runs/.index").exists())
    until(lambda: len(project.json("next", code=None).get("pending", ())) == 3)
    assert 'Did you mean "ship[us]"' in project.piton("approve", "ship[su]", code=2).stderr
    project.piton("approve", "ship[us]")
    until(lambda: project.lines() == ["us"])
    project.piton("approve", "ask", "--as", "release manager", "--reason", "looks right")
    project.piton("deny", "ask", code=2)
    project.piton("approve", "ship[eu]")
    project.touch("go")
    assert runner.wait() == 0
    answers = [e for e in project.json("journal", "--node", "ask") if e["event"] == "answered"]
    by = {"name": "release manager", "channel": "cli", "reason": "looks right"}
    assert [answer["by"] for answer in answers] == [by]


def test_deny_rework_resume_runs_the_checks_and_asks_again(project):
    project.graph("""
        nodes:
          build: echo build >> trace.txt
          test: {needs: [build], run: echo test >> trace.txt}
          ask: {needs: [test], approve: Ship?}
    """)
    project.run(code=3)
    old = project.json("next")["pending"][0]["digest"]
    project.piton("deny", "ask", "--resume", code=1)
    assert project.status()["reason"] == "denied"
    project.run("--from", "build", code=3)
    assert project.lines() == ["build", "test"] * 2
    assert "has changed" in project.piton("approve", "ask", "--digest", old, code=2).stderr


def test_an_approval_is_void_once_what_it_covered_changes(project):
    text = """
        nodes:
          ask: {approve: Ship?, covers: [ship]}
          ship: {needs: [ask], access: external, run: echo VERSION >> trace.txt}
    """
    project.graph(text.replace("VERSION", "one"))
    assert "echo one" in project.run(code=3).stdout
    project.piton("approve", "ask")
    project.graph(text.replace("VERSION", "two"))
    assert "echo two" in project.run("--amend", code=3).stdout
    assert not project.lines()


def test_allow_covers_the_node_as_it_was_defined(project):
    text = "nodes:\n  a: test -e fixed\n  ship: {needs: [a], access: external, run: echo %s}"
    project.graph(text % "one")
    project.run("--allow", "external", code=1)
    project.touch("fixed")
    project.graph(text % "two")
    project.run("--amend", code=3)
    project.run("--allow", "shpi", code=2)


def test_an_approval_that_nobody_answers_in_time_is_denied(project):
    project.graph("nodes: {ask: {approve: Go?, timeout: 200ms}}")
    project.run("--wait", code=1)
    assert project.status()["reason"] == "denied"


def test_a_node_cannot_grant_authority_even_with_its_variables_hidden(project):
    project.graph("""
        limits: {nodes: 9}
        nodes:
          ask: {approve: Go?}
          sly: |
            piton approve ask; echo $? >> trace.txt
            env -u PITON_NODE -u PITON_LAUNCH piton approve ask; echo $? >> trace.txt
            piton limit nodes=99; echo $? >> trace.txt
    """)
    project.run(code=3)
    assert project.lines() == ["2", "2", "2"]


class Terminal:
    def __init__(self, project, *args):
        self.fd, theirs = pty.openpty()
        name = os.ttyname(theirs)
        self.process = project.start(
            *args,
            env={"TERM": "xterm"},
            stdin=theirs,
            stdout=theirs,
            # Opening it makes it the controlling terminal of the new session.
            preexec_fn=lambda: os.close(os.open(name, os.O_RDWR)),
        )
        self.text, self._theirs = "", theirs

    def sees(self, words, times=1):
        def seen():
            while select.select([self.fd], [], [], 0)[0]:
                self.text += os.read(self.fd, 65536).decode(errors="replace")
            return self.text.count(words) >= times

        until(seen)

    def types(self, line):
        os.write(self.fd, line.encode() + b"\n")


def test_a_terminal_takes_the_answer_to_an_ask_and_a_comment(project):
    project.graph("""
        nodes:
          where: {ask: Where?, choices: [eu, us]}
          write: {needs: [where], agent: Write it}
          ok: {needs: [write], approve: Ship?}
    """)
    script(project, write=["Done."])
    terminal = Terminal(project, "run", "graph.yaml")
    for prompt, times, typed in (
        ("Your answer", 1, "mars"),
        ("Your answer", 2, "EU"),
        ("[r]evise", 1, "r"),
        ("What should write change?", 1, "Be Kinder\nAnd shorter"),
        ("[r]evise", 2, "y"),
    ):
        terminal.sees(prompt, times)
        terminal.types(typed)
    terminal.sees("COMPLETE")
    assert "The choices are: eu, us" in terminal.text
    assert "Be Kinder\n   And shorter" in prompts(project, "write")[1]


def test_a_terminal_shows_a_live_view_and_asks_in_place(project):
    project.graph(f"""
        nodes:
          slow: printf 'halfway \\033]0;owned\\007\\n'; {hold("go")}
          one: {{needs: [slow], approve: First?}}
          two: {{needs: [one], approve: Second?}}
          three: {{needs: [two], approve: Third?}}
    """)
    terminal = Terminal(project, "run", "graph.yaml")
    terminal.sees("halfway")
    terminal.sees("0/4")
    project.touch("go")
    terminal.sees("Approve?")
    terminal.types("maybe")
    terminal.sees("Approve?", 2)
    terminal.types("y")
    terminal.sees("Approve?", 3)
    project.piton("approve", "two")
    terminal.sees("Approve?", 4)
    terminal.types("later")
    terminal.sees("NEEDS_APPROVAL")
    assert terminal.process.wait() == 3
    assert "\x1b]0;" not in terminal.text
    assert project.statuses()["one"] == "passed"


def test_an_approval_shows_and_covers_the_item(project):
    text = """
        nodes:
          ask: {approve: Go?, covers: [ship]}
          hold: {needs: [ask], approve: Now?}
          ship:
            needs: [hold]
            for_each: [{host: HOST}]
            access: external
            run: echo $ITEM >> trace.txt
    """
    project.graph(text.replace("HOST", "staging"))
    assert "staging" in project.run(code=3).stdout
    project.piton("approve", "ask")
    project.graph(text.replace("HOST", "production"))
    project.run("--amend", code=3)
    assert "production" in project.piton("approve", "hold", "--resume", code=3).stdout
    assert not project.lines()


def test_allow_does_not_survive_a_change_to_what_an_inner_graph_is_given(project):
    project.write(
        "inner.yaml",
        """
        inputs: {to: {}}
        nodes:
          hold: test -e go
          ship: {needs: [hold], access: external, run: echo $INPUT_TO >> trace.txt}
        """,
    )
    project.graph("nodes: {g: {graph: inner.yaml, with: {to: staging}}}")
    project.run("--allow", "g", code=1)
    project.touch("go")
    project.graph("nodes: {g: {graph: inner.yaml, with: {to: production}}}")
    project.run("--amend", code=3)
    project.piton("resume", "--allow", "g/ship")
    assert project.lines() == ["production"]


def test_the_view_comes_back_after_a_question_without_erasing_it(project):
    project.graph(f"""
        nodes:
          slow: echo halfway; {hold("go")}; echo nearly; {hold("end")}
          first: {hold("ask")}
          ask: {{needs: [first], approve: Go?}}
    """)
    terminal = Terminal(project, "run", "graph.yaml")
    terminal.sees("halfway")
    project.touch("ask")
    terminal.sees("Approve?")
    terminal.types("y")
    project.touch("go")
    terminal.sees("nearly")
    until_the_first_frame = terminal.text.partition("Approve?")[2].partition("slow")[0]
    assert "\x1b[1A" not in until_the_first_frame
