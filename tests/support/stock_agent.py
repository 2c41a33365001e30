"""An agent for the `command` backend that gives a fit answer to any node of a built-in graph.

It works on the project that `sample` makes, whose tests pass once app.py says `fixed`.
"""

import json
import shlex
import shutil
from pathlib import Path

TEST = "test ! -e tests/regression || grep -q fixed app.py"
FINDING = {"title": "t", "severity": "high", "file": "app.py", "line": 9, "quote": "import os"}
FINDING |= {"scenario": "s", "fix": "f"}
GRADED = {"requirement": "r", "grade": "complete", "why": "w"}
GRADED |= {key: FINDING[key] for key in ("file", "line", "quote")}
SLICES = [{"work": "a", "files": ["a.py"]}, {"work": "b", "files": ["b.py"]}]
# A field that a node's schema demands -> the answer.
SHAPED = {
    "verdict": {"verdict": "accept", "reasons": ["I saw the proof."]},
    "parts": {"parts": [{"question": "q", "where": "app.py"}]},
    "inquiries": {"decision": "d", "inquiries": [{"source": "s", "look_for": "l"}]},
    "groups": {"groups": [["r"]]},
    "requirement": {"items": [GRADED]},
    "matters": {"matters": True, "difference": "it is down"},
    "slices": {"criteria": ["c"], "design": "d", "slices": SLICES},
    "hypotheses": {"hypotheses": [{"cause": "c", "experiment": "e"}]},
    "covered": {"covered": "all", "findings": [FINDING, FINDING | {"quote": "made up"}]},
}


def use_stock_agent(project):
    command = json.dumps(["/bin/sh", str(Path(__file__).with_suffix(".sh")), str(project.home)])
    (project.home / "asked").mkdir()
    shaped = (f"{field} {json.dumps(answer)}\n" for field, answer in SHAPED.items())
    (project.home / "shaped").write_text("".join(shaped))
    agent = f'agent = "stock"\n[agents.stock]\nbackend = "command"\ncommand = {command}\n'
    (project.home / ".config/piton").mkdir(parents=True)
    (project.home / ".config/piton/config.toml").write_text(agent)


def sample(project):
    use_stock_agent(project)
    project.write("app.py", "import os\n")
    project.git("init", "-q")
    project.git("add", ".")
    project.git("commit", "-qm", "Start")


def overrule(project, **steps):
    """Give nodes, by their own ids, other answers: one for each time that they are asked."""
    folder = project.home / "overruled"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for node, answers in steps.items():
        for count, answer in enumerate(answers):
            said = f"printf '%s\\n' {shlex.quote(json.dumps(answer))}"
            script = f"{answer['sh']}; echo Done." if "sh" in answer else said
            (folder / f"{node}.{count}").write_text(script)


def asked(project, node):
    return [path.read_text() for path in sorted(project.home.glob(f"asked/{node}.*"))]
