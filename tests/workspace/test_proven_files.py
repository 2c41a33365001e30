"""A proof and an approval hold only for the files that they saw."""

RELEASE = """
    version: 2
    verify: test
    nodes:
      fix: {run: echo fixed > src/b.txt, writes: [src/**], check: grep -q fixed src/b.txt}
      test: {needs: [fix], run: echo test >> trace.log; grep -q fixed src/b.txt}
      ship: {needs: [test], run: echo ship >> trace.log, access: external}
"""


def test_a_fix_that_is_reverted_under_a_request_never_ships(repo):
    repo.graph(RELEASE)
    repo.run(code=3)
    repo.git("checkout", "src/b.txt")
    assert "src/b.txt" in repo.piton("approve", "last", "ship", code=None).text
    repo.piton("resume", code=1)
    assert "ship" not in repo.lines("trace.log")


def test_a_harmless_edit_is_proven_again_and_shown_in_a_new_request(repo):
    repo.graph(RELEASE)
    repo.run(code=3)
    (first,) = repo.json("next")["pending"]
    repo.write("docs/guide.md", "better\n")
    repo.piton("resume", code=3)
    (second,) = repo.json("next")["pending"]
    assert second["changed"] == ["docs/guide.md"] and second["digest"] != first["digest"]
    assert repo.piton("approve", "last", "ship", "--digest", first["digest"], code=None).returncode
    repo.piton("approve", "last", "ship", "--digest", second["digest"], "--resume")
    assert repo.lines("trace.log") == ["test", "test", "ship"]


def test_an_edit_between_the_answer_and_the_start_voids_the_answer(repo):
    repo.graph(RELEASE)
    repo.run(code=3)
    repo.piton("approve", "last", "ship")
    repo.write("docs/guide.md", "better\n")
    repo.piton("resume", code=3)
    assert repo.lines("trace.log") == ["test", "test"]


def test_a_command_after_the_proof_cannot_break_the_files_unseen(repo):
    repo.graph(RELEASE + "      tidy: {needs: [ship], run: git checkout src/b.txt}")
    repo.run("--allow", "ship", code=1)
    assert repo.statuses()["test"] == "failed"


def test_a_run_that_only_its_own_nodes_change_proves_and_asks_once(repo):
    repo.graph(RELEASE)
    repo.run(code=3)
    repo.piton("approve", "last", "ship", "--resume")
    assert repo.lines("trace.log") == ["test", "ship"]


def test_files_that_change_during_every_proof_are_never_taken_for_proven(repo):
    repo.graph("verify: test\nnodes: {test: echo test >> trace.log; echo more >> src/b.txt}")
    assert "unproven" in repo.run(code=1).text
    assert repo.lines("trace.log") == ["test", "test"]
