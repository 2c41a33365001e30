"""$PITON_FILES: the folder that all of a run's nodes share."""

import shutil

import pytest
from support.project import need


@pytest.mark.parametrize("top", ["", "isolation: run", "isolation: node\n        sandbox: true"])
def test_every_node_may_use_it_and_it_is_in_no_patch(repo, top):
    if "sandbox" in top:
        need(shutil.which("bwrap"), "bubblewrap")
    repo.graph(f"""
        {top}
        nodes:
          plan: {{run: 'echo plan > "$PITON_FILES/plan.md"', access: read}}
          work:
            needs: [plan]
            env: {{PLAN: "${{{{ run.files }}}}/plan.md"}}
            run: cp "$PLAN" src/new; echo done >> "$PITON_FILES/plan.md"
            writes: [src/**]
    """)
    repo.run("--run-id", "r")

    report = repo.json("report")
    assert report["files"] == [str(repo.path / ".piton/runs/r/files/plan.md")]
    assert repo.lines(report["files"][0]) == ["plan", "done"]
    assert [change["files"] for change in report["changes"]] == [["src/new"]]
    assert "files/plan.md" in repo.piton("report").text
