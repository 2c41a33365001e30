"""What follows from the declarations of kinds and fields."""

from typing import get_args

from support.graph_files import graph_of

from piton.graph.fields import SECTIONS
from piton.graph.fingerprint import fingerprint
from piton.graph.kinds import KINDS, Kind
from piton.graph.model import NODE_FIELDS, Back, Node, Repair
from piton.graph.render import outputs_read


def test_every_kind_has_its_traits():
    assert set(KINDS) == set(get_args(Kind))


def test_every_node_field_is_declared_in_a_section_of_the_reference():
    set_by_the_kinds_key = {"kind", "body", "inner", "wait", "plan_from"}
    assert set(Node.__struct_fields__) - set(NODE_FIELDS) == {"id", *set_by_the_kinds_key}
    assert {field.section for field in NODE_FIELDS.values()} == set(SECTIONS)


def test_a_fingerprint_is_what_released_runs_stored():
    counted = {"needs": ("b", "a"), "condition": "true", "env": {"A": "1"}, "writes": ("b", "a")}
    ignored = {"title": "T", "timeout": 5.0, "attempts": 2, "repair": Repair("run", "r")}
    node = Node("x", "agent", "Fix", back=(Back("a", 3),), check=("t",), **counted, **ignored)
    assert fingerprint(node) == "1:62f7d16c47b061aa4a59512a3d7af9c3ec381cde469fe0902be5a697a636c0b8"


def test_an_output_counts_as_read_wherever_an_expression_may_stand():
    graph = graph_of("""
outputs: {said: nodes.a.output}
criteria: [{claim: Fine, check: [test, "${{ nodes.b.output }}"]}]
nodes:
  a: echo
  b: echo
  c: echo
  d: echo
  x:
    needs: [c, d]
    if: nodes.d.status == 'passed'
    run: echo
    repair: {agent: "Mend ${{ nodes.c.output }}"}
""")
    assert outputs_read(graph) == {"a", "b", "c"}
