"""Load graph text in this process."""

import textwrap

import pytest

from piton.errors import InvalidGraph
from piton.formats import load_inline


def graph_of(text, **options):
    return load_inline(textwrap.dedent(text), **options).graph


def node_of(fields, above=""):
    """The node `x`, written in flow style, in a graph that has `a` before it."""
    return graph_of(f"{above}\nnodes:\n  a: echo\n  x: {{{fields}}}").nodes[1]


def problems_of(text, **options):
    with pytest.raises(InvalidGraph) as caught:
        graph_of(text, **options)
    assert caught.value.exit_code == 2
    return caught.value.problems


def problem_of(text, **options):
    """The one problem of a graph: a second would be an echo of the first."""
    [problem] = problems_of(text, **options)
    return problem
