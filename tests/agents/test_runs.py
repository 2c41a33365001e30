"""What a run makes of its backends, where one backend is enough to show it."""

import shutil
from pathlib import Path

import pytest
from support.agent_programs import program_path, use_agent
from support.model_server import Fail, Give, Hold, Read, Say, Shell, Write
from support.project import alive, hold, until

EXAMPLE = Path(__file__).parents[2] / "examples/review-loop"
READER = "nodes: {work: {agent: Look.}}"
WRONG = "def slugify(title):\n    return title.lower().replace(' ', '-')\n"
NO_ACCENTS = """\
import re

def slugify(title):
    return "-".join(re.findall("[a-z0-9]+", title.lower()))
"""
RIGHT = """\
import re, unicodedata

def slugify(title):
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", plain.lower()))
"""


def work(project):
    return project.status()["nodes"]["work"]


def test_the_example_goes_implement_test_review_revise_accept(project, model):
    shutil.copytree(EXAMPLE, project.path, dirs_exist_ok=True)
    for step in (("init", "-q"), ("add", "."), ("commit", "-qm", "Start")):
        project.git(*step)
    use_agent(project, model, "claude", top={"tiers": {"high": {"model": "claude-opus-4-5"}}})
    slug = project.path / "slug.py"
    finding = "An accented letter splits its word."

    def implement(text):
        return Read(slug), Write(slug, text), Say("It is flawless.")

    model.script(*implement(WRONG), *implement(NO_ACCENTS))
    model.script(
        Give({"verdict": "revise", "reasons": ["A rule is broken."], "findings": [finding]})
    )
    model.script(*implement(RIGHT), Give({"verdict": "accept", "reasons": ["Every rule holds."]}))

    project.run()

    status = project.status()
    assert status["outputs"] == {"slug": "creme-brulee-again"}
    assert status["nodes"]["implement"]["round"] == 3 and status["tokens"] == 11 * 120
    assert status["nodes"]["review"]["model"] == "claude-opus-4-5"
    second, review, third = (model.requests[number] for number in (3, 6, 7))
    assert "test_punctuation_is_dropped" in second.text and finding in third.text
    assert "re.findall" in review.text and "It is flawless." not in review.text
    assert "Write" not in review.tools


def test_a_long_quota_wait_parks_the_run(project, model):
    use_agent(project, model, "claude")
    project.graph(READER)
    model.always(Fail(429, headers={"retry-after": 3600}))
    project.run(code=4)
    assert project.status()["reason"] == "quota" and len(model.requests) == 1


def test_a_usage_limit_notice_is_never_an_output(project, model):
    use_agent(project, model, "claude")
    project.graph(READER)
    model.script(Say("Claude AI usage limit reached|9999999999"))
    project.run(code=4)
    assert project.status()["reason"] == "quota" and work(project)["output"] is None


def test_the_cost_limit_stops_an_agent_mid_turn_and_parks_the_run(project, model):
    use_agent(project, model, "claude")
    model.always(Read(project.graph(f"limits: {{cost_usd: 0.001}}\n{READER}")))
    project.run(code=4)
    status = project.status()
    assert (status["reason"], status["cost_usd"]) == ("budget", pytest.approx(0.0012))
    assert len(model.requests) == 2


def test_a_blocked_agent_is_answered_in_its_own_conversation(project, model):
    use_agent(project, model, "codex")
    project.graph(READER)
    model.script(
        Shell("echo looked around"), Say("BLOCKED: Which one?"), Say("The blue one, then.")
    )
    assert "Which one?" in project.run(code=4).text
    project.piton("send", "last", "work", "Blue.", "--resume")
    assert work(project)["output"] == "The blue one, then."
    assert "looked around" in model.requests[2].text and "Blue." in model.requests[2].text


def test_a_plain_call_gets_the_bare_task_and_send_is_refused(project, model):
    use_agent(project, model, "chat")
    project.graph(READER)
    model.script(held := Hold(Say("Seen.")))
    runner = project.start("run", "graph.yaml")
    until(lambda: held.reached)
    said = project.piton("send", "last", "work", "Hurry.", code=2).text
    held.release()
    assert "cannot take a message" in said and "chat" in said
    assert model.requests[0].body["messages"] == [{"role": "user", "content": "Look.\n"}]
    assert runner.wait() == 0 and "Hurry." not in project.piton("journal", "last").stdout


def test_a_program_that_never_exits_is_ended_and_its_result_kept(project, model):
    lingers = f'echo $$ > pid; "$0" "$@"; {hold("never")}'
    use_agent(project, model, "claude", command=["sh", "-c", lingers, program_path("claude")])
    project.graph(READER)
    model.script(Say("Seen."))
    project.run()
    assert work(project)["output"] == "Seen." and not alive(int(project.lines("pid")[0]))


def test_an_event_line_of_10_mb_is_read_whole(project, model):
    use_agent(project, model, "claude")
    project.graph(READER)
    model.script(Say("word " * 2_000_000 + "end"))
    project.run()
    assert work(project)["ref"]["size"] == 10_000_003


BACKEND = """
from piton.agents.protocol import Answer, Backend, Progress, Usage

class Shout(Backend):
    secrets = ("SHOUT_KEY",)

    def problems(self, agent):
        return [] if "mark" in agent.options else ["it needs options.mark."]

    def run(self, request, caller):
        caller.report(Progress(usage=Usage(5, 0.5), model="loud-1"))
        first = request.prompt.splitlines()[0].upper() + request.agent.options["mark"]
        return Answer(f"{first} {request.env['SHOUT_KEY']}")
"""


def test_another_package_can_add_a_backend(project):
    project.write("site/shout.py", BACKEND)
    project.write("site/shout-1.dist-info/METADATA", "Name: shout\nVersion: 1\n")
    project.write(
        "site/shout-1.dist-info/entry_points.txt", "[piton.backends]\nshout = shout:Shout"
    )
    project.env |= {"PYTHONPATH": str(project.path / "site"), "SHOUT_KEY": "a-long-dummy-key"}
    config = 'agent = "mine"\n[agents.mine]\nbackend = "shout"\n'
    project.graph(READER)

    project.write(".piton/config.toml", config)
    assert "it needs options.mark" in project.run(code=2).text
    project.write(".piton/config.toml", f'{config}options.mark = "!"')
    project.run()

    node = work(project)
    assert node["output"].startswith("LOOK.! ") and "a-long-dummy-key" not in node["output"]
    assert (node["model"], node["cost_usd"]) == ("loud-1", 0.5)
