"""`cache: true` on remote workers, which find results in the store."""


def test_a_worker_reuses_what_a_worker_made(pool, pair):
    project = pool.project
    project.write("in.txt", "one\n")
    pool.use_git()
    pool.queue = pair[0].queue
    pool.graph("""
        base_env: [PATH]  # The two workers differ in a variable.
        nodes:
          build:
            queue: QUEUE
            run: cp in.txt out.txt; date +%s%N
            reads: [in.txt]
            writes: [out.txt]
            cache: true
    """)
    made = project.json("run", "graph.yaml")
    (project.path / "out.txt").unlink()
    build = project.json("run", "graph.yaml")["nodes"]["build"]
    assert (build["cached"], build["output"]) == (made["run"], made["nodes"]["build"]["output"])
    assert project.lines("out.txt") == ["one"]
