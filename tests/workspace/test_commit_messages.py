"""The subject of a writer's commit on a run's branch."""

import pytest

from piton.graph.expressions import as_data
from piton.graph.model import Node
from piton.workspace.commit_messages import for_writer

OUTPUT = as_data("nodes.fetch.output", "It crashes. Often\nSee the log")


@pytest.mark.parametrize(
    ("prompt", "subject"),
    [
        ("Fix the parser. Add a test.", "Fix the parser"),
        (f"Fix this, with a test: {OUTPUT}", "Fix this, with a test"),
        (f"Fix the crash:\n{OUTPUT}", "Fix the crash"),
        (f"Move {OUTPUT} to src", "Update src/a.py"),
        (OUTPUT, "Update src/a.py"),
        ("Follow the plan in /home/me/.piton/runs/r1/logs/3.out", "Update src/a.py"),
    ],
)
def test_a_subject_never_holds_another_nodes_output_or_its_path(prompt, subject):
    message = for_writer("r1", "fix", Node("fix", "agent", body=prompt), ["src/a.py"])
    assert message.splitlines()[0] == subject
