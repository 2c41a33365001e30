"""What a graph file's text means, and what is said when it means nothing."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.graph_files import graph_of, node_of, problem_of, problems_of

from piton.errors import InvalidGraph
from piton.formats import load, load_inline
from piton.formats.native.writer import as_data
from piton.graph.model import Back, Brief, Input, Node, Repair

EVERY_FIELD = Path(__file__).with_name("every-field.yaml")


def test_a_bare_string_is_a_command_and_the_file_names_the_graph(tmp_path):
    path = tmp_path / "größe.yaml"
    path.write_text("nodes:\n  a: echo hi\n  b: true\n  c: {needs: a}\n")
    graph = load(path).graph
    assert graph.name == "größe"
    assert graph.nodes == (
        Node("a", "run", "echo hi"),
        Node("b", "run", "true"),
        Node("c", needs=("a",)),
    )


@pytest.mark.parametrize(
    "word", ["1.30", "no", "010", "1e3", "true", "0x1F", "12:30", "2026-01-02"]
)
def test_text_keeps_its_spelling(word):
    graph = graph_of(f"""
        inputs:
          v:
            default: {word}
        nodes:
          {word}:
            run: [echo, {word}]
            title: {word}
            env:
              V: {word}
        """)
    node = graph.nodes[0]
    assert {node.id, node.body[1], node.title, node.env["V"], graph.inputs["v"].default} == {word}


def test_json_numbers_keep_their_spelling_too():
    graph = graph_of('{"nodes": {"a": {"run": ["echo", 1.30, false]}}}')
    assert graph.nodes[0].body == ("echo", "1.30", "false")


@pytest.mark.parametrize(
    ("written", "field", "value"),
    [
        ("timeout: 500ms", "timeout", 0.5),
        ("timeout: 1h30m", "timeout", 5400),
        ("timeout: 1m 30s", "timeout", 90),
        ("timeout: 2.5", "timeout", 2.5),
        ("attempts: '3'", "attempts", 3),
        ("attempts: 3.0", "attempts", 3),
        ("optional: yes", "optional", True),
        ("if: '${{ 1 < 2 }}'", "condition", "1 < 2"),
        ("if: false", "condition", "false"),
        ("for_each: [3.9, 3.10, 7, a]", "for_each", (3.9, "3.10", 7, "a")),
        ("check: make", "check", ("make",)),
        ("check: [make, [a, b]]", "check", ("make", ("a", "b"))),
        ("repair: make clean", "repair", Repair("run", "make clean")),
        ("back: {to: x, max: 2}", "back", (Back("x", 2),)),
        ("env: {A: }", "env", {"A": ""}),
    ],
)
def test_fields(written, field, value):
    assert getattr(node_of(f"run: b, {written}"), field) == value


def test_inputs_take_their_type():
    graph = graph_of("""
        inputs:
          plain:
          none: {default: null}
          count: {type: integer, default: "3"}
          flag: {type: boolean, default: off}
          python: {choices: [3.9, 3.10]}
        nodes: {a: echo}
        """)
    assert graph.inputs == {
        "plain": Input(),
        "none": Input(default=None),
        "count": Input("integer", 3),
        "flag": Input("boolean", False),
        "python": Input(choices=("3.9", "3.10")),
    }


@pytest.mark.parametrize(
    ("written", "brief"),
    [
        ("wanted", Brief("wanted")),
        ("true", Brief("wanted")),
        ("Only the parser", Brief("ready", {"summary": "Only the parser"})),
        ("{verdict: waived, why: small}", Brief("waived", {"why": "small"})),
    ],
)
def test_brief(written, brief):
    assert graph_of(f"brief: {written}\nnodes: {{a: echo}}").brief == brief


def test_defaults_reach_the_nodes_that_they_fit():
    graph = graph_of("""
        defaults: {timeout: 5s, tier: low, optional: true, writes: [src], env: {A: 1, B: 1}}
        verify: prove
        nodes:
          build: make
          own: {run: make, timeout: null, env: {B: 2}}
          look: {agent: Look, access: read}
          judge: {gate: Good?}
          ask: {approve: Go?}
          meet: {needs: [build, own]}
          prove: {run: make test, needs: meet}
        """)
    build, own, look, judge, ask, meet, prove = graph.nodes
    assert (build.timeout, build.tier, build.optional, build.writes) == (5, None, True, ("src",))
    assert (own.timeout, own.env) == (None, {"A": "1", "B": "2"})
    assert (look.tier, look.writes) == ("low", ())
    assert (judge.tier, judge.optional, judge.writes) == ("low", False, ())
    assert ask == Node("ask", "approve", "Go?")
    assert (meet.timeout, meet.env) == (None, {})
    assert (prove.optional, prove.writes) == (False, ())


def test_anchors_and_annotations():
    graph = graph_of("""
        $schema: piton.schema.json
        x-slow: &slow {timeout: 1h, attempts: 2}
        nodes:
          a: {<<: *slow, run: make, attempts: 3}
        """)
    assert (graph.nodes[0].timeout, graph.nodes[0].attempts) == (3600, 3)


def test_every_problem_is_reported_at_once_with_its_line():
    problems = problems_of("""\
        gaol: Ship
        nodes:
          test: pytest
          ship:
            needs: [tset]
            run: ./ship
            timeout: soon
            run: ./other
            retries: 2
        """)
    assert [str(problem) for problem in problems] == [
        'graph:1: the graph has the unknown key "gaol". Did you mean "goal"?',
        'graph:5: node "ship" needs "tset", which does not exist. Did you mean "test"?',
        'graph:7: node "ship": "timeout" must be a duration, such as 500ms, 90s or 1h30m, '
        'not the text "soon".',
        'graph:8: duplicate key "run": it is already on line 6. Rename or remove one.',
        'graph:9: node "ship" has the unknown key "retries". Did you mean "attempts"?',
    ]


def test_json_problems_have_lines():
    [first, second] = problems_of('{"nodes": {\n"a": "x",\n"a": {"run": "x",\n"need": []}}}')
    assert (first.line, second.line) == (3, 4)
    assert 'duplicate key "a"' in first.message
    assert 'Did you mean "needs"?' in second.message


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("nodes:\n  ship:\n    run: ./ship\n  approve: Ship it?", 4, "lost its indentation"),
        ("nodes:\n  ship:\n    run: ./ship\n  needs: [test]", 4, "lost its indentation"),
        ("nodes:\n  ship:\n    run: ./ship\napprove: Ship it?", 4, "belongs in a node"),
        ("nodes:\n  ship:\n    run: ./ship\n    approve: Ship it?", 4, "of one kind"),
        ("nodes:\n  ship:\n    run: ./ship\n    aprove: Ship it?", 4, 'mean "approve"'),
        ("nodes:\n  ship:\n    run: ./ship\n    access:", 4, "is empty"),
        ("nodes:\n  ship:\n    run: ./ship\n    if:", 4, "is empty"),
        ("nodes:\n  ship:\n    run: x\n    back: {to: ship, gate: Ok?}", 4, "belongs in a node"),
        ("nodes:\n  ship: x\nbrief: wnated", 3, 'mean "wanted"'),
        ("nodes:\n  ship: x\nbrief: {verdcit: wanted}", 3, 'mean "verdict"'),
    ],
)
def test_a_misplaced_guard_fails_the_load(text, line, said):
    problem = problem_of(text)
    assert (problem.line, said in problem.message) == (line, True), problem


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "the file is empty"),
        ("# nothing yet", "the file is empty"),
        ("just some words", "no known format"),
        ("services: {web: {image: x}}", "no known format"),
        ("[1, 2]", "no known format"),
        ("version: 3\nnodes: {a: {new: thing}}", "Upgrade Piton"),
        ("nodes:", "has no nodes"),
        ("nodes: [a, b]", "a mapping from ids"),
        ("nodes: {a: }", "is empty"),
        ("nodes: {a: [echo, hi]}", "{run: make}"),
        ("nodes: {a: {comand: x, timeout: 1s}}", 'Did you mean "run"?'),
        ("nodes: {a: {run: x, attempts: 1.5}}", "whole number"),
        ("nodes: {a: {run: x, access: External}}", 'Did you mean "external"?'),
        ("nodes: {a: {run: x, repair: {max: 2}}}", 'either "run" or "agent"'),
        ("nodes: {a: {run: x, back: {max: 2}}}", 'lacks "to"'),
        ("nodes: {a: x}\ncriteria: [{claim: It works}]", 'lacks "check"'),
        ("nodes: {a: x}\ndefaults: {needs: [a]}", 'unknown key "needs"'),
        ("nodes: {a: x}\ninputs: {base: main}", "{default: main}"),
        ("nodes:\n  a:\n    run: [ -f x ]", "in quotes"),
        ("nodes:\n  a: ! grep x y", "as a tag"),
        ("nodes:\n  a: echo a: b", 'quote a value that holds ": "'),
        ("nodes:\n  a:\xa0x\n  b: y", "no-break space"),
        ("```yaml\nnodes: {a: x}\n```", "Markdown fence"),
        ("nodes:\n\ta: x", "not tabs"),
        ("nodes: {a: x}\n---\nnodes: {b: x}", "second YAML document"),
    ],
)
def test_what_is_no_graph_says_why(text, said):
    assert said in problem_of(text).message


def test_messages_hold_no_control_characters():
    problems = problems_of('nodes: {"a\\e[2J": {"run\\e[2J": x, needs: ["\\x9b"]}}')
    assert len(problems) == 3
    assert all(problem.message.isprintable() for problem in problems)


def test_a_node_that_may_be_a_stray_field_is_a_warning():
    loaded = load_inline("nodes:\n  build: {run: make}\n  check: make check")
    assert [(w.line, "lost its indentation" in w.message) for w in loaded.warnings] == [(3, True)]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.rstrip().encode(),
        lambda text: f"---\n# A comment\n\n{text}\n\n...\n".encode(),
        lambda text: text.replace(":\n", ":  \n").encode(),
        lambda text: json.dumps(as_data(graph_of(text)), indent="\t").encode(),
    ],
    ids=["bom", "crlf", "no-last-newline", "markers", "trailing-blanks", "json"],
)
def test_a_file_saved_another_way_is_the_same_graph(tmp_path, save):
    path = tmp_path / "saved.yaml"
    path.write_bytes(save(EVERY_FIELD.read_text()))
    assert load(path).graph == load(EVERY_FIELD).graph


def test_another_encoding_is_named(tmp_path):
    (path := tmp_path / "graph.yaml").write_text("nodes: {a: é}", "utf-16")
    with pytest.raises(InvalidGraph, match="Save the file as UTF-8"):
        load(path)


def test_data_in_memory_is_checked_like_a_file():
    graph = load_inline({"nodes": {"a": {"run": ("ls", Path("src")), "timeout": 2}}}).graph
    assert graph.nodes == (Node("a", "run", ("ls", "src"), timeout=2),)
    with pytest.raises(InvalidGraph, match='graph: node "a" needs "b"'):
        load_inline({"nodes": {"a": {"needs": ["b"]}}})
    with pytest.raises(InvalidGraph, match="cannot hold a function"):
        load_inline({"nodes": {"a": {"call": lambda: 1}}})


def test_a_plain_graph_loads_nothing_that_it_does_not_use(tmp_path):
    (path := tmp_path / "one.yaml").write_text("nodes: {a: {run: echo, timeout: 1s}}")
    script = (
        "import pathlib, sys, piton.formats\n"
        "piton.formats.load(pathlib.Path(sys.argv[1]))\n"
        "print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script, path], text=True).split())
    assert "piton.formats.native.reader" in loaded
    heavy = {"jsonschema_rs", "minijinja", "wcmatch", "difflib", "piton.compat"}
    assert not loaded & {*heavy, "piton.graph.expressions.syntax"}
