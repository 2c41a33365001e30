"""Gates, through the command line."""

import pytest
from support.scripted_agent import prompts, script


def verdict(word, **fields):
    return {"verdict": word, "reasons": [f"I say {word}"], **fields}


def test_a_verdict_is_understood_or_refused_but_never_taken_for_accept(project):
    answers = {
        "json": verdict("accept"),
        "word": "ACCEPT",
        "case": verdict("Reject"),
        "prose": "Looks good to me!",
        "none": {"reasons": ["fine"]},
        "crash": {"say": verdict("accept"), "exit": 1},
    }
    script(project, {name: [answer] for name, answer in answers.items()})
    nodes = "".join(
        f"  {name}: {{gate: Judge}}\n"
        f"  after_{name}: {{needs: [{name}], run: echo {name} >> ../trace.txt}}\n"
        for name in answers
    )
    project.graph(f"nodes:\n{nodes}")
    project.run(code=1)
    assert sorted(project.lines("../trace.txt")) == ["json", "word"]
    nodes = project.status()["nodes"]
    kinds = [nodes[name]["failure"]["kind"] for name in ("case", "prose", "none", "crash")]
    assert kinds == ["rejected", "output", "output", "agent"]
    assert len(prompts(project, "prose")) == 2


@pytest.mark.parametrize("answer", [verdict("reject"), {"exit": 1}], ids=["veto", "failure"])
def test_a_tolerant_join_behind_a_gate_does_not_run_and_names_it(project, answer):
    script(project, review=[answer])
    project.graph("""
        nodes:
          review: {gate: Judge}
          child: {needs: [review], run: "true"}
          other: "true"
          ship: {needs: [child, other], join: any, run: touch shipped}
    """)
    project.run(code=1)
    ship = project.status()["nodes"]["ship"]
    assert (ship["status"], ship["cause"]) == ("skipped", "review")
    assert not (project.path / "shipped").exists()


def test_a_rejection_whose_handler_is_skipped_fails_the_run_until_it_is_amended(project):
    script(project, review=[verdict("reject"), verdict("accept")])
    graph = """
        nodes:
          review: {gate: Judge %s}
          tidy: {needs: [review], on: {review: [reject]}, if: "false", run: "true"}
          ship: {needs: [review], run: echo ship >> trace.txt}
    """
    project.graph(graph % "this")
    assert "I say reject" in project.run(code=1).text
    assert (project.status()["reason"], project.lines()) == ("rejected", [])
    project.graph(graph % "that")
    project.run("--amend")
    assert project.lines() == ["ship"]


def test_clean_up_that_passes_does_not_let_a_deploy_run(project):
    project.graph("""
        nodes:
          test: exit 1
          tidy: {needs: [test], join: always, run: echo tidy >> trace.txt}
          deploy: {needs: [tidy], run: echo deploy >> trace.txt}
    """)
    project.run(code=1)
    assert project.lines() == ["tidy"]
    assert project.status()["nodes"]["deploy"]["cause"] == "test"


def test_on_routes_each_of_the_four_verdicts(project):
    words = ("accept", "revise", "reject", "blocked")
    script(project, {word: [verdict(word)] for word in words})
    nodes = "".join(
        f"  {word}: {{gate: Judge}}\n"
        f"  {word}_plain: {{needs: [{word}], run: echo plain {word} >> ../trace.txt}}\n"
        f"  {word}_on:\n"
        f"    needs: [{word}]\n"
        f"    on: {{{word}: [revise, reject, blocked]}}\n"
        f'    env: {{SAID: "${{{{ nodes.{word}.verdict }}}}"}}\n'
        f"    run: echo on $SAID >> ../trace.txt\n"
        for word in words
    )
    project.graph(f"nodes:\n{nodes}")
    project.run()
    expected = ["on blocked", "on reject", "on revise", "plain accept"]
    assert sorted(project.lines("../trace.txt")) == expected


LOOP = """
    nodes:
      fix: {agent: Fix it, writes: [src/**], check: cat src/a.txt}
      test: {needs: [fix], run: echo 12 passed}
      review: {needs: [test], gate: Judge, back: {to: fix, max: 1}}
      ship: {needs: [fix], run: cat src/a.txt > trace.txt}
"""
FIXES = [{"sh": f"echo {text} > src/a.txt", "say": "Trust me."} for text in ("first", "second")]


def test_revise_sends_the_findings_back_and_nothing_acts_on_rejected_work(project, repository):
    revise = verdict("revise", findings=["It is slow"])
    script(project, fix=FIXES, review=[revise, verdict("accept")])
    project.graph(LOOP)
    project.run()
    assert project.lines() == ["second"]
    first, second = prompts(project, "fix")
    assert "It is slow" not in first and "It is slow" in second
    seen, seen_again = prompts(project, "review")
    assert "+first" in seen and "12 passed" in seen and "Trust me" not in seen
    # The gate judges the whole of the work, not only the last round's part of it.
    assert "+second" in seen_again and "-old" in seen_again


def test_a_loop_that_is_used_up_fails_and_a_retry_does_not_reset_it(project, repository):
    script(project, fix=FIXES, review=[verdict("revise")])
    project.graph(LOOP)
    project.run(code=1)
    assert project.status()["reason"] == "exhausted"
    project.run("--retry", code=1)
    assert (len(prompts(project, "fix")), project.lines()) == (2, [])


def test_a_blocked_gate_parks_until_it_is_told_more(project):
    script(project, review=[verdict("blocked"), verdict("accept")])
    project.graph("nodes: {review: {gate: Judge}, ship: {needs: [review], run: echo ship}}")
    project.run(code=4)
    assert project.status()["reason"] == "verdict"
    project.piton("send", "last", "review", "The logs are in /var", "--resume")
    assert "The logs are in /var" in prompts(project, "review")[1]


def test_a_verdict_that_names_items_sends_only_those_back(project):
    steps = {"write[api]": ["A"], "write[web]": ["W"]}
    script(project, steps, review=[verdict("revise", items=["web"]), verdict("accept")])
    project.graph("""
        nodes:
          write: {for_each: [api, web], agent: "Describe ${{ item }}"}
          review: {needs: [write], gate: Judge, back: {to: write}}
    """)
    project.run()
    assert [len(prompts(project, name)) for name in steps] == [1, 2]
    assert "I say revise" in prompts(project, "write[web]")[1]


def test_the_findings_of_a_very_long_verdict_still_reach_the_maker(project):
    long = {"verdict": "revise", "reasons": ["r" * 100_000], "findings": ["It is slow"]}
    script(project, write=["A"], review=[long, verdict("accept")])
    project.graph("""
        nodes:
          write: {agent: Write}
          review: {needs: [write], gate: Judge, back: {to: write}}
    """)
    project.run()
    assert "It is slow" in prompts(project, "write")[1]


def test_a_gate_sees_each_command_that_it_needs_and_every_earlier_review(project, repository):
    revisions = [verdict("revise", findings=[finding]) for finding in ("Use teal", "Shorter")]
    script(project, write=["A"], review=[*revisions, verdict("accept")])
    project.graph("""
        nodes:
          write: {agent: Write}
          unit:
            run: echo 1 > $PITON_OUTPUT; echo Out $((1 + 1)); echo Ran $((1 + 2)) tests >&2
            check: seq 1000
          lint: {for_each: [api], run: [sh, -c, 'echo Linted "$0" >&2', "${{ item }}"]}
          review: {needs: [write, unit, lint], gate: Judge, back: {to: write, max: 2}}
    """)
    project.run()
    seen = prompts(project, "review")[0]
    for text in ("echo Out $((1 + 1))", "exited with 0", "Out 2", "Ran 3 tests", "Linted api"):
        assert text in seen
    third = prompts(project, "write")[2]
    assert (third.count("Use teal"), third.count("Shorter")) == (1, 1)
    assert "do not commit" in third and "do not commit" not in seen
