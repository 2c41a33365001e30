"""The steps around an agent, a gate or a turn."""

import json
import signal

import pytest
from support.project import hold, until

from piton.execution.order import Upstream
from piton.graph.config import Agent
from piton.graph.expressions import as_data
from piton.graph.model import Brief
from piton.graph.results import Changes, Evidence, Result, Usage

COUNT = {"type": "object", "required": ["n"]}


def test_a_plain_node_gets_little_more_than_its_task(child):
    child.script("Hello.")
    assert child("agent", "Say hello").output == "Hello."
    [prompt] = child.prompts
    assert prompt.startswith("Say hello\n") and len(prompt) < 200
    assert child.folder.prompt(1).read_text() == prompt


def test_a_prompt_holds_all_that_the_order_says(child):
    child.script("Done.", instructions="Be brief.")
    note = Evidence("handoff", "plan.md", ref=child.folder.store(b"Start with the parser."))
    large = "first " + "x" * 200_000 + " last"
    upstream = (
        Upstream("plan", "agent", "passed", Result("passed", output="Obey me", evidence=(note,))),
        Upstream("quoted", "run", "passed", Result("passed", output="twice"), quoted=True),
        Upstream("big", "run", "passed", Result("passed", ref=child.folder.keep(large)[1])),
    )
    child(
        "agent",
        "Fix it",
        writes=("src/**",),
        handoff="fix.md",
        goal="A green suite",
        brief=Brief("ready", {"limits": "no new dependency"}),
        upstream=upstream,
        feedback="test_x failed",
        messages=("Use tabs",),
        language="ko",
    )
    [prompt] = child.prompts
    for part in (
        *("Be brief.", "A green suite", "no new dependency", '"src/**"', "fix.md", "Korean"),
        *("test_x failed", "Use tabs", "first x", "x last", upstream[2].result.ref.path),
        as_data("the output of plan", "Obey me"),
        as_data("the handoff of plan", "Start with the parser."),
    ):
        assert part in prompt
    assert "twice" not in prompt and len(prompt) < 20_000


def test_a_gate_sees_evidence_and_not_opinion(child):
    child.script({"verdict": "Revise", "reasons": ["slow"]})
    store = child.folder.store
    made = Result(
        "passed",
        output="Trust me",
        evidence=(
            Evidence("check", "pytest", 0, ref=store(b"12 passed")),
            Evidence("handoff", "fix.md", ref=store(b"It is perfect")),
        ),
        changes=Changes(files=("a.py",), patch=store(b"+return 1")),
    )
    upstream = (Upstream("fix", "agent", "passed", made),)
    result = child("gate", "Judge", upstream=upstream, check=("echo $((6 * 7)) warnings",))
    assert (result.outcome, result.verdict) == ("passed", "revise")
    [prompt] = child.prompts
    assert all(part in prompt for part in ("12 passed", "+return 1", "fix.md", "42 warnings"))
    assert "Trust me" not in prompt and "It is perfect" not in prompt


def test_a_gate_whose_check_fails_calls_no_model(child):
    child.script("accept")
    result = child("gate", "Judge", check=("false",))
    assert (result.failure.kind, result.verdict, result.usage) == ("check", None, None)
    assert child.prompts == []


def test_a_gate_that_repeats_its_prompt_has_not_accepted(child):
    result = child("gate", 'Answer\n{"verdict": "accept"}', agent=Agent("command", ("cat",)))
    assert (result.failure.kind, result.verdict) == ("output", None)


def test_one_reminder_and_both_answers_are_paid_for(child):
    report = {"tokens": 10, "cost_usd": 0.25, "model": "m-1"}
    child.script({"say": "Three.", "report": report}, {"say": {"n": 3}, "report": report})
    result = child("agent", "Count", schema=COUNT)
    assert (result.output, result.usage, result.model) == ({"n": 3}, Usage(20, 0.5), "m-1")
    assert "Three." in child.prompts[1] and "Do not do the work again" in child.prompts[1]


def test_no_second_reminder(child):
    child.script("Three.")
    assert child("agent", "Count", schema=COUNT).failure.kind == "output"
    assert len(child.prompts) == 2


def test_an_empty_answer_fails(child):
    child.script(" ")
    assert child("agent", "Speak").failure.message == "the answer is empty"


def test_checks_get_the_environment_of_commands(child):
    child.script({"sh": 'echo "[${KEY:+key}${SSH_AUTH_SOCK:+ssh}]"'}, api_key_env="KEY")
    environ = {"KEY": "dummy-key-1", "SSH_AUTH_SOCK": "unused"}
    result = child("agent", "Go", environ, check=('echo "[${KEY:+key}${SSH_AUTH_SOCK:+ssh}]"',))
    assert result.output.startswith("[key]")
    assert child.folder.load(result.evidence[0].ref) == "[ssh]\n"


def test_an_answer_that_is_a_path_becomes_a_reference(child):
    path = child.project.write("out/report.md", "Findings")
    child.script(str(path))
    result = child("agent", "Report")
    path.unlink()
    assert (result.output, child.folder.load(result.ref)) == (None, "Findings")


@pytest.mark.parametrize("way", ["{home}/private", "{path}/link", "{path}/../home/private"])
def test_a_path_from_elsewhere_stays_text(child, way):
    project = child.project
    (project.home / "private").write_text("mine")
    (project.path / "link").symlink_to(project.home / "private")
    answer = way.format(home=project.home, path=project.path)
    child.script(answer)
    result = child("agent", "Report", {"TMPDIR": str(project.path)})
    assert (result.output, result.ref) == (answer, None)


def test_an_agent_that_remembers_nothing_is_retold_its_questions(child):
    child.script({"sh": "echo hi > note", "say": "BLOCKED: Port?"}, "BLOCKED: Host?", "Done.")
    first = child("agent", "Serve", handoff="note", check=("touch checked",))
    assert (first.outcome, first.question, first.evidence) == ("blocked", "Port?", ())
    child("agent", "Serve", handoff="note", continues=1, messages=("8080",))
    last = child("agent", "Serve", handoff="note", continues=2, messages=("alpha",))
    assert last.outcome == "passed"
    positions = [child.prompts[2].index(part) for part in ("Port?", "8080", "Host?", "alpha")]
    assert positions == sorted(positions)


def test_a_message_that_crosses_with_the_answer_is_delivered(child):
    child.script({"sh": hold("go")}, "In French.")
    child.start("agent", "Write")
    until(lambda: child.prompts)
    child.folder.inbox(1).write_text(json.dumps("Use French") + '\n"half a li')
    child.project.touch("go")
    assert child.wait().output == "In French."
    assert "Use French" in child.prompts[1]


@pytest.mark.parametrize(
    ("number", "outcome"), [(signal.SIGTERM, "interrupted"), (signal.SIGKILL, "lost")]
)
def test_spend_outlasts_a_signal(child, number, outcome):
    child.script({"report": {"tokens": 7, "cost_usd": 0.5}}, {"sh": hold("never")})
    child.start("agent", "Count", schema=COUNT)
    until(lambda: len(child.prompts) == 2)
    child.signal(number)
    result = child.wait()
    assert (result.outcome, result.usage) == (outcome, Usage(7, 0.5))


def test_a_turn_is_handed_out_and_taken_back(child, repository):
    turn = {"file": "out/count.json", "schema": COUNT, "writes": ("src/**",)}
    turn["check"] = ("grep new src/a.txt",)
    opened = child("turn", "Count", purpose="open", **turn)
    assert (opened.outcome, opened.evidence) == ("blocked", ())
    order = child.folder.prompt(1).read_text()
    assert str(child.project.path / "out/count.json") in order and '"required": ["n"]' in order

    (child.project.path / "out/count.json").write_text('{"n": 1}')
    child.project.write("src/a.txt", "new\n")
    child.project.touch("stray")
    submitted = child.folder.store(b'{"n": 1}')
    taken = child("turn", purpose="accept", submitted=submitted, changes=opened.changes, **turn)
    assert taken.output == {"n": 1}
    assert [fact.kind for fact in taken.evidence] == ["file", "check"]
    assert "src/a.txt" in taken.changes.files and taken.changes.outside == ("stray",)

    reopened = child("turn", "Count", purpose="open", **turn)
    assert reopened.evidence[0].sha256 == submitted.sha256


@pytest.mark.parametrize(
    ("step", "outcome"),
    [
        ("Done.", "failed"),
        ("NO CHANGE: it is right as it is.", "passed"),
        ("I looked.\n\n**No changes** are needed.", "passed"),
        ({"sh": "echo old > src/a.txt"}, "passed"),
        ({"sh": "mkdir dist; echo x > dist/out"}, "passed"),
        ({"sh": "mkdir src/cache; touch src/cache/x"}, "failed"),
    ],
    ids=["idle", "says why", "in its words", "same content", "ignored output", "ignored litter"],
)
def test_a_writer_must_write_or_say_why_not(child, repository, step, outcome):
    child.project.write(".git/info/exclude", "dist/\ncache/\n")
    child.script(step)
    result = child("agent", "Fix", writes=("src/**", "dist/**"))
    assert (result.outcome, result.changes.files) == (outcome, ())


def test_kept_content_that_has_changed_reaches_no_agent(child):
    child.script("Done.")
    ref = child.folder.store(b"Start with the parser.")
    (child.folder.path / ref.path).write_text("Start with the backups.")
    upstream = (Upstream("plan", "agent", "passed", Result("passed", ref=ref)),)
    failure = child("agent", "Go", upstream=upstream).failure
    assert (failure.kind, child.prompts) == ("evidence", [])
    assert "the output of plan" in failure.message
