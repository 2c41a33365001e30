"""`piton run --dry-run --stub`."""

import pytest

GRAPH = """
    nodes:
      count: {agent: Count, schema: {required: [n]}}
      many: {needs: [count], if: nodes.count.output.n > 1, run: touch ran}
      test: {needs: [count], for_each: [api, web], run: touch ran, repair: {agent: Mend}}
      review: {needs: [test], gate: Judge, back: {to: test}}
      ok: {needs: [review], approve: Ship?}
      ship: {needs: [ok], run: touch ran, access: external}
"""
WALK = ("run", "graph.yaml", "--dry-run", "--stub", "stubs.yaml")


def test_a_dry_run_shows_each_command_and_scope_with_the_inputs_filled_in(project):
    project.graph("""
        inputs: {test: {}, writes: {type: list, default: [src/**, docs/**]}}
        nodes:
          change:
            with: {test: "${{ inputs.test }}", writes: "${{ inputs.writes }}"}
            graph:
              inputs: {test: {}, writes: {type: list}}
              nodes:
                fix:
                  agent: Fix
                  writes: ${{ inputs.writes }}
                  check: [[sh, -c, "${{ inputs.test }}"]]
          ship:
            needs: [change]
            run: [./ship, "${{ run.id }}", "\\e[2J"]
            access: destructive
            targets: [prod]
    """)
    said = project.run("--dry-run", "-i", "test=make test").stdout.splitlines()
    assert [line for line in said if line.startswith(("[step]", "  "))] == [
        "[step] change/fix (agent): may change src/**, docs/**",
        "  check: sh -c 'make test'",
        "[step] ship (run): its changes are not checked; destructive on prod, so it needs approval",
        "  run: ./ship '${{ run.id }}' '\\x1b[2J'",
    ]


def test_a_graph_is_walked_and_nothing_runs_or_is_stored(project):
    project.graph(GRAPH)
    project.write(
        "stubs.yaml",
        """
        count: {n: 1}
        test[web]: {each: [{exit_code: 1}, fine]}
        review: [revise, accept]
        """,
    )
    status = project.json(*WALK)
    nodes = status["nodes"]
    assert (status["cost_usd"], status["cost_known"]) == (0, True)
    assert (nodes["many"]["status"], nodes["ship"]["status"]) == ("skipped", "passed")
    assert (nodes["test"]["output"], nodes["review"]["round"]) == ([None, "fine"], 2)
    assert {path.name for path in project.path.iterdir()} == {"graph.yaml", "stubs.yaml"}


@pytest.mark.parametrize(
    ("stub", "code", "said"),
    [
        ("ok: no", 1, "FAILED (denied)"),
        ("review: blocked", 4, "BLOCKED (verdict)"),
        ("review: fine", 1, "which is none of accept"),
        ("ok: maybe", 2, "must be yes or no"),
        ("reveiw: reject", 2, 'Did you mean "review"?'),
        ("test[wbe]: x", 2, 'Did you mean "test[web]"?'),
        ("ship: {exit_code: bad}", 2, "Give a number"),
    ],
)
def test_it_exits_as_the_run_would_and_refuses_a_slip(project, stub, code, said):
    project.graph(GRAPH)
    project.write("stubs.yaml", f"count: {{n: 2}}\n{stub}")
    assert said in project.piton(*WALK, code=code).text
