"""`workspace`, `fan_out`, and the wake at `timeout_ms`."""

import json

import pytest
from support.project import hold, until
from support.scripted_agent import prompts, script

from piton import formats
from piton.errors import InvalidGraph
from piton.graph.render import items_of

BLOCKS = [
    {"id": "split", "kind": "plan"},
    {"id": "build", "kind": "coding", "depends_on": ["split"], "fan_out": "split"},
]
CHANGE = {"summary": "done", "changed_files": [], "fingerprint": "f"}


def package(name, *paths):
    return {"id": name, "instruction": f"Write {name}.", "write_set": list(paths)}


@pytest.fixture
def repo(project):
    project.git("init", "-q")
    project.git("commit", "-q", "--allow-empty", "-m", "Start")


def test_packages_run_side_by_side_and_the_writer_sums_them_up(specs, project, repo):
    specs.start(objective="Two files", blocks=BLOCKS)
    steps = {
        "split": [{"summary": "s", "packages": [package("a", "a.txt"), package("b", "b.txt")]}],
        # Each ends only once the other has started.
        "build--packages[0]": [{"sh": f"touch a.txt; {hold('b.txt')}", "say": CHANGE}],
        "build--packages[1]": [{"sh": f"touch b.txt; {hold('a.txt')}", "say": CHANGE}],
        "build": [CHANGE],
    }
    script(project, steps)
    project.run()
    assert project.statuses() == dict.fromkeys([*steps, "build--packages"], "passed")
    first = prompts(project, "build--packages[0]")[0]
    assert '"instruction": "Write a."' in first.partition("Do only this work package")[2]
    assert "build--packages" in prompts(project, "build")[0]


def test_a_plan_with_one_package_is_done_by_the_writer_itself(specs, project):
    specs.start(objective="One file", blocks=BLOCKS)
    script(project, split=[{"summary": "s", "packages": [package("a", "a")]}], build=[CHANGE])
    project.run()
    assert project.statuses() == dict.fromkeys(["split", "build--packages", "build"], "passed")
    (prompt,) = prompts(project, "build")
    assert (
        "If it has none, the plan was not split" in prompt and "### build--packages" not in prompt
    )


@pytest.mark.parametrize(
    ("second", "items"),
    [
        (package("b", "b"), 2),
        (package("b"), 0),
        (package("b", "../b"), 0),
        (package("b", "/b"), 0),
        ({"id": "b"}, 0),
        ("b", 0),
    ],
)
def test_packages_without_relative_paths_are_not_split(specs, second, items):
    graph = specs.load(specs.node("plan"), specs.node("do", "plan", fan_out="plan")).graph
    output = json.dumps({"packages": [package("a", "a"), second]})
    for text, count in ((output, items), ("prose", 0)):
        names = {"nodes": {"plan": {"status": "passed", "output": text}}}
        assert len(items_of(graph.nodes[1], names)) == count


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"kind": "verify"}, "only if it is a coding block"),
        ({"depends_on": []}, "must write and depend on"),
        ({"workspace": "/elsewhere"}, 'defines only for "config" and nodes'),
    ],
)
def test_a_misplaced_key_is_refused(specs, fields, said):
    with pytest.raises(InvalidGraph, match=said):
        specs.load(objective="o", blocks=[BLOCKS[0], BLOCKS[1] | fields])


def test_nodes_run_in_their_worktree_and_so_do_those_added_later(specs, project, repo, tmp_path):
    for name in ("shared", "own"):
        project.git("worktree", "add", "-q", "--detach", tmp_path / name)
    nodes = specs.node("a"), specs.node("b", workspace=str(tmp_path / "own"))
    specs.start(*nodes, workspace=str(tmp_path / "shared"))
    script(project, {name: [{"sh": f"touch {name}.txt", "say": "Done."}] for name in "abc"})
    project.run()
    specs.write({"nodes": [specs.node("c")]}, "more.yaml")
    project.piton("amend", "last", "more.yaml", "--resume")
    made = {str(file.relative_to(tmp_path)) for file in tmp_path.glob("*/?.txt")}
    assert made == {"shared/a.txt", "own/b.txt", "shared/c.txt"}

    (project.path / "sub").mkdir()
    for folder in (tmp_path / "gone", project.home, project.path / "sub"):
        with pytest.raises(InvalidGraph, match="cannot run in"):
            specs.load(specs.node("a"), workspace=str(folder))


def test_the_timeout_wakes_the_parent_each_period_and_stops_nothing(specs, project):
    file = specs.start(specs.node("slow", worker_config={"timeout_ms": 3000}, required=True))
    assert formats.load(file).graph.nodes[0].notify_every == 3
    script(project, slow=[{"sh": hold("go"), "say": "Done."}])
    runner = project.start("run", "graph.yaml")
    until(lambda: prompts(project, "slow"))
    for _ in range(2):
        wake = project.json("wait", "last")
        assert wake["why"] == "notify"
        assert [(one["node"], one["status"]) for one in wake["notified"]] == [("slow", "running")]
    project.touch("go")
    assert runner.wait() == 0
