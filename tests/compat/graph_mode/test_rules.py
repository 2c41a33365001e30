"""The 17 rules of a `state.json`, each broken alone."""

import json
from itertools import product

import pytest
from support.ledgers import entry, ledger

from piton.compat.graph_mode.reader import ACCESS
from piton.compat.graph_mode.rules import check_state
from piton.formats import load

GATED = {"access": "external-write"}
TWICE = "READY RUNNING FAILED READY RUNNING"


def breaches(state):
    return [breach.message for breach in check_state(state)]


@pytest.mark.parametrize(
    ("rule", "state", "said"),
    [
        (1, [], "must be an object"),
        (2, ledger(), '"nodes" of the state'),
        (2, ledger(entry("a"), task=" "), '"task" of the state'),
        (2, ledger(entry("a"), status="DONE"), '"status" of the state'),
        (2, ledger(entry("a"), schema_version=2), "newer than the version 1"),
        (3, ledger(entry("a"), "b"), "node 2 must be an object"),
        (3, ledger(entry("a", attempt=False)), '"attempt" of node "a"'),
        (3, ledger(entry("a", kind=["execute"])), '"kind" of node "a"'),
        (3, ledger(entry("a"), entry("b", needs="a a")), "duplicate dependency"),
        (4, ledger(entry("a"), entry("a", needs="gone")), "is a duplicate"),
        (5, ledger(entry("a", "READY", status_history=["READY"])), "must start with PENDING"),
        (5, ledger(entry("a", status="READY")), "ends with PENDING"),
        (5, ledger(entry("a", status_history=["PENDING", "DONE"])), '"status_history" of node'),
        (6, ledger(entry("a", "READY PASSED")), "illegal transition READY -> PASSED"),
        (7, ledger(entry("a", attempt=1)), "has attempt 1, but 0 RUNNING"),
        (8, ledger(entry("a", TWICE)), "over max_attempts 1"),
        (9, ledger(entry("a", "PASSED", evidence=[])), "requires evidence"),
        (10, ledger(entry("a", needs="a")), "depends on itself"),
        (10, ledger(entry("build"), entry("b", needs="biuld")), 'Did you mean "build"?'),
        (11, ledger(entry("a", "FAILED"), entry("b", "READY", "a")), 'dependency "a" is FAILED'),
        (12, ledger(entry("a", "READY", **GATED)), "approval is not granted"),
        (13, ledger(entry("a", approval="denied", **GATED)), "must be SKIPPED or BLOCKED"),
        (14, ledger(entry("a", needs="b"), entry("b", needs="a")), "a cycle: "),
        (15, ledger(entry("a", "READY"), status="PLANNING"), 'node "a" is READY'),
        (16, ledger(entry("a", "PASSED"), entry("b"), status="COMPLETE"), 'node "b" is PENDING'),
        (16, ledger(entry("a", "SKIPPED"), status="COMPLETE"), "no node is PASSED"),
        (17, ledger(entry("a", "FAILED"), status="BLOCKED"), "no node is BLOCKED"),
    ],
    ids=lambda value: str(value) if isinstance(value, int) else "",
)
def test_a_breach_is_named_once(rule, state, said):
    [message] = breaches(state)
    assert said in message


@pytest.mark.parametrize(
    "state",
    [
        ledger(entry("a", note="unknown fields pass"), owner="me", status="PLANNING"),
        ledger(entry("a", "PASSED", evidence=[], evidence_required=False)),
        ledger(entry("a", "PASSED", approval="denied")),
        ledger(entry("a", "FAILED", approval="required", **GATED), status="FAILED"),
        ledger(
            entry("a", "NEEDS_APPROVAL SKIPPED", approval="denied", **GATED),
            entry("b", "PASSED", "a"),
            status="COMPLETE",
        ),
    ],
)
def test_what_the_rules_leave_open_is_valid(state):
    assert breaches(state) == []


def test_no_value_in_any_field_goes_unreported_or_raises():
    for key, value in product(entry("a"), (None, {}, [{}], 1.5, " ")):
        found = breaches(ledger(entry("a", "PASSED") | {key: value}, entry("b", "READY")))
        assert any(f'"{key}" of node' in message for message in found), (key, value)


@pytest.mark.parametrize(
    "text", ["${{ x", "a\0b", "two\nlines", "검토 #1/[x]", "-", "A" * 300, "a:b"]
)
def test_piton_asks_no_more_of_a_state_than_the_rules_do(tmp_path, text):
    nodes = [
        entry(f"{text}{number}", path, title=text, expected_output=text, kind=kind, access=access)
        for number, (path, kind, access) in enumerate(
            product(("PENDING", "NEEDS_APPROVAL"), ("approve", "verify"), ACCESS)
        )
    ]
    state = ledger(entry(text), *nodes, run_id=text, task=text)
    (tmp_path / "state.json").write_text(json.dumps(state))
    assert len(load(tmp_path / "state.json").graph.nodes) > len(nodes)


def test_a_long_chain_needs_no_recursion():
    chain = [entry(f"n{index}", needs=f"n{(index + 1) % 3000}") for index in range(3000)]
    [message] = breaches(ledger(*chain))
    assert message.count(" -> ") == 3000
