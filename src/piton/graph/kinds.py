"""The kinds of node and their traits. To add a kind, add its name to `Kind` and a row to `KINDS`.

Code that asks a question about several kinds tests a trait, as in `node.traits.does_work`, so
that a new kind gets the right answer from its row.
"""

from typing import Literal

from msgspec import Struct

Kind = Literal["join", "run", "agent", "gate", "approve", "turn", "call", "graph", "ask", "wait"]


class Traits(Struct, frozen=True):
    # What the kind's key holds in a file, as `run` holds a command. A join has no key.
    body: Literal["command", "prompt", "question", "function", "graph", "wait"] | None
    # For the JSON Schema and the reference: what to write as the body, and when the node passes.
    about: str
    passes: str
    # It has attempts of its own, which an executor runs. So it can have checks and retries.
    does_work: bool = False
    # It runs the user's own code, which sees every input as a variable.
    runs_code: bool = False
    # Piton starts a configured agent for it.
    uses_model: bool = False
    # It decides on the work of others. It changes no files, and is never optional.
    judges: bool = False
    # It waits for an answer from outside the run, so a timeout in `defaults` does not reach it.
    waits: bool = False
    # It may change files even with no `writes`.
    writes_by_default: bool = False

    @property
    def has_prompt(self) -> bool:
        """An agent reads its body, along with the graph's goal."""
        return self.body == "prompt"

    @property
    def is_agent_work(self) -> bool:
        """An agent does the work, rather than judging the work of others."""
        return self.has_prompt and not self.judges


KINDS: dict[Kind, Traits] = {
    "run": Traits(
        "command",
        "Shell text, or a list of arguments that runs with no shell",
        "The command exits 0",
        does_work=True,
        runs_code=True,
        writes_by_default=True,
    ),
    "agent": Traits(
        "prompt",
        "A prompt for a coding agent, or `{file: PATH}`",
        "The agent gives a final answer that is not empty",
        does_work=True,
        uses_model=True,
    ),
    "gate": Traits(
        "prompt",
        "What a read-only agent is to judge, or `{file: PATH}`",
        "Its verdict is `accept`. The other verdicts are `revise`, `reject` and `blocked`",
        does_work=True,
        uses_model=True,
        judges=True,
    ),
    "turn": Traits(
        "prompt",
        "Work for the agent whose conversation started the run, or `{file: PATH}`",
        "That agent submits the work",
        does_work=True,
        waits=True,
        writes_by_default=True,
    ),
    "call": Traits(
        "function",
        "A Python function as `module:function`. It runs in a child process",
        "The function returns",
        does_work=True,
        runs_code=True,
        writes_by_default=True,
    ),
    "approve": Traits(
        "question",
        "A question for a person, or `{file: PATH}`",
        "A person says yes",
        judges=True,
        waits=True,
    ),
    "ask": Traits(
        "question",
        "A question for a person, or `{file: PATH}`. The answer is the node's output",
        "A person answers, or `timeout` passes and it has a `default`",
        waits=True,
    ),
    "wait": Traits(
        "wait",
        "A duration, a time with its zone, `{check: COMMAND, every: DURATION}`, or `signal`",
        "The time has come, the command exits 0, or `piton send` gives the signal",
        waits=True,
    ),
    "join": Traits(None, "A node with none of these keys is a join", "Its needs allow it to run"),
    "graph": Traits(
        "graph",
        "An inner graph: a file, a library name, a graph written in place, or `{from: NODE}`",
        "The inner graph is complete. Its `outputs` are the node's output",
    ),
}

# Groups of kinds, for a field's `fits`. MAKERS are the kinds that do work, except `gate`.
ALL = tuple(KINDS)
WORK = tuple(kind for kind in ALL if KINDS[kind].does_work)
MAKERS = tuple(kind for kind in WORK if not KINDS[kind].judges)
AGENTS = tuple(kind for kind in ALL if KINDS[kind].uses_model)
