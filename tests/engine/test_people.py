"""A person in the loop: `revise`, overruling a gate, `ask` and `wait`."""

import json
import re
import time
from datetime import UTC, datetime

import psutil
import pytest
from support.project import until
from support.scripted_agent import prompts, script

import piton

ACCEPT = {"verdict": "accept", "reasons": ["Fine."]}


def verdict(word, reason, **more):
    return {"verdict": word, "reasons": [reason], **more}


def last_run(project):
    return piton.Project(project.path).find("last")


def test_a_comment_goes_to_the_nearest_agent_and_the_next_request_shows_the_change(project):
    project.git("init", "-q")
    project.graph("""
        nodes:
          plan: {agent: Plan it}
          write: {needs: [plan], agent: Write it, writes: [a.txt, b.txt]}
          ok: {needs: [write], approve: Ship?}
    """)
    edits = ("echo one > a.txt", "echo two > b.txt", "echo three > b.txt")
    script(project, plan=["A plan."], write=[{"sh": edit} for edit in edits])
    assert "or send it back to write: piton revise" in project.run(code=3).text
    run = last_run(project)
    [first] = run.pending()

    assert "Add a COMMENT" in project.piton("revise", "last", "ok", code=2).text
    in_a_node = project.piton("revise", "Skip it", env={"PITON_NODE": "write"}, code=None)
    assert "only a person" in in_a_node.text
    said = project.piton("revise", "Add b", "--line", "a.txt:1: why: one?", "--resume", code=3)

    outside_data = re.sub(r"(?s)<data-.*?</data-", "", prompts(project, "write")[1])
    assert "Add b\n   a.txt:1: why: one?" in outside_data
    assert "changed since it was last sent back" in said.text
    [second] = run.pending()
    assert "+two" in second.revised_diff and "+one" not in second.revised_diff
    assert "+one" in second.diff and len(prompts(project, "plan")) == 1
    with pytest.raises(piton.Refused, match="has changed"):
        run.revise("Late", node="ok", digest=first.digest)

    project.piton("approve", "ok", "--resume")
    run.revise("Plan less", to="plan")
    project.piton("resume", code=3)
    assert "Plan less" in prompts(project, "plan")[1] and "Add b" in prompts(project, "write")[2]


def test_a_spent_loop_gets_one_more_round_or_its_gate_is_overruled(project):
    project.graph("""
        nodes:
          write: {agent: Write it}
          review: {needs: [write], gate: Good?, back: {to: write, max: 0}}
          ok: {needs: [review], approve: Ship?}
          test: {needs: [ok], run: exit 1}
    """)
    reviews = [verdict("revise", "Too long."), verdict("revise", "Too short.")]
    script(project, write=["Done."], review=[*reviews, verdict("reject", "Wrong.")])
    advice = project.run(code=1).text.splitlines()[-1]
    assert "piton revise" in advice and "piton approve" in advice and "retry" not in advice

    project.piton("revise", "Halve it", "--resume", code=1)
    project.piton("rewind", "write", "--reason", "Double it", "--resume", code=1)
    last = prompts(project, "write")[2]
    assert all(words in last for words in ("Halve it", "Double it", "Too short."))

    run = last_run(project)
    with pytest.raises(piton.Refused, match="--reason"):
        run.approve("review")
    asked = project.piton("approve", "review", "--reason", "It is right", "--resume", code=3).text
    assert "overruled — review (verdict): tester: It is right" in asked
    assert "overruled by tester" in project.piton("status").text
    project.piton("approve", "ok", "--resume", code=1)
    assert "A person overruled that verdict" in project.piton("report", code=None).text
    with pytest.raises(piton.Refused):
        run.approve("test", reason="It is flaky")
    assert len(prompts(project, "review")) == 3


def test_one_review_sends_back_only_the_writers_that_it_names(project):
    project.graph("""
        nodes:
          api: {agent: Write the API}
          ui: {agent: Write the page}
          review: {needs: [api, ui], gate: Good?, back: {to: [api, ui]}}
    """)
    named = [verdict("revise", "Ugly.", items=[name]) for name in ("page", "ui")]
    script(project, api=["Done."], ui=["Done."], review=[*named, ACCEPT])

    project.run()

    assert 'has "page" in "items"' in prompts(project, "review")[1]
    assert (len(prompts(project, "api")), len(prompts(project, "ui"))) == (1, 2)


def test_answers_and_signals_are_checked_announced_and_become_outputs(project):
    project.write(".piton/config.toml", '[hooks]\napproval = "cat >> .piton/hook.jsonl"')
    project.graph("""
        nodes:
          count: {ask: How many?, schema: {type: integer}}
          late: {ask: Notes?, default: none, timeout: 0.01s}
          pause: {needs: [late], wait: 0.2s}
          built: {needs: [count], wait: signal}
          each: {needs: [built], for_each: [a], wait: signal}
        outputs:
          all: "[nodes.count.output + 1, nodes.late.output, nodes.built.output, nodes.each.output]"
    """)
    assert 'as JSON that meets: {"type"' in project.run(code=4).text
    project.piton("resume", code=4)
    run = last_run(project)
    assert [(one.node, one.waits_for) for one in run.wait().waiting] == [("count", "question")]
    with pytest.raises(piton.Refused, match="not of type"):
        run.send("count", '"many"')
    in_a_node = project.piton("send", "count", "3", env={"PITON_NODE": "x"}, code=None)
    assert "only a person" in in_a_node.text

    run.send("each[a]", "early")
    run.send("count", "3")
    woken = run.wait()
    assert (woken.why, woken.reason, woken.waiting[0].node) == ("attention", "signal", "built")
    project.piton("send", "built", "v2", "--resume", env={"PITON_NODE": "x"})

    assert run.summary().outputs == {"all": [4, "none", "v2", ["early"]]}
    told = [json.loads(line)["node"] for line in project.lines(".piton/hook.jsonl")]
    assert told == ["count", "late", "built"]
    assert "Nobody answered `late` in time" in project.piton("report").text


def test_deadlines_survive_a_kill_and_an_idle_run_does_no_work(project):
    tomorrow = datetime.fromtimestamp(int(time.time()) + 86400, UTC)
    project.graph(f"""
        nodes:
          question: {{ask: Where?, choices: [eu, us], default: eu, timeout: 1d}}
          duration: {{wait: 2h}}
          moment: {{wait: "{tomorrow.isoformat()}"}}
          check: {{wait: {{check: echo x >> trace.txt; exit 1, every: 1h}}, timeout: 5h}}
          signal: {{wait: signal, timeout: 3h}}
    """)
    first = project.start("run", "graph.yaml")
    until(project.lines)
    run = last_run(project)
    until(lambda: len(run.nodes("waiting")) == 5)
    before = {node.id: (node.request, node.deadline) for node in run.nodes()}
    runner = psutil.Process(first.pid)
    for process in (runner, *runner.children(recursive=True)):
        process.kill()
    first.wait()
    killed_at = run.summary().seq

    second = project.start("resume")
    until(lambda: run.live and run.summary().seq > killed_at)

    assert {node.id: (node.request, node.deadline) for node in run.nodes()} == before
    assert before["moment"][1] == tomorrow.timestamp() and all(at for _, at in before.values())
    seq, status = run.summary().seq, project.piton("status").text
    assert status.count("until 2") == 4 and "exit 1" in status and "giving up at" in status
    assert [one.node for one in run.pending()] == ["question", "signal"]
    assert run.wait(seq, timeout=1.2).why == "timeout"
    assert run.summary().seq == seq and project.lines() == ["x"] and second.poll() is None


def test_a_check_runs_until_it_passes_and_only_its_news_is_printed(project):
    project.graph("""
        nodes:
          ci: {wait: {check: "echo x >> trace.txt; test $(wc -l < trace.txt) = 4", every: 0.05s}}
    """)
    said = project.run().text
    assert len(project.lines()) == 4 and said.count("next try") == 1 and "[fail]" not in said


def test_a_dry_run_answers_and_does_not_sleep(project):
    project.graph("""
        nodes:
          where: {ask: Where?, choices: [eu, us], default: us, timeout: 1d}
          eu: {needs: [where], on: {where: [eu]}, run: ./deploy}
          note: {ask: Notes?}
          soak: {wait: 200h}
          signed: {needs: [soak], wait: signal}
          ci: {needs: [signed], wait: {check: ./green, every: 1h}}
    """)

    def walk(stubs, code=0):
        project.write("stubs.yaml", stubs)
        args = ("run", "graph.yaml", "--dry-run", "--stub", "stubs.yaml")
        return project.json(*args, code=code)["nodes"]

    nodes = walk("ci: {each: [{exit_code: 1}, {exit_code: 0}]}")
    assert (nodes["eu"]["status"], nodes["ci"]["status"]) == ("skipped", "passed")
    nodes = walk("{where: eu, ci: {exit_code: 1}}", code=1)
    assert (nodes["eu"]["status"], nodes["ci"]["status"]) == ("passed", "failed")
