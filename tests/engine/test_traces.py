"""OpenTelemetry traces, as a receiver on loopback gets them."""

import json

import pytest
from support.otlp_receiver import Receiver
from support.project import hold, until
from support.scripted_agent import script

SECRET = "hunter2-deploy-key"
CALLER = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


@pytest.fixture
def receiver(project):
    with Receiver() as made:
        project.env |= made.env
        yield made


def test_a_run_that_is_killed_and_resumed_is_one_trace_with_tokens_and_no_secret(project, receiver):
    project.env["DEPLOY_KEY"] = SECRET
    spent = {"tokens": 120, "output_tokens": 20, "cost_usd": 0.25, "model": "small-1"}
    leaks = {"say": f"An answer with {SECRET}", "report": spent}
    script(project, plan=[leaks | {"exit": 1}, leaks], finish=[leaks])
    project.graph(f"""
        version: 2
        secrets: [DEPLOY_KEY]
        nodes:
          plan: {{agent: A private prompt, attempts: 2}}
          slow:
            needs: [plan]
            for_each: [a]
            run: echo $TRACEPARENT > parent.txt; echo $DEPLOY_KEY; {hold("go")}
          finish: {{needs: [slow], agent: A second prompt}}
        """)
    runner = project.start("run", "graph.yaml")
    until(lambda: project.lines("parent.txt") and receiver.named("plan"))
    runner.kill()
    runner.wait()
    assert not any(text in body for body in receiver.bodies for text in (b"private", b"An answer"))
    project.touch("go")
    project.run(env={"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"})

    (root,) = until(lambda: receiver.named("invoke_workflow graph"))
    by_id = {span.id: span for span in receiver.spans}
    assert len(by_id) == len(receiver.spans) == 9, "each span is sent once"
    assert {span.trace for span in receiver.spans} == {root.trace}
    assert [span for span in receiver.spans if span.parent not in by_id] == [root]
    assert (root.parent, root.resource["service.name"]) == ("", "piton")

    (command,) = receiver.named("work slow")
    assert project.lines("parent.txt") == [f"00-{root.trace}-{command.id}-01"]
    item = by_id[command.parent]
    assert item.attributes["piton.node.id"] == "slow[a]" and by_id[item.parent].parent == root.id

    agents = receiver.named("invoke_agent scripted")
    assert [span.failed for span in agents] == [True, False, False]
    for span in agents:
        usage = [span.attributes[f"gen_ai.usage.{kind}_tokens"] for kind in ("input", "output")]
        assert usage == [100, 20] and span.attributes["gen_ai.response.model"] == "small-1"
    asked, answered = (
        agents[-1].attributes[f"gen_ai.{way}.messages"] for way in ("input", "output")
    )
    assert "A second prompt" in asked
    assert json.loads(answered)[0]["parts"][0]["content"] == "An answer with ***"
    assert not any(SECRET.encode() in body for body in receiver.bodies)


def test_a_collector_that_refuses_or_hangs_harms_no_run_and_gets_the_spans_later(project, receiver):
    project.graph("nodes: {test: test -e fixed}")
    receiver.status = 401
    assert "warning: the trace" in project.run(code=1, env={"TRACEPARENT": CALLER}).stderr
    (log,) = project.path.glob(".piton/runs/*/trace.log")
    until(lambda: "401" in log.read_text())

    receiver.answering.clear()
    receiver.status = 200
    project.touch("fixed")
    done = project.piton("retry", env={"OTEL_EXPORTER_OTLP_TIMEOUT": "1000"})
    assert "still being sent" in done.stderr and not receiver.spans
    receiver.answering.set()
    first, retry = until(lambda: receiver.named("invoke_workflow graph"))
    assert f"00-{first.trace}-{first.parent}-01" == CALLER
    assert (first.failed, retry.failed, retry.parent) == (True, False, first.id)
    assert [span.parent for span in receiver.named("test")] == [first.id, retry.id]


def test_a_run_without_an_endpoint_loads_nothing_of_this(project):
    project.graph("nodes: {show: 'test -z \"$TRACEPARENT\"'}")
    imports = project.run(env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "piton.runner.loop" in imports
    assert not any(name in imports for name in ("traces", "opentelemetry", "workflow_commands"))
