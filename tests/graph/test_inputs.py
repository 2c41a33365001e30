import pytest

from piton.errors import InvalidGraph
from piton.graph.inputs import bind
from piton.graph.model import Input


@pytest.mark.parametrize(
    ("kind", "typed", "value"),
    [
        ("string", " 010 `x` $(y)\n", " 010 `x` $(y)\n"),
        ("integer", " 010 ", 10),
        ("number", "1.5e1", 15.0),
        ("boolean", "No", False),
        ("list", '["a", 1]', ["a", 1]),
        ("object", '{"a": null}', {"a": None}),
    ],
)
def test_typed_text_takes_the_declared_type(kind, typed, value):
    bound = bind({"x": Input(kind)}, {}, text={"x": typed})["x"]
    assert (bound, type(bound)) == (value, type(value))


@pytest.mark.parametrize(
    ("spec", "value"),
    [
        (Input("integer"), True),
        (Input("integer"), 1.5),
        (Input("number"), float("nan")),
        (Input("boolean"), "maybe"),
        (Input("list"), "a,b"),
        (Input("list", choices=("a",)), ["a", "b"]),
        (Input(), "a\0b"),
        (Input(), "\udc80"),
        (Input(), None),
    ],
)
def test_a_value_of_another_type_is_refused(spec, value):
    with pytest.raises(InvalidGraph, match='input "x"'):
        bind({"x": spec}, {"x": value})


def test_text_wins_over_a_file_which_wins_over_the_default():
    declared = dict.fromkeys("abc", Input(default="default"))
    bound = bind(declared, {"a": "file", "b": "file"}, text={"a": "typed"})
    assert bound == {"a": "typed", "b": "file", "c": "default"}


def test_all_problems_come_at_once():
    declared = {"issue": Input("integer", description="its number"), "to": Input(choices=("prod",))}
    with pytest.raises(InvalidGraph) as caught:
        bind(declared, {}, text={"isue": "1", "to": "prd"})
    assert str(caught.value).splitlines() == [
        'the graph has no input "isue". Did you mean "issue"?',
        'input "issue" (its number) is required. Pass -i issue=VALUE.',
        'input "to" must be one of prod, not the text "prd". Did you mean "prod"?',
    ]
