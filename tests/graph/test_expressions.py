"""A value arrives as it is, and a slip is an error rather than an answer."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from piton.graph.expressions import (
    ExpressionError,
    condition,
    evaluate,
    literal,
    reads,
    render,
    render_value,
)
from piton.graph.expressions.functions import KNOWN
from piton.graph.model import Node
from piton.graph.render import items_of, render_node

HOSTILE = 'it\'s "quoted" `id` $(id) ${HOME}\n${{ inputs.secret }} {{ 7 * 7 }} {% raw %} \\n é\n'
NAMES = {
    "inputs": {"n": 3, "text": "3", "secret": "s3cret", "hostile": HOSTILE, "none": None},
    "nodes": {
        "run-tests": {"output": {"failed": ["a", "b"], "items": 2}},
        "rows": {"output": [{"id": 2, "ok": True}, {"id": 1, "ok": False}]},
        "text": {"output": HOSTILE},
    },
}
quick = settings(max_examples=150, deadline=None, derandomize=True)


@pytest.mark.parametrize(
    "source",
    [
        "1 + 2 * 3 - 4 / 8",
        "7 // 2 ~ 7 % 2",
        "2 ** 3 > inputs.n and not false",
        "'yes' if inputs.n in [1, 3] else 'no'",
        "inputs.none or 'other'",
        "inputs.text | int + 1",
        "nodes['run-tests'].output.failed | join(', ') | upper",
        "nodes['run-tests'].output.failed[-1]",
        "nodes.rows.output | selectattr('ok') | map(attribute='id') | list",
        "nodes.rows.output | sort(attribute='id') | first",
        "nodes.rows.output[0].missing | default(5)",
        "nodes.rows.output[0].missing is defined",
        "range(5) | batch(2) | list",
        "'abcdef'[1:4]",
        "{'a': 1}.a is odd",
        "'a,b'.split(',') | length",
    ],
)
def test_sound_expressions_give_what_minijinja_gives(source):
    from minijinja import Environment

    assert evaluate(source, NAMES) == Environment().eval_expr(source, **NAMES)


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("'3' > 5", "cannot compare"),
        ("inputs.text == 3", "cannot compare"),
        ("'true' == true", "cannot compare"),
        ("inputs.none < 1", "cannot compare"),
        ("nodes['run-tests'].output.faild == none", 'Did you mean "failed"?'),
        ("not nodes['run-tests'].output.faild", 'Did you mean "failed"?'),
        ("nodes.rows.output | selectattr('okay') | length > 0", 'no field "okay"'),
        ("nodes.rows.output[2].ok", "no item 2"),
        ("nodes.text.output.ok", "fromjson"),
        ("nodes.run-tests.output", "would be a subtraction"),
        ("inputs.n", "must give true or false"),
        ("'false'", "must give true or false"),
        ("inputs.text + 1 > 0", "does not apply"),
        ("1 / 0 > 0", "in `1 / 0 > 0`"),
        ("inputs.n > 5 or fail('too few')", "too few"),
        ("inputs.text.__class__", "has no"),
        ("inputs.text.format()", 'no method "format"'),
    ],
)
def test_a_slip_never_picks_a_route(source, said):
    with pytest.raises(ExpressionError) as caught:
        condition(source, NAMES)
    assert said in str(caught.value)


def test_a_field_is_data_even_where_python_has_a_method_of_its_name():
    assert evaluate("nodes['run-tests'].output.items", NAMES) == 2


def test_json_goes_both_ways_as_it_is_written():
    assert evaluate("{'a': '<é>'} | tojson", {}) == '{"a": "<é>"}'
    assert evaluate("['[1]' | fromjson, 'no json' | fromjson | default(2)]", {}) == [[1], 2]


def test_reads_lists_both_spellings_of_a_node():
    found = reads("nodes['run-tests'].output.failed or nodes.a.status ~ inputs.n")
    assert found == {("nodes", "run-tests", "output"), ("nodes", "a", "status"), ("inputs", "n")}


def test_a_value_arrives_byte_for_byte_and_is_rendered_once():
    template = "${{ inputs.hostile }}"
    node = Node("x", "run", ("echo", template), env={"V": f"<{template}>"}, args={"k": [template]})
    done = render_node(node, NAMES)
    assert (done.body[1], done.env["V"], done.args) == (HOSTILE, f"<{HOSTILE}>", {"k": [HOSTILE]})


def test_shell_text_is_never_a_template():
    node = Node("x", "run", "echo ${{ inputs.n }}", check=("test ${{ inputs.n }}",))
    assert render_node(node, NAMES) is node


def test_a_prompt_fences_what_other_nodes_said():
    node = Node("x", "agent", "Do ${{ inputs.n }}: ${{ nodes.text.output }}")
    opening, rest = render_node(node, NAMES).body.split("\n", 1)
    tag = opening.removeprefix("Do 3: <").split()[0]
    assert rest == f"{HOSTILE}\n</{tag}>"


def test_only_a_lone_expression_keeps_its_type():
    values = ["${{ inputs.n }}", "n=${{ inputs.n }}", "${{ inputs.none }}!", "${{ [true] }}!"]
    assert render_value(values, NAMES) == [3, "n=3", "null!", "[true]!"]


def test_a_large_output_is_seen_whole():
    names = {"nodes": {"a": {"output": "x" * (40 << 20) + "end"}}}
    assert condition("nodes.a.output.endswith('end') and 'xe' in nodes.a.output", names)


@pytest.mark.parametrize(
    "node",
    [
        Node("x", "run", "a", writes=("${{ [] }}",)),
        Node("x", "run", "a", cwd="${{ inputs.none }}"),
        Node("x", "run", ("a", "${{ '\\u0000' }}")),
    ],
)
def test_a_value_that_names_nothing_fails(node):
    with pytest.raises(ExpressionError):
        render_node(node, NAMES)


@pytest.mark.parametrize(
    ("for_each", "labels"),
    [
        (("eu", 7), ["eu", "7"]),
        (("a", "a", "b/c", {"k": 1}, "z"), ["0", "1", "2", "3", "z"]),
        (("1", ["x"]), ["0", "1"]),
        ("nodes['run-tests'].output.failed", ["a", "b"]),
        ((), []),
    ],
)
def test_items_are_named_by_themselves_or_their_place(for_each, labels):
    assert [label for label, _ in items_of(Node("x", for_each=for_each), NAMES)] == labels


def test_a_matrix_multiplies():
    node = Node("x", for_each={"os": ["a", "b"], "n": "range(2)"})
    items = [item for _, item in items_of(node, NAMES)]
    assert items == [{"os": os, "n": n} for os in "ab" for n in (0, 1)]


def test_text_is_not_taken_for_a_list_of_letters():
    with pytest.raises(ExpressionError, match="must give a list"):
        items_of(Node("x", for_each="nodes.text.output"), NAMES)


@quick
@given(st.lists(st.sampled_from(["${{", "}}", "$", "{", "'", "\n"]) | st.text(max_size=3)))
def test_any_text_can_be_made_literal(pieces):
    text = "".join(pieces)
    assert render(literal(text), {}) == text


VALUES = st.sampled_from(
    [
        *("0", "-1", "2", "1.5", "1e308", "10**30", "''", "'a b'", "'%s'", "none", "true", "[]"),
        *("[1, 'a']", "[[1], [2]]", "{}", "{'a': 1}", "inputs", "nodes.rows.output", "nope"),
    ]
)


def _calls(inner):
    def call(form, kind):
        arguments = st.lists(inner, max_size=2).map(", ".join)
        return st.builds(form.format, inner, st.sampled_from(sorted(KNOWN[kind])), arguments)

    signs = st.sampled_from(["+", "-", "*", "/", "//", "%", "**", "~", "<", "==", "in", "and"])
    return st.one_of(
        call("({} | {}({}))", "filter"),
        call("({} is {}({}))", "test"),
        call("({}).{}({})", "method"),
        st.builds("({} {} {})".format, inner, signs, inner),
        st.builds("({})[{}]".format, inner, inner),
    )


@settings(quick, max_examples=400)
@given(st.recursive(VALUES, _calls, max_leaves=4) | st.text(max_size=20))
def test_any_expression_gives_a_value_or_a_clear_error(source):
    with contextlib.suppress(ExpressionError):
        assert isinstance(render(f"${{{{ {source} }}}}", NAMES), str)
