"""`piton stats`, and the estimate of `--dry-run`."""

from support.scripted_agent import script

GRAPH = """
    version: 2
    name: fix
    nodes:
      fix: {agent: Fix it, tier: [low, high], attempts: 2}
      review: {needs: [fix], gate: Is it right, back: {to: fix, max: 1}}
      lint: {needs: [review], for_each: [a, b], run: "true"}
    """
ACCEPT, REVISE = ({"verdict": word, "reasons": ["So."]} for word in ("accept", "revise"))


def costing(dollars, model, **step):
    return step | {"report": {"tokens": 10, "cost_usd": dollars, "model": model}}


def test_past_runs_are_counted_by_node_agent_and_model_and_give_an_estimate(project):
    project.graph(GRAPH)
    low, high = costing(0.1, "small"), costing(1.0, "big")
    # The first run passes at once, the second at its second attempt, and the third is sent back.
    script(
        project,
        fix=[low, low | {"exit": 1}, high, low, high],
        review=[ACCEPT, ACCEPT, REVISE, ACCEPT],
    )
    assert "No runs" in project.piton("stats").stdout
    said = project.run("--dry-run").stdout
    assert "[estimate] agent calls by tier: 1 low, 1 to 5 high\n" in said
    assert "this graph has no past runs" in said
    for _ in range(3):
        project.run("--fresh")

    found = project.json("stats", "./graph.yaml")
    rows = {
        row["name"]: row for row in (*found["nodes"]["fix"], *found["agents"], *found["models"])
    }
    assert {
        name: (r["passed_first_time"], r["tasks"], r["attempts"]) for name, r in rows.items()
    } == {
        "fix": (1, 3, 5),
        "review": (2, 3, 4),
        "lint": (6, 6, 6),
        "scripted": (3, 6, 9),
        "small": (1, 3, 3),
        "big": (2, 2, 2),
        "(scripted's default)": (2, 3, 4),
    }
    assert round(rows["fix"]["cost_usd"], 2) == 2.3 and not rows["review"]["cost_known"]
    text = project.piton("stats", "fix").stdout
    assert "3 runs, 3 complete" in text and "33% (1 of 3)" in text and "over $2.30" in text
    assert 'Did you mean "fix"?' in project.piton("stats", "fixx", code=2).stderr

    project.graph(
        GRAPH + "  docs: {needs: [lint], for_each: 'nodes.lint.output | default([])', agent: Write}"
    )
    said = project.run("--dry-run").stdout
    assert "0 or more default" in said and "Each makes at most: 1 default" in said
    assert "from 3 past runs: about " in said and "about $0.77" in said
    assert "for lack of history: docs" in said and "did not report: review" in said

    next(project.path.glob(".piton/runs/*/journal.db")).write_text("damaged")
    assert project.json("stats")["runs"] == 2
