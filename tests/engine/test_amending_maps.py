"""Edits to the list of a `for_each`, and to a run that was cancelled."""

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
    assert project.lines()[2:] == ['["z"]']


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
