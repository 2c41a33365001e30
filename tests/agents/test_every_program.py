"""One set of tests for Claude Code, Codex and OpenCode: the real programs, under `piton run`."""

import contextlib
import shutil
import signal

import psutil
import pytest
from support.agent_programs import KEY, MODELS, PROGRAMS, program_path, use_agent
from support.model_server import Fail, Give, Hold, Say, Shell, Write
from support.project import need, until

import piton
from piton.kernel.events import Finished

WRITER = "nodes: {work: {agent: Write the note., writes: [note.txt]}}"


@pytest.fixture(autouse=True, params=PROGRAMS)
def program(request, project, model):
    project.git("init", "-q")
    use_agent(project, model, request.param)
    return request.param


def work(project):
    return project.status()["nodes"]["work"]


def commands_of(project):
    """The command line of every live process of this test."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("HOME") == str(project.home):
                found.append(" ".join(process.cmdline()))
    return found


def test_a_reader_answers_and_its_write_is_refused(project, model, program):
    project.write("AGENTS.md", "Indent with tabs.")
    project.graph("nodes: {work: {agent: Qu'y a-t-il ici ?}}")
    model.script(Write(project.path / "note.txt", "hi"), Say("Très peu."))

    project.run()

    node, first = work(project), model.requests[0]
    assert (node["output"], node["model"], node["tokens"]) == ("Très peu.", MODELS[program], 240)
    events = [entry.event for entry in piton.Project(project.path).find("last").events()]
    assert [e.result.usage.output_tokens for e in events if isinstance(e, Finished)] == [40]
    assert not (project.path / "note.txt").exists()
    assert "Qu'y a-t-il ici ?" in first.text and first.text.count("Indent with tabs.") == 1
    assert first.key == KEY


def test_a_structured_answer_comes_after_a_reminder_in_the_same_conversation(project, model):
    project.graph("""
        nodes:
          work:
            agent: Count them.
            schema: {type: object, properties: {n: {type: integer}}, required: [n]}
    """)
    model.always(
        lambda seen: Give({"n": 3}) if "Do not do the work again" in seen.text else Say("Three!")
    )

    project.run()

    assert (work(project)["output"], work(project)["attempts"]) == ({"n": 3}, 1)
    assert "Three!" in model.requests[-1].text


# OpenCode takes about ten seconds of CPU to start, and starts four times here.
@pytest.mark.timeout(400)
def test_three_rounds_of_revising_keep_every_comment_and_end_on_the_final_tree(project, model):
    project.graph("""
        nodes:
          work: {agent: Write the note., writes: [note.txt], check: test -s note.txt}
          ship: {needs: [work], run: cp note.txt shipped.txt, access: external}
    """)
    comments = ["Make it shorter.", "Make it kinder.", "note.txt:1: Sign it."]
    for draft in range(4):
        model.script(Shell(f"echo draft {draft} > {project.path}/note.txt"), Say("Done."))
    project.run(code=3)

    for words in (comments[:1], comments[1:2], ["--line", comments[2]]):
        project.piton("revise", *words, "--resume", code=3)

    assert all(comment in model.requests[-2].text for comment in comments)
    [request] = project.json("next")["pending"]
    assert "+draft 3" in request["diff"] and "draft 2" not in request["diff"]
    assert "-draft 2\n+draft 3" in request["revised_diff"]
    assert [(one["outcome"], one["stale"]) for one in request["evidence"]] == [("passed", False)]
    project.piton("approve", "ship", "--digest", request["digest"], "--resume")
    assert project.lines("shipped.txt") == ["draft 3"]


def test_a_writer_writes_and_no_file_of_the_run_holds_the_key(project, model):
    project.graph(WRITER)
    note = project.path / "note.txt"
    model.script(Write(note, "hi\n"), Shell(f"env >> {note}"), Say(f"I saw {KEY}."))

    project.run()

    assert work(project)["changes"]["files"] == ["note.txt"]
    assert note.read_text().startswith("hi\n") and "PITON_NODE=work" in note.read_text()
    assert KEY not in note.read_text(), "its commands must not inherit the key"
    files = [path for path in (project.path / ".piton").rglob("*") if path.is_file()]
    assert not [path for path in files if KEY.encode() in path.read_bytes()]


def test_in_the_sandbox_a_writer_changes_only_the_workspace(project, model):
    need(shutil.which("bwrap"), "bubblewrap")
    project.graph(f"sandbox: true\n{WRITER}")
    outside = project.home / "outside.txt"
    model.script(Shell(f"echo hi > note.txt; echo hi > {outside}"), Say("Done."))

    project.run()

    assert project.lines("note.txt") == ["hi"] and not outside.exists()


@pytest.mark.timeout(400)
def test_a_timeout_leaves_no_process(project, model, program):
    """A busy machine may not reach the command in time, and then it is given more."""
    model.always(Shell("trap '' TERM; setsid sleep 3601 & touch started; sleep 3602"))
    seconds = 12 if program == "opencode" else 3
    while not (project.path / "started").exists():
        project.graph(f"nodes: {{work: {{agent: Wait., access: write, timeout: {seconds}}}}}")
        project.run("--fresh", code=1)
        left = commands_of(project)
        assert not [line for line in left if "sleep 360" in line or program_path(program) in line]
        assert work(project)["failure"]["kind"] == "timeout"
        seconds *= 3
    until(lambda: not commands_of(project))


def test_401_fails_at_once_and_stops_further_launches(project, model):
    project.graph("jobs: 1\nnodes: {work: {agent: One., attempts: 3}, other: {agent: Two.}}")
    model.always(Fail(401))

    said = project.run(code=1).text

    nodes = project.status()["nodes"]
    assert [node["failure"]["kind"] for node in nodes.values()] == ["auth", "auth"]
    assert len(model.requests) == 1
    assert "SCRIPTED_KEY" in said


def test_429_waits_uses_no_attempt_and_loses_no_work(project, model):
    project.graph(WRITER)
    model.script(Shell("echo once >> note.txt"), Fail(429), Say("Done."))

    project.run()

    node = work(project)
    assert (node["output"], node["attempts"], len(node["launches"])) == ("Done.", 1, 2)
    assert node["tokens"] == 240 and len(model.requests) == 3
    assert "echo once" in model.requests[2].text and "Write the note." in model.requests[2].text


def test_a_runner_killed_mid_turn_sends_no_request_twice(project, model):
    project.graph(WRITER)
    held = Hold(Say("Done."))
    model.script(Shell("echo once >> note.txt"), held)
    runner = project.start("run", "graph.yaml")
    until(lambda: held.reached)

    runner.kill()
    runner.wait()
    assert "echo once" in project.piton("logs", "last", "work").stdout
    second = project.start("run", "graph.yaml")
    until(lambda: project.status()["state"] == "RUNNING")
    held.release()

    assert second.wait() == 0
    assert len(model.requests) == 2 and project.lines("note.txt") == ["once"]
    assert (work(project)["output"], work(project)["tokens"]) == ("Done.", 240)


def test_an_interrupted_writer_continues_its_conversation_and_can_be_steered(project, model):
    project.graph(WRITER)
    cut, steered = Hold(Say("Never heard.")), Hold(Say("Nearly."))
    model.script(Shell("echo once >> note.txt"), cut, steered)
    model.always(lambda seen: Say("In French." if "Use French." in seen.text else "Nearly."))
    runner = project.start("run", "graph.yaml")
    until(lambda: cut.reached)
    runner.send_signal(signal.SIGINT)
    assert runner.wait() == 130

    runner = project.start("run", "graph.yaml")
    until(lambda: steered.reached)
    project.piton("send", "last", "work", "Use French.")
    steered.release()

    assert runner.wait() == 0
    resumed = model.requests[2].text
    assert "echo once" in resumed and "You were interrupted" in resumed
    assert (work(project)["output"], work(project)["attempts"]) == ("In French.", 1)
    assert "Use French." in project.piton("journal", "last").stdout
