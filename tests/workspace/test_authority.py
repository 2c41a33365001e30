"""Access levels, `--allow`, `targets` and `covers`, and the stamp that ties a run to its folder."""

import shutil

LEVELS = """
    nodes:
      look: {run: echo read >> trace.txt, access: read}
      edit: echo write >> trace.txt
      post: {run: echo external >> trace.txt, access: external}
      drop:
        run: [sh, -c, 'echo destructive >> trace.txt', "${{ run.id }}"]
        access: destructive
        targets: ["the database of ${{ run.id }}"]
"""
PARKED = "nodes: {post: {run: echo posted >> trace.log, access: external}}"


def test_external_and_destructive_nodes_wait_and_show_what_they_would_do(project):
    project.graph(LEVELS)
    said = project.run("--run-id", "r1", code=3).text
    assert sorted(project.lines()) == ["read", "write"]
    for text in (said, project.piton("next").text):
        assert "echo external >> trace.txt" in text
        assert "sh -c 'echo destructive >> trace.txt' r1" in text
        assert "the database of r1" in text
    project.piton("deny", "r1", "drop")
    project.piton("approve", "r1", "post", "--resume", code=1)
    assert sorted(project.lines()) == ["external", "read", "write"]


def test_allow_external_does_not_reach_a_destructive_node(project):
    project.graph(LEVELS)
    assert "by name" in project.run("--allow", "destructive", code=2).text
    project.run("--allow", "external", code=3)
    assert sorted(project.lines()) == ["external", "read", "write"]
    project.run("--allow", "drop")
    assert project.lines()[3:] == ["destructive"]


def test_a_destructive_node_needs_targets(project):
    project.graph("nodes: {drop: {run: ':', access: destructive}}")
    assert "targets" in project.run(code=2).text


def test_one_approval_covers_its_nodes_and_they_run_one_at_a_time(project):
    project.graph("""
        nodes:
          ok: {approve: Release it?, covers: [tag, push]}
          tag: {needs: [ok], run: mkdir lock && sleep 0.2 && rmdir lock, access: external}
          push: {needs: [ok], run: mkdir lock && rmdir lock, access: external, targets: [origin]}
          other: {needs: [tag, push], run: ":", access: external}
    """)
    said = project.run(code=3).text
    assert "mkdir lock && sleep 0.2" in said and "origin" in said
    project.piton("approve", "last", "ok", "--resume", code=3)
    assert project.statuses() == dict.fromkeys(["ok", "tag", "push"], "passed") | {
        "other": "waiting"
    }


def test_allow_does_not_survive_an_edit_of_the_node(project):
    graph = "nodes: {first: '%s', post: {needs: [first], run: %s, access: external}}"
    project.graph(graph % ("false", "echo one"))
    project.run("--allow", "post", code=1)
    project.graph(graph % ("true", "echo two"))
    assert "echo two" in project.run("--amend", code=3).text


def test_a_nodes_own_process_cannot_approve(project):
    project.graph("""
        nodes:
          post: {run: echo posted >> trace.txt, access: external}
          eager: piton approve "$PITON_RUN" post
    """)
    assert "only a person" in project.run(code=3).text
    assert project.lines() == []


def test_a_sibling_worktree_or_a_copy_cannot_drive_the_run(repo):
    repo.graph(PARKED)
    repo.run("--run-id", "r1", code=3)
    repo.piton("approve", "r1", "post")
    sibling, copy = repo.home / "sibling", repo.home / "copy"
    repo.git("worktree", "add", "-q", "--detach", str(sibling))
    shutil.copytree(repo.path, copy)
    elsewhere = ("--runs-root", repo.home / "runs")
    shutil.copytree(repo.path / ".piton/runs", elsewhere[1])
    for cwd, options in (
        (sibling, ("--runs-root", repo.path / ".piton/runs")),
        (copy, ()),
        (repo.path, elsewhere),
    ):
        assert "--moved" in repo.piton("resume", "r1", *options, cwd=cwd, code=2).text
    assert not list(repo.path.parent.rglob("trace.log"))


def test_a_moved_project_continues_once_the_user_says_so(repo):
    repo.graph("""
        isolation: run
        nodes:
          one: {run: echo one > src/b.txt, writes: [src/**]}
          ok: {needs: [one], approve: Go on?}
          two: {needs: [ok], run: echo two >> src/b.txt; git status -s, writes: [src/**]}
    """)
    repo.run("--run-id", "r1", code=3)
    repo.piton("approve", "r1", "ok")
    repo.path = repo.path.rename(repo.path.with_name("moved"))
    assert "--moved" in repo.piton("resume", "r1", code=2).text
    repo.piton("resume", "r1", "--moved")
    assert repo.git("show", "piton/r1:src/b.txt") == "one\ntwo"
