"""Conditions and templates mean what they mean in GraphAgent."""

import json

import pytest

from piton.graph.expressions import ExpressionError, condition, render

OUTPUT = {"v": "PASS", "n": 1, "s": "3", "t": True, "z": None, "l": [{"k": "<a> & 'é'"}], "x-y": 2}
FAILS = "fails"


def compiled(specs, schema, **fields):
    source = specs.node("a-1", **({"output_schema": schema} if schema else {}))
    return specs.load(source, specs.node("b", "a-1", **fields)).graph.nodes[1]


def names(output, status="passed"):
    return {"nodes": {"a-1": {"output": output, "status": status}}}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('.v == "PASS"', True),
        (".v=='PASS'", True),
        (".v == PASS", True),
        (".v == pass", False),
        (".v != PASS", False),
        (".v == PASS && a-1.output.n == 1", False),
        (".n == 1.0", True),
        ('.n == "1"', False),
        (".n == true", False),
        (".s == 3", False),
        (".s == '3'", True),
        (".t == true", True),
        (".t == 1", False),
        ('.t != "true"', True),
        (".z == null", True),
        (".absent == null", False),
        (".absent.deeper == 1", False),
        (".absent != null", True),
        (".l.0.k != a>b", True),
        (".l.5.k == x", False),
        (".l.length == 1", True),
        (".v.length >= 4", True),
        (".n.length == 1", False),
        (".x-y <= 2", True),
        (".n > -1e3", True),
        (".n < 1", False),
        (".s > 1", FAILS),
        (".t > 0", FAILS),
        (".v > A", FAILS),
        (".absent < 1", FAILS),
        (".v", FAILS),
        (".v ==", FAILS),
    ],
)
def test_a_condition_on_an_object_or_on_text_that_holds_it(specs, text, expected):
    for schema, output in (({"type": "object"}, OUTPUT), (None, json.dumps(OUTPUT))):
        source = compiled(specs, schema, condition=f"a-1.output{text}").condition
        if expected is FAILS:
            with pytest.raises(ExpressionError):
                condition(source, names(output))
        else:
            assert condition(source, names(output)) is expected


def test_prose_has_no_fields_and_a_failed_node_has_no_output(specs):
    equal, unequal = (
        compiled(specs, None, condition=f"a-1.output.v {sign} PASS").condition
        for sign in ("==", "!=")
    )
    for scope in (names("{ it went well"), names(json.dumps(OUTPUT), "failed")):
        assert (condition(equal, scope), condition(unequal, scope)) == (False, True)


def test_a_template_takes_static_values_over_mapped_ones_and_shows_the_unused(specs):
    mapping = {
        "k": "a-1.output.l.0.k",
        "l": "a-1.output.l",
        "v": "a-1.output.v",
        "z": "a-1.output.z",
    }
    static = {"v": {"deep": ["${{ 1 }}"]}}
    template = {"inline": "{{k}}|{{ l }}|{{v}}", "input": static}
    body = compiled(specs, {"type": "object"}, input_mapping=mapping, prompt_template=template).body
    shown = [OUTPUT["l"][0]["k"], OUTPUT["l"], static["v"]]
    shown[1:] = (json.dumps(each, indent=2, ensure_ascii=False) for each in shown[1:])
    assert (
        render(body, names(OUTPUT)) == "|".join(shown) + '\n\nInput "v":\nPASS\n\nInput "z":\nnull'
    )
    assert render(body, names(None, "failed")).startswith(
        "Node a-1 has no output. Its status: failed|"
    )


@pytest.mark.parametrize(
    ("field", "message"), [("z", '"x" of node "b" is null'), ("q", "no field")]
)
def test_a_placeholder_that_is_null_or_missing_fails_the_node(specs, field, message):
    mapping = {"x": f"a-1.output.{field}"}
    body = compiled(specs, {"type": "object"}, input_mapping=mapping, prompt="{{x}}").body
    with pytest.raises(ExpressionError, match=message):
        render(body, names(OUTPUT))
