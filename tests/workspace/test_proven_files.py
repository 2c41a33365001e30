"""A proof and an approval hold only for the files that they saw."""

import re

from support.project import alive, hold, until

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


PUSH = """
    isolation: run
    workspace: {branch: work}
    verify: test
    nodes:
      fix: {run: echo fixed > src/b.txt, writes: [src/**]}
      format: {needs: [fix], run: echo tidy > docs/guide.md}
      test: {needs: [format], run: "cat src/a.txt >> ~/tested"}
      push: {needs: [test], run: git show HEAD:src/a.txt > ~/pushed, access: external}
"""


def commit_to_the_runs_branch(repo, name, text):
    repo.git("checkout", "-q", "work")
    repo.write(name, text)
    repo.git("commit", "-qam", "Mine")
    repo.git("checkout", "-q", "main")


def test_the_users_commit_on_the_runs_branch_is_verified_and_shown_before_a_push(repo):
    repo.graph(PUSH)
    repo.run(code=3)
    assert repo.json("next")["pending"][0]["not_on_branch"] == ["docs/guide.md"]
    commit_to_the_runs_branch(repo, "src/a.txt", "mine\n")
    assert "+mine" in repo.piton("approve", "push", "--resume", code=3).text
    assert (repo.home / "tested").read_text().endswith("mine\n")
    repo.piton("approve", "push", "--resume")
    assert (repo.home / "pushed").read_text() == "mine\n"
    assert repo.git("show", "work:src/a.txt") == "mine"


def test_a_commit_that_conflicts_with_the_runs_worktree_stops_the_run(repo):
    repo.graph(PUSH)
    repo.run(code=3)
    commit_to_the_runs_branch(repo, "docs/guide.md", "mine\n")
    said = repo.piton("approve", "push", "--resume", code=1).text
    assert "conflict in docs/guide.md" in said and not (repo.home / "pushed").exists()
    repo.git(*re.search("`git (branch -f .*?)`", said)[1].split())
    repo.piton("approve", "push", "--resume")


def test_what_changes_after_a_dead_runners_last_command_is_not_that_commands_work(repo):
    repo.graph(f"""
        verify: test
        nodes:
          test: "true"
          ok: {{needs: [test], approve: "Ship?", covers: [ship]}}
          build: {{needs: [ok], run: "echo $PPID > ~/keeper; {hold("~/go")}; echo > built"}}
          ship: {{needs: [build], run: touch ~/shipped, access: external}}
    """)
    repo.run(code=3)
    runner, note = repo.start("approve", "ok", "--resume"), repo.home / "keeper"
    keeper = int(until(lambda: note.exists() and note.read_text()))
    runner.kill()
    (repo.home / "go").touch()
    until(lambda: not alive(keeper))
    [receipts] = repo.path.glob(".piton/runs/*/receipts.jsonl")
    until(lambda: repo.write("src/b.txt", "mine").stat().st_ctime_ns > receipts.stat().st_mtime_ns)
    assert "changed outside this run: src/b.txt\n" in repo.piton("resume", code=3).text
    assert not (repo.home / "shipped").exists()


def test_a_file_that_a_turn_made_is_no_by_product_of_the_proof(repo):
    repo.graph(f"""
        verify: test
        nodes:
          work: {{turn: Write new.txt}}
          test: {{needs: [work], run: "grep -q good new.txt && touch ~/began && {hold("~/go")}"}}
    """)
    repo.run(code=4)
    repo.write("new.txt", "good")
    repo.piton("submit", "work", "--file", "-", stdin="Done")
    runner = repo.start("resume")
    until((repo.home / "began").exists)
    repo.write("new.txt", "broken")
    (repo.home / "go").touch()
    assert runner.wait() == 1 and repo.statuses()["test"] == "failed"


def test_the_users_commit_during_a_command_stays_on_the_runs_branch(repo):
    repo.graph(PUSH.replace("cat src", f"touch ~/began; {hold('~/go')}; cat src"))
    runner = repo.start("run", "graph.yaml")
    until((repo.home / "began").exists)
    commit_to_the_runs_branch(repo, "src/a.txt", "mine\n")
    (repo.home / "go").touch()
    assert runner.wait() == 3 and (repo.home / "tested").read_text().endswith("mine\n")
    assert repo.git("log", "-1", "--format=%s", "work") == "Mine"


SERVICE = """
    verify: test
    nodes:
      up: |
        echo > server.out
        until test -e ~/stop; do echo; sleep .002; done >> server.out 2>&1 &
      test: {needs: [up], run: echo test >> trace.log; test ! -e bad.py}
      down: {needs: [test], run: touch ~/stop, join: always}
"""


def test_a_servers_log_does_not_spoil_the_proof(repo):
    repo.graph(SERVICE)
    assert "changed outside" not in repo.run().text
    assert repo.lines("trace.log") == ["test"]


def test_a_new_file_from_a_command_after_clean_up_does(repo):
    repo.graph(SERVICE + "      generate: {needs: [down], run: touch bad.py}")
    repo.run(code=1)
    assert repo.statuses()["test"] == "failed"
