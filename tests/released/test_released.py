import json
import shutil
from pathlib import Path

import pytest

from released.surface import PINNED, surface

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
formats = pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)


def test_the_public_surface_only_grows_and_only_on_purpose():
    pinned, present = set(PINNED.read_text().splitlines()), set(surface())
    assert not pinned - present, "these were released, and must keep working"
    assert not present - pinned, "if these are meant to be public, run released/surface.py"


def restore(project, stored):
    shutil.copytree(stored / "workspace", project.path, dirs_exist_ok=True)
    shutil.copytree(stored / "runs", project.path / ".piton/runs")


def holds(found, expected):
    """A later version may show more, but nothing less and nothing else."""
    if isinstance(expected, dict):
        return all(name in found and holds(found[name], expected[name]) for name in expected)
    return found == expected


@formats
@pytest.mark.parametrize(("run", "code"), [("finished", 0), ("half-finished", 3)])
def test_a_stored_run_opens_whole(project, stored, run, code):
    restore(project, stored)
    assert holds(project.status(run), json.loads((stored / f"{run}.json").read_text()))
    assert "round 2" in project.piton("logs", run, "draft").stdout
    assert run in project.piton("report", run).stdout
    assert len(project.json("runs")) == 2
    # The evidence is looked for where the run began, until it is told that it has moved.
    before = project.json("audit", run, code=1)
    assert not before["damaged"]
    assert f"piton resume {run} --moved" in before["changed"][0]
    project.piton("resume", run, "--moved", code=code)
    assert project.json("audit", run)["ok"]


@formats
def test_a_half_finished_run_goes_on_and_its_graph_has_not_drifted(project, stored):
    restore(project, stored)
    project.run("--run-id", "half-finished", "--moved", code=3)
    project.piton("approve", "half-finished", "ship", "--resume")
    assert project.lines() == ["ship"]
    assert project.status("half-finished")["outputs"] == project.status("finished")["outputs"]
