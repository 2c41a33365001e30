"""Text that is valid but not what its author meant gets a warning, and honest text gets none."""

import os
from pathlib import Path

import pytest

from piton.control.graph_source import read_inputs
from piton.errors import InvalidGraph
from piton.formats import load_inline

HEAD = "version: 2\ninputs: {task: {default: é}}\nnodes:\n  first: make\n  a:\n    needs: [first]\n"


def warnings(field):
    return load_inline(f"{HEAD}    {field}\n").warnings


@pytest.mark.parametrize(
    ("field", "words"),
    [
        ("agent: Fix issue #12 and stop", 'only "Fix issue"'),
        ("gate: Is the # of retries right?", '"# of retries right?" as a comment'),
        ("approve: Émettre 😀 la PR  #7?", '"#7?" as a comment'),
        ('run: git commit -m "Fix #12"', "in quotes"),
        ('agent: "Do: {{ inputs.task }}"', "Write ${{ inputs.task }}."),
        ("agent: Do {{task|upper}}", "Write ${{ inputs.task|upper }}."),
        ("agent: Read ${nodes.first.output}", "Write ${{ nodes.first.output }}."),
        ("agent: Do {inputs.task}", "Write ${{ inputs.task }}."),
        ("run: echo {{ inputs.task }}", "in `env`"),
        ("graph: {nodes: {b: {agent: 'Do {{ item }}', for_each: [x]}}}", "Write ${{ item }}."),
    ],
)
def test_a_slip_is_named_at_its_line(field, words):
    (warning,) = warnings(field)
    assert warning.line == 7
    assert words in warning.message


@pytest.mark.parametrize(
    "field",
    [
        'agent: "Fix issue #12" #quoted',
        "agent: |  #block\n      Fix issue #12",
        "agent: Fix the parser   # the main step",
        "agent: Port it to C#",
        "run: make test #slow",
        "run: docker inspect -f '{{.Id}}' \"${task}\"",
        "agent: Do ${{ inputs.task }} and ${{inputs.task}}",
        "agent: Explain {{ user.name }} and {{ item }} in this Jinja template",
    ],
)
def test_honest_text_gets_no_warning(field):
    assert warnings(field) == ()


def test_a_list_in_a_file_of_inputs_keeps_its_spelling(project):
    assert read_inputs(project.write("in.yaml", "pythons: [3.9, 3.10]")) == {
        "pythons": [3.9, "3.10"]
    }


def test_a_comma_too_many_in_json_is_named(project):
    with pytest.raises(InvalidGraph, match="comma"):
        read_inputs(project.write("in.json", '{"a": [1, 2],\n}'))


def test_a_file_of_inputs_is_warned_about_too(project):
    project.graph("inputs: {task: {}}\nnodes: {a: 'true'}")
    project.write("values.yaml", "# Today\ntask: Fix issue #12\n")
    assert 'values.yaml:2: YAML reads "#12"' in project.run("--inputs", "values.yaml").stderr


def test_a_file_of_inputs_may_be_a_pipe():
    reader, writer = os.pipe()
    os.write(writer, b"version: 1.30\n")
    os.close(writer)
    with open(reader):
        assert read_inputs(Path(f"/dev/fd/{reader}")) == {"version": "1.30"}


def test_a_name_may_hold_an_emoji_that_is_made_of_several():
    name = "Paint 👨\u200d🎨"
    assert load_inline({"name": name, "nodes": {"a": "echo"}}).graph.name == name
