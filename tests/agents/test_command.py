"""Any program as an agent."""

import json

import pytest
from support.project import hold

from piton.agents import command
from piton.agents.protocol import AgentError, Usage


def shell(text, **settings):
    return {"backend": "command", "command": ["sh", "-c", text], **settings}


def test_a_large_prompt_arrives_byte_for_byte(ask):
    prompt = "$(touch x) `y` ${{ z }} 'é\"\r\n" * 50_000 + "end"
    assert ask(shell("cat"), prompt).answer.text == prompt


@pytest.mark.parametrize("sign", ["exec >&-", """echo '{"done": true}' > $PITON_AGENT_REPORT"""])
def test_a_program_that_has_answered_and_lingers_is_ended(ask, monkeypatch, sign):
    monkeypatch.setattr(command, "LINGER", 0.1)
    talk = ask(shell(f"echo one; sleep 0.4; printf two; {sign}; exec sleep 600"))
    assert talk.answer.text == "one\ntwo" and "did not exit" in talk.transcript


def test_a_program_may_leave_its_prompt_unread(ask):
    assert ask(shell("echo ok"), "x" * 1_000_000).answer.text == "ok"


def test_it_is_told_the_terms_and_may_report_its_spend(ask, project):
    script = """
        echo "$PITON_AGENT_ACCESS $PITON_AGENT_TOOLS $PITON_AGENT_MODEL $PITON_AGENT_BUDGET_USD"
        cat "$PITON_AGENT_SCHEMA"
        echo '{"tokens": 7, "cost_usd": 0.25, "model": "small-2"}' > "$PITON_AGENT_REPORT"
    """
    terms = {"tools": ("shell", "web"), "budget_usd": 1.5, "schema": {"type": "string"}}
    talk = ask(shell(script, model="small"), writable=(project.path,), follow_ups=["?"], **terms)
    told, schema = talk.answer.text.splitlines()
    assert told == "write shell,web small 1.5" and json.loads(schema) == {"type": "string"}
    assert (talk.progress.usage, talk.progress.model) == (Usage(14, 0.5), "small-2")


def test_a_follow_up_repeats_the_conversation(ask):
    text = ask(shell("cat; echo; echo reply"), follow_ups=["Try again."]).answer.text
    assert text.index("The task.") < text.index("reply") < text.index("Try again.")


def test_both_streams_reach_the_transcript_while_it_runs(ask, project):
    script = f"echo thinking >&2; {hold('saw-thinking')}; echo answer; {hold('saw-answer')}"
    talk = ask(shell(script), on_say=lambda text: project.touch(f"saw-{text.strip()}"))
    assert talk.answer.text == "answer"


def test_a_child_left_holding_its_output_does_not_hold_up_the_answer(ask):
    assert ask(shell(f"({hold('never')}) & echo ok")).answer.text == "ok"


@pytest.mark.parametrize(
    ("script", "kind", "said"),
    [
        ("echo half; echo broke >&2; exit 3", "agent", "exited with code 3: broke"),
        ("kill -9 $$", "agent", "killed by signal 9"),
        ("exit 77", "auth", "77"),
        ("exit 75", "quota", "75"),
        ("echo 'Claude AI usage limit reached|1900000000'", "quota", "usage limit"),
        ('echo nonsense > "$PITON_AGENT_REPORT"', "agent", "not a valid report"),
        ("cat /dev/zero", "agent", "a line from the agent passed the limit of 64 MiB"),
        ('yes "$(printf %99999s)"', "agent", "the answer from the agent passed the limit"),
    ],
)
def test_failures_are_told_apart(ask, script, kind, said):
    with pytest.raises(AgentError, match=said) as caught:
        ask(shell(script))
    assert caught.value.kind == kind


@pytest.mark.parametrize(
    ("name", "said"), [("nope", "not on PATH"), ("./nope", "does not exist"), ("./mine", "chmod")]
)
def test_a_program_that_cannot_run_is_explained(ask, project, name, said):
    project.write("mine", "#!/bin/sh\n")
    with pytest.raises(AgentError, match=said) as caught:
        ask({"backend": "command", "command": [name]})
    assert caught.value.kind == "start"


def test_instructions_come_from_the_repositorys_top_down_to_the_working_folder(ask, project):
    project.git("init", "-q")
    (project.path / "CLAUDE.md").write_bytes("\ufeffSee @docs/règles.md.\r\n".encode())
    project.write("docs/règles.md", "Imported. @../CLAUDE.md")
    project.write("app/AGENTS.md", "For the app.")
    project.write("other/AGENTS.md", "For another.")
    (project.home / "private").write_text("Private.")
    (project.path / "app/web").mkdir()
    (project.path / "app/web/AGENTS.md").symlink_to(project.home / "private")

    text = ask(shell("cat"), root=project.path / "app", cwd=project.path / "app/web").answer.text

    assert text.index("Imported.") < text.index("For the app.") < text.index("The task.")
    assert not any(word in text for word in ("For another.", "Private.", "\ufeff"))
