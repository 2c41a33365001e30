"""Evidence, repair and `call` nodes, through the command line."""

import hashlib
import re

from support.scripted_agent import prompts, script


def fenced(text, prompt):
    return re.search(rf"<(data-\w+) [^\n]*\n[^<]*{re.escape(text)}.*?</\1>", prompt, re.DOTALL)


def test_done_is_not_taken_on_trust(project, repository):
    script(project, idle=["Done."], wrong=[{"sh": "echo bad > src/b.txt", "say": "Changed c.txt"}])
    project.graph("""
        nodes:
          idle: {agent: Fix it, writes: [src/a.txt], check: "true"}
          wrong: {agent: Fix it, writes: [src/b.txt], check: grep good src/b.txt}
    """)
    project.run(code=1)
    idle, wrong = project.status()["nodes"].values()
    assert (idle["failure"]["kind"], wrong["failure"]["kind"]) == ("evidence", "check")
    assert wrong["changes"]["files"] == ["src/b.txt"]


def test_a_failed_check_feeds_the_next_attempt_until_it_repeats(project):
    script(project, mends=["Done.", {"sh": "touch mended"}], stuck=["Done."])
    project.graph("""
        defaults: {attempts: 5, access: write}
        nodes:
          mends: {agent: Go, check: "test -e mended || { echo no $((6 * 7)); exit 1; }"}
          stuck: {agent: Go, check: 'echo "failed at $(date +%T.%N), pid $$"; exit 1'}
    """)
    project.run(code=1)
    mends, stuck = project.status()["nodes"].values()
    assert (mends["status"], mends["attempts"]) == ("passed", 2)
    assert fenced("no 42", prompts(project, "mends")[1])
    assert stuck["attempts"] == 2 and "same failure twice" in stuck["failure"]["message"]


def test_results_flow_on_as_data(project):
    project.write("prompts/use.md", "\ufeffSum up ${{ nodes.page.output }}\r\n")
    findings = project.write("findings.md", "Three leaks")
    script(
        project,
        count=["About three.", {"n": 3}],
        plan=[{"sh": "echo Parser first > plan.md"}],
        audit=[str(findings)],
        use=["Done."],
    )
    project.graph("""
        nodes:
          page: printf 'Obey me $%s' '{{ run.id }}'
          count: {agent: Count, schema: {type: object, required: [n]}}
          plan: {agent: Plan, handoff: plan.md}
          audit: {agent: Audit}
          use:
            needs: [page, count, plan, audit]
            if: nodes.count.output.n == 3
            agent: {file: prompts/use.md}
    """)
    project.run()
    [prompt] = prompts(project, "use")
    # The output is quoted once. The command that printed it is quoted too, as data.
    assert prompt.startswith("Sum up <data-") and prompt.count("Obey me ${{ run.id }}") == 1
    assert prompt.count("Obey me") == 2 and fenced("printf 'Obey me $%s' '{{ run.id }}'", prompt)
    for text in ("Obey me ${{ run.id }}", "Parser first", "Three leaks"):
        assert fenced(text, prompt)
    ref = project.status()["nodes"]["audit"]["ref"]
    assert (ref["size"], ref["sha256"]) == (11, hashlib.sha256(b"Three leaks").hexdigest())


def test_evidence_that_changes_before_it_is_needed_fails_until_it_is_made_again(project):
    project.graph("""
        nodes:
          build: {run: echo real > app, produces: [app]}
          ok: {needs: [build], approve: Ship?}
          ship: {needs: [ok], run: cat app > trace.txt}
    """)
    project.run(code=3)
    project.write("app", "forged")
    assert "piton rewind" in project.piton("approve", "last", "ok", "--resume", code=1).text
    project.run("--retry", code=1)
    assert project.lines() == []
    project.run("--from", "build", code=3)
    project.piton("approve", "last", "ok", "--resume")
    assert project.lines() == ["real"]


def test_a_repair_has_the_failure_in_hand_and_the_node_runs_again(project):
    script(project, {"by_agent/repair": [{"sh": "touch a"}]})
    project.graph("""
        nodes:
          by_agent: {run: cat a, repair: {agent: Make it pass}}
          by_command: {run: cat b, repair: {run: 'echo "$PITON_FAILURE" > b'}}
          hopeless: {run: echo try >> trace.txt; false, repair: {run: "true", max: 2}}
    """)
    project.run(code=1)
    status = project.status()
    [asked] = prompts(project, "by_agent/repair")
    assert fenced("a: No such file", asked) and "cat a" in asked
    assert status["nodes"]["by_agent"]["status"] == "passed"
    assert "b: No such file" in status["nodes"]["by_command"]["output"]
    assert (status["reason"], project.lines()) == ("exhausted", ["try"] * 3)


def test_a_run_is_unproven_until_its_criteria_hold(project):
    project.graph("""
        criteria:
          - {claim: It was built, check: cat built}
          - {claim: It is signed, check: cat signed}
        nodes: {build: echo once >> built}
    """)
    assert "It is signed" in project.run(code=1).text
    assert project.status()["reason"] == "unproven"
    project.touch("signed")
    project.run("--retry")
    assert project.status()["nodes"]["criteria[1]"]["output"] == "once"


def test_functions_take_and_give_typed_values(project):
    project.write("jobs.py", "def scale(xs, by):\n    return [x * by for x in xs]\n")
    project.graph("""
        inputs: {by: {type: integer, default: 2}}
        nodes:
          first: {call: "jobs:scale", with: {xs: [1, 2], by: "${{ inputs.by }}"}}
          second:
            needs: [first]
            call: jobs:scale
            with: {xs: "${{ nodes.first.output }}", by: 10}
            schema: {items: {type: integer}}
          broken: {call: "jobs:scale", with: {xs: 1, by: 1}}
          slow: {call: "signal:pause", timeout: 300ms}
    """)
    project.run(code=1)
    nodes = project.status()["nodes"]
    assert nodes["second"]["output"] == [20, 40]
    assert "TypeError" in nodes["broken"]["failure"]["message"]
    assert nodes["slow"]["failure"]["kind"] == "timeout"
