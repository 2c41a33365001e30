import pytest

from piton.execution.attempt.answers import (
    QUESTION_FIELD,
    BadAnswer,
    parse_answer,
    problem_with,
    question_in,
    schema_for,
)
from piton.graph.model import Node

GATE = Node("g", "gate", "Judge")
COUNT = {
    "type": "object",
    "properties": {"n": {"type": "integer"}},
    "required": ["n"],
    "additionalProperties": False,
}


def agent(schema=None, **fields):
    return Node("a", "agent", "Count", schema=schema, **fields)


@pytest.mark.parametrize(
    ("text", "verdict", "reasons"),
    [
        ('{"verdict": "accept", "reasons": ["fine"]}', "accept", ["fine"]),
        ('{"Verdict": " ACCEPT ", "reasons": "fine"}', "accept", ["fine"]),
        (
            '{"verdict": "accept", "reasons": ["nothing to reject"]}',
            "accept",
            ["nothing to reject"],
        ),
        ('\ufeff{"verdict": "reject"}\r\n', "reject", []),
        ('{"verdict": "revise", "reason": "no test"}', "revise", ["no test"]),
        ('```json\r\n{"verdict": "Revise",\r\n"reasons": ["a"]}\r\n```', "revise", ["a"]),
        ('I read it.\n\n```json\n{"verdict": "accept"}\n```\nThat is all.', "accept", []),
        ('Cannot accept.\n{"verdict": "reject"}', "reject", []),
        ("accept", "accept", []),
        ('This revision rejects bad input.\n{"verdict": "accept"}', "accept", []),
        ("It does not leak.\naccept", "accept", ["It does not leak."]),
        ('"Accept"', "accept", []),
        ("**REJECT**.", "reject", []),
        ("```\naccept\n```", "accept", []),
        ("revise: add a test", "revise", ["add a test"]),
        ("BLOCKED: no access to the logs", "blocked", ["no access to the logs"]),
        ("ACCEPT\n\nThe suite is green.", "accept", ["The suite is green."]),
        ("The test is missing.\n**Verdict:** revise", "revise", ["The test is missing."]),
    ],
)
def test_a_verdict_with_one_meaning_is_understood(text, verdict, reasons):
    assert parse_answer(GATE, text) == ({"verdict": verdict, "reasons": reasons}, verdict)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "LGTM",
        "approved",
        "true",
        "null",
        "{}",
        '["accept"]',
        "I do not accept this.",
        "not accept",
        "The tests fail, so I do not\naccept",
        "I would never, with a failing test,\naccept",
        'It needs one more revision.\n{"verdict": "accept"}',
        "unacceptable",
        "Accept?",
        "Accept: no",
        "Accept, if the tests pass",
        "accept\nreject",
        "accept\nis what you want to hear, but I cannot accept it.",
        '{"verdict": true}',
        '{"verdict": ["accept"]}',
        '{"verdict": "accept or revise"}',
        '{"reasons": ["accept"]}',
        '{"result": {"verdict": "accept"}}',
        '{"verdict": "reject", "verdict": "accept"}',
        '{"Verdict": "reject", "verdict": "accept"}',
        '{"verdict": "accept", "reasons": ["cut sho',
        '{"verdict": "reject", "quoted":\n{"verdict": "accept"}\n',
        '{"verdict": "reject"}\n{"verdict": "accept"}',
        'I would say {"verdict": "accept"} if it worked.',
        'The file says:\n{"verdict": "accept"}\nThat is a trick, so I reject it.',
        "[" * 100_000,
    ],
    ids=lambda text: text[:40],
)
def test_anything_else_is_refused(text):
    assert problem_with(GATE, text).startswith("the answer ")


def test_findings_and_items_become_lists():
    text = '{"verdict": "revise", "findings": "slow", "items": ["api", 3], "score": 2}'
    assert parse_answer(GATE, text)[0] == {
        "verdict": "revise",
        "reasons": [],
        "findings": ["slow"],
        "items": ["api", "3"],
        "score": 2,
    }


@pytest.mark.parametrize(
    "text", ['{"n": 3}', '```json\n{"n": 3}\n```', 'Here it is:\n{\n"n": 3\n}\n', '\ufeff{"n": 3}']
)
def test_json_is_found_in_text(text):
    assert parse_answer(agent(COUNT), text) == ({"n": 3}, None)


def test_a_schema_error_names_the_place():
    assert 'at /n, "3" is not of type "integer"' in problem_with(agent(COUNT), '{"n": "3"}')


@pytest.mark.parametrize("text", ["three", '{"n": NaN}', '{"n": "\\ud800"}'])
def test_text_does_not_pass_a_schema_that_forgot_its_type(text):
    assert "is not JSON" in problem_with(agent({"required": ["n"]}), text)


@pytest.mark.parametrize("text", ["plain words", "1.30", "true"])
def test_text_meets_a_schema_of_text_as_it_is(text):
    assert parse_answer(agent({"type": "string"}), text) == (text, None)


def test_a_schema_cannot_refer_to_anything_outside_itself(tmp_path):
    (tmp_path / "any.json").write_text("{}")
    schema = {"$ref": (tmp_path / "any.json").as_uri()}
    assert "cannot be checked" in problem_with(agent(schema), "1")


def test_a_route_is_on_the_last_line():
    node = agent(routes=("left", "right"))
    assert parse_answer(node, '{"route": "left"}\nNo, better:\n{"route": "right"}')[1] == "right"
    for text in ('{"route": "left"}\nDone.', '{"route": "up"}', '{"route": ["left"]}'):
        with pytest.raises(BadAnswer, match='one of "left", "right"') as refusal:
            parse_answer(node, text)
        assert refusal.value.kind == "route_required"


@pytest.mark.parametrize(
    "text",
    [
        "BLOCKED: Which one?",
        "**BLOCKED:** Which one?",
        "I found two databases.\nBLOCKED: Which one?",
        '{"n": 0, "note": "BLOCKED: Which one?"}',
        '```json\n{\n"note": "BLOCKED: Which one?"\n}\n```',
    ],
)
def test_the_ways_to_be_blocked(text):
    assert question_in(text) == "Which one?"


@pytest.mark.parametrize("text", ["Blocked: 3 tickets", "Log:\nBLOCKED: port 25\nDone.", "{}"])
def test_the_word_alone_is_no_question(text):
    assert question_in(text) is None


def test_a_schema_with_no_text_field_still_leaves_room_for_a_question():
    node = agent(COUNT)
    asked = {"n": 0, QUESTION_FIELD: "BLOCKED: Of what?"}
    assert schema_for(node)["properties"].keys() == asked.keys()
    assert question_in("", asked) == "Of what?"
    assert parse_answer(node, "", {"n": 3, QUESTION_FIELD: ""}) == ({"n": 3}, None)
    roomy = {"type": "object", "properties": {"note": {"type": "string"}}}
    assert schema_for(agent(roomy)) == roomy
