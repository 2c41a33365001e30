"""The planner of a `graph: {from: NODE}`: what it is told, and reading its answer as a graph."""

import re
from typing import Any

from piton.errors import InvalidGraph
from piton.execution.attempt.answers import BadAnswer
from piton.execution.order import Planning
from piton.formats import load_plan
from piton.graph.config import Agent, Config
from piton.graph.model import EVERYWHERE, Graph, Node
from piton.graph.planned import overreach

PROBLEMS_SHOWN = 10
ANSWER_FORM = "the plan, as one YAML code block."
_FORMAT = """\
Your answer is a plan that Piton will run, so do none of the work yourself. A plan is a graph of \
nodes. Nodes run side by side unless `needs` orders them, or their `writes` overlap.

```yaml
nodes:
  parser:
    agent: |
      The whole task for a new agent, which sees nothing of this conversation.
    writes: [src/parser/**, tests/test_parser.py]
    check: pytest -q tests/test_parser.py
    attempts: 2
  test:
    needs: [parser]
    run: pytest -q
    access: read
  review:
    needs: [test]
    gate: The question that a reviewer answers from the patches and the checks.
    back: {to: parser, max: 1}
verify: test
```

- `agent` is a prompt, `run` is a bash command, and `gate` is a review. Each node has one of them.
- `writes` lists the globs that a node may change. `check` is a command that must then exit 0.
- `verify` names the node that proves the plan's goal. It must come after every writer.
- Write everything in place: a plan cannot name prompt files or other graphs."""


def instructions(planning: Planning) -> list[str]:
    """The paragraphs of the planner's prompt that give the format and the bounds."""
    bounds = [line for holder in planning.holders for line in _bounds(holder)]
    bounds.append("- A plan cannot set limits, isolation or the sandbox. Those of the run hold.")
    return [_FORMAT, "The plan is refused if it passes these bounds:", "\n".join(bounds)]


def read_plan(planning: Planning, output: Any) -> Graph:
    """Raises BadAnswer with the validator's messages, or with each bound that the plan passes."""
    if isinstance(output, str):
        blocks = re.findall(r"(?ms)^(`{3,})(?:ya?ml|json)?[ \t]*\r?\n(.*?)^\1[ \t]*\r?$", output)
        if len(blocks) > 1:
            raise BadAnswer("holds several code blocks, but the plan must be one")
        output = blocks[0][1] if blocks else output
    elif not isinstance(output, dict):
        raise BadAnswer("is not a plan: it must be a mapping with `nodes`")
    try:
        plan = load_plan(output, Config(agents=dict.fromkeys(planning.agents, Agent())))
        problems = [line for holder in planning.holders for line in overreach(plan, holder)]
    except InvalidGraph as error:
        problems = [problem.message for problem in error.problems]
    if problems:
        listed = "".join(f"\n- {line}" for line in problems[:PROBLEMS_SHOWN])
        raise BadAnswer(f"is not a plan that may run:{listed}")
    return plan


def _bounds(holder: Node) -> list[str]:
    if not holder.writes:
        files = "- No node may change a file, so give each `run` node `access: read`."
    elif holder.writes == EVERYWHERE:
        files = "- Nodes may change any file in the workspace."
    else:
        files = (
            f"- Each node's `writes` must be plain globs within {', '.join(holder.writes)}. "
            "A `run` node with no `writes` needs `access: read`."
        )
    access = "- No node may act outside the workspace, such as by pushing or deploying."
    if holder.risky:
        access = (
            f"- A node that acts outside the workspace needs `access: {holder.access}`. "
            "A person approves each such node."
        )
    return [files, access]
