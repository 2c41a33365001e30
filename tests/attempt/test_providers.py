"""Quotas, logins, budgets and secrets, through the command line."""

import time

import pytest
from support.project import hold, until
from support.scripted_agent import prompts, script

QUOTA, AUTH = 75, 77


def test_a_usage_limit_notice_is_no_output_and_uses_no_attempt(project):
    notice = "You've hit your usage limit. Try again in 0.2 seconds."
    script(project, a=[notice, "Hello."])
    project.graph("{limits: {retries: 0}, nodes: {a: {agent: Greet}}}")
    project.run()
    a = project.status()["nodes"]["a"]
    assert (a["output"], a["attempts"]) == ("Hello.", 1)


def test_a_long_quota_wait_parks_the_run_and_holds_only_that_provider(project):
    script(project, a=[{"exit": QUOTA, "report": {"retry_at": time.time() + 3600}}], b=["Hi."])
    project.graph("""
        jobs: 1
        nodes: {a: {agent: Greet, priority: 1}, b: {agent: Greet}, other: echo ran}
    """)
    project.run(code=4)
    project.piton("resume", "last", code=4)
    assert project.status()["reason"] == "quota"
    assert project.statuses() == {"a": "ready", "b": "ready", "other": "passed"}
    assert (len(prompts(project, "a")), prompts(project, "b")) == (1, [])


def test_a_refused_login_stops_that_provider_until_a_retry(project):
    script(project, a=[{"exit": AUTH}, "Hi."], b=["Hi."])
    project.graph("""
        jobs: 1
        nodes:
          a: {agent: Greet, priority: 1, attempts: 3, repair: {run: touch repaired}}
          b: {agent: Greet}
          other: echo ran
    """)
    project.run(code=1)
    nodes = project.status()["nodes"]
    assert [nodes[name]["failure"]["kind"] for name in "ab"] == ["auth", "auth"]
    assert (len(prompts(project, "a")), prompts(project, "b")) == (1, [])
    assert nodes["other"]["status"] == "passed" and not (project.path / "repaired").exists()
    project.run("--retry")


@pytest.mark.parametrize(
    ("name", "cap", "raised"),
    [("cost_usd", 1, 5), ("tokens", 20, 100), ("nodes", 2, 3), ("high_tier", 1, 2)],
)
def test_a_budget_counts_failures_and_resumes_and_nothing_starts_past_it(
    project, name, cap, raised
):
    report = {"tokens": 10, "cost_usd": 0.5}
    script(project, a=[{"exit": 1, "report": report}, {"report": report}], b=["Done."])
    project.graph(f"""
        limits: {{{name}: {cap}}}
        nodes:
          a: {{agent: Go, tier: high}}
          b: {{needs: [a], agent: Go, tier: high}}
    """)
    project.run(code=1)
    project.run("--retry", code=4)
    assert f"limits.{name}" in project.run(code=4).text
    status = project.status()
    assert (status["reason"], status["tokens"], status["cost_usd"]) == ("budget", 20, 1.0)
    assert prompts(project, "b") == []
    project.piton("limit", "last", f"{name}={raised}", "--resume")
    assert project.status()["cost_known"] is False


def test_working_time_is_limited_over_resumes(project):
    project.graph("""
        limits: {time: 300ms}
        nodes:
          a: sleep 0.3
          ok: {needs: [a], approve: Go on?}
          b: {needs: [ok], run: touch ran}
    """)
    project.run(code=3)
    assert "limits.time" in project.piton("approve", "last", "ok", "--resume", code=4).text
    assert not (project.path / "ran").exists()


def test_retries_and_amendments_are_limited_over_the_whole_run(project):
    graph = """
        limits: {retries: 2, amends: 1}
        nodes:
          a: {run: echo try >> trace.txt; false, attempts: 2}
          b: echo %s
    """
    project.graph(graph % 1)
    project.run(code=1)
    project.run("--retry", code=1)
    assert "limits.retries" in project.run("--retry", code=2).text
    project.graph(graph % 2)
    project.run("--amend", code=1)
    project.graph(graph % 3)
    assert "limits.amends" in project.run("--amend", code=2).text
    assert (project.lines(), project.status()["nodes"]["b"]["output"]) == (["try"] * 3, "2")


def test_a_blocked_agent_waits_for_an_answer_while_other_work_goes_on(project):
    script(project, ask=["BLOCKED: Which port?", "Serving."])
    project.graph("nodes: {ask: {agent: Serve}, other: echo ran}")
    assert "Which port?" in project.run(code=4).text
    assert project.statuses() == {"ask": "waiting", "other": "passed"}
    assert "has no open" in project.piton("send", "last", "other", "8080", code=2).text
    project.piton("send", "last", "ask", "Use $(8080)", "--resume")
    assert "Which port?" in prompts(project, "ask")[1]
    assert "Use $(8080)" in prompts(project, "ask")[1]
    assert project.status()["nodes"]["ask"]["attempts"] == 1


def test_an_agent_that_cannot_be_steered_refuses_a_message(project):
    script(project, deaf=[{"sh": hold("never")}])
    project.graph("nodes: {deaf: {agent: Work}}")
    runner = project.start("run", "graph.yaml")
    until(lambda: prompts(project, "deaf"))
    assert "command" in project.piton("send", "last", "deaf", "Hurry", code=2).text
    project.touch("never")
    assert runner.wait() == 0
    assert "Hurry" not in project.piton("journal", "last").stdout


def test_no_secret_is_in_any_file_of_a_run(project, repository):
    secrets = {"TOKEN": 'hunter2 "s3cr3t"', "MODEL_KEY": "dummy-model-key"}
    leak = 'echo "$TOKEN $MODEL_KEY" | tee src/leak note.md report.md; echo "$TOKEN" >&2'
    script(
        project,
        write=[{"sh": leak, "say": "BLOCKED: May I?"}, {"sh": leak, "exit": 1}, {"sh": leak}],
        judge=[{"verdict": "accept", "reasons": list(secrets.values())}],
        point=[str(project.path / "report.md")],
    )
    config = project.path / ".piton/config.toml"
    config.write_text(config.read_text() + 'api_key_env = "MODEL_KEY"\n')
    project.write("jobs.py", "import os\ndef leak():\n    raise OSError(os.environ['TOKEN'])\n")
    project.graph("""
        secrets: [TOKEN]
        nodes:
          write:
            agent: Leak
            writes: [src/**, report.md]
            handoff: note.md
            check: cat src/leak
            attempts: 2
          show: {needs: [write], run: cat src/leak}
          judge: {needs: [show], gate: Judge}
          point: {needs: [judge], agent: Point}
          raise: {needs: [point], call: "jobs:leak", optional: true}
          mine: {needs: [raise], turn: Tell}
    """)
    project.run(env=secrets, code=4)
    project.piton("send", "last", "write", f"Yes: {secrets['TOKEN']}", env=secrets)
    project.run(env=secrets, code=4)
    told = project.home / "told.md"
    told.write_text(f"It is {secrets['TOKEN']}")
    project.piton("submit", "last", "mine", "--file", told, "--resume", env=secrets)
    files = [path for path in (project.path / ".piton/runs").rglob("*") if path.is_file()]
    leaks = [
        path for path in files for word in (b"s3cr3t", b"model-key") if word in path.read_bytes()
    ]
    assert not leaks
    assert project.status()["nodes"]["show"]["output"] == "*** ***"
