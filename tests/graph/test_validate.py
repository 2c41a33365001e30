"""The rules that a graph must meet, and that no sound graph is refused by them."""

from graphlib import TopologicalSorter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.graph_files import graph_of, problem_of, problems_of

from piton.errors import InvalidGraph
from piton.graph.model import Graph, Node
from piton.graph.scope_overlap import contention
from piton.graph.validate import ancestry, validate

AROUND = """
inputs: {n: {type: integer}}
nodes:
  a: echo
  run-tests: {run: echo, needs: a}
  judge: {gate: Good?, needs: run-tests}
  aside: echo
  x: {%s}
"""


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ("run: ' '", "is empty"),
        ("run: []", "is empty"),
        ('run: "a\\0b"', "NUL"),
        ("agent: ''", "is empty"),
        ("call: tools.count", "module:function"),
        ("run: b, attempts: 0", "at least 1"),
        ("run: b, timeout: 0", "more than 0"),
        ("run: b, timeout: 1e300", "over the limit"),
        ("run: b, shell: '\"sh'", "never closed"),
        ("run: b, tier: high", "does not apply to a `run` node"),
        ("timeout: 1s", "no kind"),
        ("gate: Ok?, optional: true", "never optional"),
        ("approve: Ok?, optional: true", "never optional"),
        ("gate: Ok?, writes: [src]", "only reads"),
        ("gate: Ok?, access: write", "only reads"),
        ("run: b, access: read, writes: [src]", "contradicts"),
        ("run: b, access: destructive", "add `targets`"),
        ("run: b, reconcile: c", "`effect: once`"),
        ("run: b, needs: a, undoes: a", "`join: always`"),
        ("run: b, jobs: 2", "has none"),
        ("run: b, for_each: {os: 3}", "a list or an expression"),
        ("run: b, writes: [../out]", "outside the workspace"),
        ("run: b, check: [pytest, -q]", "[[a, -b]]"),
        ("run: b, schema: {type: text}", "not a JSON Schema"),
        ("run: b, schema: {$ref: other.json}", "refers to another file"),
        ("run: b, secrets: [KEY=hunter2]", "names alone"),
        ("run: b, secrets: [KEY], env: {KEY: hunter2}", "in the journal"),
        ("ask: Where?, default: eu", "Add `timeout`"),
        ("ask: Where?, choices: [eu, us], default: ue, timeout: 1h", "none of the `choices`"),
        ("ask: N?, schema: {type: integer}, default: many, timeout: 1h", "not meet the `schema`"),
        ("ask: Where?, choices: [eu], schema: {type: string}", "Remove one of them"),
        ("ask: Where?, choices: [eu, eu]", "twice"),
        ("ask: N?, default: '${{ inputs.n }}', timeout: 1h", "as it is written"),
        ("wait: 2h, timeout: 1h", "ends on time"),
        ("wait: {check: b, every: 0}", "more than 0"),
        ("wait: 1e12", "ten years"),
        ("gate: Ok?, needs: a, back: {to: [a, a]}", "only once"),
        # Other nodes.
        ("needs: 'a, aside'", "as a list"),
        ("needs: x", "cycle: x -> x"),
        ("on: {judge: reject}", "Add it to its `needs`"),
        ("needs: a, on: {a: accept}", "is no gate"),
        ("needs: judge, on: {judge: Reject}", 'Did you mean "reject"?'),
        ("run: b, back: {to: aside}", "not one of its ancestors"),
        ("run: b, join: always, needs: a, undoes: aside", "not one of its ancestors"),
        ("approve: Ok?, covers: [aside]", "among its `needs`"),
        # Values.
        ("needs: a, if: nodes.aside.output == 'x'", "not one of its ancestors"),
        ("needs: a, if: \"nodes['run-tests'].output == 'x'\"", "not one of its ancestors"),
        ("needs: judge, if: nodes.run-tests.output == 'x'", "Write nodes['run-tests']"),
        ("needs: a, if: nodes.x.status == 'passed'", "reads itself"),
        ("needs: a, if: nodes.b.output", "does not exist"),
        ("needs: a, if: nodes.a.exitcode == 0", 'Did you mean "exit_code"?'),
        ("needs: a, if: nodes.a.verdict == 'accept'", "only a gate"),
        ("needs: a, if: nodes.a.status != 'success'", "can never be"),
        ("needs: judge, if: \"nodes.judge.verdict in ['accept', 'ACCEPT']\"", "can never be"),
        ("needs: a, if: 'nodes[inputs.n].output'", "must name each node"),
        ("if: inputs.m > 1", 'inputs has no "m"'),
        ("if: n > 1", "Did you mean inputs.n?"),
        ("if: inputs.n > 1 && true", "Write `and`"),
        ("if: previous.outputs.x", "no output"),
        ("agent: '${{ item }}'", "`for_each`"),
        ("run: b, for_each: item", "`for_each`"),
        ("run: b, for_each: ['${{ nodes.a.output }}']", "not one of its ancestors"),
        ("run: b, repair: {agent: '${{ inputs.n | uper }}'}", 'Did you mean "upper"?'),
        ("run: [b, '${{ run.name }}']", 'run has no "name"'),
        ("run: b, cwd: '${{ inputs.n'", 'expected "}}"'),
    ],
)
def test_a_node_that_breaks_a_rule(fields, said):
    problem = problem_of(AROUND % fields)
    assert (problem.line, said in problem.message) == (8, True), problem
    assert "hunter2" not in problem.message


@pytest.mark.parametrize(
    "fields",
    [
        "needs: judge, if: \"nodes.a.exit_code == 0 and nodes['run-tests'].status == 'passed'\"",
        "needs: judge, run: b, back: {to: a, if: nodes.x.output == 'again' and round < 3}",
        "needs: a, for_each: nodes.a.output, if: item > 1, run: b, writes: ['src/${{ item }}']",
        "run: b, repair: {agent: Fix it}, tier: high",
        "run: [echo, \"${{ '${{' }}\"]",
        "needs: judge, on: {judge: [reject, blocked]}, join: always",
    ],
)
def test_a_node_that_breaks_none(fields):
    assert graph_of(AROUND % fields).nodes[-1].id == "x"


@pytest.mark.parametrize("field", ["run", "check", "reconcile", "repair"])
def test_values_are_never_pasted_into_shell_text(field):
    fields = {"run": "b", "effect": "once"} | {field: "'echo ${{ inputs.n }}'"}
    problem = problem_of(AROUND % ", ".join(map(": ".join, fields.items())))
    assert "env:\n      VALUE: ${{ inputs.n }}" in problem.message


@pytest.mark.parametrize(
    ("top", "said"),
    [
        ("jobs: 0", "at least 1"),
        ("limits: {cost_usd: -1}", "at least 0"),
        ("verify: b", "does not exist"),
        ("outputs: {x: nodes.b.output}", "does not exist"),
        ("env: {A: '${{ nodes.a.output }}'}", "one node's `env`"),
        ("criteria: [{claim: c, check: 'test ${{ run.id }}'}]", "never pasted"),
        ("workspace: {link: [/etc]}", "inside the workspace"),
        ("inputs: {a b: }", "must be named"),
        ("inputs: {a-b: , a_b: }", "would share $INPUT_A_B"),
        ("inputs: {n: {type: integer, default: x}}", "must be an integer"),
        ("inputs: {n: {default: c, choices: [a, b]}}", "one of a, b"),
    ],
)
def test_a_setting_that_breaks_a_rule(top, said):
    problem = problem_of(f"{top}\nnodes: {{a: echo}}")
    assert (problem.line, said in problem.message) == (1, True), problem


@pytest.mark.parametrize("name", ["a/b", "a[0]", "a#2", " a", "", "a" * 201])
def test_an_id_that_cannot_name_an_instance(name):
    assert "the node id" in problem_of(f"nodes: {{'{name}': echo}}").message


def test_each_cycle_is_shown_with_its_path():
    problems = problems_of("""\
        nodes:
          after: {needs: a}
          a: {needs: c}
          b: {needs: a}
          c: {needs: b}
          p: {needs: q}
          q: {needs: p}
        """)
    paths = [(p.line, p.message.split(": ")[1].split(".")[0]) for p in problems]
    assert paths == [(3, "a -> c -> b -> a"), (6, "p -> q -> p")]


def test_loops_that_would_wait_for_each_other():
    problem = problem_of("""
        nodes:
          make: echo
          one: {needs: make, run: echo, back: {to: make}}
          two: {needs: make, run: echo, back: {to: make}}
        """)
    assert "wait for one another forever" in problem.message


VERIFIED = """
verify: prove
nodes:
  edit: {agent: Edit, access: write}
  prove: {run: pytest, needs: edit%s}
  other: {%s}
"""


@pytest.mark.parametrize(
    ("prove", "other", "said"),
    [
        (", writes: [x]", "", "may not change what it proves"),
        (", optional: true", "", "never optional"),
        ("", "run: b, writes: [x]", '"other" could change files after it'),
        ("", "agent: b, access: write", '"other" could change files after it'),
        ("", "graph: {nodes: {in: {run: b, writes: [x]}}}", '"other" could change files after it'),
    ],
)
def test_verify_comes_after_every_writer(prove, other, said):
    assert said in problem_of(VERIFIED % (prove, other)).message


@pytest.mark.parametrize("other", ["run: b", "agent: b", "run: b, writes: [x], needs: prove"])
def test_verify_need_not_follow_readers_or_its_descendants(other):
    assert graph_of(VERIFIED % ("", other)).verify == "prove"


def test_a_graph_built_in_python_meets_the_same_rules():
    validate(Graph((Node("a", "run", "echo"), Node("b", needs=("a",)))))
    with pytest.raises(InvalidGraph) as caught:
        validate(Graph((Node("a", "run", "echo"), Node("a", "graph", needs=("c",)))))
    assert [problem.message for problem in caught.value.problems] == [
        'two nodes have the id "a". Rename one.',
        'node "a" has no inner graph.',
        'node "a" needs "c", which does not exist.',
    ]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sets(st.integers(0, 11), max_size=3), min_size=1, max_size=12))
def test_ancestry_agrees_with_a_plain_search(picks):
    needs = {str(i): {str(n) for n in picked if n < i} for i, picked in enumerate(picks)}
    above = {}
    for name in TopologicalSorter(needs).static_order():
        above[name] = needs[name].union(*(above[need] for need in needs[name]))
    nodes = {name: Node(name, needs=tuple(needs[name])) for name in reversed(needs)}
    pairs = [(a, b) for a in needs for b in needs]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ancestry, "_BATCH", 3)
        found = ancestry.Ancestry(nodes).unordered(pairs)
    assert found == {(a, b) for a, b in pairs if a not in above[b]}


def test_writers_that_will_run_in_turn():
    graph = graph_of("""
        nodes:
          api: {run: a, writes: [src/api/**]}
          docs: {run: a, writes: [docs]}
          style: {run: a, writes: ["src/**/*.py"]}
          later: {run: a, writes: [src/**], needs: [api, style]}
          plain: echo
          each: {run: a, for_each: [a, b], writes: ["out/${{ item }}/**"]}
          same: {run: a, for_each: [a, b], writes: [log.txt]}
          inner: {graph: {nodes: {p: {run: a, writes: [x]}, q: {run: a, writes: [x/y]}}}}
        """)
    assert contention(graph) == (
        [("api", "style"), ("same", "same"), ("inner/p", "inner/q")],
        False,
    )


def test_a_crowd_of_writers_is_not_listed_whole():
    crowd = Graph(tuple(Node(f"n{i}", "agent", "Go", access="write") for i in range(30)))
    pairs, cut_short = contention(crowd)
    assert (len(pairs), pairs[0], cut_short) == (100, ("n0", "n1"), True)


def test_the_many_answers_of_a_map_cannot_choose_a_branch():
    problem = problem_of("""
nodes:
  where: {ask: Where?, choices: [eu, us], for_each: [api, web]}
  eu: {needs: [where], on: {where: [eu]}, run: deploy}
""")
    assert "an answer for each item" in problem.message
