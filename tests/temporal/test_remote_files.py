"""The workspace on its way to a worker, and work and outputs on their way back."""

import hashlib
import os

import pytest
from support import scripted_agent
from support.agent_programs import KEY, use_agent
from support.model_server import Hold, Say, Shell
from support.pool import S3
from support.project import hold, until

LARGE = 50_000_000


@pytest.fixture(params=["folder", "s3"])
def stored(request, pool, tmp_path):
    """A pool of two workers around a repository, and the folder in which its store's data lies."""
    pool.use_git()
    if request.param == "folder":
        pool.queue = request.getfixturevalue("pair")[0].queue
        yield pool.store
        return
    s3 = S3(tmp_path / "s3")
    try:
        pool.project.env |= s3.env
        pool.worker(), pool.worker()
        yield s3.folder
    finally:
        s3.kill()


def test_work_is_checked_and_merged_and_a_large_output_arrives_whole(pool, stored):
    project = pool.project
    project.write("src/a.txt", "old\nuncommitted\n")
    project.write("src/gone 世界.txt", "untracked\n")
    pool.graph(f"""
        nodes:
          edit:
            queue: QUEUE
            writes: [src/**]
            run: echo new >> src/a.txt; rm src/gone*; printf '\\0\\1' > src/tool; chmod +x src/tool
            check: grep uncommitted src/a.txt
          stray:
            queue: QUEUE
            writes: [docs/**]
            run: mkdir docs; touch docs/fine; echo spoiled > README
          large:
            queue: QUEUE
            run: head -c {LARGE} /dev/urandom | tr '\\n' x | tee HERE/original
          size:
            needs: [large]
            run: [cmp, "${{{{ nodes.large.file }}}}", HERE/original]
    """)
    said = project.run(code=1).text

    statuses = project.statuses()
    assert statuses == {"edit": "passed", "stray": "failed", "large": "passed", "size": "passed"}
    assert "outside its `writes`: README" in said
    assert project.lines("src/a.txt") == ["old", "uncommitted", "new"]
    assert project.git("status", "--short").split() == [
        "M",
        "src/a.txt",
        "??",
        "graph.yaml",
        "??",
        "src/tool",
    ]
    tool = project.path / "src/tool"
    assert tool.read_bytes() == b"\0\1" and tool.stat().st_mode & 0o100
    digest = hashlib.sha256((pool.here / "original").read_bytes()).hexdigest()
    assert list(stored.rglob(digest))
    project.piton("audit", "last")


def test_files_pass_between_local_and_remote_nodes_as_they_do_in_one_folder(shared):
    shared.use_git(bulk=os.urandom(100_000).hex(), **{".gitignore": "dist/\n.env\n"})
    project = shared.project
    project.write(".env", "stays here")
    project.write(project.home / ".config/git/ignore", "*.swp")
    (project.path / "empty").mkdir()
    shared.graph("""
        nodes:
          local: echo 1 > one.txt
          unscoped: {needs: [local], queue: QUEUE, run: test ! -e .env && cp one.txt two.txt}
          build:
            needs: [unscoped]
            queue: QUEUE
            cwd: empty
            run: mkdir ../dist; cp ../two.txt ../dist/app; touch ../app.swp
            produces: [dist/app]
          prove: {needs: [build], queue: QUEUE, run: cat dist/app}
        verify: prove
    """)
    project.run()
    assert shared.node("prove")["output"] == "1"
    assert project.lines("two.txt") == project.lines("dist/app") == ["1"]
    assert not (project.path / "app.swp").exists()
    # Each node had another snapshot, and yet the bulk was stored once.
    sizes = [path.stat().st_size for path in shared.store.rglob("sha256/*")]
    assert 100_000 < sum(sizes) < 200_000


def test_a_conflict_parks_the_run_and_keeps_the_work(shared):
    shared.use_git()
    shared.graph(f"""
        nodes:
          edit:
            writes: [src/**]
            run: echo $$ > HERE/pid; {hold("HERE/go")}; echo theirs > src/a.txt
    """)
    runner = shared.start()
    shared.pid()
    project = shared.project
    project.write("src/a.txt", "mine\n")
    shared.release()
    assert runner.wait() == 4
    assert project.status()["reason"] == "conflict"
    assert project.lines("src/a.txt") == ["mine"]
    ref = project.git("for-each-ref", "--format=%(refname)", "refs/piton/runs/*/work/*")
    assert project.git("show", f"{ref}:src/a.txt") == "theirs"


def test_under_run_isolation_work_lands_on_the_branch_and_setup_and_links_serve(pool):
    pool.use_git(**{".gitignore": "cache\n"})
    worker = pool.worker()
    (worker.folder / "cache").mkdir()
    (worker.folder / "cache/tool").write_text("from the worker\n")
    pool.graph("""
        isolation: run
        workspace: {link: [cache], setup: echo ready > marker}
        nodes:
          first: {queue: QUEUE, writes: [src/**], run: cat cache/tool marker >> src/a.txt}
          second: {needs: [first], writes: [src/**], run: echo local >> src/a.txt}
          third: {needs: [second], queue: QUEUE, writes: [src/**], run: echo last >> src/a.txt}
    """)
    project = pool.project
    project.run("--run-id", "r")
    lines = project.git("show", "piton/r:src/a.txt").splitlines()
    assert lines == ["old", "from the worker", "ready", "local", "last"]
    nodes = project.git("log", "--format=%(trailers:key=Piton-Node,valueonly)", "..piton/r")
    assert nodes.split() == ["third", "second", "first"]
    assert project.git("rev-list", "--count", "..piton/r") == "3"
    assert project.lines("src/a.txt") == ["old"]


def test_an_agent_asks_and_carries_on_and_a_gate_sees_its_masked_patch(shared):
    shared.use_git()
    project = shared.project
    scripted_agent.script(
        project,
        fix=[
            {"sh": "echo begun >> src/a.txt", "say": "BLOCKED: Which colour?"},
            {"sh": "echo $TOKEN >> src/a.txt", "report": {"tokens": 7}},
        ],
        review=[{"verdict": "accept", "reasons": ["fine"]}],
    )
    shared.graph("""
        nodes:
          fix: {agent: Mend it, writes: [src/**], secrets: [TOKEN]}
          review: {needs: [fix], gate: Is it mended?}
    """)
    shared.run(code=4)
    assert project.lines("src/a.txt") == ["old"]
    project.piton("send", "last", "fix", "Green", "--resume")

    assert project.lines("src/a.txt") == ["old", "begun", shared.secret]
    second = scripted_agent.prompts(project, "fix")[1]
    assert "Which colour?" in second and "Green" in second
    (review,) = scripted_agent.prompts(project, "review")
    assert "+begun\n+***" in review
    assert len(list(project.path.glob(".piton/runs/*/attempts/*/prompt.md"))) == 3
    assert project.status()["tokens"] == 7


def test_a_real_agent_uses_the_workers_key_and_hears_a_message(pool, model, server):
    pool.use_git()
    project = pool.project
    use_agent(project, model, "claude")
    worker = pool.worker()
    del project.env["SCRIPTED_KEY"]
    held = Hold(Shell("echo new >> src/a.txt"))
    model.script(held)
    model.always(Say("Done."))
    pool.graph("nodes: {fix: {agent: Mend it, writes: [src/**]}}")
    runner = pool.start()
    until(lambda: held.reached or runner.poll() is not None)
    project.piton("send", "last", "fix", "Mind the gap")
    until(lambda: any(path.stat().st_size for path in worker.attempts.rglob("inbox.jsonl")))
    held.release()

    assert runner.wait() == 0, runner.stdout.read()
    assert "Mind the gap" in model.requests[-1].text
    assert model.requests[0].key == KEY and KEY.encode() not in server.stored()
    assert project.lines("src/a.txt") == ["old", "new"]


def test_tests_are_guarded_on_a_worker_and_its_gate_sees_standard_error(shared):
    project = shared.project
    project.write("tests/a.sh", "grep old src/a.txt\n")
    shared.use_git()
    fix = "echo new > src/a.txt; echo 'grep new src/a.txt' > tests/a.sh"
    fixes = [{"sh": fix}, {"sh": "echo newer > src/a.txt"}]
    scripted_agent.script(project, fix=fixes, review=["revise", "accept"])
    shared.graph("""
        tests: [tests/**]
        nodes:
          fix:
            agent: Mend it
            writes: [src/**, tests/**]
            check: touch coverage.xml; sh tests/a.sh
            fails_before: true
          test: {needs: [fix], queue: QUEUE, run: echo Ran $((1 + 2)) >&2}
          review: {needs: [test], gate: Is it mended?, back: {to: fix}}
    """)
    assert "tests/a.sh" in shared.run(code=3).text
    assert project.lines("src/a.txt") == ["old"]
    project.piton("approve", "last", "fix", "--resume")
    assert project.lines("src/a.txt") == ["newer"]
    assert not (project.path / "coverage.xml").exists()
    assert "Ran 3" in scripted_agent.prompts(project, "review")[1]


def test_candidates_are_scored_on_workers_and_the_winner_reaches_the_runs_branch(shared):
    shared.use_git()
    shared.graph("""
        isolation: run
        nodes:
          tune:
            queue: QUEUE
            run: echo $PITON_CANDIDATE >> src/a.txt
            writes: [src/**]
            best_of: 2
            pick: {run: tail -n 1 src/a.txt}
    """)

    shared.project.run("--run-id", "r")

    assert shared.node("tune[1]")["host"] and shared.node("tune[1]")["score"] == 1
    assert shared.project.git("show", "piton/r:src/a.txt") == "old\n2"
