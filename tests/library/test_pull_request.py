"""From a task to an open pull request: the library's graph, and the README's example."""

import re
import shlex
from pathlib import Path

from support.agent_programs import use_agent
from support.github import FIX, NEW_TEST, hosted_project, on_remote, pull_request
from support.model_server import Give, Say, Shell, model  # noqa: F401
from support.prompt_files import compare_prompts
from support.stock_agent import overrule, use_stock_agent

FILES = {"src/calc.py": FIX, "tests/test_sum.py": NEW_TEST}
WORK = "; ".join(f"printf %s {shlex.quote(text)} >{path}" for path, text in FILES.items())


def test_one_approval_pushes_the_tested_commit_and_opens_it_with_its_evidence(project):
    hosted_project(project)
    use_stock_agent(project)
    project.write("notes.txt", "Not for the pull request")
    described = {"title": "--Add $(touch injected)", "summary": "It subtracted."}
    overrule(project, build=[{"sh": WORK}], describe=[described])
    inputs = ("task=Fix add", "test=pytest -q", "branch=fix/add", "into=main")

    parked = project.piton("run", "pull-request", *(f"-i{each}" for each in inputs), code=3)

    assert "Push fix/add to origin" in parked.text
    assert (on_remote(project, "branch", "--list", "fix/*"), pull_request(project)) == ("", None)

    outputs = project.json("approve", "approve", "--resume")["outputs"]

    opened = pull_request(project)
    assert (opened["head"], opened["base"]) == ("fix/add", "main")
    assert (opened["title"], outputs["url"]) == (described["title"], "https://example.com/pull/1")
    assert on_remote(project, "rev-parse", "fix/add") == outputs["commit"]
    changed = on_remote(project, "diff", "--name-only", "main", "fix/add")
    assert changed.split() == ["src/calc.py", "tests/test_sum.py"]
    assert project.git("status", "--porcelain") == "?? notes.txt"
    body = opened["body"]
    assert body.startswith("It subtracted.") and str(project.path.parent) not in body
    assert f"`pytest -q` on commit {outputs['commit']}, and it passed" in body
    assert "fails on the code as it was" in body and "I saw the proof." in body
    # The reviewer's prompt quotes pytest, whose output varies. development-lite shows that prompt.
    compare_prompts(project, "pull-request", only="(?!change/review).*")


def test_the_readmes_example_runs_to_its_end(project, model):  # noqa: F811
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    hosted_project(project)
    use_agent(project, model, "claude")
    project.write("fix.yaml", re.search(r"```yaml\n(.*?)```", readme, re.S)[1])
    model.script(Shell(WORK), Say("Fixed."), Give({"verdict": "accept", "reasons": ["Minimal."]}))

    project.piton("run", "fix.yaml", "-i", "issue=42", code=3)

    assert "Issue 42: add(2, 3) gives -1" in model.requests[0].text
    assert pull_request(project) is None

    assert project.json("approve", "ship", "--resume")["state"] == "COMPLETE"

    assert on_remote(project, "show", f"{pull_request(project)['head']}:src/calc.py") == FIX.strip()
    assert project.git("status", "--porcelain") == "?? fix.yaml"
