"""Repositories with a run that the first release left parked, or killed in the middle of a node.

The graph has no `version`, and its proof is a pipe that passes only under `sh`.
"""

import shutil
from pathlib import Path

import pytest


def restore(project, name):
    stored = Path(__file__).with_name("in-git") / f"{name}.tar.gz"
    shutil.unpack_archive(stored, project.path)
    project.run("--run-id", "r", "--moved", code=3)


@pytest.mark.parametrize(("name", "proofs"), [("parked", 1), ("mid-node", 2)])
def test_it_goes_on_to_its_end(project, name, proofs):
    restore(project, name)
    project.piton("approve", "r", "ship", "--resume")
    assert project.lines("trace.log") == ["test"] * proofs + ["ship"]
    assert project.json("audit", "r")["ok"]


def test_its_request_is_bound_to_the_files(project):
    restore(project, "parked")
    project.write("src/app.txt", "broken\n")
    project.piton("approve", "r", "ship", code=None)
    project.piton("resume", "r", code=1)
    assert "ship" not in project.lines("trace.log")
