"""An agent for the `command` backend that does what a test tells it to.

`script(project, fix=[STEP, ...])` gives each node its steps, one for each time that the agent is
asked; the last one repeats. A step is an answer, or a mapping with `sh` (run first), `say` (the
answer, as JSON unless it is text), `report` (tokens, cost and so on) and `exit`.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

VERBS = {"sh", "say", "report", "exit"}


def script(project, steps=None, /, **more):
    """Configure the agent as the default, and return its command."""
    (project.home / "steps.json").write_text(json.dumps((steps or {}) | more))
    command = [sys.executable, "-S", "-E", __file__, str(project.home)]
    agent = f'backend = "command"\ncommand = {json.dumps(command)}\n'
    project.write(".piton/config.toml", f'agent = "scripted"\n[agents.scripted]\n{agent}')
    return tuple(command)


def prompts(project, node):
    """What the agent was asked as this node, oldest first."""
    return _asked(project.home, node)


def _record(home, node):
    return home / f"asked-{node.replace('/', '.')}.jsonl"


def _asked(home, node):
    record = _record(home, node)
    return [json.loads(line) for line in record.read_text().splitlines()] if record.exists() else []


def main(home):
    node = os.environ["PITON_NODE"]
    steps = json.loads((home / "steps.json").read_text())[node]
    step = steps[min(len(_asked(home, node)), len(steps) - 1)]
    with _record(home, node).open("a") as record:
        record.write(json.dumps(sys.stdin.read()) + "\n")
    if not (isinstance(step, dict) and step.keys() & VERBS):
        step = {"say": step}
    Path(os.environ["PITON_AGENT_REPORT"]).write_text(json.dumps(step.get("report", {})))
    subprocess.run(step.get("sh", ""), shell=True, check=True)
    answer = step.get("say", "Done.")
    print(answer if isinstance(answer, str) else json.dumps(answer))
    return step.get("exit", 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
