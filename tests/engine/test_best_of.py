"""`best_of`, `pick`, lists of tiers and `join: some`, from the command line, with real git."""

import os

import pytest
from support.graph_files import problem_of
from support.project import hold
from support.scripted_agent import prompts, script


def repository(project):
    project.git("init", "-q", "-b", "main")
    project.write(".gitignore", ".piton/\nnode_modules/\n")
    project.write("src/code", "old\n")
    project.git("add", ".")
    project.git("commit", "-qm", "Start")


def worktrees(project):
    return list(project.home.glob(".local/state/piton/worktrees/*/tune*"))


@pytest.mark.parametrize("isolation", ["none", "node", "run"])
def test_only_the_best_is_merged_and_each_starts_from_the_present_files(project, isolation):
    repository(project)
    project.write("mine", "uncommitted\n")
    project.graph(f"""
        isolation: {isolation}
        nodes:
          first: {{run: echo first > earlier, writes: [earlier]}}
          tune:
            needs: [first]
            run: |
              cat mine earlier > src/$PITON_CANDIDATE && echo $PITON_CANDIDATE | tee -a src/code
              [ $PITON_CANDIDATE != 4 ] || touch outside
            writes: [src/**]
            produces: ["src/?"]
            check: test ! -e src/3
            best_of: 4
            pick: {{run: "touch src/by-product; echo noise; tail -n 1 src/code; echo noise >&2"}}
          after: {{needs: [tune], run: cat src/code, access: read}}
    """)

    assert "tune[2] wins, because its score, 2, is the highest" in project.run("--run-id", "r").text

    nodes = project.status()["nodes"]
    assert (nodes["tune"]["output"], nodes["after"]["output"]) == ("2", "old\n2")
    assert [nodes[f"tune[{n}]"]["failure"]["kind"] for n in (3, 4)] == ["check", "scope"]
    report = project.json("report", "r")
    assert [change["node"] for change in report["changes"]] == ["first", "tune"]
    assert not report["unresolved"]
    assert {note["kind"] for note in report["uncertainty"]} <= {"uncommitted", "left_by_checks"}
    loser = report["best_of"][0]["candidates"][0]
    assert project.git("show", f"{loser['ref']}:src/1") == "uncommitted\nfirst"
    if isolation == "run":
        assert project.lines("src/code") == ["old"]
        project.git("merge", "-q", "piton/r")
        assert project.git("show", "--format=", "--name-only").split() == ["src/2", "src/code"]
    assert sorted(os.listdir(project.path / "src")) == ["2", "code"]
    assert project.lines("src/code") == ["old", "2"] and not worktrees(project)
    project.piton("gc", "r")
    assert not project.git("for-each-ref", "refs/piton")


def test_a_gate_picks_blind_and_later_gates_see_only_the_winner(project):
    repository(project)
    project.write("node_modules/dependency", "")
    script(
        project,
        {
            "tune[1]": [{"sh": "echo plain > src/code", "report": {"cost_usd": 1, "model": "m1"}}],
            "tune[2]": [{"sh": "echo clever > src/code", "report": {"cost_usd": 2}}],
            "tune/pick": [{"say": {"route": "1"}, "report": {"cost_usd": 4}}],
            "review": [{"say": {"verdict": "accept", "reasons": []}, "report": {"cost_usd": 8}}],
        },
    )
    project.graph("""
        nodes:
          tune:
            agent: Tune it
            writes: [src/**]
            check: test -e node_modules/dependency
            best_of: 2
            pick: {gate: "Which is clearer?"}
          review: {needs: [tune], gate: "Is it right?"}
    """)

    project.run()

    (pick,), (review,) = prompts(project, "tune/pick"), prompts(project, "review")
    assert "+plain" in pick and "+clever" in pick and "m1" not in pick
    assert "+plain" in review and "clever" not in review
    assert project.lines("src/code") == ["plain"] and project.status()["cost_usd"] == 15
    assert "`tune[1]` won. The gate chose it." in project.piton("report").stdout


def test_a_person_picks_in_each_item_and_first_stops_the_rest(project):
    repository(project)
    project.graph(f"""
        nodes:
          tune:
            run: echo by $PITON_CANDIDATE > src/$ITEM
            for_each: [a]
            writes: ["src/${{{{ item }}}}"]
            best_of: 2
            pick: person
          race:
            run: "echo $PITON_CANDIDATE > raced; [ $PITON_CANDIDATE = 2 ] || {hold("never")}"
            writes: [raced]
            best_of: 2
            pick: first
    """)

    project.run(code=4)

    assert project.lines("raced") == ["2"] and project.statuses()["race[1]"] == "cancelled"
    asked = project.piton("next", code=None).stdout
    assert "+by 1" in asked and "+by 2" in asked and not project.lines("src/a")
    project.piton("send", "last", "tune[a]/pick", "2", "--resume")
    assert project.lines("src/a") == ["by 2"]


def test_gutting_the_tests_does_not_win_and_an_approval_shows_the_winners_check(project):
    repository(project)
    project.write("test.sh", "grep -q right src/code\n")
    project.graph("""
        tests: [test.sh]
        nodes:
          tune:
            run: "[ $PITON_CANDIDATE = 1 ] && : > test.sh || seq -f right%g 50 > src/code"
            writes: [src/**, test.sh]
            check: sh test.sh
            best_of: 2
          ship: {needs: [tune], approve: "Ship it?"}
    """)

    said = project.run(code=3).text

    assert "tune[2] wins" in said and "passed — tune (check): sh test.sh" in said
    assert "fail the old tests were left out" in project.piton("report", code=None).stdout


def test_with_no_winner_nothing_is_merged_and_gc_keeps_the_work(project):
    repository(project)
    project.graph("""
        nodes:
          tune: {run: echo new > src/code, writes: [src/**], best_of: 2, pick: {run: echo fast}}
    """)

    assert "must print a number as its last line" in project.run("--run-id", "r", code=1).text

    assert project.lines("src/code") == ["old"]
    assert "unmerged work" in project.piton("gc", "r", code=None).text


def test_no_agent_is_asked_where_candidates_cannot_have_worktrees(project):
    script(project, plan=["A plan."])
    project.graph("""
        nodes:
          plan: {agent: Plan it}
          inner:
            needs: [plan]
            graph: {nodes: {tune: {agent: Tune it, writes: [src/**], best_of: 2}}}
    """)
    assert "`best_of` needs git" in project.run(code=2).text
    repository(project)
    assert "`host` works in your folder" in project.run("--agent", "host", code=2).text
    assert not prompts(project, "plan")


def test_a_dry_run_takes_scores_and_picks_from_its_stubs(project):
    project.graph("""
        nodes:
          tune: {agent: Tune it, writes: [a], best_of: 3, pick: {run: ./score}}
          word: {agent: Word it, writes: [b], best_of: 2, pick: {gate: "Which?"}}
          name: {agent: Name it, writes: [c], best_of: 2, pick: person}
    """)
    project.write("stubs.yaml", "tune[3]: {score: 2}\nword/pick: {route: '2'}\nname/pick: '2'\n")

    said = project.run("--dry-run", "--stub", "stubs.yaml").text

    assert all(f"{winner} wins" in said for winner in ("tune[3]", "word[2]", "name[2]"))


def test_a_failure_that_join_some_tolerates_stays_visible(project):
    project.graph("""
        nodes:
          a: exit 1
          b: echo found
          sum: {needs: [a, b], join: some, run: echo summed}
    """)

    assert "a failed, and sum did without it" in project.run().text

    report = project.json("report")
    assert [(note["kind"], note["nodes"]) for note in report["uncertainty"]] == [("some", ["a"])]
    assert [one["node"] for one in report["unresolved"]] == ["a"]


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ("run: x, writes: [a], best_of: 2, effect: once", "`effect: once` must not"),
        ("run: x, writes: [a], best_of: 2, access: external", "`access: external` must not"),
        ("run: x, writes: [a], best_of: 2, repair: {run: y}", "use `attempts`"),
        ("agent: x, shared: true, best_of: 2", "Replace `shared` with `writes`"),
        ("run: x, best_of: 2", "Add `writes`"),
        ("agent: x, best_of: 2", "Add `writes`"),
        ("run: x, writes: [a], pick: first", "Add `best_of: 3`"),
        ("run: x, writes: [a], best_of: [{tier: low}]", "a command has none"),
        ("run: x, writes: [a], best_of: 2, pick: {run: ' '}", "is empty"),
        ("run: x, writes: [a], best_of: 2, pick: {gate: ' '}", "Give it a question"),
        ("run: x, writes: [a], best_of: 2, pick: {run: [y, '${{ round }}']}", "in `env`"),
    ],
)
def test_what_cannot_work_is_refused(fields, complaint):
    assert complaint in problem_of(f"nodes: {{tune: {{{fields}}}}}").message
