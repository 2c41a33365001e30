"""What nodes do with git in a worktree, and repositories that use more of git than files."""

import shutil
from pathlib import Path

import pytest
from support.project import need
from support.scripted_agent import script

NEWER_GIT = Path(__file__).parents[2] / ".tools/git/bin"
both = pytest.mark.parametrize("isolation", ["node", "run"])


@pytest.fixture(autouse=True)
def identity(repo):
    repo.git("config", "user.name", "Tester")
    repo.git("config", "user.email", "tester@example.com")


def git_state(repo):
    refs = repo.git("for-each-ref", "--format=%(refname) %(objectname)").splitlines()
    own = [ref for ref in refs if "/piton/" not in ref]
    return own, repo.git("stash", "list"), (repo.path / ".git/config").read_text()


def delivered(repo, isolation, path):
    if isolation == "run":
        return repo.git("show", f"piton/r:{path}")
    return (repo.path / path).read_text().strip()


def with_remote(repo):
    repo.git("init", "-q", "--bare", "../remote.git")
    repo.git("remote", "add", "origin", "../remote.git")
    return lambda *args: repo.git("-C", "../remote.git", *args)


def with_newer_git(repo):
    need((NEWER_GIT / "git-lfs").exists(), "git with reftable, and git-lfs")
    tools = repo.home / "bin"
    tools.mkdir()
    for name in ("git", "git-lfs"):
        (tools / name).symlink_to(NEWER_GIT / name)
    repo.env["PATH"] = f"{tools}:{repo.env['PATH']}"


@both
def test_git_commands_reach_neither_the_user_nor_a_later_attempt(repo, isolation):
    repo.write("src/b.txt", "stashed\n")
    repo.git("stash", "-q")
    repo.git("branch", "mine")
    repo.write("src/a.txt", "uncommitted\n")
    before = git_state(repo)
    repo.graph(f"""
        isolation: {isolation}
        nodes:
          wild:
            run: |
              git stash pop; git branch -D mine; git tag v1; git config user.name Other
              echo '*' > .git/info/exclude
              echo 1 > src/new.txt; git add -f src/new.txt; git commit -q --amend -m Rewritten
              git checkout -qb fix
            writes: [src/**]
          later:
            needs: [wild]
            run: |
              git for-each-ref --format='%(refname)' refs/tags refs/stash 'refs/heads/[fm]*' > seen
              git config user.name >> seen
            writes: [seen]
    """)
    repo.run("--run-id", "r")
    assert git_state(repo) == before
    assert delivered(repo, isolation, "src/new.txt") == "1"
    seen = delivered(repo, isolation, "seen")
    assert seen.split() == ["refs/heads/main", "refs/heads/mine", "Tester"]
    assert (repo.lines("src/a.txt"), repo.lines("src/b.txt")) == (["uncommitted"], ["b"])
    if isolation == "run":
        assert repo.git("rev-parse", "piton/r~2") == repo.git("rev-parse", "main")


def test_the_report_says_what_an_agent_did_with_git_in_the_users_folder(repo):
    work = "echo 1 > src/a.txt; git stash -q; git checkout -qb elsewhere; echo 1 > src/b.txt"
    script(repo, {"wild": [{"sh": work}], "tame": [{"sh": "echo 2 > src/b.txt"}]})
    repo.graph("""
        nodes:
          wild: {agent: Edit, writes: [src/**]}
          tame: {needs: [wild], agent: Edit, writes: [src/**]}
    """)
    repo.run()
    (note,) = (note for note in repo.json("report")["uncertainty"] if note["kind"] == "git")
    assert note["nodes"] == ["wild"]
    assert "HEAD: main -> elsewhere" in note["text"] and "stash: (none) -> " in note["text"]


def test_a_node_that_switches_branch_delivers_only_its_own_edits(repo):
    repo.write("src/draft.txt", "draft\n")
    repo.write("src/b.txt", "mine\n")
    repo.write("src/a.txt", "ONE\ntwo\nthree\nfour\nfive\nsix\n")
    repo.graph("""
        isolation: node
        nodes:
          fix:
            run: git checkout -qb fix main; echo seven >> src/a.txt; git commit -qam Seven
            writes: [src/**]
    """)
    repo.run()
    assert (repo.lines("src/draft.txt"), repo.lines("src/b.txt")) == (["draft"], ["mine"])
    assert repo.lines("src/a.txt")[::6] == ["ONE", "seven"]


@pytest.mark.parametrize("command", ["git checkout -qfb fix main", "git stash -uq"])
def test_a_writer_cannot_drop_the_work_of_earlier_nodes_with_git(repo, command):
    repo.graph(f"""
        isolation: run
        nodes:
          first: {{run: echo first > src/first.txt, writes: [src/**]}}
          loose: {{needs: [first], run: echo loose > src/loose.txt}}
          wild: {{needs: [loose], run: {command}, writes: [src/**], optional: true}}
    """)
    assert "its git commands replaced src/" in repo.run("--run-id", "r").text
    assert repo.git("diff", "--name-only", "main", "piton/r") == "src/first.txt\nsrc/loose.txt"


def test_commands_commit_tag_and_push_with_the_users_remotes_hooks_and_identity(repo):
    repo.git("config", "--remove-section", "user")
    (repo.home / "work").write_text("[user]\nname = At Work\nemail = work@example.com\n")
    (repo.home / ".gitconfig").write_text(f'[includeIf "gitdir:{repo.path}/"]\npath = work\n')
    repo.write(".git/hooks/pre-push", "#!/bin/sh\n: > ~/hook-ran\n").chmod(0o755)
    repo.write("notes.txt", "private\n")
    repo.graph("""
        isolation: run
        inputs: {topic: {type: string}}
        workspace: {branch: "fix/${{ inputs.topic }}"}
        nodes:
          edit: {run: echo 1 > src/b.txt, writes: [src/**]}
          stage: {needs: [edit], run: echo 2 > log.txt; git add log.txt}
          commit: {needs: [stage], run: git commit -qm 'Add the log' && git tag v1}
          push: {needs: [commit], run: 'git push -u origin "$PITON_BRANCH" v1', access: external}
    """)
    repo.run("--run-id", "r", "--input", "topic=typo", code=3)
    assert "notes.txt" in repo.piton("next").text
    remote = with_remote(repo)
    repo.piton("approve", "r", "push", "--resume")
    assert remote("rev-parse", "fix/typo") == repo.git("rev-parse", "fix/typo")
    log = remote("log", "--format=%s|%ae|%ce", "-2", "v1").replace("|work@example.com", "!")
    assert log.splitlines() == ["Add the log!!", "Update src/b.txt!!"]
    assert (repo.home / "hook-ran").exists() and repo.git("tag") == ""

    said = repo.run("--fresh", "--input", "topic=typo", code=2).text
    assert '"fix/typo" exists and is not this run' in said
    assert "does not allow" in repo.run("--fresh", "--input", "topic=a b", code=2).text


def test_a_base_gives_a_clean_start(repo):
    repo.git("tag", "v1")
    repo.write("src/b.txt", "later\n")
    repo.git("commit", "-qam", "Later")
    repo.write("notes.txt", "private\n")
    graph = "{isolation: run, workspace: {base: %s}, nodes: {a: 'cat src/b.txt *.txt > seen; :'}}"
    repo.graph(graph % "v2")
    assert "names no commit" in repo.run(code=2).text
    repo.graph(graph % "v1")
    repo.run("--run-id", "r")
    assert repo.git("show", "piton/r:seen") == "b"
    assert repo.git("rev-parse", "piton/r^") == repo.git("rev-parse", "v1")


def test_a_failed_writers_edits_get_commits_of_their_own(repo):
    repo.graph("""
        isolation: run
        nodes:
          bad:
            run: echo broken | tee src/a.txt docs/guide.md; false
            writes: [src/**, docs/**]
            optional: true
          good:
            needs: [bad]
            run: 'test -e src/c.txt || { : > src/c.txt; exit 1; }; echo 2 > src/b.txt'
            writes: [src/**]
            title: Mend b
    """)
    repo.run("--run-id", "r", code=1)
    repo.piton("retry", "r")
    assert repo.git("log", "--reverse", "--format=%s", "--name-only", "..piton/r").split("\n") == [
        *("Update src/a.txt", "", "src/a.txt"),
        *("Mend b", "", "src/b.txt", "src/c.txt"),
        *("Keep the unfinished edits of bad", "", "docs/guide.md"),
    ]


def test_the_branch_is_not_moved_under_a_user_who_has_it_checked_out(repo):
    repo.graph("""
        isolation: run
        nodes:
          first: ":"
          ask: {needs: [first], approve: Go on}
          edit: {needs: [ask], run: echo 1 > src/b.txt, writes: [src/**]}
    """)
    repo.run("--run-id", "r", code=3)
    repo.git("switch", "-q", "piton/r")
    assert "is checked out in" in repo.piton("approve", "r", "ask", "--resume", code=4).text
    assert repo.git("status", "-s") == ""
    repo.git("switch", "-q", "main")
    repo.piton("resolve", "r", "edit", "--done", "--resume")
    assert repo.git("show", "piton/r:src/b.txt") == "1"


PARKED = """
    isolation: run
    workspace: {setup: echo set up >> src/a.txt; echo built > built.log}
    nodes:
      edit: {run: echo 1 > src/b.txt, writes: [src/**]}
      loose: {needs: [edit], run: echo new > made.txt}
      ask: {needs: [loose], approve: Go on}
      last:
        needs: [ask]
        run: cat made.txt built.log notes.txt > seen; grep -c up src/a.txt >> seen
"""


@pytest.mark.parametrize("refs_too", [False, True])
def test_a_lost_worktree_is_rebuilt_or_the_run_stops(repo, refs_too):
    repo.write("notes.txt", "private\n")
    repo.graph(PARKED)
    repo.run("--run-id", "r", code=3)
    assert sorted(repo.path.rglob("guide.md")) == [repo.path / "docs/guide.md"]
    shutil.rmtree(repo.home / ".local/state/piton/worktrees")
    if refs_too:
        shutil.rmtree(repo.path / ".git/refs/piton")
    done = repo.piton("approve", "r", "ask", "--resume", code=None)
    if refs_too:
        assert done.returncode and "has no record of its files" in done.text
    else:
        assert done.returncode == 0, done.text
        assert repo.git("show", "piton/r:seen").split() == ["new", "built", "private", "1"]
        assert repo.git("diff", "--name-only", "..piton/r") == "made.txt\nseen\nsrc/b.txt"


def test_worktrees_go_where_the_config_says_or_where_they_can_be_written(repo, tmp_path):
    repo.graph("{isolation: run, nodes: {a: 'pwd -P > ~/where'}}")
    where = repo.home / "where"
    (repo.home / ".local").write_text("not a folder")
    (tmp_path / "tmp").mkdir()
    repo.run(env={"TMPDIR": str(tmp_path / "tmp")})
    assert where.read_text().startswith(f"{tmp_path}/tmp/piton-")
    (repo.home / ".local").unlink()
    repo.piton("config", "set", "worktrees", "inside")
    assert "is inside the checkout" in repo.run(code=2).text
    repo.piton("config", "set", "worktrees", "~/trees")
    repo.run()
    assert where.read_text().startswith(f"{repo.home}/trees/")


@both
def test_a_filter_finds_its_key_in_the_git_folder(repo, isolation):
    rot13 = 'test -e "$(git rev-parse --git-dir)/git-crypt/keys/default" && tr a-z n-za-m'
    repo.write(".git/git-crypt/keys/default", "key")
    for key, value in {"clean": rot13, "smudge": rot13, "required": "true"}.items():
        repo.git("config", f"filter.crypt.{key}", value)
    repo.write(".gitattributes", "*.secret filter=crypt\n")
    repo.write("a.secret", "plain\n")
    repo.git("add", ".")
    repo.git("commit", "-qm", "Add a secret")
    repo.graph(f"""
        isolation: {isolation}
        nodes:
          copy: {{run: cp a.secret seen; cp seen b.secret; git add -A, writes: [seen, b.secret]}}
    """)
    repo.run("--run-id", "r")
    assert delivered(repo, isolation, "seen") == "plain"
    assert delivered(repo, isolation, "b.secret") == {"node": "plain", "run": "cynva"}[isolation]


@both
def test_large_files_in_lfs_are_real_in_the_worktree_and_are_pushed(repo, isolation):
    with_newer_git(repo)
    with_remote(repo)
    repo.git("lfs", "install", "--local")
    repo.git("lfs", "track", "*.bin")
    repo.write("old.bin", "large\n")
    repo.git("add", ".")
    repo.git("commit", "-qm", "Add a large file")
    repo.graph(f"""
        isolation: {isolation}
        nodes:
          grow: {{run: cat old.bin old.bin > new.bin, writes: [new.bin]}}
          push: {{needs: [grow], run: git push origin HEAD}}
    """)
    repo.run("--run-id", "r")
    if isolation == "run":
        assert repo.git("show", "piton/r:new.bin").startswith("version https://git-lfs")
        pushed = (repo.path / "../remote.git/lfs/objects").glob("*/*/*")
        assert sorted(file.read_text() for file in pushed) == ["large\n", "large\nlarge\n"]
        repo.git("merge", "-q", "piton/r")
    assert repo.lines("new.bin") == ["large", "large"]


@pytest.mark.parametrize("workspace", ["", "base: main,"])
def test_a_run_can_use_a_submodule(repo, workspace):
    repo.git("clone", "-q", ".", str(repo.home / "lib"))
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", f"{repo.home}/lib")
    repo.git("commit", "-qm", "Add lib")
    repo.graph(f"""
        isolation: run
        workspace: {{{workspace} setup: git submodule update --init}}
        nodes:
          use: {{run: cp lib/src/b.txt seen, writes: ["**"]}}
          clean: {{needs: [use], run: 'test -z "$(git status -s)"'}}
    """)
    repo.run("--run-id", "r")
    assert repo.git("diff", "--name-only", "..piton/r") == "seen"
    assert repo.git("show", "piton/r:seen") == "b"

    repo.graph("{isolation: run, nodes: {a: {run: echo 2 > lib/src/b.txt, writes: ['**']}}}")
    assert "in a submodule" in repo.run(code=1).text
    assert repo.git("status", "-s") == ""


def test_a_repository_that_keeps_its_refs_in_reftable(repo):
    with_newer_git(repo)
    repo.git("refs", "migrate", "--ref-format=reftable")
    repo.git("config", "--global", "init.defaultRefFormat", "reftable")
    repo.graph("""
        isolation: run
        nodes:
          edit: {run: git log -1 --format=%s main > seen, writes: [seen]}
          commit: {needs: [edit], run: git commit -q --allow-empty -m Mine}
    """)
    repo.run("--run-id", "r")
    assert repo.git("show", "piton/r:seen") == "Start"
    assert repo.git("log", "-1", "--format=%s", "piton/r") == "Mine"
    repo.piton("gc", "r", "--unmerged")
    assert repo.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
