"""Runs survive `git clean -fdx`, and git goes on working around them."""

import pytest

PARKS = "nodes: {ask: {approve: Go on?}}"


def commit_all(repo):
    repo.git("add", "-A")
    repo.git("commit", "-qm", "More")


def assert_git_sees_nothing(repo):
    repo.git("add", "-A")
    assert repo.git("status", "--short") == ""


@pytest.mark.parametrize("rules", ["", ".piton/runs/\n"])
def test_a_parked_run_survives_cleans_by_the_user_and_by_a_node(repo, rules):
    repo.write(".gitignore", rules)
    repo.write("parks.yaml", PARKS)
    repo.graph("""
        nodes:
          clean: echo kept > $PITON_FILES/note; git clean -fdxq
          add: {needs: [clean], run: 'git add -A && test -z "$(git status -s)"'}
          again: {needs: [add], run: git clean -fdxq && cat $PITON_FILES/note}
    """)
    commit_all(repo)
    repo.piton("run", "parks.yaml", "--run-id", "parked", code=3)
    assert_git_sees_nothing(repo)

    for flags in ("-fdx", "-fdx", "-fdX"):
        repo.git("clean", flags)
    if not rules:
        repo.piton("runs")  # Any command puts Piton's own ignore file back.
    assert_git_sees_nothing(repo)

    repo.run()
    assert_git_sees_nothing(repo)
    repo.piton("approve", "parked", "ask", "--resume")
    repo.git("clean", "-ffdx")
    assert not (repo.path / ".piton").exists()


def test_the_users_own_ignore_file_in_the_piton_folder_stays_as_it_is(repo):
    repo.write(".gitignore", "")
    repo.write(".piton/.gitignore", "notes/\n")
    repo.graph(PARKS)
    commit_all(repo)
    repo.run(code=3)
    assert_git_sees_nothing(repo)
