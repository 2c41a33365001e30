"""`version: 2` changes defaults. A version 1 file keeps its meaning, and is told of them once."""

import json

import pytest
from support.project import BIN

from piton.errors import InvalidGraph
from piton.formats import load_inline
from piton.formats.native.writer import write
from piton.graph.model import BASH

EVERY_SHELL = """\
isolation: run
workspace: {setup: make setup}
criteria: [{claim: It is clean, check: make lint}]
nodes:
  text: make
  words: {run: [make, all]}
  own: {run: make, shell: zsh}
  agent: {agent: Fix it, check: make test, repair: make clean, back: {to: agent}}
  inner: {graph: {nodes: {text: make}}}
"""


def warnings(text):
    return [str(warning) for warning in load_inline(text).warnings]


@pytest.mark.parametrize(("version", "shell"), [("", None), ("version: 2\n", BASH)])
def test_a_version_is_lowered_to_plain_fields_which_the_writer_keeps(version, shell):
    graph = load_inline(version + EVERY_SHELL).graph
    text, words, own, agent, inner = graph.nodes
    owners = (text, agent, inner.inner.nodes[0], graph.workspace, *graph.criteria)
    assert {owner.shell for owner in owners} == {shell}
    assert (words.shell, own.shell) == (None, "zsh")
    assert agent.repair.per_round == agent.back[0].per_round == bool(version)
    assert write(graph).startswith("version: 2\n")
    assert load_inline(write(graph)).graph == graph


def test_an_inner_graph_may_have_another_version():
    graph = load_inline(
        "version: 2\nnodes:\n  old: {graph: {version: 1, nodes: {a: make}}}\n"
        "  new: {run: make, back: {to: new}}"
    ).graph
    old, new = graph.nodes
    assert (old.inner.nodes[0].shell, new.shell, new.back[0].per_round) == (None, BASH, True)
    assert load_inline(write(graph)).graph == graph


@pytest.mark.parametrize(
    ("text", "warned"),
    [
        ("nodes: {a: {run: x, check: [pytest | tee log, a | b]}}", True),
        ('nodes: {a: {run: x, check: "pytest\\nruff check"}}', True),
        ("verify: a\nnodes: {a: pytest | tail}", True),
        ("criteria: [{claim: c, check: a | b}]\nnodes: {a: x}", True),
        ("nodes: {a: {graph: {nodes: {b: {run: x, check: a | b}}}}}", True),
        ("nodes: {a: {run: x, back: {to: a}}, b: {needs: a, run: x, back: {to: a}}}", True),
        ("nodes: {a: {run: x, repair: y}, b: {needs: a, run: x, back: {to: a}}}", True),
        ("nodes: {a: x, b: {needs: a, run: x, back: {to: a}}}", False),
        ("nodes: {a: ls | wc}", False),
        ("nodes: {a: {run: x, check: grep -E 'a|b' log || true}}", False),
        ('nodes: {a: {run: x, check: "# Both\\nmake \\\\\\n all &&\\n make test\\n"}}', False),
        ("nodes: {a: {run: x, check: a | b, shell: bash -o pipefail}}", False),
    ],
)
def test_version_1_is_warned_once_and_only_where_it_would_differ(text, warned):
    assert ["`version: 2`" in each for each in warnings(text)] == [True] * warned
    assert warnings("version: 2\n" + text) == []


def test_a_failure_in_a_pipe_or_an_early_line_counts_only_in_version_2(project):
    nodes = """
nodes:
  pipe: {run: "true", check: false | cat}
  lines: "false\\ntrue"
  head: yes | head -1
"""
    project.graph(nodes)
    assert "graph.yaml:3" in project.run().stderr
    project.piton("convert", "graph.yaml", "-o", "converted.yaml")
    assert project.piton("run", "converted.yaml").stderr.count("version: 2") == 0
    project.graph("version: 2" + nodes)
    ended = json.loads(project.run("--json", code=1).stdout)["nodes"]
    assert {node["status"] for node in ended.values()} == {"failed"}
    assert "`| head`" in ended["head"]["failure"]["message"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("version: 0", "must be 1 or 2"),
        ("version: two", "whole number"),
        ("tests: [../tests]", "outside the workspace"),
        ("tests: ['${{ inputs.x }}']", "is a template"),
        ("workspace: {base: main}", "Add `isolation: run`"),
        ("isolation: node\nworkspace: {branch: fix}", "Add `isolation: run`"),
        ("isolation: run\nworkspace: {base: --all}", "a name that git accepts"),
        ("isolation: run\nworkspace: {branch: '${{ nodes.a.output }}'}", "before any node runs"),
        ("isolation: run\nworkspace: {branch: '${{ run.branch }}'}", 'run has no "branch"'),
        ("outputs: {branch: run.branch}", "only a run with `isolation: run`"),
        ("nodes: {a: {gate: Good?, fails_before: true}}", "does not apply"),
        ("nodes: {a: {agent: Look, check: x, fails_before: true}}", "Add `writes`"),
    ],
)
def test_a_misused_key_is_refused_with_its_cause(text, words):
    with pytest.raises(InvalidGraph, match=words):
        load_inline(text if "nodes:" in text else text + "\nnodes: {a: x}")


def test_without_bash_a_run_is_refused_with_the_line_to_add(project):
    no_bash = {"PATH": str(BIN)}
    project.graph("version: 2\nnodes: {a: echo hi}")
    assert "`defaults: {shell: /bin/sh -e}`" in project.run(env=no_bash, code=2).stderr
    project.graph("version: 2\ndefaults: {shell: /bin/sh -e}\nnodes: {a: echo hi}")
    project.run(env=no_bash)


def test_a_check_that_bash_3_would_pass_by_mistake_is_refused(project):
    """The bash 3.2 of macOS goes on after a failed `[[ ]]`, even with -e. This one drops -e."""
    project.write("old/bash", '#!/bin/sh\nshift $(($# - 1))\nexec /bin/bash -c "$1"').chmod(0o755)
    old = {"PATH": f"{project.path}/old:{project.env['PATH']}"}
    project.graph('version: 2\nnodes: {a: {run: "true", check: "[[ -f gone ]]\\necho ok"}}')
    assert "after `[[ -f gone ]]` fails" in project.run(env=old, code=2).stderr
    project.graph('version: 2\nnodes: {a: "[[ -d . ]] || exit 1\\n[[ -f gone ]]\\n# The end."}')
    project.run(env=old, code=1)
