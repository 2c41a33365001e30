"""`writes` and `reads` in the user's own folder, through the command line."""

from support.project import hold
from support.scripted_agent import prompts, script


def test_a_write_out_of_scope_fails_until_it_is_undone(repo):
    repo.graph("""
        nodes:
          fix:
            run: |
              echo fixed > src/b.txt
              [ -e once.log ] || { chmod +x docs/guide.md; echo x > 'né w.txt'; : > once.log; }
            writes: [src/**]
            attempts: 2
    """)
    assert "docs/guide.md, né w.txt" in repo.run(code=1).text
    fix = repo.status()["nodes"]["fix"]
    assert (fix["attempts"], fix["failure"]["kind"]) == (2, "scope")
    assert repo.lines("né w.txt") == ["x"]

    (repo.path / "né w.txt").unlink()
    (repo.path / "docs/guide.md").chmod(0o644)
    repo.run("--retry")


def test_a_reader_that_changes_a_file_fails(repo):
    script(repo, look=[{"sh": "rm src/b.txt"}])
    repo.graph("nodes: {look: {agent: Look around}}")
    assert "may only read: src/b.txt" in repo.run(code=1).text


def test_writers_that_may_overlap_run_in_turn_and_validate_says_so(repo):
    alone = "mkdir lock.log && sleep 0.3 && rmdir lock.log"
    repo.graph(f"""
        nodes:
          wide: {{run: {alone}, writes: [src/**]}}
          narrow: {{run: {alone}, writes: ["**/*.txt"]}}
    """)
    said = repo.piton("validate", "graph.yaml").text
    assert "wide" in said and "narrow" in said and "in turn" in said
    repo.run()


def test_a_change_that_a_command_beside_it_could_have_made_fails_nobody(repo):
    repo.graph(f"""
        nodes:
          writer: {{run: ": > began.log; {hold("loose.txt")}", writes: [src/**]}}
          command: "{hold("began.log")}; : > loose.txt"
    """)
    assert "loose.txt" in repo.run().text
    assert repo.status()["nodes"]["writer"]["changes"]["unattributed"] == ["loose.txt"]


def test_sixty_modules_are_written_at_once(repo):
    # Each waits until all have begun.
    repo.graph(f"""
        jobs: 60
        nodes:
          port:
            for_each: {[f"m{n}" for n in range(60)]}
            writes: ["modules/${{{{ item }}}}/**"]
            run: |
              mkdir -p "modules/$ITEM"; echo "$ITEM" > "modules/$ITEM/done"
              until set -- modules/*/done; [ $# = 60 ]; do sleep 0.5; done
    """)
    repo.run()
    nodes = repo.status()["nodes"]
    for n in range(60):
        assert nodes[f"port[m{n}]"]["changes"]["files"] == [f"modules/m{n}/done"]


def test_outside_git_the_run_says_what_is_not_checked(project):
    project.graph("nodes: {fix: {run: ': > elsewhere', writes: [src/**]}}")
    assert "no change is checked" in project.run().text
    project.graph("{isolation: node, nodes: {fix: {run: ':', writes: [src/**]}}}")
    assert "git init" in project.run(code=2).text


def test_a_command_without_writes_costs_no_git_call(repo):
    repo.write("bin/git", f"#!/bin/sh\n: > {repo.home}/called\n").chmod(0o755)
    repo.graph("nodes: {a: ': > anywhere', b: {run: ':', check: ':'}}")
    repo.run(env={"PATH": f"{repo.path}/bin:{repo.env['PATH']}"})
    assert not (repo.home / "called").exists()


def test_the_patch_is_shown_to_the_gate_and_the_approver_and_is_in_the_report(repo):
    script(
        repo,
        fix=[{"sh": "echo mended > src/b.txt"}],
        review=[{"verdict": "accept", "reasons": ["Fine."]}],
    )
    repo.write("docs/guide.md", "the user's own edit\n")
    repo.graph("""
        nodes:
          fix: {agent: Mend it, writes: [src/**]}
          review: {needs: [fix], gate: Is it mended?}
          ship: {needs: [review], run: ":", access: external}
    """)
    repo.run(code=3)
    for text in (
        prompts(repo, "review")[0],
        repo.piton("next").text,
        repo.piton("report").text,
    ):
        assert "-b\n" in text and "+mended\n" in text
        assert "own edit" not in text


def test_verification_names_its_tree_and_runs_again_after_a_later_change(repo):
    repo.graph("""
        verify: test
        criteria: [{claim: It holds, check: echo criterion >> trace.log}]
        nodes:
          test: echo test >> trace.log
          notes: {needs: [test], run: echo note >> docs/guide.md, writes: [docs/**]}
    """)
    repo.run()
    assert sorted(repo.lines("trace.log")) == ["criterion", "test", "test"]
    repo.git("add", ".")
    nodes = repo.status()["nodes"]
    assert nodes["test"]["tree"] == nodes["criteria[1]"]["tree"] == repo.git("write-tree")
    assert "so test will run again" in repo.run("--from", "notes").text
    repo.git("add", ".")
    assert repo.status()["nodes"]["test"]["tree"] == repo.git("write-tree") != nodes["test"]["tree"]


def test_a_retry_reruns_a_reader_only_if_someone_else_changed_its_files(repo):
    repo.graph("""
        nodes:
          study: {run: echo study >> trace.log, reads: [src/**]}
          edit: {needs: [study], run: echo edited > src/b.txt, writes: [src/**]}
          last: {needs: [edit], run: "false"}
    """)
    repo.run(code=1)
    repo.run("--retry", code=1)
    assert repo.lines("trace.log") == ["study"]
    repo.write("src/b.txt", "by hand\n")
    assert "src/b.txt" in repo.run("--retry", code=1).text
    assert repo.lines("trace.log") == ["study", "study"]
