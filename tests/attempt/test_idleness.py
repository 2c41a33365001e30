"""A writer that changes nothing, because an earlier launch of it already has."""

import pytest
from support.scripted_agent import script

CHANGE = {"sh": "echo new > src/a.txt"}


@pytest.fixture
def graph(project, repository):
    project.write(".git/info/exclude", "/graph.yaml\n/.piton/\n")
    return project.graph


@pytest.mark.parametrize("isolation", ["none", "node"])
def test_a_later_round_need_not_change_again(project, graph, isolation):
    script(project, fix=[CHANGE, "It is as asked already."], review=["revise", "accept"])
    graph(f"""
        isolation: {isolation}
        nodes:
          fix: {{agent: Fix, writes: [src/**]}}
          review: {{needs: [fix], gate: Good, back: {{to: fix, max: 1}}}}
    """)
    project.run()
    assert "no_change" in [note["kind"] for note in project.json("report")["uncertainty"]]


def test_after_a_repair_it_need_not_but_after_its_work_is_undone_it_must(project, graph):
    script(project, fix=[CHANGE, "Done."])
    graph("""
        nodes:
          fix: {agent: Fix, writes: [src/**], check: test -e ~/tool, repair: {run: touch ~/tool}}
    """)
    project.run()
    project.piton("rewind", "last", "fix", "--files")
    assert "git shows no changed file" in project.piton("resume", code=1).text


def test_work_that_was_never_merged_does_not_count(project, graph):
    script(project, fix=[CHANGE | {"exit": 1}, "Done."])
    graph("{isolation: node, nodes: {fix: {agent: Fix, writes: [src/**], attempts: 2}}}")
    assert "git shows no changed file" in project.run(code=1).text
