"""Turns and `--agent host`, through the command line."""

import re
import shlex


def work_order(project):
    """The file to write and the command that hands it in, as the newest order gives them."""
    orders = project.path.parent.rglob("attempts/*/prompt.md")
    text = max(orders, key=lambda path: int(path.parent.name)).read_text()
    file = re.search(r"Write your answer to (\S+)\.", text)[1]
    return text, project.path / file, shlex.split(re.search(r"hand it in: piton (.*)", text)[1])


def test_a_file_written_ahead_of_time_is_not_taken_unchanged(project):
    project.write("plan.md", "Written before it was asked for")
    project.graph("""
        nodes:
          plan: {turn: Plan the work, handoff: plan.md}
          ok: {needs: [plan], approve: Go on?}
          use: {needs: [ok], run: cat plan.md}
    """)
    said = project.run(code=4).text
    assert "PAUSE plan" in said and "Plan the work" in said and "plan.md" in said
    project.piton("resume", "last", code=4)
    project.write("plan.md", "Parser first")
    project.piton("resume", "last", code=3)
    assert project.status()["nodes"]["plan"]["output"] == "Parser first"

    project.write("plan.md", "Edited after it was taken")
    assert "piton rewind" in project.piton("approve", "last", "ok", "--resume", code=1).text


def test_schema_checks_and_scope_hold_a_turn(project, repository):
    project.graph("""
        nodes:
          count:
            turn: Count
            schema: {type: object, required: [n]}
            check: grep new src/a.txt
            writes: [src/**]
            attempts: 3
    """)
    root = ("--runs-root", project.home / "runs")
    project.run(*root, code=4)
    _, file, submit = work_order(project)
    file.write_text("three")
    assert "not JSON" in project.piton(*submit, code=2).text
    file.write_text('\ufeff{"n": 3}\r\n')
    project.piton(*submit, code=4)

    order, file, submit = work_order(project)
    assert "grep new src/a.txt` failed" in order
    file.write_text('{"n": 3}')
    project.write("src/a.txt", "new\n")
    project.touch("stray")
    project.piton(*submit, code=4)

    order, file, submit = work_order(project)
    assert "outside its `writes`: stray" in order
    file.write_text('{"n": 3}')
    (project.path / "stray").unlink()
    project.piton(*submit)
    count = project.json("status", "last", *root)["nodes"]["count"]
    assert (count["output"], count["changes"]["files"]) == ({"n": 3}, ["src/a.txt"])


def test_the_host_is_handed_agents_and_gates_up_to_jobs_at_a_time(project):
    project.graph("""
        jobs: 2
        nodes:
          look: {for_each: [a, b, c], agent: "Look at ${{ item }}"}
          review: {needs: [look], gate: Judge}
          ship: {needs: [review], run: touch shipped}
    """)

    def hand_in(node, text, code):
        answer = project.home / "answer"
        answer.write_text(text)
        project.piton("submit", "last", node, "--file", answer, "--resume", code=code)

    project.run("--agent", "host", code=4)
    statuses = project.statuses()
    assert [statuses[f"look[{item}]"] for item in "abc"] == ["waiting", "waiting", "ready"]
    hand_in("look[a]", "BLOCKED: Where is it?", 2)
    for item in "bca":
        hand_in(f"look[{item}]", item.upper(), 4)
    hand_in("review", "Fine by me", 2)
    hand_in("review", "reject: too short", 1)
    status = project.status()
    assert (status["reason"], status["nodes"]["look"]["output"]) == ("rejected", ["A", "B", "C"])
    assert not (project.path / "shipped").exists()


def test_the_same_answer_can_be_handed_in_once_its_check_is_mended(project):
    project.graph("""
        secrets: [TOKEN]
        nodes: {note: {turn: Write, handoff: note.md, check: test -e mended, attempts: 2}}
    """)
    env = {"TOKEN": "s3cr3t-token"}
    project.run(env=env, code=4)
    note = project.write("note.md", "It is s3cr3t-token")
    project.piton("resume", env=env, code=4)
    project.touch("mended")
    project.piton("submit", "note", "--resume", env=env)
    assert note.read_text() == "It is s3cr3t-token"

    project.piton("rewind", "last", "note", env=env)
    [archived] = project.path.glob(".piton/runs/*/archive/*/note.md")
    assert (archived.read_text(), note.exists()) == ("It is ***", False)


def test_an_answer_saved_among_the_users_files_is_refused_and_uses_no_attempt(project, repository):
    project.graph("""
        nodes:
          name: {agent: Name it}
          notes: {needs: [name], turn: Describe it, writes: [docs/**]}
    """)
    project.run("--agent", "host", code=4)
    answer = project.write("answer.md", "pantry")
    said = project.piton("submit", "name", "--file", "answer.md", "--resume", code=2).text
    answer.rename(re.search(r"Move it to (\S+)", said)[1])
    project.piton("submit", "name", "--resume", code=4)
    project.write("docs/notes.md", "It keeps food")
    project.piton("submit", "notes", "--file", "docs/notes.md", "--resume")
    assert project.status()["nodes"]["name"]["output"] == "pantry"
