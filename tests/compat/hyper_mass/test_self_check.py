"""What a `graph.json` is refused for, what it is warned of, and what it compiles to."""

import pytest
from support.ledgers import HOME, definition, handoff, save_mass, task

from piton.errors import InvalidGraph
from piton.formats import load

HIGH = {"tier": "high", "reason": "hard"}
LAST = task("verify", "a b")


@pytest.fixture
def read(project, monkeypatch):
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(project.home))
    return lambda data: load(save_mass(project, data))


def pair(**fields):
    return definition(task("a", **fields), task("verify", "a"))


def prompted(old, new):
    return pair(prompt=task("a")["prompt"].replace(old, new))


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (definition(key="Trim_Icons"), '"key" of the graph'),
        (definition(key="k" * 49), "at most 48"),
        (definition(success_criteria=[]), "one or more criteria"),
        (definition(approval=" "), '"approval" of the justification'),
        (definition(caps={"nodes": 2}), "has 3 nodes, and the cap is 2"),
        (definition(*(task(f"n{number}") for number in range(33))), "the cap is 32"),
        (definition(task("a", **HIGH), task("b", **HIGH), LAST), "only one node may have"),
        (pair(tier="medium"), 'needs a "reason"'),
        (pair(kind="code"), "one of writing, visual, git"),
        (definition(task("a"), task("a"), task("b"), LAST), "is a duplicate"),
        (definition(task("scan"), task("verify", "scam")), 'Did you mean "scan"?'),
        (definition(task("a", "b"), task("b", "a"), LAST), "in a cycle: "),
        (
            definition(task("a", writes=["src/**"]), task("b", writes=["**/*.py"]), LAST),
            "which can run at the same time",
        ),
        (pair(handoff="notes/a.md"), f'must have the handoff "{handoff("a")}"'),
        (definition(task("a") | {"writes": []}, task("verify", "a")), "must list its handoff"),
        (pair(writes=[f"{HOME}/run.jsonl"]), "may write only its own handoff"),
        (prompted("STOP WHEN:", "Until:"), "lacks STOP WHEN:"),
        (prompted("Do a", "Read .hyper/mass/other/nodes/b.md"), "a handoff of another run"),
        (definition(task("a"), task("b")), "nothing depends on a, b"),
        (pair(solutionSpace=["regex", ""]), '"solutionSpace" of node "a"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_breach_is_refused(read, data, said):
    with pytest.raises(InvalidGraph) as caught:
        read(data)
    assert said in str(caught.value)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (definition(goal="Trim them. Then rest."), "should be one sentence"),
        (definition(success_criteria=["It looks good"]), "name no command"),
        (definition(caps={"workers": 2}), 'the cap "workers" is ignored'),
        (prompted(f"SCOPE: write {HOME}/", "SCOPE: write "), "the whole path of its handoff"),
        (pair(solutionSpace=["regex"]), "should list its solutionSpace"),
        (pair(reads=["/etc/hosts"]), "outside the repository"),
        (definition(task("a"), task("b", reads=[handoff("a")]), LAST), "does not depend on it"),
        (definition(task("a")), "verifies its own work"),
        (
            definition(task("a", writes=["src/**"]), task("verify", "a", verify="look at it")),
            "should name the real test or build",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wording_only_warns(read, data, said):
    [warning] = read(data).warnings
    assert said in warning.message


def test_caps_have_their_defaults_and_a_users_cap_wins(read):
    def caps(graph):
        return graph.jobs, graph.nodes[0].attempts, graph.limits.retries, graph.limits.amends

    loaded = read(definition(unknown="ignored", phase=None))
    assert (caps(loaded.graph), loaded.warnings) == ((8, 3, 2, 3), ())
    own = definition(caps={"concurrency": 2, "retries": 0, "amends": 5})
    assert caps(read(own).graph) == (2, 1, 0, 5)


def test_korean_is_the_default_unless_the_file_or_the_config_says_otherwise(read, project):
    assert read(definition()).graph.language == "ko"
    assert read(definition(language="en")).graph.language == "en"
    project.write(".piton/config.toml", 'language = "en"')
    assert read(definition()).graph.language is None


def test_an_absolute_path_inside_the_repository_is_a_scope(read, project):
    graph = read(pair(writes=[f"{project.path}/src/**"])).graph
    assert graph.nodes[0].writes == (handoff("a"), "src/**")


@pytest.mark.parametrize(
    ("approval", "asked"),
    [
        ("not required", False),
        ("Not required: no node deletes or publishes", False),
        ("not required for this run", False),
        ("not required for scan; cut deletes files, so ask", True),
        ("not required, except before cut", True),
        ("not required (cut 제외)", True),
    ],
)
def test_only_a_waiver_without_exceptions_starts_the_run_unasked(read, approval, asked):
    assert (read(definition(approval=approval)).graph.nodes[0].kind == "approve") == asked
