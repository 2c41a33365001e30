"""Replan and extend files."""

import pytest
from support.project import hold, until
from support.scripted_agent import prompts, script

from piton import formats
from piton.errors import InvalidGraph

CHECKPOINT = {"properties": {"verdict": {"enum": ["continue", "replan"]}}}
STATUSES = {"done": "passed", "busy": "running", "broken": "failed", "stuck": "skipped"}


@pytest.fixture
def amend(specs):
    """Apply a file to a run that has one node in each state."""
    node = specs.node
    graph = specs.load(
        *(node("done"), node("busy", "done"), node("next", "busy")),
        *(node("broken", required=True), node("stuck", "broken")),
        max_total_nodes=7,
    ).graph
    return lambda content: formats.amendment(specs.write(content, "change.yaml"), graph, STATUSES)


def replan(*nodes, **config):
    return {"fragment": {"name": "flow", "nodes": nodes, **config}}


def bodies(amendment):
    return {node.id: node.body for node in amendment.graph.nodes}


def test_a_replan_replaces_what_has_not_started_and_drops_what_it_leaves_out(specs, amend):
    needs = {"done": (), "busy": ("done",), "again": ("done",), "stuck": ("again",)}
    nodes = (specs.node(name, *needs[name], prompt="New.") for name in needs)
    changed = amend(replan(*nodes, max_concurrency=2))
    assert bodies(changed) == {"done": "Work.", "busy": "Work.", "again": "New.", "stuck": "New."}
    assert (changed.graph.jobs, changed.restart, changed.stop) == (2, (), ())
    assert "list it under a new id" in changed.warnings[0].message


def test_a_failure_that_the_new_plan_still_depends_on_stays(specs, amend):
    assert "broken" in bodies(amend(replan(specs.node("stuck", "broken"))))


def test_an_extension_keeps_the_rest(specs, amend):
    block = {"id": "more", "kind": "debug", "depends_on": ["done"]}
    changed = amend({"objective": "Go on", "blocks": [block]})
    assert set(bodies(changed)) == {*STATUSES, "next", "more--evidence", "more"}
    assert amend({"config": {"name": "whole", "nodes": [specs.node("a")]}}) is None


def test_a_running_node_is_cancelled_only_on_request(specs, amend):
    changed = amend(replan(specs.node("busy", cancel=True)))
    assert (changed.stop, list(bodies(changed))) == (("busy",), ["done"])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([("next", {"restart": True})], "is not running, so it cannot restart"),
        ([("ghost", {"cancel": True})], 'no node "ghost" to cancel'),
        ([("busy", {"cancel": True})], 'node "next" depends on "busy", which is not in the graph'),
        ([("busy", {"restart": True, "depends_on": ["next"]})], "cycle"),
        ([(name, {}) for name in "xyz"], 'makes 8 nodes, but "max_total_nodes" is 7'),
    ],
)
def test_a_change_that_does_not_fit_the_run_is_refused(specs, amend, nodes, message):
    with pytest.raises(InvalidGraph, match=message):
        amend({"nodes": [specs.node(name) | fields for name, fields in nodes]})


def test_new_nodes_have_the_defaults_of_the_start_file_and_then_of_each_replan(specs):
    defaults = {"required": True, "worker_config": {"timeout_ms": 5000, "stray": 1}}
    graph = specs.load(specs.node("a"), node_defaults=defaults).graph
    for content, required in (
        ({"nodes": [specs.node("b")]}, True),
        (replan(specs.node("c"), node_defaults={"required": False}), False),
        ({"nodes": [specs.node("d")]}, False),
    ):
        changed = formats.amendment(specs.write(content, "change.yaml"), graph, {})
        graph = changed.graph
        assert not changed.warnings
        assert (graph.nodes[-1].optional, graph.nodes[-1].timeout) == (not required, 100)


def test_a_running_node_is_not_silently_denied_more_time(specs, amend):
    assert not amend({"nodes": [specs.node("busy", "done")]}).warnings
    longer = specs.node("busy", "done", worker_config={"timeout_ms": 9_000_000})
    assert "keeps the timeout" in amend({"nodes": [longer]}).warnings[0].message


def test_a_rejection_stays_in_view_until_a_later_review_and_a_new_node_can_name_a_model(
    specs, project
):
    def review(name, *needs, **fields):
        schema = {"properties": {"verdict": {"enum": ["ACCEPT", "REJECT"]}}}
        return specs.node(name, *needs, output_schema=schema, **fields)

    specs.start(review("first"))
    script(project, first=[{"verdict": "REJECT"}], second=[{"verdict": "ACCEPT"}])
    assert 'unresolved_reviews: ["first"]' in project.run().stdout
    pinned = review("second", "first", model={"providerID": "p", "modelID": "m"})
    specs.write({"nodes": [pinned]}, "extend.yaml")
    status = project.json("amend", "last", "extend.yaml", "--resume")
    assert status["outputs"] == {"unresolved_reviews": []}
    assert status["nodes"]["second"]["model"] == "p/m"
    assert len(prompts(project, "first")) == 1


def test_a_verdict_of_replan_holds_the_run_until_the_replan_comes(specs, project):
    node = specs.node
    check = node("check", report_to_parent=True, output_schema=CHECKPOINT)
    specs.start(check, node("ship", "check", condition="check.output.verdict == continue"))
    script(
        project, check=[{"verdict": "replan"}], mend=["Mended."], ship=["Shipped."], tell=["Told."]
    )
    assert "check--replan" in project.run(code=4).text
    assert project.statuses()["ship"] == "pending"

    specs.write(replan(check, node("mend", "check"), node("ship", "mend")), "replan.yaml")
    assert "has ended" in project.piton("amend", "last", "replan.yaml", "--resume").stderr
    specs.write({"nodes": [node("tell", "ship", prompt="Tell of {{ship}}")]}, "extend.yaml")
    project.piton("amend", "last", "extend.yaml", "--resume")
    assert project.statuses() == dict.fromkeys(("check", "mend", "ship", "tell"), "passed")
    assert [len(prompts(project, name)) for name in ("check", "ship")] == [1, 1]
    assert "Shipped." in prompts(project, "tell")[0]


def test_a_failed_run_completes_once_a_replan_goes_around_the_failure(specs, project):
    node = specs.node
    specs.start(node("first", required=True), node("last", "first"))
    script(project, first=[{"exit": 1}], second=["Done."], last=["Done."])
    project.run(code=1)
    specs.write(replan(node("second"), node("last", "second")), "replan.yaml")
    project.piton("amend", "last", "replan.yaml", "--resume")
    assert project.statuses() == {"second": "passed", "last": "passed"}


def test_a_running_node_restarts_as_often_as_its_cap_allows(specs, project):
    specs.start(specs.node("a"), max_node_replan_attempts=1)
    script(project, a=[{"sh": hold("never")}, {"sh": hold("go")}])
    runner = project.start("run", "graph.yaml")
    until(lambda: prompts(project, "a"))
    specs.write(replan(specs.node("a", prompt="Anew.", restart=True)), "replan.yaml")
    project.piton("amend", "last", "replan.yaml")
    until(lambda: len(prompts(project, "a")) == 2)
    assert "as often as" in project.piton("amend", "last", "replan.yaml", code=2).stderr
    project.touch("go")
    assert runner.wait() == 0
    assert prompts(project, "a")[1].startswith("Anew.")


def test_the_parent_can_go_on_without_a_replan_and_redo_a_failed_node(specs, project):
    check = specs.node("check", report_to_parent=True, output_schema=CHECKPOINT)
    specs.start(check, specs.node("ship", "check", required=True))
    script(project, check=[{"verdict": "replan"}], ship=[{"exit": 1}, "Shipped."])
    project.run(code=4)
    project.write("why.md", "The plan stands.")
    project.piton("submit", "last", "check--replan", "--file", "why.md", "--resume", code=1)
    project.piton("resolve", "last", "ship", "--redo", "--resume")
    assert [len(prompts(project, name)) for name in ("check", "ship")] == [1, 2]
