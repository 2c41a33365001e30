import re

from support.graph_files import graph_of

from piton.formats.drawing import draw, outline
from piton.graph.model import Graph, Node

LOOP = """
name: fix
goal: It works
criteria: [{claim: Green, check: make}]
nodes:
  make: {agent: Make it, writes: [src]}
  judge: {needs: make, gate: Good?, back: {to: make, max: 2}}
  lint: {needs: make, graph: {nodes: {ruff: ruff check}}}
  drop: {needs: judge, on: {judge: reject}, run: [rm, a b], access: external}
"""
MARKUP = 'x"]; <b>`a`</b> %%{init}%% \\N &lt; \x1b[2J\nclick n0 "javascript:x"'


def test_waves_show_what_waits_for_a_loop_and_a_runs_statuses():
    shape = outline(graph_of(LOOP), {"make": "passed", "lint/ruff": "failed"})
    assert shape.waves == (("make",), ("judge",), ("lint", "drop"))
    assert draw(shape).splitlines() == [
        "fix: It works",
        "wave 1",
        "  make   passed     agent    Make it",
        "         writes src",
        "wave 2",
        "  judge  gate     Good?",
        "         needs make; back to make, max 2",
        "wave 3",
        "  lint   graph    lint",
        "         needs make",
        "    wave 1",
        "      ruff  failed     run      ruff check",
        "  drop   run      rm 'a b'",
        "         needs judge (on reject); external: asks first",
        "criteria",
        "  Green",
    ]


def test_both_diagrams_have_every_edge():
    shape = outline(graph_of(LOOP))
    edges = {("0", "1"), ("1", "0"), ("0", "2"), ("1", "3"), ("2", "4")}
    for style in ("mermaid", "dot"):
        assert set(re.findall(r"n(\d) [-.]+>.* n?(?<=n)(\d)", draw(shape, style))) == edges


def test_users_text_stays_text():
    shape = outline(Graph((Node('end"\\', "run", MARKUP),), name='"}', goal=MARKUP))
    assert draw(shape).replace("\n", "").isprintable()
    assert re.fullmatch(
        r'flowchart TD\n  n0\["([\w ,./-]|#\d+;|<br>)+"\]\n', draw(shape, "mermaid")
    )
    dot = draw(shape, "dot")
    assert (
        re.sub(r'"([^"\\]|\\["\\n])*"', "T", dot) == "digraph T {\n  n0 [label=T, shape=box]\n}\n"
    )
    assert "&amp;lt;" in dot
