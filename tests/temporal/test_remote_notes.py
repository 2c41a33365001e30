"""$PITON_FILES on a worker."""

from support.project import hold


def test_a_worker_gets_a_copy_of_the_runs_files_and_only_its_writes_come_back(pool):
    pool.worker()
    pool.graph(f"""
        nodes:
          plan: cd $PITON_FILES; echo plan > plan; echo old > status
          work:
            needs: [plan]
            queue: QUEUE
            run: echo $$ > HERE/pid; {hold("HERE/go")}; cd $PITON_FILES; mkdir to; cp plan to/copy
    """)
    runner = pool.start()
    pool.pid()
    (files,) = pool.project.path.glob(".piton/runs/*/files")
    (files / "status").write_text("new\n")
    (files / "plan").unlink()
    pool.release()
    assert runner.wait() == 0
    assert [(files / name).read_text() for name in ("to/copy", "status")] == ["plan\n", "new\n"]
