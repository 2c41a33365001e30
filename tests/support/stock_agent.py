"""An agent for the `command` backend that gives a fit answer to any node of a built-in graph.

It works on the project that `sample` makes, whose tests pass once app.py says `fixed`.
"""

import json
import os
import re
import sys
from pathlib import Path

TEST = "test ! -e regression || grep -q fixed app.py"
FINDING = {"title": "t", "severity": "high", "file": "app.py", "line": 9, "quote": "import os"}
FINDING |= {"scenario": "s", "fix": "f"}
GRADED = {"requirement": "r", "grade": "complete", "why": "w"}
GRADED |= {key: FINDING[key] for key in ("file", "line", "quote")}
SLICES = [{"work": "a", "files": ["a.py"]}, {"work": "b", "files": ["b.py"]}]
# A field that a node's schema demands -> the answer.
SHAPED = {
    "parts": {"parts": [{"question": "q", "where": "app.py"}]},
    "inquiries": {"decision": "d", "inquiries": [{"source": "s", "look_for": "l"}]},
    "groups": {"groups": [["r"]]},
    "requirement": {"items": [GRADED]},
    "matters": {"matters": True, "difference": "it is down"},
    "slices": {"criteria": ["c"], "design": "d", "slices": SLICES},
    "hypotheses": {"hypotheses": [{"cause": "c", "experiment": "e"}]},
    "covered": {"covered": "all", "findings": [FINDING, FINDING | {"quote": "made up"}]},
}
MAKERS = ("execute", "make", "implement", "build")


def sample(project):
    command = json.dumps([sys.executable, "-S", "-E", __file__, str(project.home)])
    agent = f'agent = "stock"\n[agents.stock]\nbackend = "command"\ncommand = {command}\n'
    (project.home / ".config/piton").mkdir(parents=True)
    (project.home / ".config/piton/config.toml").write_text(agent)
    project.write("app.py", "import os\n")
    project.git("init", "-q")
    project.git("add", ".")
    project.git("commit", "-qm", "Start")


def overrule(project, **steps):
    """Give nodes, by their own ids, other answers: one for each time that they are asked."""
    (project.home / "overruled.json").write_text(json.dumps(steps))


def asked(project, node):
    return [path.read_text() for path in sorted(project.home.glob(f"asked/{node}.*"))]


def stock(node, prompt):
    form = prompt.rpartition("## Rules")[2]
    if '"verdict"' in form:
        return {"verdict": "accept", "reasons": ["I saw the proof."]}
    for field, answer in SHAPED.items():
        if f'"{field}"' in form:
            return answer
    if node in MAKERS:
        with open("app.py", "a") as file:
            file.write("fixed = True\n")
    elif node in ("write", "slice"):
        Path(re.search(r'Change only files that match "(.+?)"', form)[1]).write_text("text\n")
    elif node == "reproduce":
        Path("regression").touch()
    return f"What {node} found."


def main(home):
    node, prompt = (
        re.sub(r"\[.*", "", os.environ["PITON_NODE"].rpartition("/")[2]),
        sys.stdin.read(),
    )
    (home / "asked").mkdir(exist_ok=True)
    count = len(list(home.glob(f"asked/{node}.*")))
    (home / f"asked/{node}.{count}.{os.getpid()}").write_text(prompt)
    overruled = home / "overruled.json"
    steps = json.loads(overruled.read_text()).get(node, []) if overruled.exists() else []
    answer = steps[count] if count < len(steps) else stock(node, prompt)
    if isinstance(answer, dict) and "sh" in answer:
        os.system(answer["sh"])
        answer = "Done."
    print(answer if isinstance(answer, str) else json.dumps(answer))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
