"""`piton gc`."""

import shutil

from support.project import hold, until

NOW = ("--older-than", "0")


def runs(project):
    return sorted(path.name for path in project.path.glob(".piton/runs/[!.]*") if path.is_dir())


def test_only_old_runs_that_have_ended_and_are_not_needed_are_removed(project):
    for name, graph, code in (
        ("done", "nodes: {a: ':'}", 0),
        ("parked", "nodes: {a: {approve: Go on}}", 3),
        ("fired", "nodes: {a: {run: 'false', effect: once}}", 1),
        ("read", "{outputs: {n: '1'}, nodes: {a: ':'}}", 0),
    ):
        project.write(f"{name}.yaml", graph)
        project.piton("run", f"{name}.yaml", "--run-id", name, code=code)
    project.graph(f"nodes: {{a: ': > began; {hold('go')}'}}")
    project.start("run", "graph.yaml", "--run-id", "live")
    until((project.path / "began").exists)

    assert "Too recent: 5 runs" in project.piton("gc").text
    assert "Would remove done" in project.piton("gc", *NOW, "--dry-run").text
    assert "done" in runs(project)
    assert [run["run"] for run in project.json("gc", *NOW, "--unmerged")["removed"]] == ["done"]
    assert runs(project) == ["fired", "live", "parked", "read"]
    said = project.piton("gc", "fired", "live", "parked", code=1).text
    assert "Kept live: it is running" in said and "Kept parked: it has not ended" in said
    assert runs(project) == ["live", "parked", "read"]


def test_unmerged_work_stays_until_it_is_asked_for(repo):
    repo.graph("{isolation: node, nodes: {a: {run: ': > src/c; false', writes: [src/**]}}}")
    repo.run("--run-id", "r1", code=1)
    work = repo.git("for-each-ref", "--format=%(refname)", "refs/piton/runs/*/work/*")
    assert repo.json("gc", *NOW)["kept"][0]["unmerged"] == [work]

    # The refs are the original's, whatever is done to a copy of its folder.
    shutil.copytree(repo.path / ".piton/runs", repo.home / "copy")
    repo.piton("gc", "r1", "--unmerged", "--runs-root", repo.home / "copy")
    assert repo.git("show", "--format=", "--name-only", work) == "src/c"

    repo.piton("gc", "r1", "--unmerged")
    assert repo.git("for-each-ref", "refs/piton") == ""
    assert runs(repo) == []


def test_a_runs_branch_and_worktree_go_once_nothing_is_only_there(repo):
    repo.graph("{isolation: run, nodes: {a: {run: ': > src/c', writes: [src/**]}}}")
    repo.run("--run-id", "r1")
    assert "refs/heads/piton/r1" in repo.piton("gc", "r1", code=1).text
    repo.git("merge", "-q", "piton/r1")
    (note,) = repo.home.glob(".local/state/piton/worktrees/*/*/docs/guide.md")
    note.write_text("by hand\n")
    assert str(note.parent.parent) in repo.piton("gc", "r1", code=1).text
    note.write_text("guide\n")
    assert "1 worktree" in repo.piton("gc", "r1").text
    assert repo.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert not list(repo.home.glob(".local/state/piton/worktrees/*"))
