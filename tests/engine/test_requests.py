"""What runs is what was shown, whoever answers and whoever resumes."""

import shutil

from support.project import hold, until

DEPLOY = """
    version: 2
    inherit_env: [TARGET, DEPLOY_TOKEN]
    nodes:
      ship: {run: 'echo "$TARGET ${AWS_PROFILE-none}" >> trace.txt', access: external}
"""


def test_a_node_gets_the_variables_of_the_shell_that_began_the_run(project):
    project.graph(DEPLOY)
    assert "staging" in project.run(code=3, env={"TARGET": "staging"}).text
    other = {"TARGET": "production", "AWS_PROFILE": "live"}
    said = project.piton("approve", "last", "ship", "--resume", env=other).text
    assert project.lines() == ["staging none"]
    assert "TARGET" in said and "AWS_PROFILE" in said


def test_what_looks_like_a_secret_is_not_stored(project):
    project.graph(DEPLOY)
    said = project.run(code=3, env={"TARGET": "a", "DEPLOY_TOKEN": "hunter2hunter2"}).text
    stored = (path.read_bytes() for path in project.path.rglob("*") if path.is_file())
    assert "hunter2" not in said and not any(b"hunter2" in data for data in stored)


def test_a_once_node_whose_secret_is_missing_is_not_in_doubt(project):
    project.graph("""
        nodes:
          first: ":"
          mail: {needs: [first], run: echo sent >> trace.txt, effect: once, secrets: [MAIL_KEY]}
    """)
    assert 'MAIL_KEY is not set, and "mail" needs it' in project.run(code=1).stderr
    project.piton("retry", env={"MAIL_KEY": "0123456789"})
    assert project.lines() == ["sent"]


def test_no_node_starts_once_the_journal_is_gone(project):
    project.graph(f"""
        nodes:
          first: echo first >> trace.txt; {hold("go")}
          second: {{needs: [first], run: echo second >> trace.txt}}
    """)
    runner = project.start("run", "graph.yaml", "--run-id", "r")
    until(project.lines)
    shutil.move(project.path / ".piton/runs/r/journal.db", project.path / "journal.db")
    project.touch("go")
    assert runner.wait() != 0
    assert project.lines() == ["first"]
