"""`piton run --env-file FILE`."""

import pytest

from piton.control.store.env_file import read_env_file
from piton.errors import InvalidGraph

GRAPH = """
    nodes:
      look: env | grep -E '^(STAGE|OTHER|DB_|VAULT)' | sort >> trace.txt
      ship:
        needs: [look]
        access: external
        secrets: [VAULT]
        run: echo $STAGE $VAULT >> trace.txt; echo $VAULT
"""


def test_variables_reach_nodes_and_secrets_only_those_that_ask(project):
    project.graph(GRAPH)
    project.write("a.env", "STAGE=test\nOTHER=unmentioned\nDB_PASSWORD=hunter22\nVAULT=opensesame")
    asked = project.run("--env-file", "a.env", code=3, env={"STAGE": "shell"}).text
    assert project.lines() == ["OTHER=unmentioned", "STAGE=test"]
    assert "STAGE=test" in asked

    (project.path / "a.env").unlink()
    project.piton("approve", "last", "ship")
    assert "a.env" in project.piton("resume", code=None).stderr
    project.write("a.env", "STAGE=production\nVAULT=rotated-key")
    assert "STAGE is 'test' for this run" in project.piton("resume", code=3).stderr
    project.piton("approve", "last", "ship", "--resume")
    assert project.lines()[2:] == ["test rotated-key"]
    stored = b"".join(f.read_bytes() for f in project.path.glob(".piton/**/*") if f.is_file())
    for value in (b"hunter22", b"opensesame", b"rotated-key", b"unmentioned"):
        assert value not in stored


def test_an_approval_holds_only_for_the_variables_that_the_file_had(project):
    project.write("deploy.sh", "echo $DB_HOST >> trace.txt")
    project.graph("nodes: {deploy: {run: sh deploy.sh, access: external}}")
    project.write("production.env", "DB_HOST=production")
    project.write("staging.env", "DB_HOST=staging")
    project.run("--env-file", "staging.env", code=3)
    project.piton("approve", "deploy")
    assert "holds other variables" in project.run("--env-file", "production.env", code=3).stderr
    assert project.lines() == []

    project.piton("approve", "deploy")
    project.write("moved.env", "# the same variables\nDB_HOST='production'")
    assert "other variables" not in project.piton("resume", "--env-file", "moved.env").stderr
    assert project.lines() == ["production"]


def test_a_file_from_windows_is_read_and_a_bad_line_is_named_but_not_quoted(tmp_path):
    file = tmp_path / ".env"
    file.write_bytes(b'\xef\xbb\xbfA=1\r\n# note\r\nexport B="x\r\ny ${A}"\r\n')
    assert read_env_file(str(file)) == {"A": "1", "B": "x\ny 1"}
    file.write_text('A=1\n\nB="hunter22\n')
    with pytest.raises(InvalidGraph, match=r"\.env:3") as refused:
        read_env_file(str(file))
    assert "hunter22" not in str(refused.value)
