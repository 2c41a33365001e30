"""What goes wrong in Skill DAG 0.1.1 and must not here."""

import signal

from support.project import alive, hold, until

DIAMOND = ("a b", "a c", "b d", "c d")


def traced(name, then="true"):
    return f"echo {name} >> trace.txt; {then}"


def test_a_retry_runs_the_side_of_a_diamond_that_never_started(skillflow, project):
    skillflow.define({"a": "", "b": "test -e fixed", "c": "", "d": ""}, *DIAMOND)
    assert skillflow.statuses("run", code=1) == {"a": "ok", "b": "failed"}
    project.touch("fixed")
    assert skillflow.statuses("run", "--retry") == {"b": "ok", "c": "ok", "d": "ok"}


def test_a_retry_does_not_pass_over_a_second_failure(skillflow, project):
    skillflow.define({"a": "", "b": "test -e fixed", "c": "false", "d": ""}, *DIAMOND)
    first = skillflow.statuses("run", "--jobs", 2, code=1)
    assert first == {"a": "ok", "b": "failed", "c": "failed"}
    project.touch("fixed")
    assert skillflow.statuses("run", "--retry", code=1) == {"b": "ok", "c": "failed"}


def test_after_a_failure_its_level_finishes_and_nothing_later_starts(skillflow, project):
    skillflow.define({"a": "false", "b": hold("go"), "c": "", "later": ""}, "b later")
    running = project.start("skillflow", "run", "--jobs", 2)
    until(lambda: list(project.path.glob(".piton/runs/.skillflow-*.json")))
    until(lambda: skillflow.statuses("status", "--json").get("c") == "ok")
    project.touch("go")
    assert running.wait() == 1
    assert skillflow("status").stdout == "run 1: failed\n  a: failed\n  b: ok\n  c: ok\n"


def test_no_barrier_holds_a_node_back_from_a_slow_one_on_an_earlier_level(skillflow):
    skillflow.define({"slow": hold("go"), "quick": "", "next": "touch go"}, "quick next")
    assert set(skillflow.statuses("run", "--jobs", 2).values()) == {"ok"}


def test_a_killed_runner_loses_no_result_and_its_orphan_is_not_doubled(skillflow, project):
    nodes = {name: traced(name) for name in "abcd"} | {"e": traced("e", hold("go"))}
    skillflow.define(nodes | {"last": traced("last")}, "e last")
    runner = project.start("skillflow", "run", "--jobs", 5)
    until(lambda: len(project.lines()) == 5)
    until(lambda: list(skillflow.statuses("status", "--json").values()).count("ok") == 4)
    assert "under way" in skillflow("run", code=1).stderr
    assert skillflow.record("status", "--json")["run"]["status"] == "running"
    runner.kill()
    runner.wait()
    assert skillflow("status").stdout.splitlines()[::5] == [
        "run 1: interrupted",
        "  e: interrupted",
    ]

    retry = project.start("skillflow", "run", "--retry")
    until(lambda: '"paused"' in project.piton("journal", "skillflow-1", "--json").stdout)
    project.touch("go")
    assert retry.wait() == 0
    assert sorted(project.lines()) == ["a", "b", "c", "d", "e", "last"]
    assert skillflow("status").stdout == "run 2: ok\n  last: ok\n"


def test_a_plain_run_first_ends_what_a_killed_runner_left(skillflow, project):
    skillflow.define({"a": f"test -e pid && exit 0; echo $$ > pid; {hold('never')}"})
    runner = project.start("skillflow", "run")
    (orphan,) = until(lambda: project.lines("pid"))
    runner.kill()
    runner.wait()
    assert skillflow.record("run")["run"]["id"] == 2
    assert not alive(int(orphan))
    assert [run["status"] for run in skillflow.record("runs")["runs"]] == ["interrupted", "ok"]


def test_a_signal_stops_the_children_and_keeps_their_output(skillflow, project):
    skillflow.define({"a": f"echo begun; echo $$ > pid; {hold('never')}"})
    runner = project.start("skillflow", "run")
    (child,) = until(lambda: project.lines("pid"))
    runner.send_signal(signal.SIGTERM)
    assert runner.wait() == 130
    assert not alive(int(child))
    (row,) = skillflow.record("status", "--json")["nodes"]
    assert (row["status"], row["exit_code"]) == ("interrupted", None)
    assert row["output"].startswith("begun\n")


def test_output_is_kept_whatever_it_holds_and_however_the_command_ends(skillflow, project):
    skillflow.define(
        {
            "bytes": r"printf 'a\377b'",
            "child": f"({hold('never')}) & echo done",
            "flood": "yes | head -c 3000000; echo 'the cause' >&2; exit 3",
            "input": "cat",
        }
    )
    slow = f"echo begun; ({hold('never')}) & echo $! > pid; wait"
    skillflow.define({"slow": slow}, timeout_s=2.0)
    rows = {row["name"]: row for row in skillflow.record("run", "--jobs", 5, code=1)["nodes"]}
    passed = {name: row["output"] for name, row in rows.items() if row["status"] == "ok"}
    assert passed == {"bytes": "a\ufffdb", "child": "done\n", "input": ""}
    assert "[truncated: showing first 262144 of 3000010 chars]" in rows["flood"]["output"]
    assert "the cause" in rows["flood"]["output"][-100:]
    assert rows["slow"]["output"].startswith("begun\n")
    assert rows["slow"]["output"].endswith(f"Command '{slow}' timed out after 2.0 seconds")
    assert not alive(int(project.lines("pid")[0]))


def test_installing_skills_keeps_local_edits_and_ignores_strays(skillflow, project):
    project.write("skills/README.md", "ours")
    assert "into skills" in skillflow("init-skills").stdout
    edited = project.write("skills/piton-debate/SKILL.md", "my own words")
    assert "has been edited" in skillflow("init-skills", code=1).stderr
    assert edited.read_text() == "my own words"


def test_a_new_skill_asks_for_its_shape_and_takes_no_name_that_could_never_start(
    skillflow, project
):
    made = skillflow("new-skill", "triage", stdin="huge\nsingle\n").stdout
    assert f"created {project.path}/skills/triage/SKILL.md" in made and "piton panel triage" in made
    assert "nothing to run" in skillflow("new-skill", "notes").stdout
    skillflow("new-skill", "triage", "--shape", "prose", code=1)
    skillflow("new-skill", "status", "--shape", "single", code=1)
