"""Each stated limit is refused by name, in a process whose memory and CPU time are capped."""

import json
import subprocess
import sys

import pytest

from piton.formats import load_inline

CAPPED = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_AS, (600 << 20, 600 << 20))
from piton.errors import InvalidGraph
from piton.formats import load, load_inline
from piton.graph.expressions import ExpressionError, evaluate
try:
    %s
except (InvalidGraph, ExpressionError) as error:
    print(error)
"""


def capped(statement, *arguments, cwd=None):
    command = [sys.executable, "-c", CAPPED % statement, *arguments]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(done.stdout) < 50_000
    return done.stdout


def nodes(count, body="x"):
    return json.dumps({"nodes": {f"n{index}": body for index in range(count)}})


def aliases():
    levels = (f"x-{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(30))
    return "\n".join(["x-0: &a0 [lol]", *levels, "nodes: {a: {run: x, for_each: *a30}}"])


def inner_graphs():
    files = {f"{n}.json": nodes(30, {"graph": f"{n + 1}.json"}) for n in range(7)}
    return files | {"7.json": nodes(30), "graph": nodes(1, {"graph": "0.json"})}


FILES = {
    "size": (lambda: "nodes: {a: x}\n" + "#" * (32 << 20), "limit of 32 MiB"),
    "yaml nesting": (lambda: "a: " + "[" * 1_000_000, "limit of 64 levels"),
    "json nesting": (lambda: '{"a":' * 500_000 + "1" + "}" * 500_000, "limit of 64 levels"),
    "aliases": (aliases, "limit of 32 MiB"),
    "nodes": (lambda: nodes(200_001), "limit of 200,000 node instances"),
    "matrix": (
        lambda: nodes(1, {"run": "x", "for_each": {f"k{n}": [0, 1] for n in range(200)}}),
        "limit of 200,000 node instances",
    ),
    "inner graphs": (inner_graphs, "limit of"),
    "shared prompt": (
        lambda: {"p.md": "x" * (1 << 20), "graph": nodes(5000, {"agent": {"file": "p.md"}})},
        "limit of 128 MiB",
    ),
    "defaults": (
        lambda: f'{{"defaults": {{"cwd": "{"x" * (1 << 20)}"}}, {nodes(5000)[1:]}',
        "limit of 128 MiB",
    ),
    "expression": (lambda: nodes(1, {"if": "(" * 100_000}), "limit of 64 levels"),
    "braces": (lambda: nodes(1, {"run": "x", "writes": "{a,b}" * 40}), "limit of 1,000"),
    "problems": (lambda: nodes(20_000, {"needs": ["nowhere"]}), "more problems than these 100"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_past_a_limit(tmp_path, name):
    make, said = FILES[name]
    files = make()
    for file, text in (files if isinstance(files, dict) else {"graph": files}).items():
        (tmp_path / file).write_text(text)
    assert said in capped("load(pathlib.Path('graph'))", cwd=tmp_path)


def test_an_endless_file():
    assert "limit of 32 MiB" in capped("load(pathlib.Path('/dev/zero'))")


def test_data_that_holds_one_value_many_times():
    assert "limit of 32 MiB" in capped("load_inline({'nodes': [['x' * 9999] * 9999] * 9999})")


@pytest.mark.parametrize(
    "source",
    [
        "'x' * 10**12",
        "range(10**12)",
        "[['x' * 9999] * 9999] * 9999",
        "('x' * 99999) | replace('x', 'y' * 99999)",
        "'a\nb' | indent(10**11)",
        "'%99999999999s' | format(1)",
        "[1] | batch(10**11, 0)",
        "'x' | slice(10**11)",
    ],
)
def test_an_expression_that_would_expand(source):
    assert "limit of" in capped("evaluate(sys.argv[1], {})", source)


def test_references_across_a_long_chain_do_not_cost_its_square(tmp_path):
    chain = {
        f"n{n}": {"needs": f"n{n - 1}", "if": f"nodes.n{n // 2}.exit_code == 0"}
        for n in range(1, 15_000)
    }
    (tmp_path / "graph").write_text(json.dumps({"nodes": {"n0": "x", **chain}}))
    assert capped("print(len(load(pathlib.Path('graph')).graph.nodes))", cwd=tmp_path) == "15000\n"


def test_nesting_just_under_the_limit_loads():
    deep = "[" * 60 + "]" * 60
    assert load_inline(f"nodes: {{a: {{call: 'm:f', with: {{k: {deep}}}}}}}").graph.nodes[0].args
