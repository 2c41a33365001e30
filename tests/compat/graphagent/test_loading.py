"""What a spec file compiles to, and what is refused or warned of."""

import pytest

from piton import formats
from piton.errors import InvalidGraph
from piton.formats.document import read_document

LISTS = "constraints assumptions acceptance_criteria evidence_required risks review_plan"
LISTS += " open_questions blocking_questions"
BRIEF = {
    "goal": " Ship café menu ",
    "scope": {"in": ["b", " ", "a"], "out": []},
    **dict.fromkeys(LISTS.split(), ()),
    "acceptance_criteria": ["x"],
    "evidence_required": ["y"],
    "review_plan": ["z"],
}


def deep(verdict="READY", brief=(), **more):
    basics = {"brief_revision": 1, "qa_mode": "LIGHT", "verdict": verdict}
    return {"mode": "deep", "admission": {**basics, "brief": BRIEF | dict(brief), **more}}


def by_id(loaded):
    return {node.id: node for node in loaded.graph.nodes}


def warned(loaded):
    return "\n".join(problem.message for problem in loaded.warnings)


def blocks(*lines):
    """Each line is an id, a kind and the dependencies."""
    words = [line.split() for line in lines]
    return {
        "objective": "Do it",
        "blocks": [{"id": name, "kind": kind, "depends_on": needs} for name, kind, *needs in words],
    }


def test_the_defaults_are_graphagents(specs):
    short = {"worker_config": {"timeout_ms": 3}, "required": True, "worker_type": "explore"}
    loaded = specs.load(specs.node("a"), specs.node("b", "a", **short))
    graph, (a, b) = loaded.graph, loaded.graph.nodes
    assert (loaded.format, loaded.warnings) == ("graphagent", ())
    assert (graph.jobs, graph.limits.nodes, graph.limits.retries) == (5, 100, 5)
    assert (a.optional, a.notify, a.once, a.attempts, a.tier) == (True, False, True, 1, "medium")
    assert (a.timeout, b.timeout) == (20 * 600, 20 * 1)
    assert (a.authority, b.authority, b.tier) == ("write", "read", "high")


@pytest.mark.parametrize("name", ["nodes.yaml", "blocks.yaml"])
def test_a_file_as_windows_saves_it_is_the_same_graph(specs, name):
    file = specs.example(name)
    clean = formats.load(file)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b" \r\n"))
    assert formats.load(file).graph == clean.graph


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"id": "a"}, 'id "a" is used 2 times'),
        ({"depends_on": ["aa"]}, 'not in the graph. Did you mean "a"'),
        ({"depends_on": ["b"]}, "cycle: b -> b"),
        ({"depends_on": None}, r"must be a list of ids \(\[\] for none\)"),
        ({"depends_on": [], "condition": "a.output == 1"}, "not one of its dependencies"),
        ({"conditon": "a.output == 1"}, 'Did you mean "condition"'),
        ({"prompt_template": {"inline": "{{a.output}}"}}, '"a.output" of node "b" has no value'),
        ({"prompt_template": {"inline": "{{a}}"}, "input_mapping": {}}, "has no value"),
        ({"prompt_template": {"inline": "x", "id": "plan"}}, "exactly one of"),
        ({"prompt_template": {"id": "../secret"}}, "without its folder"),
        ({"input_mapping": {"x": "nobody.output"}}, "no such node"),
        ({"input_mapping": {"x": "a.verdict"}}, "NODE.output.FIELD"),
        ({"input_mapping": {"x": "a"}, "depends_on": []}, "does not come before it"),
        ({"restart": True, "cancel": True}, "Keep one"),
        ({"review": {"phase": "code"}}, "one of design, diff"),
        ({"workspace": "../other"}, "must be the absolute path of a git worktree"),
        ({"fan_out": "ghost"}, "must write and depend on that node"),
    ],
)
def test_a_faulty_node_is_refused_at_its_line(specs, fields, message):
    with pytest.raises(InvalidGraph, match=message) as refusal:
        specs.load(specs.node("a"), specs.node("b", "a") | fields)
    assert refusal.value.problems[0].line > 12


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({}, 'either "nodes", or "objective" and "blocks"'),
        ({"nodes": [], **blocks("a plan")}, "one of the two"),
        ({"nodes": []}, "there are no nodes"),
        ({"blocks": []}, 'need an "objective"'),
        ({**blocks("a review"), "max_total_nodes": 2}, 'makes 3 nodes, but "max_total_nodes" is 2'),
        ({**blocks("a plan"), "max_concurrency": 0}, "at least 1"),
        ({**blocks("a plan"), "objective": "x" * 1_000_000}, "limit of 1,000,000 bytes"),
        (blocks("a.b plan"), "letters, digits"),
        (blocks("a debug", "a--evidence plan"), "is used 2 times"),
        (blocks("a review", "b review", "c plan a b"), "more than one review"),
        (blocks("a coding", "r review a"), "exactly one verify"),
        (blocks("a coding", "b coding", "v verify a", "r review v b"), "after every writer"),
    ],
)
def test_a_faulty_config_is_refused(specs, config, message):
    with pytest.raises(InvalidGraph, match=message):
        formats.load(specs.write({"config": {"name": "flow", **config}}))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"retries": 3}, '"retries", which means nothing there'),
        ({"worker_type": "translator"}, "the default agent stands in"),
        ({"condition": "a.output"}, "not one comparison"),
        ({"condition": "a.output.x == 1 && a.output.y == 2"}, "counts as its value"),
        ({"condition": "a.verdict == go"}, "finds nothing"),
        ({"condition": "a.output == go"}, 'has no "output_schema"'),
        ({}, 'no condition on "a", which reports'),
        ({"prompt_template": {"id": "implement"}}, '"spec" of node "b" has no value, so the node'),
        ({"prompt_template": {"id": "implemnt"}}, 'will fail. Did you mean "implement"'),
        ({"prompt_template": {"inline": "<p style={{top: 0}}>"}}, "is no name, so it stays"),
        ({"output_schema": {"properties": {"a": "string"}}}, "ignored: string"),
        ({"worker_config": {"timeout_ms": 2**53, "retry": 1}}, '"retry", which means nothing'),
        ({"output_schema": {"oneOf": [], "items": {"format": "uri"}}}, "ignored: format, oneOf"),
        ({"review": {"phase": "diff"}}, "must name nodes of the graph"),
    ],
)
def test_what_older_versions_ran_loads_with_a_warning(specs, fields, message):
    reporting = specs.node("a", report_to_parent=True)
    loaded = specs.load(reporting, specs.node("b", "a") | fields, worker_config={"timeout_ms": 1})
    assert message in warned(loaded) and '"config" has the key "worker_config"' in warned(loaded)


def test_a_file_of_changes_cannot_start_a_run(specs):
    for content in ({"nodes": [specs.node("a")]}, blocks("a plan"), {"fragment": {"name": "x"}}):
        with pytest.raises(InvalidGraph, match="piton amend RUN FILE"):
            formats.load(specs.write(content))


def test_a_template_is_the_projects_then_the_users_then_pitons(specs, project, monkeypatch):
    node = specs.node("a", prompt_template={"id": "plan"})
    assert "Write a plan" in specs.load(node).graph.nodes[0].body
    monkeypatch.setenv("OPENCODE_CONFIG_DIR", str(project.path / "own"))
    for folder in ("own", ".opencode"):
        project.write(f"{folder}/dag-prompts/plan.md", f"From {folder}.\n")
        assert specs.load(node).graph.nodes[0].body == f"From {folder}."


def test_blocks_expand_with_the_defaults_of_their_kinds(specs):
    nodes = by_id(formats.load(specs.example("blocks.yaml")))
    facts = {name: (node.use, not node.optional, node.notify) for name, node in nodes.items()}
    assert facts == {
        "map": ("explore", False, False),
        "cause--evidence": ("explore", False, False),
        "cause": ("general", True, False),
        "design": ("general", True, False),
        "gate--standards": ("general", False, False),
        "gate--intent": ("general", False, False),
        "gate": ("general", True, False),
        "mend": ("build", True, False),
        "spike": ("build", False, False),
        "prove": ("general", True, False),
        "judge--aggregate": ("explore", True, False),
        "judge--standards": ("general", False, False),
        "judge--intent": ("general", False, False),
        "judge": ("general", True, True),
        "tell": ("general", True, True),
    }
    assert nodes["prove"].needs == ("judge--aggregate",)
    assert nodes["judge"].schema["properties"]["verdict"]["enum"] == ["ACCEPT", "REJECT"]


def test_writers_in_a_row_need_no_aggregate(specs):
    nodes = by_id(specs.load(**blocks("b coding a", "a coding", "v verify b", "r review v")))
    assert "r--aggregate" not in nodes and "nodes.b.output.fingerprint" in nodes["r"].body


def test_the_fingerprint_of_a_brief_is_graphagents(specs):
    brief = specs.load(specs.node("a"), root=deep()).graph.brief
    assert brief.fingerprint == "24a583a6a7cca63d11901a551a4f592808f958dc849946ca0d4ef02ed70e6c13"


def test_nodes_get_a_bounded_brief_without_its_questions(specs):
    long = {"goal": "g" * 3000, "risks": ["r" * 600] * 30, "open_questions": ["Why?"]}
    content = specs.load(specs.node("a"), root=deep(brief=long)).graph.brief.content
    assert (content["goal"], content["risks"]) == ("g" * 2000, ["r" * 500] * 20)
    assert "open_questions" not in content


@pytest.mark.parametrize(
    ("root", "message"),
    [
        (deep(brief={"blocking_questions": ["Why?"]}), "a READY brief has no"),
        (deep("NOT_READY"), "a NOT_READY brief needs"),
        (deep("WAIVED", waiver_reason="hurry", acknowledged_risks=[" "]), "a WAIVED brief needs"),
        (deep(brief={"review_plan": [" "]}), '"review_plan" of the brief is blank'),
        (deep(brief={"scope": {"in": ["a"]}}), 'lacks "out"'),
        (deep(qa_mode="HEAVY"), "one of LIGHT, STANDARD, GRILL"),
    ],
)
def test_a_faulty_admission_is_refused(specs, root, message):
    with pytest.raises(InvalidGraph, match=message):
        specs.load(specs.node("a"), root=root)


@pytest.mark.parametrize(
    ("name", "field", "value", "message"),
    [
        ("judge", "condition", "", 'test.output.verdict == "PASS"'),
        ("judge", "input_mapping", {"diff": "write.output.diff"}, "write.output.fingerprint"),
        ("judge", "input_mapping", {"diff": "write"}, ".patch or .changed_files"),
        ("test", "depends_on", ["survey"], 'and that after "write"'),
        ("close", "required", False, "followed by a required node"),
        ("design", "review", None, 'needs "review.phase"'),
    ],
)
def test_deep_mode_refuses_a_review_that_is_badly_wired(specs, name, field, value, message):
    content = read_document(specs.example("nodes.yaml")).data
    node = next(node for node in content["config"]["nodes"] if node["id"] == name)
    node[field] = value
    if value is None:
        del node[field]
    with pytest.raises(InvalidGraph, match=message):
        formats.load(specs.write(content))
