"""The writer and the schema agree with the reader, and any file gives a graph or a clear error."""

import copy
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import jsonschema_rs
import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from support.ledgers import definition, entry, ledger, task

from piton.errors import InvalidGraph
from piton.formats import load, load_inline
from piton.formats.document import inline_document
from piton.formats.drawing import draw, outline
from piton.formats.native.schema import schema
from piton.formats.native.writer import as_data, write
from piton.graph.expressions import literal
from piton.graph.model import Graph, Input, Node

TESTS = Path(__file__).parents[2]
EVERY_FIELD = TESTS / "formats/native/every-field.yaml"
SCHEMA = jsonschema_rs.validator_for(schema())
quick = settings(max_examples=150, deadline=None, derandomize=True)


def _data(name):
    # A built-in template stands in for one that would need a file of its own.
    text = (TESTS / name).read_text()
    text = text.replace("{id: archive, input: {years:", "{id: code-explore, input: {target:")
    return inline_document(text, Path(name)).data


SAMPLES = {
    "piton": _data("formats/native/every-field.yaml"),
    "omc": _data("compat/omc/cases/approval-inside-branch/descriptor.json"),
    "graphagent nodes": _data("compat/graphagent/nodes.yaml"),
    "graphagent blocks": _data("compat/graphagent/blocks.yaml"),
    "hyper-mass": definition(task("a"), task("verify", "a")),
    "graph-mode": ledger(entry("a", "PASSED"), entry("b", needs="a", access="destructive")),
}


def test_the_sample_sets_every_field_of_the_model():
    stored = msgspec.to_builtins(load(EVERY_FIELD).graph)
    assert {*stored, "seal", "carried"} == set(Graph.__struct_fields__)
    assert set().union(*stored["nodes"]) == set(Node.__struct_fields__)


@pytest.mark.parametrize("name", SAMPLES)
def test_what_is_written_loads_back_and_meets_the_schema(name):
    graph = replace(load_inline(SAMPLES[name]).graph, seal="", carried={})
    again = load_inline(write(graph)).graph
    assert msgspec.json.encode(again) == msgspec.json.encode(graph)
    SCHEMA.validate(json.loads(json.dumps(as_data(graph))))


def test_what_is_written_is_tidy():
    text = """\
version: 2
name: fix
inputs:
  version: {default: "1.30"}
nodes:
  fetch: gh issue view 7
  review:
    needs: [fetch]
    gate: |
      Is it right?
      Say why. ✓
    timeout: 1h30m
    back: {to: fetch, max: 2}
  ship:
    needs: [review]
    on:
      review: [accept]
    run: [ship, "1.30"]
outputs: {said: nodes.review.output}
"""
    assert write(load_inline(text).graph) == text


@pytest.mark.parametrize(
    "data",
    [
        {},
        {"nodes": {}},
        {"nodes": {"a/b": "x"}},
        {"nodes": {"a": {"run": "x", "neds": []}}},
        {"nodes": {"a": {"run": "x", "agent": "y"}}},
        {"nodes": {"a": {"run": "x", "timeout": "soon"}}},
        {"nodes": {"a": {"graph": {"nodes": {"b": {"join": "most"}}}}}},
    ],
)
def test_the_schema_refuses_what_the_reader_does(data):
    assert not SCHEMA.is_valid(data)
    with pytest.raises(InvalidGraph):
        load_inline(data)


AWKWARD = [
    *(
        "<<",
        "1.30",
        "no",
        "010",
        "1e3",
        "null",
        "~",
        "true",
        "on",
        "- ",
        ": ",
        " #",
        "'",
        '"',
        "\n",
    ),
    *("\r", "\t", " ", "\x85", "\u2028", "\ufeff", "😀", "${{", "*a", "&a", "!", "---", "{", ","),
]
TEXT = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=2), max_size=4).map("".join)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | TEXT.map(literal)
DATA = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


@quick
@given(TEXT, DATA, st.floats(0.001, 1e6))
def test_any_text_and_data_survive_the_round_trip(text, data, seconds):
    passable = literal(text.replace("\0", ""))
    nodes = (
        Node("a", "agent", f"{literal(text)}.", title=text, env={"V": passable}, timeout=seconds),
        Node("b", "call", "m:f", args={text: data}, for_each=(data,)),
        Node("c", "run", ("echo", passable)),
    )
    graph = Graph(nodes, name="any", goal=text, inputs={"x": Input("list", [data], text)})
    assert msgspec.json.encode(load_inline(write(graph)).graph) == msgspec.json.encode(graph)


def _loads_or_says_why(content, name):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_bytes(content)
        try:
            graph = load(path).graph
        except InvalidGraph as error:
            assert error.problems
            assert all(problem.file and problem.message for problem in error.problems)
            return
    # Whatever loads can be stored, planned and drawn.
    stored = msgspec.json.decode(msgspec.json.encode(graph), type=Graph)
    assert draw(outline(stored))


@quick
@given(st.binary(max_size=40) | TEXT.map(lambda text: f"nodes:\n  a: {text}".encode()))
def test_any_bytes_give_a_graph_or_a_clear_error(content):
    _loads_or_says_why(content, "graph.yaml")


def _slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])


@pytest.mark.parametrize("name", SAMPLES)
@settings(quick, max_examples=80)
@given(st.data())
def test_any_damage_to_a_sound_file_gives_a_graph_or_a_clear_error(name, data):
    tree = json.loads(json.dumps(SAMPLES[name]))
    slots = list(_slots(tree))
    holder, key = data.draw(st.sampled_from(slots))
    other, other_key = data.draw(st.sampled_from(slots))
    holder[key] = data.draw(DATA | st.just(copy.deepcopy(other[other_key])))
    if data.draw(st.booleans()):
        del other[other_key]
    _loads_or_says_why(json.dumps(tree).encode(), "graph.json")


@settings(quick, max_examples=60)
@given(st.integers(16, 16_000), st.binary(min_size=1, max_size=4), st.booleans())
@example(3058, b"\0", False)
def test_any_damage_to_a_database_gives_a_graph_or_a_clear_error(at, noise, cut):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("PRAGMA page_size = 1024")
        database.executescript((TESTS / "compat/skill_dag/recorded/history.sql").read_text())
        content = database.serialize()
    rest = b"" if cut else content[at + len(noise) :]
    _loads_or_says_why(content[:at] + noise + rest, "skillflow.db")
