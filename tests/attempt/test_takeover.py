"""`piton takeover`: a person does an agent's work, and it is judged as the agent's would be."""

import contextlib
import os
import pty
import signal
import subprocess
import termios

import pytest
from support.agent_programs import use_agent
from support.model_server import Hold, Say, Shell, model
from support.project import until

__all__ = ["model"]

AGENT = """
    agent = "slow"
    [agents.slow]
    backend = "command"
    command = ["sh", "-c", "echo agent > a.txt; echo working >&2; sleep 600"]
"""


@pytest.fixture(autouse=True)
def repository(project):
    project.write(".piton/config.toml", AGENT)
    project.write(".gitignore", "*.flag\n")
    project.git("init", "-q")
    project.git("add", "-A")
    project.git("commit", "-qm", "Start")


def at_work(project, graph):
    project.graph(graph)
    runner = project.start("run", "graph.yaml")
    until(lambda: "working" in project.piton("logs", "last", "fix", code=None).text)
    return runner


def typing(project, commands):
    """A takeover whose shell has run these commands, and is still open."""
    flag = project.home / "typed.flag"
    flag.unlink(missing_ok=True)
    verb = project.start("takeover", "fix", "--shell", stdin=subprocess.PIPE)
    verb.stdin.write(f"{commands}; touch {flag}\n")
    verb.stdin.flush()
    until(flag.exists)
    return verb


def test_work_in_a_worktree_outlives_the_verb_the_runner_and_a_failed_check(project):
    runner = at_work(
        project,
        """
        isolation: node
        nodes:
          fix: {agent: Fix it., writes: ["*.txt"], check: grep done a.txt}
          after: {needs: [fix], run: cat a.txt}
        """,
    )
    first = typing(project, "echo one >> a.txt")
    assert "another terminal" in project.piton("takeover", "fix", "--shell", code=None).text
    os.killpg(first.pid, signal.SIGKILL)
    runner.kill()
    runner.wait()
    assert "waits for tester" in project.piton("status").stdout

    failed = project.piton("takeover", "fix", "--shell", stdin="echo two >> a.txt", code=1)
    assert "grep done" in failed.text and not (project.path / "a.txt").exists()

    project.piton("takeover", "last", "fix", "--shell", stdin="echo done >> a.txt")
    project.piton("wait")
    assert project.status()["nodes"]["after"]["output"].split() == ["agent", "one", "two", "done"]
    assert "`tester` took `fix` over" in project.piton("report").stdout


def test_a_person_is_held_to_the_scope_and_the_schema_and_a_node_cannot_take_over(project):
    runner = at_work(project, "nodes: {fix: {agent: Fix., writes: [a.txt], schema: {type: array}}}")
    by_node = project.piton("takeover", "fix", "--shell", env={"PITON_NODE": "x"}, code=None)
    assert "person" in by_node.text and by_node.returncode

    assert "--answer" in project.piton("takeover", "fix", "--shell", code=None).text
    strayed = project.piton("takeover", "fix", "--shell", "--answer=[1]", stdin="touch b", code=1)
    assert "outside its `writes`: b" in strayed.text and runner.wait() == 1

    project.piton("takeover", "fix", "--shell", "--answer=[1]", stdin="rm b")
    assert project.status()["nodes"]["fix"]["output"] == [1]


def test_ctrl_c_in_the_runner_closes_the_shell_and_keeps_the_work(project):
    runner = at_work(project, "isolation: node\nnodes: {fix: {agent: Fix., writes: [a.txt]}}")
    verb = typing(project, "echo one >> a.txt")

    runner.send_signal(signal.SIGINT)

    assert verb.wait() and "was stopped" in verb.stdout.read() and runner.wait() == 130
    project.piton("takeover", "fix", "--shell")
    assert project.lines("a.txt") == ["agent", "one"]


def test_codex_opens_in_the_terminal_with_the_conversation_that_was_stopped(project, model):
    use_agent(project, model, "codex")
    project.graph("nodes: {fix: {agent: Fix it., writes: [a.txt], check: grep person a.txt}}")
    held = Hold(Say("Never heard."))
    model.script(Shell("echo agent > a.txt"), held)
    steps = [Shell("echo person >> a.txt"), Say("Appended.")]
    # Codex also asks the model for a title, in a request that lacks the conversation.
    model.always(lambda seen: steps.pop(0) if "echo agent" in seen.text else Say("A title"))
    trusted = f'[projects."{project.path}"]\ntrust_level = "trusted"\n'
    project.write(project.home / ".codex/config.toml", trusted)
    runner = project.start("run", "graph.yaml")
    until(lambda: held.reached)
    keyboard, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, 120))
    os.set_blocking(keyboard, False)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    verb = project.start("takeover", "fix", env={"TERM": "xterm"}, **streams)
    screen = bytearray()

    def shows(text):
        with contextlib.suppress(BlockingIOError):
            screen.extend(chunk := os.read(keyboard, 1 << 16))
            if b"\x1b[6n" in chunk:
                os.write(keyboard, b"\x1b[1;1R")  # It has asked where the cursor is.
        return text in screen

    for awaited, pasted in ((b"interrupted", b"Append"), (b"Appended.", b"/quit")):
        until(lambda awaited=awaited: shows(awaited))
        os.write(keyboard, b"\x1b[200~" + pasted + b"\x1b[201~\r")
    until(lambda: shows(b"[ok] fix"))

    assert (verb.wait(), runner.wait()) == (0, 0)
    assert project.lines("a.txt") == ["agent", "person"]
    os.close(keyboard)
    os.close(terminal)
