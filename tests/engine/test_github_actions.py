"""Piton as a step of a GitHub Actions job."""

import json
import re
import subprocess

import pytest
from support.project import PITON, Project

# What a node might print: GitHub obeys both forms, after any space and after a lone CR too.
NOISE = "::error::x\n \u3000::add-mask::x\nok\r::stop-commands::x\nsee ##[error]x\n::endgroup::\n#"


def commands(text):
    """The lines that GitHub's runner would take for workflow commands."""
    lines = re.split(r"\r\n|\r|\n", text)
    return [line for line in lines if line.lstrip().startswith("::") or "##[" in line]


@pytest.fixture
def job(project):
    summary = project.home / "summary.md"
    project.env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    project.summary = summary
    return project


def test_logs_are_folded_failures_annotated_and_no_node_issues_a_command(job):
    (job.path / "noise.txt").write_bytes(NOISE.encode())
    job.graph("""
        version: 2
        nodes:
          talk: cat noise.txt
          each: {needs: [talk], for_each: ["a,b"], run: 'cat noise.txt >&2; echo 100% >&2; exit 1'}
          ask: {needs: [talk], approve: "${{ nodes.talk.output }}"}
        """)
    done = job.run(code=None)
    folded = ["::group::talk (attempt 1)", "::endgroup::"]
    assert commands(done.stdout)[:2] == folded and len(commands(done.stdout)) == 4
    assert re.search(
        r"::group::talk.*\n:\\u003aerror::x\n(.*\n)+::endgroup::\n\[ok\] talk", done.stdout
    )
    error, notice = commands(done.stderr)
    assert re.fullmatch(r"::error title=each\[.*\] failed::.*%0A::error::x%0A.*#100%25", error)
    assert "##[" not in error and notice.startswith("::notice title=graph is waiting::NEEDS_APP")
    assert job.summary.read_text().startswith("# ") and "each" in job.summary.read_text()

    for verb in ("logs", "logs --raw", "status", "next", "report", "report --html", "journal"):
        said = job.piton(*verb.split(), code=None).text
        assert said and not commands(said), verb
    as_json = job.piton("logs", "talk", "--json").stdout
    assert not commands(as_json) and json.loads(as_json)[0]["stdout"] == NOISE
    # The next command's first character must not complete what this one printed last.
    assert job.piton("logs", "talk", "--raw").stdout.endswith("#\n")
    with (job.path / "exact").open("wb") as file:
        job.start("logs", "talk", "--raw", stdout=file).wait()
    assert (job.path / "exact").read_bytes() == NOISE.encode()
    with (job.path / "progress").open("wb") as file:
        job.start("run", "graph.yaml", "--fresh", stdout=file).wait()
    assert len(commands((job.path / "progress").read_text())) == len(commands(done.text))


def test_a_command_that_is_split_between_two_writes_is_disarmed_too(job):
    script = (
        "import sys; from piton.cli.workflow_commands import disarm_output; disarm_output()\n"
        f"for byte in {NOISE.encode()!r}: sys.stdout.buffer.write(bytes([byte]))"
    )
    python = PITON.removesuffix("piton") + "python"
    said = subprocess.check_output([python, "-c", script], env=job.env).decode()
    assert not commands(said)
    assert said.replace("\\u003a", ":").replace("\\u005b", "[") == NOISE + "\n"


def test_a_mistake_in_the_file_is_annotated_at_its_line(job):
    job.graph("nodes:\n  a: {run: 'true', needs: [b]}\n")
    (error,) = commands(job.piton("validate", "graph.yaml", code=2).text)
    assert error.startswith("::error file=graph.yaml,line=2::")


@pytest.mark.parametrize("isolation", ["none", "run"])
def test_a_run_parks_in_one_job_and_is_approved_and_resumed_in_another(job, tmp_path, isolation):
    job.graph(f"""
        version: 2
        isolation: {isolation}
        nodes:
          build: {{run: echo built >> out.txt, writes: [out.txt], check: test -s out.txt}}
          ship: {{needs: [build], run: cat out.txt, access: external}}
        """)
    job.git("init", "-q")
    job.git("add", ".")
    job.git("commit", "-qm", "Start")
    job.run("--run-id", "release", code=3)
    archive = tmp_path / "workspace.tar"
    subprocess.run(["tar", "-cf", archive, "-C", job.path, "."], check=True)
    job.close()
    subprocess.run(["rm", "-rf", job.path, job.home], check=True)

    (tmp_path / "second").mkdir()
    second = Project(tmp_path / "second")
    second.env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(second.home / "summary")}
    try:
        subprocess.run(["tar", "-xf", archive, "-C", second.path], check=True)
        second.piton("resume", "release", "--moved", code=3)
        done = second.piton("approve", "release", "ship", "--as", "reviewer", "--resume")
        assert "::group::ship (attempt 1)\nbuilt\n::endgroup::" in done.stdout
        assert "reviewer" in (second.home / "summary").read_text()
    finally:
        second.close()
