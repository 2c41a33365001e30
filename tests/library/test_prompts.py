"""Prompts that no built-in graph shows. The other tests here keep those of the built-in graphs."""

import pytest
from support.prompt_files import compare_prompts
from support.scripted_agent import prompts, script

from piton.execution.attempt.prompts import continuation
from piton.execution.attempt.prompts.quotes import Quotes
from piton.execution.order import Order
from piton.folder import RunFolder
from piton.graph.expressions import as_data
from piton.graph.model import Node

pytestmark = pytest.mark.usefixtures("in_process")

ACCEPT = {"verdict": "accept", "reasons": ["Fine."]}


@pytest.fixture(autouse=True)
def repository(project):
    project.git("init", "-q")
    project.write("app.txt", "old\n")
    project.git("add", ".")
    project.git("commit", "-qm", "Start")


def test_a_stronger_agent_a_plan_that_is_sent_back_and_a_persons_comment(project):
    project.graph("""
        version: 2
        nodes:
          plan: {agent: Plan a greeting.}
          sound:
            needs: [plan]
            gate: "Is this plan sound? ${{ nodes.plan.output }}"
            back: {to: plan}
          write:
            needs: [plan, sound]
            agent: Write the greeting by the plan.
            writes: [app.txt]
            check: grep -q Hello app.txt
            tier: [low, high]
            attempts: 2
          review: {needs: [write], gate: Is it polite?}
          ok: {needs: [review], approve: Ship it?}
    """)
    texts = ("Hi", "Hello", "Hello, friend")
    writes = [{"sh": f"echo {text} > app.txt", "say": f"I wrote {text}."} for text in texts]
    vague = {"verdict": "revise", "reasons": ["It names no file."]}
    plans = ["Greet.", "Greet in app.txt."]
    script(project, plan=plans, sound=[vague, ACCEPT], write=writes, review=[ACCEPT])
    project.piton("trust")
    project.run(code=3)
    project.piton("revise", "last", "ok", "Call them a friend.\nKeep it short.", "--resume", code=3)

    assert "\nGreet.\n" in prompts(project, "plan")[1]
    _, stronger, revised = prompts(project, "write")
    assert "Another agent" in stronger and "+Hi" in stronger and "I wrote Hi." in stronger
    for prompt in (revised, prompts(project, "review")[1]):
        before = prompt[: prompt.index("1. Call them a friend.\n   Keep it short.")]
        assert before.count("<data-") == before.count("</data-"), "it is not inside a data tag"
    assert "I wrote" not in prompts(project, "review")[1]
    compare_prompts(project, "sent-back")


def test_the_agent_that_picks_and_a_loop_that_only_goes_on(project):
    project.graph("""
        version: 2
        nodes:
          tune:
            agent: Shorten app.txt.
            writes: [app.txt]
            check: test -s app.txt
            best_of: 2
            pick: {gate: Which is clearer?}
          note: {needs: [tune], agent: Suggest one more idea.}
          count:
            needs: [note]
            run: echo "Ideas so far, $N"
            env: {N: "${{ round }}"}
            back: {to: note, if: round < 2}
    """)
    steps = {f"tune[{n}]": [{"sh": f"echo {n} > app.txt", "say": "Pick me."}] for n in (1, 2)}
    script(project, steps | {"tune/pick": [{"route": "2"}]}, note=["An idea."])
    project.piton("trust")
    project.run()

    [pick] = prompts(project, "tune/pick")
    assert "Shorten app.txt." in pick and "+1" in pick and "+2" in pick and "Pick me" not in pick
    again = prompts(project, "note")[1]
    assert "Ideas so far, 1" in again and "wrong" not in again
    compare_prompts(project, "best-of")


def test_a_conversation_that_is_taken_up_again_gets_the_comments():
    ids = {"run": "r", "token": "t", "launch": 1, "seal": "", "address": "a", "workspace": "/"}
    said = continuation(Order(**ids, node=Node("a", "agent"), comments=("Use tabs.",)))
    assert "1. Use tabs." in said and "<data-" not in said


def test_a_named_file_is_quoted_for_a_model_that_cannot_open_it_and_never_for_a_node(tmp_path):
    folder = RunFolder(tmp_path)
    line = f"The plan: {folder.file('A step. ' * 3000, None)}"

    def task(text, can_open):
        return Quotes(folder).with_named_files(text, can_open=can_open)

    assert task(line, can_open=True) == f"{line} (24,000 bytes: open it)"
    assert task(line, can_open=False) == f"{line}\n{as_data('that file', 'A step. ' * 3000)}"
    assert task(as_data("a node", line), can_open=False) == as_data("a node", line)
