"""`isolation: node` and `isolation: run`, through the command line."""

import contextlib
import random
import subprocess
import sys
import time

import psutil
import pytest
from support.project import until
from support.scripted_agent import script

from piton.workspace import files, restore


def users_own(repo):
    asked = ("ls-files --stage", "stash list", "branch --show-current", "log -1", "worktree list")
    return [repo.git(*command.split()) for command in asked]


def test_eight_agents_work_at_once_and_all_merge_around_the_users_own_changes(repo):
    for n in range(2000):
        repo.write(f"part{n % 8}/{n}.txt", f"{n % 8}\n")
    repo.git("add", ".")
    repo.git("commit", "-qm", "Grow")
    repo.write("src/a.txt", "stashed\n")
    repo.git("stash", "-q")
    repo.write("src/b.txt", "staged\n")
    repo.git("add", "src/b.txt")
    repo.write("src/b.txt", "not staged\n")
    repo.write("untracked.txt", "untracked\n")
    before = users_own(repo)

    all_here = f"until set -- {repo.home}/here-*; [ $# = 8 ]; do sleep 0.2; done"
    work = "cat src/b.txt untracked.txt > part{n}/seen; rm part{n}/{n}.txt; : > ~/here-{n}; "
    script(repo, {f"a{n}": [{"sh": work.format(n=n) + all_here}] for n in range(8)})
    nodes = ", ".join(f"a{n}: {{agent: Work, writes: [part{n}]}}" for n in range(8))
    repo.graph(f"{{isolation: node, nodes: {{{nodes}}}}}")
    repo.run()

    assert users_own(repo) == before
    assert not list(repo.home.glob(".local/state/piton/worktrees/*"))
    expected = ["MM src/b.txt", "?? untracked.txt"]
    for n in range(8):
        assert repo.lines(f"part{n}/seen") == ["not staged", "untracked"]
        expected += [f"D part{n}/{n}.txt", f"?? part{n}/seen"]
    assert sorted(map(str.strip, repo.git("status", "-s").splitlines())) == sorted(expected)


def test_nothing_of_a_failed_attempt_reaches_the_workspace_and_a_ref_keeps_it(repo):
    repo.graph("""
        isolation: node
        nodes:
          stray: {run: echo in > src/b.txt; echo out > stray.txt, writes: [src/**]}
          broken: {run: echo half > docs/guide.md, writes: [docs/**], check: "false"}
          killed: {run: echo cut > cut.txt; kill -9 $PPID, writes: [cut.txt]}
    """)
    said = repo.run(code=1).text
    assert repo.git("status", "-s") == ""
    nodes = repo.status()["nodes"]
    stray, broken = (nodes[name]["changes"]["unmerged"] for name in ("stray", "broken"))
    assert "stray.txt" in said and stray in said
    repo.git("gc", "-q", "--prune=now")
    assert repo.git("show", f"{stray}:stray.txt") == "out"
    assert repo.git("show", f"{broken}:docs/guide.md") == "half"
    killed = repo.git("for-each-ref", "--format=%(refname)", "refs/piton/runs/*/work/killed-*")
    assert repo.git("show", f"{killed.split()[-1]}:cut.txt") == "cut"
    assert len(repo.git("worktree", "list").splitlines()) == 1


@pytest.mark.parametrize(
    ("answer", "ends"), [("--done", ["by hand"]), ("--redo", ["user", "node"])]
)
def test_a_conflict_parks_the_run_until_it_is_resolved_or_redone(repo, answer, ends):
    repo.graph(f"""
        isolation: node
        nodes:
          fix:
            run: |
              echo node >> src/b.txt; echo rest > src/rest.txt
              echo user > {repo.path}/src/b.txt
            writes: [src/**]
            produces: [src/b.txt]
          next: {{needs: [fix], run: ":"}}
    """)
    assert "src/b.txt" in repo.run(code=4).text
    status = repo.status()
    fix = status["nodes"]["fix"]
    assert (status["reason"], fix["status"]) == ("conflict", "waiting")
    # The same write shows that an absolute path into the user's checkout is reported.
    assert fix["changes"]["conflicts"] == fix["changes"]["unattributed"] == ["src/b.txt"]
    assert repo.git("show", f"{fix['changes']['unmerged']}:src/rest.txt") == "rest"
    assert repo.git("status", "-s") == "M src/b.txt"

    if answer == "--done":
        repo.write("src/b.txt", "by hand\n")
    repo.piton("resolve", "last", "fix", answer, "--resume")
    assert (repo.lines("src/b.txt"), repo.lines("src/rest.txt")) == (ends, ["rest"])


def kill_everything(repo):
    """As a power cut would: the runner, the keeper, the attempts and their git."""
    while True:
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                ours = process.environ().get("HOME") == str(repo.home)
                if ours and process.pid != psutil.Process().pid:
                    process.kill()
                    found.append(process)
        if not found:
            return


def test_kills_during_a_run_with_merges_end_in_the_tree_of_an_unbroken_run(repo):
    repo.graph("""
        isolation: node
        nodes:
          a: {run: echo a >> src/b.txt; mv src/a.txt src/c.txt, writes: [src/**]}
          b: {run: echo b >> docs/guide.md; seq 40 | split -l1 - docs/, writes: [docs/**]}
          c: {needs: [a, b], run: cat docs/guide.md >> src/b.txt, writes: [src/**]}
    """)
    start = restore.checkpoint(repo.path, "start")
    repo.run()
    unbroken = files.snapshot(repo.path)
    restore.restore(repo.path, start)

    def steps():
        return len(list(repo.path.glob(".git/refs/piton/runs/*/*/[abc]-*")))

    # Two kills, since a third loss fails a node. Each follows some step of some merge.
    chance = random.Random()
    for goal in sorted(chance.sample(range(steps() + 1, steps() + 9), 2)):
        runner = repo.start("run", "graph.yaml", "--run-id", "broken")
        until(lambda: steps() >= goal or runner.poll() is not None)  # noqa: B023
        time.sleep(chance.random() * 0.02)
        kill_everything(repo)
    repo.run("--run-id", "broken")
    assert files.snapshot(repo.path) == unbroken


def test_odd_paths_work_in_a_repository_with_no_commit(project):
    project.path = project.path.rename(project.path.with_name("mon projet é"))
    project.git("init", "-q")
    project.write("文档/old one.txt", "old\n")
    project.graph("""
        isolation: node
        nodes:
          move: {run: mv 文档/old* '文档/new é.txt', writes: [文档/**]}
    """)
    project.run()
    assert [path.name for path in (project.path / "文档").iterdir()] == ["new é.txt"]
    assert project.git("ls-files") == project.git("branch") == ""


def test_a_submodule_on_a_detached_head_is_merged_into(repo):
    repo.git("clone", "-q", ".", str(repo.home / "lib"))
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", f"{repo.home}/lib")
    repo.git("commit", "-qm", "Add lib")
    repo.git("checkout", "-q", "--detach")
    before = users_own(repo)
    graph = "{isolation: %s, nodes: {fix: {run: echo more >> lib/src/b.txt, writes: [lib/src]}}}"
    repo.graph(graph % "run")
    assert "lib/src/b.txt in a submodule" in repo.run(code=1).text
    repo.graph(graph % "node")
    repo.run()
    assert repo.git("-C", "lib", "status", "-s") == "M src/b.txt"
    assert repo.lines("lib/src/b.txt") == ["b", "more"]
    assert users_own(repo) == before


def test_links_are_shared_and_what_setup_makes_is_not_the_nodes_work(repo):
    repo.write(".gitignore", "/graph.yaml\n/.piton/\ndeps/\ndist/\n")
    repo.write("deps/lib.txt", "shared\n")
    repo.graph("""
        isolation: node
        workspace: {link: [deps], setup: echo prepared > prepared.txt}
        nodes:
          build: {run: mkdir dist; cat deps/lib.txt prepared.txt > dist/out, writes: [dist/**]}
    """)
    repo.run()
    assert repo.lines("dist/out") == ["shared", "prepared"]
    assert repo.git("status", "-s") == "M .gitignore"


@pytest.mark.parametrize("workspace", ["{link: [.venv]}", "{}"])
def test_checks_import_the_worktrees_code_through_an_editable_install(repo, workspace):
    venv = repo.path / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    repo.write(".venv/.gitignore", "*")
    site = next(venv.glob("lib/*/site-packages"))
    (site / "__editable__.app-1.pth").write_text(f"{repo.path}/src\n")
    repo.write("src/app.py", "VALUE = 'old'\n")
    before = sorted(venv.rglob("*"))
    repo.graph(f"""
        isolation: node
        workspace: {workspace}
        nodes:
          fix:
            run: |
              echo "VALUE = 'new'" > src/app.py
              python -Bc "import site; open(site.getsitepackages()[0] + '/added.py', 'w')"
            writes: [src/**]
            check: python -Bc "import added, app; assert app.VALUE == 'new'"
    """)
    repo.run(env={"PATH": f"{venv}/bin:{repo.env['PATH']}", "VIRTUAL_ENV": str(venv)})
    assert sorted(venv.rglob("*")) == before


def test_a_run_works_on_its_own_branch_and_leaves_the_users_folder_alone(repo):
    repo.write("src/a.txt", "uncommitted\n")
    repo.graph("""
        isolation: run
        nodes:
          fix: {run: cat src/a.txt > src/b.txt, writes: [src/**], title: Mend b}
          format: {needs: [fix], run: cat src/b.txt > docs/guide.md}
    """)
    assert "piton/r1" in repo.run("--run-id", "r1").text
    assert repo.git("status", "-sb") == "## main\n M src/a.txt"
    assert repo.git("log", "--format=%s", "piton/r1").splitlines()[1:] == ["Mend b", "Start"]
    assert repo.git("diff", "--name-only", "main", "piton/r1") == "docs/guide.md\nsrc/b.txt"
    assert repo.git("show", "piton/r1:docs/guide.md") == "uncommitted"


def test_a_run_can_begin_in_a_subfolder_of_a_repository_with_no_commit(project):
    project.git("init", "-q")
    project.write("app/graph.yaml", "{isolation: run, nodes: {a: {run: ': > x', writes: [x]}}}")
    project.run("--run-id", "r1", cwd=project.path / "app")
    assert project.git("ls-tree", "-r", "--name-only", "piton/r1") == "app/x"
