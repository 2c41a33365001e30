"""`piton run --only NODE` and `piton run GRAPH TEXT`."""

GRAPH = """
    outputs: {seen: "previous.outputs.seen ~ '+' if previous.outputs else 'first'"}
    nodes:
      a: echo a >> trace.txt
      b: {needs: [a], run: echo b >> trace.txt; test -e ok}
      ship: {needs: [b], approve: Ship it?}
"""


def test_a_partial_run_never_stands_in_for_a_whole_one(project):
    project.graph(GRAPH)
    assert 'Did you mean "ship"' in project.run("--only", "shp", code=None).text
    assert "FAILED (node_failed, partial)" in project.run("--only", "b", code=1).text
    project.touch("ok")
    assert "no run without --only" in project.run("--retry", code=None).text
    assert "COMPLETE (partial)" in project.run("--only", "b", "--retry").text
    partial = project.status()["run"]
    assert "The run is partial" in project.piton("report", "last").text
    assert "began with --only b" in project.run("--run-id", partial, code=None).text

    project.run(code=3)
    whole = project.status()["run"]
    project.run("--only", "a")
    project.piton("approve", whole, "ship")
    assert f"{whole} resumed" in project.run().text
    assert project.lines() == ["a", "b", "b", "a", "b", "a"]
    project.run("--only", "a")
    project.run(code=3)
    project.piton("approve", "last", "ship", "--resume")
    assert project.status()["outputs"] == {"seen": "first+"}


def test_a_whole_run_does_not_repeat_the_once_node_of_a_failed_partial_run(project):
    project.graph("""
        nodes:
          pay: {run: echo paid >> trace.txt, effect: once}
          tell: {needs: [pay], run: exit 1}
          lint: "true"
    """)
    project.run("--only", "tell", code=1)
    project.run("--only", "lint")
    assert "not safe to repeat" in project.run(code=None).text
    assert project.lines() == ["paid"]


def test_text_fills_the_one_required_input(project):
    project.graph("""
        inputs: {task: {}, size: {type: integer}, tone: {default: calm}}
        nodes:
          say: echo "$INPUT_TASK $INPUT_SIZE" >> trace.txt
    """)
    assert "several: task, size" in project.run("x", code=None).text
    assert "--only say" in project.run("say", "-i", "task=x", "-i", "size=1", code=None).text
    project.run("fix a=b; $(it)", "-i", "size=2")
    assert project.lines() == ["fix a=b; $(it) 2"]
