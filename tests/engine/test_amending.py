"""Amendments and retries at the edges: lists that change, inputs, cancelled runs."""

from support.project import hold, until


def test_items_are_added_and_dropped_while_another_runs(project):
    text = f"""
        nodes:
          m:
            for_each: LIST
            jobs: 1
            run: echo $ITEM >> trace.txt; [ $ITEM != b ] || {hold("go")}
    """
    project.graph(text.replace("LIST", "[a, b, c]"))
    runner = project.start("run", "graph.yaml")
    until(lambda: "b" in project.lines())
    project.graph(text.replace("LIST", "[a, c]"))
    assert '"m[b]" is running' in project.piton("amend", "graph.yaml", code=2).stderr
    project.graph(text.replace("LIST", "[a, b, d]"))
    effect = project.json("amend", "graph.yaml")
    assert (effect["kept"], effect["added"], effect["dropped"]) == (["m[a]"], ["m[d]"], ["m[c]"])
    project.touch("go")
    assert runner.wait() == 0
    assert project.lines() == ["a", "b", "d"]


def test_a_once_item_that_moves_in_its_list_is_not_repeated(project):
    text = "nodes:\n  m:\n    for_each: %s\n    effect: once\n    run: echo $ITEM >> trace.txt"
    project.graph(text % "[[a], [a]]")
    project.run()
    project.graph(text % "[[x], [y], [a], [a], [z]]")
    project.run("--amend", code=4)
    assert sorted(project.lines()[2:]) == ['["x"]', '["y"]', '["z"]']
    project.graph(text % "[[edited]]")
    assert "Its item is new" in project.run("--amend", code=4).stdout
    assert len(project.lines()) == 5


def test_a_cancelled_run_reopens_even_if_its_cancelled_node_is_dropped(project):
    project.graph("nodes: {a: 'true', ask: {needs: [a], approve: Go?}}")
    project.run(code=3)
    project.piton("cancel")
    project.graph("nodes: {a: 'true'}")
    project.run("--amend")


def test_a_run_that_was_cancelled_after_its_last_node_can_be_retried(project):
    project.graph("nodes: {ask: {approve: Go?}}")
    project.run(code=3)
    project.piton("approve", "ask")
    project.piton("cancel")
    project.piton("retry")


def test_declaring_a_forgotten_input_reruns_the_commands_that_name_it(project):
    nodes = "nodes: {a: echo a$INPUT_Z >> trace.txt, b: {needs: [], run: echo b >> other.txt}}"
    project.graph(nodes)
    project.run()
    project.graph("inputs: {z: {default: z}}\n" + nodes)
    project.run("--amend")
    assert (project.lines(), project.lines("other.txt")) == (["a", "az"], ["b"])


def test_the_hint_after_a_failed_once_node_runs_it_again(project):
    project.graph("nodes: {pay: {effect: once, run: test -e fixed}}")
    assert "piton resolve r pay --redo --resume" in project.run("--run-id", "r", code=1).stdout
    project.touch("fixed")
    project.piton("resolve", "r", "pay", "--redo", "--resume")


def test_a_once_node_is_not_resolved_while_its_replaced_process_lives(project):
    text = "nodes:\n  pay:\n    effect: once\n    run: echo %s >> trace.txt; " + hold("never")
    project.graph(text % "old")
    runner = project.start("run", "graph.yaml")
    until(project.lines)
    runner.kill()
    runner.wait()
    project.graph(text % "new")
    project.piton("amend", "graph.yaml", "--restart")
    assert "being stopped" in project.piton("resolve", "pay", "--redo", code=2).stderr
    project.piton("resume", code=4)
    project.piton("resolve", "pay", "--done", "--resume")
    assert project.lines() == ["old"]
