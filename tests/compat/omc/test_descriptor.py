"""The fields and structural rules of a descriptor, and its seal."""

import json
from pathlib import Path

import pytest
from support.descriptors import approval, command, descriptor

from piton.errors import InvalidGraph
from piton.formats import load

HALF_DONE = Path(__file__).parent / "half-done"
FAN = "a b <j, a c <j, b j, c j, j z"


@pytest.fixture
def read(tmp_path):
    def read(data):
        path = tmp_path / "descriptor.json"
        path.write_bytes(data if isinstance(data, bytes) else json.dumps(data, indent=1).encode())
        return load(path)

    return read


@pytest.fixture
def refusal(read):
    def refusal(data):
        with pytest.raises(InvalidGraph) as caught:
            read(data)
        assert caught.value.exit_code == 1
        return str(caught.value)

    return refusal


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (descriptor("a z", descriptor_version=2), "newer than the version 1"),
        (descriptor("a z", descriptor_version=True), "must be the number 1"),
        (descriptor("a z", run_id="../up"), '"run_id" of the descriptor must be an id'),
        (descriptor("a z", run_id="ends\n"), '"run_id" of the descriptor must be an id'),
        (descriptor("a z", goal="🌱" * 16385), "text of 1 to 32768 characters"),
        (descriptor("a z", concurrency_limit=65), "from 1 to 64"),
        (descriptor("a z", gaol="x"), 'unknown key "gaol". Did you mean "goal"?'),
        (descriptor("a z", nodes=[3]), "node 1 must be an object"),
        (descriptor("a z", descriptor_hash="0" * 64), "is not the hash of this descriptor"),
        (descriptor("a z", command("a", attempts=21)), '"max_attempts" of node "a"'),
        (descriptor("a z", command("a", timeout_ms=100.5)), '"timeout_ms" of node "a"'),
        (descriptor("a z", command("a") | {"kind": ["command"]}), '"kind" of node "a"'),
        (descriptor("a z", command("a", policy="idempotent")), 'lacks "idempotency_key_template"'),
        (descriptor("a a x 101, a z y"), '"max_traversals" of edge'),
        (descriptor("a z", entries=["a", "a"]), 'duplicate entry "a"'),
        (descriptor("a z, a z"), 'duplicate edge id "a.z"'),
        (descriptor("apple z", entries=["appel"]), 'Did you mean "apple"?'),
        (descriptor("a z", approval("z")), "must be a command or agent"),
        (descriptor("a z", terminal_verification_node_id="a"), "no edge may leave it"),
        (descriptor("a z go", approval("a")), "exactly one fixed edge out, but has 1 conditional"),
        (descriptor("a a again 1, a z"), "must leave by one fixed edge"),
        (descriptor("a b, b a x, b z y"), "is in a cycle: "),
        (descriptor("a b <j, b j, j z"), '"input_branch_ids" of node "j"'),
        (descriptor("a b <j, a j <j, b j, j z"), 'goes straight to the join "j"'),
        (descriptor("a b <j, a c <j, b c, c j, j z"), 'shares "c" with the branch'),
        (descriptor(FAN.replace("b j", "b j x, b z y")), "has nodes that cannot reach the join"),
        (descriptor(FAN.replace("b j", "b j x, b a y 1")), "holds a fan-out"),
        (descriptor(f"s a x, s b y, {FAN}"), "is entered by edges other than its own"),
        (descriptor(f"s a x, s j y, {FAN}"), "from outside its branches"),
        (descriptor(FAN, entries=["a", "j"]), 'entry "j" is a join'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_breach_is_named(refusal, data, said):
    assert said in refusal(data)


def test_all_breaches_are_reported_with_their_lines(refusal):
    data = descriptor("a b, b z, y z", approval("z"))
    text = json.dumps(data, indent=1).splitlines()
    lines = refusal(data).splitlines()
    assert len(lines) == 2
    for line, name in zip(lines, "zy", strict=True):
        assert f'"id": "{name}"' in text[int(line.split(":")[1])]


def test_the_seal_is_the_one_that_omc_stored(read):
    stored = (HALF_DONE / "runs/half-done/descriptor.json").read_bytes()
    seal = json.loads(stored)["descriptor_hash"]
    assert load(HALF_DONE / "descriptor.json").graph.seal == seal
    assert read(stored).graph.seal == seal


def test_spelling_is_no_edit_but_a_title_is(read):
    data = descriptor("a z", goal="Żółć 🌱")
    clean = read(data).graph
    text = json.dumps(data, indent=4, sort_keys=True, ensure_ascii=False).replace("60000", "6e4")
    text = text.replace("{", '{"goal": "the last one wins",', 1).replace("\n", "\r\n")
    assert read(text.encode("utf-8-sig")).graph == clean
    data["nodes"][0]["title"] = "Renamed"
    assert read(data).graph.seal != clean.seal


def test_blank_text_is_as_valid_as_it_is_in_omc(read):
    graph = read(descriptor("a b, b z", command("a", " "), approval("b", " "))).graph
    assert [node.body for node in graph.nodes[:2]] == [":", "Gate b"]
