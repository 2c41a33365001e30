"""The one graph model. Every file format compiles to it, and journals store it as JSON.

Journals leave out fields that are at their defaults, so a default here is part of the journal
format: add fields freely, but never rename one or change its default.
"""

from __future__ import annotations

from typing import Any, Literal

import msgspec
from msgspec import UNSET

from piton.graph.kinds import KINDS, Traits
from piton.graph.kinds import Kind as Kind

Access = Literal["read", "write", "external", "destructive"]
Tier = Literal["low", "medium", "high"]
Tool = Literal["shell", "web", "subagents"]
Isolation = Literal["none", "run", "node"]
InputType = Literal["string", "integer", "number", "boolean", "list", "object"]

# Shell text, which is never a template; or arguments run with no shell, each a template.
Command = str | tuple[str, ...]

# The shell of a version 2 file: a command fails if any of its lines or any part of a pipe does.
BASH = "bash -eo pipefail"

VERDICTS = ("accept", "revise", "reject", "blocked")
AGENT_TIMEOUT = 30 * 60.0
EVERYWHERE = ("**",)
# Addresses such as `deploy[eu]/smoke#2` are built with these, so no node id may hold one.
RESERVED_IN_IDS = "[]/#"

MAX_FILE_BYTES = 32 << 20
MAX_INSTANCES = 200_000
MAX_NESTING = 64
MAX_INNER_DEPTH = 8


class Frozen(msgspec.Struct, frozen=True, omit_defaults=True):
    """Base of every stored value."""


class Input(Frozen, frozen=True):
    type: InputType = "string"
    default: Any = UNSET
    description: str = ""
    choices: tuple[Any, ...] = ()


class Back(Frozen, frozen=True):
    """Run the nodes from `to` through this one again, at most `max` times."""

    to: str
    max: int = 1
    condition: str | None = None
    # Whether `max` starts again in each round of a loop around this one. Else it is for the run.
    per_round: bool = False


class Repair(Frozen, frozen=True):
    kind: Literal["run", "agent"]
    body: Command
    max: int = 1
    # Whether `max` starts again in each round of a loop around the node. Else it is for the run.
    per_round: bool = False


class Criterion(Frozen, frozen=True):
    claim: str
    check: Command
    shell: str | None = None


class Limits(Frozen, frozen=True):
    nodes: int | None = None
    retries: int | None = None
    amends: int | None = None
    high_tier: int | None = None
    cost_usd: float | None = None
    tokens: int | None = None
    time: float | None = None


class Workspace(Frozen, frozen=True):
    link: tuple[str, ...] = ()
    setup: Command | None = None
    # The shell for `setup`.
    shell: str | None = None
    # With `isolation: run`: the commit or ref to start from, and a template for the branch's name.
    base: str | None = None
    branch: str | None = None


class Brief(Frozen, frozen=True):
    """What was agreed before the run. Nothing starts while it is `wanted` or `not_ready`."""

    verdict: Literal["wanted", "not_ready", "ready", "waived"]
    content: dict[str, Any] = {}
    fingerprint: str = ""


class Node(Frozen, frozen=True):
    """One node as written. Durations are seconds; `None` means "the default for this kind"."""

    id: str
    kind: Kind = "join"
    # The command, prompt, question, `module:function`, or the name of the inner graph.
    # Prompt files are read at load time, so that they are sealed with the graph.
    body: Command = ""
    shell: str | None = None
    args: dict[str, Any] = {}
    inner: Graph | None = None
    covers: tuple[str, ...] = ()

    needs: tuple[str, ...] = ()
    join: Literal["all", "any", "always"] = "all"
    condition: str | None = None
    # Need -> the verdicts of that need on which this node runs.
    on: dict[str, tuple[str, ...]] = {}
    optional: bool = False
    undoes: str | None = None
    # The node must answer {"route": NAME} with one of these. The name becomes its verdict.
    routes: tuple[str, ...] = ()
    back: tuple[Back, ...] = ()
    # An expression, a list of items, or a mapping of lists (or of expressions) to multiply.
    for_each: str | tuple[Any, ...] | dict[str, Any] | None = None
    jobs: int | None = None

    title: str = ""
    cwd: str | None = None
    env: dict[str, str] = {}
    inherit_env: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    priority: int = 0
    timeout: float | None = None
    attempts: int = 1
    backoff: float = 0.0
    effect: Literal["repeatable", "once"] | None = None
    key: str | None = None
    reconcile: Command | None = None

    schema: dict[str, Any] | None = None
    check: tuple[Command, ...] = ()
    # The checks must fail on the old code with the node's tests, or those tests prove nothing.
    fails_before: bool = False
    produces: tuple[str, ...] = ()
    handoff: str | None = None
    repair: Repair | None = None

    access: Access | None = None
    targets: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    # An agent that writes as a command without `writes` does: it excludes nothing, unchecked.
    shared: bool = False

    use: str | None = None
    tier: Tier | None = None
    tools: tuple[Tool, ...] | None = None
    notify: bool = False
    queue: str | None = None

    @property
    def traits(self) -> Traits:
        return KINDS[self.kind]

    @property
    def uses_model(self) -> bool:
        return KINDS[self.kind].uses_model

    @property
    def needs_agent(self) -> bool:
        """Whether a configured agent serves this node or its repair."""
        return self.uses_model or (self.repair is not None and self.repair.kind == "agent")

    @property
    def authority(self) -> Access:
        """`access`, with its default filled in."""
        if self.access:
            return self.access
        writer = self.writes or self.shared or self.traits.writes_by_default
        return "write" if writer else "read"

    @property
    def risky(self) -> bool:
        return self.access in ("external", "destructive")

    @property
    def once(self) -> bool:
        return self.effect == "once" if self.effect else self.risky

    @property
    def time_limit(self) -> float | None:
        return AGENT_TIMEOUT if self.timeout is None and self.uses_model else self.timeout

    @property
    def scope(self) -> tuple[str, ...] | None:
        """The globs that this node may change: empty for a reader, None if it is not checked."""
        if self.writes:
            return self.writes
        if self.uses_model and not self.shared:
            return () if self.authority == "read" else EVERYWHERE
        return () if self.access == "read" else None


class Graph(Frozen, frozen=True):
    nodes: tuple[Node, ...]
    name: str = "graph"
    goal: str = ""
    inputs: dict[str, Input] = {}
    outputs: dict[str, str] = {}
    jobs: int = 8
    # How ready nodes of equal priority are ordered: longest path ahead first, or as listed.
    order: Literal["path", "file"] = "path"
    fail_fast: bool = False

    env: dict[str, str] = {}
    inherit_env: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    # Names or globs that replace the built-in allowlist of inherited variables.
    base_env: tuple[str, ...] | None = None

    verify: str | None = None
    criteria: tuple[Criterion, ...] = ()
    # Globs of the test files. A writer that changes one must still pass it as it was.
    tests: tuple[str, ...] = ()
    limits: Limits = Limits()
    isolation: Isolation = "none"
    workspace: Workspace = Workspace()
    sandbox: bool = False
    brief: Brief | None = None
    justification: str | dict[str, str] = ""
    # The language of reports and of what agents write for the user; None leaves it to the config.
    language: str | None = None
    # A front end's digest of its source, where that format counts every change as an edit.
    seal: str = ""
    # What a front end has to know again when it reads an amendment.
    carried: dict[str, Any] = {}
