"""`validate`, `show`, `convert` and `schema` on the command line, and values in a real run."""

import json
import shutil
from pathlib import Path

import jsonschema_rs

OMC_CASES = Path(__file__).parents[2] / "compat/omc/cases"
WRITERS = """
    nodes:
      api: {run: touch ran, writes: [src/api/**]}
      style: {run: touch ran, writes: ["**/*.py"]}
      check: make check
    """


def test_validate_says_what_is_worth_knowing_and_runs_nothing(project):
    project.graph(WRITERS)
    done = project.piton("validate", "graph.yaml")
    assert done.stdout.splitlines() == [
        'graph.yaml is valid: graph "graph", 3 nodes, piton format',
        "These writers will run in turn, because their scopes may overlap:",
        "  api and style",
    ]
    assert done.stderr.startswith('warning: graph.yaml:5: node "check" looks like a field')
    assert project.piton("validate", "graph.yaml", "--quiet").text == ""
    found = project.json("validate", "graph.yaml")
    assert (found["valid"], found["in_turn"]) == (True, [["api", "style"]])
    assert [path.name for path in project.path.iterdir()] == ["graph.yaml"]


def test_an_invalid_graph_has_one_error_for_each_problem(project):
    project.graph("nodes:\n  a: {needs: [b]}\n  c: {rnu: x}\n")
    done = project.piton("validate", "graph.yaml", "--json", code=2)
    assert [line[:20] for line in done.stderr.splitlines()] == [
        "error: graph.yaml:2:",
        "error: graph.yaml:3:",
    ]
    assert [problem["line"] for problem in json.loads(done.stdout)["problems"]] == [2, 3]


def test_an_invalid_descriptor_exits_as_omc_does(project):
    done = project.piton("validate", OMC_CASES / "invalid-forward-cycle/descriptor.json", code=1)
    assert (done.stdout, done.stderr[:7]) == ("", "error: ")


def test_show_draws_a_run_from_its_own_sealed_graph(project):
    project.graph("name: two\nnodes: {a: exit 1, b: {needs: a, run: echo}}")
    assert "n0 --> n1" in project.piton("show", "graph.yaml", "--format", "mermaid").stdout
    project.run(code=1)
    (project.path / "graph.yaml").unlink()
    shown = project.json("show", "two")
    assert shown["edges"] == [{"from": "a", "to": "b", "kind": "needs", "label": ""}]
    assert [node["status"] for node in shown["nodes"].values()] == ["failed", "skipped"]


def test_a_converted_file_gives_the_same_trace(project):
    case = OMC_CASES / "fan-out-serial-order"
    shutil.copy(case / "descriptor.json", project.path)
    project.piton("convert", "descriptor.json", "-o", "graph.yaml")
    assert project.piton("convert", "descriptor.json").stdout == (
        (project.path / "graph.yaml").read_text()
    )
    project.run()
    assert project.lines() == json.loads((case / "expected.json").read_text())["trace"]


def test_convert_replaces_no_file_unasked_and_never_its_source(project):
    source, other = project.graph("nodes: {a: echo}  # mine"), project.write("other.json", "mine")
    (project.path / "link.yaml").symlink_to(source)
    project.piton("convert", "graph.yaml", "-o", "link.yaml", "--force", code=2)
    project.piton("convert", "graph.yaml", "-o", "other.json", code=2)
    assert source.read_text().endswith("mine") and other.read_text() == "mine"
    project.piton("convert", "graph.yaml", "-o", "other.json", "--force")
    jsonschema_rs.validate(project.json("schema"), json.loads(other.read_text()))


def test_values_arrive_byte_for_byte_and_never_run(project):
    hostile = 'it\'s "so" `touch ran` $(touch ran); touch ran\n${{ run.id }} {{ 1 }} \\n é *'
    project.graph("""
        inputs: {text: }
        nodes:
          say: printf '%s' "$INPUT_TEXT"
          variable:
            needs: [say]
            run: printf '%s' "$SAID" > variable.txt
            env: {SAID: "${{ nodes.say.output }}"}
          argument:
            needs: [say]
            run: [sh, -c, 'printf "%s" "$0" > argument.txt', "${{ nodes.say.output }}"]
          item:
            needs: [say]
            for_each: "[nodes.say.output]"
            run: printf '%s' "$ITEM" > item.txt
          inner:
            needs: [say]
            with: {text: "${{ nodes.say.output }}"}
            graph:
              inputs: {text: }
              nodes:
                keep: printf '%s' "$INPUT_TEXT" > inner.txt
        """)
    project.run("-i", f"text={hostile}")
    written = {path.stem: path.read_text() for path in project.path.glob("*.txt")}
    assert written == dict.fromkeys(("variable", "argument", "item", "inner"), hostile)
    assert not (project.path / "ran").exists()


def test_a_slip_in_a_condition_fails_the_node(project):
    project.graph("""
        nodes:
          count: echo 3
          big: {needs: count, if: nodes.count.output > 5, run: touch ran}
        """)
    assert "cannot compare" in project.run(code=1).text
    assert project.statuses()["big"] == "failed"
    assert not (project.path / "ran").exists()
