"""`rewind --files`."""


def test_files_go_back_to_before_a_node_and_the_present_ones_are_saved(repo):
    repo.write(".gitignore", "/.piton/\n")
    graph = """
        nodes:
          fix: {run: echo fix >> src/b.txt; rm src/a.txt, writes: [src/**]}
          build: {needs: [fix], run: echo built > out.txt}
          docs: {run: echo docs > docs/guide.md, writes: [docs/**], priority: -1}
    """
    repo.graph(graph)
    repo.run("--jobs", "1")
    repo.write("src/b.txt", "by hand\n")
    repo.graph(f"{graph}# An edit that is no work.\n")
    restored = ["out.txt", "src/a.txt", "src/b.txt"]
    assert repo.json("rewind", "fix", "--files", "--dry-run")["restored"] == restored
    assert repo.lines("src/b.txt") == ["by hand"]

    said = repo.piton("rewind", "fix", "--files").text
    saved = repo.git("for-each-ref", "--format=%(refname:lstrip=3)", "refs/piton/checkpoints")
    assert saved in said
    assert repo.git("show", f"{saved}:src/b.txt") == "by hand"
    assert repo.git("status", "-s") == "M .gitignore\n M docs/guide.md\n?? graph.yaml"
    assert "no work" in repo.lines("graph.yaml")[-1]
    repo.run()
    assert repo.lines("src/b.txt") == ["b", "fix"]


def test_work_that_would_not_be_done_again_is_not_undone(repo):
    repo.graph("""
        nodes:
          one: {run: echo one >> src/b.txt, writes: [src/**], priority: 1}
          two: {run: echo two >> src/b.txt, writes: [src/**]}
          plain: ":"
    """)
    repo.run()
    assert "no snapshot" in repo.piton("rewind", "plain", "--files", code=2).text
    assert 'Rewind "two" first' in repo.piton("rewind", "one", "--files", code=2).text
    assert repo.lines("src/b.txt") == ["b", "one", "two"]
    repo.piton("rewind", "two")
    repo.piton("rewind", "one", "--files")
    assert repo.lines("src/b.txt") == ["b"]


def test_a_runs_branch_loses_what_a_rewound_node_does_not_make_again(repo):
    repo.graph("""
        isolation: run
        nodes:
          fix: {run: 'echo x > "src/$(cat ~/name)"', writes: [src/**]}
    """)
    (repo.home / "name").write_text("first")
    repo.run("--run-id", "r1")
    (repo.home / "name").write_text("second")
    repo.piton("rewind", "fix", "--files", "--resume")
    assert repo.git("diff", "--name-only", "main", "piton/r1") == "src/second"


def test_on_another_branch_it_names_what_it_deletes_and_keeps_a_copy(repo):
    repo.graph("nodes: {fix: {run: echo fix >> src/b.txt, writes: [src/**]}}")
    repo.run()
    repo.git("checkout", "-qb", "release")
    repo.write("release.txt", "notes\n")
    repo.git("add", ".")
    repo.git("commit", "-qm", "Release")
    said = repo.piton("rewind", "fix", "--files").text
    assert "restored: src/b.txt\n" in said and "deleted: release.txt\n" in said
    saved = repo.git("for-each-ref", "--format=%(refname:lstrip=3)", "refs/piton/checkpoints")
    assert saved in said and repo.git("show", f"{saved}:release.txt") == "notes"
