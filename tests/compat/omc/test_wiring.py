"""Descriptors do, through the kernel, what a model of omc's rules says that they do."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.descriptor_model import Trial, predict, random_trial
from support.descriptors import descriptor
from support.simulation import simulate

from piton.formats.document import parse_document
from piton.formats.native.loader import Loader
from piton.formats.native.writer import write
from piton.graph.results import Result, failed
from piton.kernel.expression_values import visit


def compiled(data):
    return Loader(None, None).compile(parse_document(json.dumps(data), Path("descriptor.json")))


def play(trial, folder):
    """How the run ended, and its attempts in the model's terms."""
    trace, asked = [], Counter()

    def result_of(state, instance):
        asked[instance.address] += 1
        number = asked[instance.address] if instance.request else visit(state, instance)
        trace.append((instance.address, number, instance.attempt))
        route = trial.answer(*trace[-1])
        return failed("exit", "no") if route is None else Result("passed", verdict=route or None)

    return simulate(compiled(trial.descriptor).graph, folder, result_of).settled, trace


def test_with_one_entry_every_attempt_starts_in_the_order_of_the_model(tmp_path):
    endings = Counter()
    for seed in range(400):
        trial = random_trial(random.Random(seed))
        expected, (settled, trace) = predict(trial), play(trial, tmp_path)
        assert (settled.state == "COMPLETE", trace) == (expected.succeeded, expected.trace), seed
        endings[settled.reason] += 1
    assert endings.keys() == {None, "node_failed", "denied", "exhausted"}


def test_arrivals_from_several_entries_merge(tmp_path):
    compared = 0
    for seed in range(300):
        trial = random_trial(random.Random(seed), entries=3)
        expected, (settled, trace) = predict(trial), play(trial, tmp_path)
        assert settled.state in ("COMPLETE", "FAILED"), seed
        if not expected.contested:
            compared += 1
            assert (settled.state == "COMPLETE") == expected.succeeded, seed
            assert sorted(trace) == sorted(expected.trace), seed
    assert compared > 150


def test_convert_keeps_every_wire():
    for seed in range(100):
        graph = compiled(random_trial(random.Random(seed), entries=2).descriptor).graph
        native = Loader(None, None).compile(parse_document(write(graph), Path("graph.yaml")))
        assert native.graph == replace(graph, seal=""), seed


@pytest.mark.parametrize(
    ("edges", "choices", "expected"),
    [
        ("a b left, a c right, b z, c z", "right", "a c z"),
        ("a a again 2, a z done", "again again done", "a a a z"),
        ("a b, b a redo 1, b c on, c a redo 1, c z on", "redo on redo on on", "a b a b c a b c z"),
        # The loop is first entered at b, and the second round begins at c.
        ("a b x, a c y, c b, b c back 1, b z on", "x back on", "a b c b z"),
        ("a b <j, a c <j, b j, c j, j d, d a redo 1, d z on", "redo on", "a b c d a b c d z"),
    ],
)
def test_routes_lead_where_their_edges_point(tmp_path, edges, choices, expected):
    data, left = descriptor(edges), choices.split()
    choosers = {edge["from"] for edge in data["edges"] if "route" in edge}
    trial = Trial(data, lambda node, *_: left.pop(0) if node in choosers else "")
    settled, trace = play(trial, tmp_path)
    assert (settled.state, [node for node, *_ in trace]) == ("COMPLETE", expected.split())


def test_an_entry_that_joins_a_loop_in_the_middle_is_warned_of():
    edges = "a b, x b, b a redo 1, b z on"
    [warning] = compiled(descriptor(edges, entries=["a", "x"])).warnings
    assert 'the entry "x" joins the loop' in warning.message
    assert not compiled(descriptor(edges.replace("x b", "x a"), entries=["a", "x"])).warnings
