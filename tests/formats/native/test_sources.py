"""Prompt files, schema files and inner graphs: all are read at load time and sealed."""

import pytest
from support.graph_files import graph_of, problem_of, problems_of

from piton.errors import InvalidGraph
from piton.formats import load, load_inline
from piton.graph.config import Agent, Config

INNER = """
inputs: {tag: {}, n: {type: integer, default: 1}}
nodes: {a: {agent: {file: prompt.md}}}
outputs: {said: nodes.a.output}
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/inner.yaml").write_text(INNER)
    (tmp_path / "lib/prompt.md").write_bytes("\ufeffTag ${{ inputs.tag }}\r\né\r\n".encode())
    return tmp_path


def test_files_are_relative_to_the_graph_that_names_them(folder):
    node = graph_of("nodes: {x: {graph: lib/inner.yaml, with: {tag: 1.30}}}", folder=folder).nodes[
        0
    ]
    assert (node.body, node.args) == ("inner", {"tag": "1.30"})
    assert node.inner.nodes[0].body == "Tag ${{ inputs.tag }}\né\n"


def test_a_library_name_is_looked_up(folder):
    find = {"shared": folder / "lib/inner.yaml"}.get
    assert graph_of("nodes: {x: {graph: shared, with: {tag: a}}}", find=find).nodes[0].inner
    assert "nor in the library" in problem_of("nodes: {x: {graph: other}}", find=find).message


def test_a_schema_can_be_a_file(folder):
    (folder / "out.json").write_text('{"type": "integer", "minimum": 1}')
    graph = graph_of("nodes: {x: {run: a, schema: {file: out.json}}}", folder=folder)
    assert graph.nodes[0].schema == {"type": "integer", "minimum": 1}


@pytest.mark.parametrize(
    ("nodes", "said"),
    [
        ("x: {agent: {file: none.md}}", "does not exist"),
        ("x: {agent: {file: lib}}", "does not exist"),
        ("x: {agent: {file: lib/prompt.md}}", 'inputs has no "tag"'),
        ("x: {graph: none.yaml}", "does not exist"),
        ("x: {graph: '${{ inputs.name }}'}", "read before the run"),
        ("x: {graph: lib/inner.yaml}", 'must set "tag"'),
        ("x: {graph: lib/inner.yaml, with: {tag: a, m: 1}}", "no such input"),
        ("x: {graph: lib/inner.yaml, with: {tag: a, n: one}}", "must be an integer"),
        ("x: {graph: {sandbox: true, nodes: {a: b}}}", "Add `sandbox: true`"),
        ("x: {graph: {nodes: {a: {needs: b}}}}", 'in node "x": node "a" needs "b"'),
        (
            "x: {graph: lib/inner.yaml, with: {tag: a}}, y: {needs: x, if: nodes.x.output.sad}",
            'Did you mean "said"?',
        ),
    ],
)
def test_a_source_that_does_not_fit(folder, nodes, said):
    assert said in problem_of(f"nodes: {{{nodes}}}", folder=folder).message


def test_an_inner_files_problems_name_that_file_once(folder):
    (folder / "bad.yaml").write_text("nodes:\n  a: {needs: b}")
    problems = problems_of("nodes:\n  x: {graph: bad.yaml}\n  y: {graph: bad.yaml}", folder=folder)
    places = [(problem.file.rpartition("/")[2], problem.line) for problem in problems]
    assert places == [("graph", 2), ("graph", 3), ("bad.yaml", 2)]


def test_a_graph_cannot_hold_itself(folder):
    (folder / "a.yaml").write_text("nodes: {x: {graph: b.yaml}}")
    (folder / "b.yaml").write_text("nodes: {x: {graph: lib/../a.yaml}}")
    with pytest.raises(InvalidGraph, match=r"a\.yaml -> b\.yaml -> a\.yaml"):
        load(folder / "a.yaml")


def test_inner_graphs_go_eight_deep_however_they_are_reached(folder):
    (folder / "0.yaml").write_text("nodes: {x: echo}")
    for level in range(1, 10):
        (folder / f"{level}.yaml").write_text(f"nodes: {{x: {{graph: {level - 1}.yaml}}}}")
    assert load(folder / "8.yaml").graph
    for text in ("x: {graph: 8.yaml}", "x: {graph: 4.yaml}, y: {graph: 8.yaml}"):
        problems = problems_of(f"nodes: {{{text}}}", folder=folder)
        assert "limit of 8 levels" in problems[-1].message


def test_a_setting_that_an_inner_graph_cannot_make_is_a_warning():
    [warning] = load_inline("nodes: {x: {graph: {limits: {tokens: 5}, nodes: {a: b}}}}").warnings
    assert '"limits" of its inner graph has no effect' in warning.message


def test_named_agents_are_checked_against_a_config():
    text, config = "nodes: {x: {agent: Go, use: codx}}", Config(agents={"codex": Agent("codex")})
    assert graph_of(text).nodes[0].use == "codx"
    assert 'Did you mean "codex"?' in problem_of(text, config=config).message


@pytest.mark.parametrize(
    ("name", "text", "code"),
    [
        ("state.json", '{"run_id": ', 1),
        ("flow.json", '{"descriptor_version": 1,', 1),
        ("flow.json", '{"nodes": {', 2),
    ],
)
def test_malformed_json_exits_as_its_own_system_does(tmp_path, name, text, code):
    (tmp_path / name).write_text(text)
    with pytest.raises(InvalidGraph, match="not valid JSON") as caught:
        load(tmp_path / name)
    assert caught.value.exit_code == code
