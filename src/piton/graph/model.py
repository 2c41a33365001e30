"""The one graph model. Every file format compiles to it, and journals store it as JSON.

Journals leave out fields that are at their defaults, so a default here is part of the journal
format: add fields freely, but never rename one or change its default. `Field` is in fields.py.
"""

from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from piton.graph.fields import ACCESS, EVIDENCE, FAILURE, HOW, RESULT, WHEN, Field, declared
from piton.graph.kinds import AGENTS, KINDS, MAKERS, WORK, Traits
from piton.graph.kinds import Kind as Kind

Access = Literal["read", "write", "external", "destructive"]
Tier = Literal["low", "medium", "high"]
Tool = Literal["shell", "web", "subagents"]
Isolation = Literal["none", "run", "node"]
InputType = Literal["string", "integer", "number", "boolean", "list", "object"]

# Shell text, which is never a template; or arguments run with no shell, each a template.
Command = str | tuple[str, ...]
Texts = tuple[str, ...]

# The shell of a version 2 file: a command fails if any of its lines or any part of a pipe does.
BASH = "bash -eo pipefail"

TOOLS: tuple[Tool, ...] = get_args(Tool)
VERDICTS = ("accept", "revise", "reject", "blocked")
AGENT_TIMEOUT = 30 * 60.0
EVERYWHERE = ("**",)
# Addresses such as `deploy[eu]/smoke#2` are built with these, so no node id may hold one.
RESERVED_IN_IDS = "[]/#"

MAX_FILE_BYTES = 32 << 20
MAX_INSTANCES = 200_000
MAX_NESTING = 64
MAX_INNER_DEPTH = 8

# Fields that several classes have.
_Shell = Annotated[str | None, Field("The shell for its command, such as `bash -eu`", form="shell")]
_PerRound = Annotated[
    bool,
    Field(
        "Whether `max` starts again in each round of an outer loop. Default: true in version 2",
        fingerprint=False,
    ),
]
_WITH_PROCESSES: tuple[Kind, ...] = (*WORK, "graph", "wait")
_MAY_MAP: tuple[Kind, ...] = (*WORK, "approve", "graph", "ask", "wait")


class Frozen(msgspec.Struct, frozen=True, omit_defaults=True):
    """Base of every stored value."""


# The formatter would give each argument of a `Field` a line of its own.
# fmt: off
class Input(Frozen, frozen=True):
    type: Annotated[InputType, Field("The type of its value")] = "string"
    default: Annotated[Any, Field(
        "Without a default it is required. `null` makes it optional")] = UNSET
    description: Annotated[str, Field("What it is for")] = ""
    choices: Annotated[tuple[Any, ...], Field("The values that it may take")] = ()


class Back(Frozen, frozen=True):
    """Run the nodes from `to` through this one again, at most `max` times."""

    to: Annotated[str | Texts, Field(
        "This node or an ancestor: where the next round starts. Given a list, the verdict's "
        "`items` says which of them go back")]
    max: Annotated[int, Field("How many times it may send work back", fingerprint=False)] = 1
    condition: Annotated[str | None, Field(
        "When to loop. Default: when a gate says `revise`, or another kind of node fails",
        key="if", form="expression")] = None
    per_round: _PerRound = False

    @property
    def targets(self) -> Texts:
        return (self.to,) if isinstance(self.to, str) else self.to


class Wait(Frozen, frozen=True):
    """With no field set, wait for a signal. With `every`, run the node's body until it passes."""

    seconds: float | None = None
    # A time, in seconds since the epoch.
    until: float | None = None
    every: float | None = None


class Candidate(Frozen, frozen=True):
    use: Annotated[str | None, Field("Its agent. Default: the node's", form="name")] = None
    tier: Annotated[Tier | None, Field("Its tier. Default: the node's")] = None


class Pick(Frozen, frozen=True):
    how: Literal["smallest", "first", "run", "gate", "person"] = "smallest"
    # The command that prints a score, or the gate's question.
    body: Command = ""


class Repair(Frozen, frozen=True):
    kind: Literal["run", "agent"]
    body: Command
    max: Annotated[int, Field("How many repairs may run")] = 1
    per_round: _PerRound = False


class Criterion(Frozen, frozen=True):
    claim: Annotated[str, Field("What must be true at the end")]
    check: Annotated[Command, Field("A command that exits 0 if the claim is true", form="command")]
    shell: _Shell = None


class Limits(Frozen, frozen=True):
    nodes: Annotated[int | None, Field("Nodes that may start")] = None
    retries: Annotated[int | None, Field("Retries of each node")] = None
    amends: Annotated[int | None, Field("Amendments to the graph")] = None
    high_tier: Annotated[int | None, Field("Nodes that may use the high tier")] = None
    cost_usd: Annotated[float | None, Field("What agents may spend, in US dollars")] = None
    tokens: Annotated[int | None, Field("Tokens that agents may use")] = None
    time: Annotated[float | None, Field(
        "Running time, not counting time spent parked", form="duration")] = None


class Workspace(Frozen, frozen=True):
    link: Annotated[Texts, Field("Paths that git ignores, to share with each worktree")] = ()
    setup: Annotated[Command | None, Field(
        "A command to run in each new worktree", form="command")] = None
    shell: _Shell = None
    base: Annotated[str | None, Field(
        "With `isolation: run`: the commit or ref to start from")] = None
    branch: Annotated[str | None, Field(
        "With `isolation: run`: the branch's name. It may read `inputs` and `run.id`")] = None


class Brief(Frozen, frozen=True):
    """What was agreed before the run."""

    verdict: Annotated[Literal["wanted", "not_ready", "ready", "waived"], Field(
        "Nothing starts while it is `wanted` or `not_ready`. Default: `ready`")]
    content: Annotated[dict[str, Any], Field("What was agreed")] = {}
    fingerprint: Annotated[str, Field("A digest of what was agreed")] = ""


class Node(Frozen, frozen=True):
    """One node as written. Durations are seconds; `None` means "the default for this kind"."""

    id: str
    kind: Kind = "join"
    # The command, prompt, question, `module:function`, or the name of the inner graph.
    # Prompt files are read at load time, so that they are stored with the graph.
    body: Command = ""
    shell: Annotated[str | None, Field(
        "The shell for its shell text, such as `bash -eu`", HOW, form="shell",
        fits=(*WORK, "wait"))] = None
    args: Annotated[dict[str, Any], Field(
        "The function's keyword arguments, or the inner graph's inputs",
        HOW, key="with", fits=("call", "graph"), template=True, in_defaults=False)] = {}
    inner: "Graph | None" = None
    covers: Annotated[Texts, Field(
        "Later nodes that this approval shows and authorises",
        ACCESS, fits=("approve",), in_defaults=False, never_outdented=True)] = ()

    needs: Annotated[Texts, Field(
        "The nodes that must end first",
        WHEN, unordered=True, in_defaults=False, never_outdented=True)] = ()
    join: Annotated[Literal["all", "any", "some", "always"], Field(
        "Which of its needs must pass. `any` allows skips, `some` also allows failures, and "
        "`always` is for clean-up", WHEN)] = "all"
    condition: Annotated[str | None, Field(
        "If this is false, the node is skipped. If it reads `item`, it is tested for each item",
        WHEN, key="if", form="expression", never_blank=True, never_outdented=True)] = None
    on: Annotated[dict[str, Texts], Field(
        "Run only if a need gave one of these verdicts, as in `{review: [reject]}`",
        WHEN, in_defaults=False)] = {}
    optional: Annotated[bool, Field(
        "Its failure counts as a pass. Not for a `graph` that holds a gate or an approval",
        FAILURE, fits=(*MAKERS, "join", "graph"), fingerprint=False)] = False
    undoes: Annotated[str | None, Field(
        "With `join: always`: the ancestor that this clean-up undoes. A retry reruns that first",
        FAILURE, fingerprint=False, in_defaults=False, never_outdented=True)] = None
    routes: Annotated[Texts, Field(
        'It must answer `{"route": NAME}` with one of these names, which becomes its verdict',
        EVIDENCE, form="names", fits=MAKERS, in_defaults=False)] = ()
    back: Annotated[tuple[Back, ...], Field(
        "Loops: run the nodes from `to` through this one again", FAILURE, in_defaults=False)] = ()
    for_each: Annotated[str | tuple[Any, ...] | dict[str, Any] | None, Field(
        "Run once for each item, as `ID[item]`. Its output is the list of the items' outputs",
        WHEN, form="items", fits=_MAY_MAP, in_defaults=False,
        never_blank=True)] = None
    jobs: Annotated[int | None, Field(
        "With `for_each`: how many items run at once",
        WHEN, minimum=1, fits=_MAY_MAP, fingerprint=False)] = None

    title: Annotated[str, Field(
        "A label for people", HOW, fingerprint=False, in_defaults=False)] = ""
    cwd: Annotated[str | None, Field(
        "Its folder, relative to the folder in which the run began",
        HOW, form="name", fits=_WITH_PROCESSES, template=True)] = None
    env: Annotated[dict[str, str], Field(
        "Variables to set", HOW, form="variables", fits=_WITH_PROCESSES, template=True)] = {}
    inherit_env: Annotated[Texts, Field(
        "More variables to pass on, by name or glob",
        HOW, fits=_WITH_PROCESSES, unordered=True)] = ()
    secrets: Annotated[Texts, Field(
        "Variables to pass on and to mask in logs", HOW, fits=_WITH_PROCESSES, unordered=True)] = ()
    priority: Annotated[int, Field(
        "Among ready nodes, a higher one starts first", HOW, fingerprint=False)] = 0
    timeout: Annotated[float | None, Field(
        "The time for one attempt. Default: 30m for agents and gates, else none. An approval that "
        "times out is denied. For a turn it limits only the checks",
        HOW, form="duration", fits=(*WORK, "approve", "ask", "wait"), fingerprint=False)] = None
    attempts: Annotated[int, Field(
        "How many times it may try", FAILURE, minimum=1, fits=WORK, fingerprint=False)] = 1
    backoff: Annotated[float, Field(
        "The wait before the second attempt. It doubles for each later attempt",
        FAILURE, form="duration", fits=WORK, fingerprint=False)] = 0.0
    effect: Annotated[Literal["repeatable", "once"] | None, Field(
        "Whether it may run again after a crash. Default: `once` for `external` and `destructive` "
        "nodes, else `repeatable`",
        ACCESS, fits=MAKERS, fingerprint=False, never_blank=True, never_outdented=True)] = None
    key: Annotated[str | None, Field(
        "Passed as `$GRAPH_IDEMPOTENCY_KEY`, so that a service can recognise a repeated request",
        ACCESS, form="name", fits=MAKERS, template=True)] = None
    reconcile: Annotated[Command | None, Field(
        "With `effect: once`: a command that exits 0 if the effect happened, and 10 if not",
        ACCESS, form="command", fits=MAKERS, template=True, fingerprint=False)] = None

    schema: Annotated[dict[str, Any] | None, Field(
        "A JSON Schema that its output must meet",
        EVIDENCE, form="schema", fits=(*WORK, "ask"), template=True)] = None
    check: Annotated[tuple[Command, ...], Field(
        "Commands that must exit 0 afterwards, such as `[make docs, [test, -s, out.md]]`",
        EVIDENCE, form="commands", fits=WORK, template=True, never_blank=True)] = ()
    fails_before: Annotated[bool, Field(
        "Its new tests must fail on the code as it was before", EVIDENCE, fits=MAKERS)] = False
    produces: Annotated[Texts, Field(
        "Files, folders or globs that must exist afterwards",
        EVIDENCE, form="names", fits=WORK, template=True)] = ()
    handoff: Annotated[str | None, Field(
        "The path of a note that it must write for later nodes",
        EVIDENCE, form="name", fits=WORK, template=True)] = None
    repair: Annotated[Repair | None, Field(
        "What runs when its attempts are used up. The node then runs again",
        FAILURE, fits=WORK, fingerprint=False)] = None

    access: Annotated[Access | None, Field(
        "`external` and `destructive` nodes wait for approval. Default: `read` for a gate, or an "
        "agent without `writes`, else `write`",
        ACCESS, fits=WORK, never_blank=True, never_outdented=True)] = None
    targets: Annotated[Texts, Field(
        "What it acts on, shown to the approver. `destructive` requires it",
        ACCESS, form="names", fits=MAKERS, template=True)] = ()
    reads: Annotated[Texts, Field(
        "Files that it depends on. If someone else changes them, a retry or amendment reruns it",
        ACCESS, form="globs", fits=WORK, template=True, unordered=True)] = ()
    writes: Annotated[Texts, Field(
        "Files that it may change. Nodes whose `writes` may overlap never run together",
        ACCESS, form="globs", fits=MAKERS, template=True, unordered=True, never_blank=True,
        never_outdented=True)] = ()
    shared: Annotated[bool, Field(
        "It may change any file, unchecked, while other nodes run",
        ACCESS, fits=("agent",))] = False

    use: Annotated[str | Texts | None, Field(
        "Which agent from the config runs it and its repair. A list has one per attempt or round",
        HOW, fits=AGENTS)] = None
    tier: Annotated[Tier | tuple[Tier, ...] | None, Field(
        "How capable a model it needs. A list gives one for each attempt or round",
        HOW, fits=AGENTS)] = None
    tools: Annotated[Texts | None, Field(
        "The tools that the agent gets: `shell`, `web`, `subagents`, and MCP servers by name",
        HOW, fits=AGENTS)] = None
    notify: Annotated[bool, Field(
        "Make `piton wait` return when it ends", HOW, fingerprint=False)] = False
    queue: Annotated[str | None, Field(
        "Run it on a remote worker of this queue",
        HOW, form="name", fits=("run", "agent", "gate", "call"), fingerprint=False)] = None
    notify_every: Annotated[float | None, Field(
        "Make `piton wait` return at this interval while it runs. The node is not stopped",
        HOW, form="duration", fits=("run", "agent", "gate", "call"), fingerprint=False)] = None

    choices: Annotated[Texts, Field(
        "The answers that a person may give. The answer is also the node's verdict, for `on`",
        EVIDENCE, form="names", fits=("ask",), in_defaults=False)] = ()
    default: Annotated[Any, Field(
        "The answer to take at `timeout`", FAILURE, form="value", fits=("ask",),
        in_defaults=False)] = UNSET
    wait: Wait | None = None
    best_of: Annotated[tuple[Candidate, ...], Field(
        "How many candidates do the work at once, or a list of `{use, tier}`. One is kept",
        HOW, fits=("agent", "run"), in_defaults=False)] = ()
    pick: Annotated[Pick, Field(
        "With `best_of`: `smallest`, `first`, `person`, `{run: COMMAND}` or `{gate: QUESTION}`",
        HOW, fits=("agent", "run"), in_defaults=False)] = Pick()
    # For `graph: {from: NODE}`: the ancestor whose output is the inner graph.
    plan_from: str | None = None
    lock: Annotated[str | None, Field(
        "No two nodes with this lock run at once, in any of your runs on this machine",
        HOW, form="name", fits=("run", "agent", "gate", "call"), fingerprint=False)] = None
    cache: Annotated[bool, Field(
        "Reuse its result from an earlier run, if it and the files in `reads` are the same",
        HOW, fits=("run", "agent", "gate", "call"), fingerprint=False)] = False
    continues: Annotated[str | None, Field(
        "An earlier node whose conversation this agent continues",
        HOW, form="name", fits=("agent", "gate"), in_defaults=False)] = None
    idle: Annotated[float | None, Field(
        "An attempt fails if it adds nothing to its log for this long",
        HOW, form="duration", fits=("run", "agent", "gate", "call"), fingerprint=False)] = None

    def at_try(self, number: int) -> "Node":
        """The node with the one `use` and `tier` of its attempt or round `number`, from 0."""
        lists = {n: v for n in ("use", "tier") if isinstance(v := getattr(self, n), tuple)}
        chosen = {name: value[min(number, len(value) - 1)] for name, value in lists.items()}
        return replace(self, **chosen) if chosen else self

    @property
    def listed_tries(self) -> int:
        """The length of the longer of the lists `use` and `tier`."""
        return max(len(v) if isinstance(v, tuple) else 1 for v in (self.use, self.tier))

    def candidate(self, number: int) -> "Node":
        """The node as candidate `number` of its `best_of` runs it, from 1."""
        one = self.best_of[number - 1]
        return replace(
            self, best_of=(), use=one.use or self.use, tier=one.tier or self.tier, condition=None,
            for_each=None)

    def candidates(self) -> "list[Node]":
        """Each candidate of its `best_of`, or else the node itself."""
        return [self.candidate(n + 1) for n in range(len(self.best_of))] or [self]

    def variants(self) -> "list[Node]":
        """The node with each `use` and `tier` that it may come to run with."""
        return [node.at_try(n) for node in self.candidates() for n in range(node.listed_tries)]

    def agent_variants(self) -> "list[Node]":
        """Each variant that needs an agent, and the agent of `pick: {gate: QUESTION}`."""
        judge = [Node(f"{self.id}/pick", "agent", tier="high")] if self.pick.how == "gate" else []
        return (self.variants() if self.needs_agent else []) + judge

    def accepts(self, name: str) -> bool:
        """Whether the field of this name has an effect on this node."""
        if name in ("use", "tier") and self.needs_agent:
            return True
        if name in ("writes", "access", "targets") and self.plan_from:
            return True
        if name == "optional" and self.inner:
            return all(node.accepts(name) for node in self.inner.nodes)
        return name not in NODE_FIELDS or self.kind in NODE_FIELDS[name].fits

    def key_of(self, name: str) -> str:
        """How a file spells a field: `condition` is `if`, and `body` is the node's kind."""
        if name in NODE_FIELDS:
            return NODE_FIELDS[name].key
        return self.kind if name == "body" else name

    @property
    def verdicts(self) -> Texts:
        """The verdicts that this node can give."""
        return VERDICTS if self.kind == "gate" else self.routes or self.choices

    @property
    def traits(self) -> Traits:
        return KINDS[self.kind]

    @property
    def uses_model(self) -> bool:
        return KINDS[self.kind].uses_model

    @property
    def needs_agent(self) -> bool:
        """Whether this node or its repair needs an agent from the config."""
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
    name: Annotated[str, Field("A label. Default: the file's name without its suffix")] = "graph"
    goal: Annotated[str, Field("The objective, shown to people and agents")] = ""
    inputs: Annotated[dict[str, Input], Field(
        "Values that a run is given, with `-i NAME=VALUE`")] = {}
    outputs: Annotated[dict[str, str], Field(
        "The run's result: each an expression, or text with `${{ }}`", RESULT, form="outputs")] = {}
    jobs: Annotated[int, Field("How many attempts run at once", minimum=1)] = 8
    order: Annotated[Literal["path", "file"], Field(
        "Which ready node starts first: the one with the longest path ahead, or the first "
        "listed")] = "path"
    fail_fast: Annotated[bool, Field(
        "A failure stops everything but clean-up", outer_only=True)] = False

    env: Annotated[dict[str, str], Field("Variables to set for every node", form="variables")] = {}
    inherit_env: Annotated[Texts, Field(
        'More variables to pass on, by name or glob. `["*"]` passes all')] = ()
    secrets: Annotated[Texts, Field(
        "Variables to pass on, and to mask in logs and the journal")] = ()
    base_env: Annotated[Texts | None, Field(
        "Names or globs that replace the built-in list of inherited variables",
        outer_only=True)] = None

    verify: Annotated[str | None, Field("The node that proves the goal", RESULT)] = None
    criteria: Annotated[tuple[Criterion, ...], Field(
        "Claims that Piton checks after the last node", RESULT)] = ()
    tests: Annotated[Texts, Field(
        "Globs of the test files. A node that edits one must still pass the old version")] = ()
    limits: Annotated[Limits, Field("Budgets for the whole run", outer_only=True)] = Limits()
    isolation: Annotated[Isolation, Field(
        "Where nodes write: in your folder, in one git worktree, or in a worktree each",
        outer_only=True)] = "none"
    workspace: Annotated[Workspace, Field(
        "How worktrees are prepared", outer_only=True)] = Workspace()
    sandbox: Annotated[bool, Field(
        "Have the operating system refuse writes outside the workspace")] = False
    brief: Annotated[Brief | None, Field(
        "What was agreed before the run: a sentence, a verdict or a mapping",
        outer_only=True)] = None
    justification: Annotated[str | dict[str, str], Field(
        "Why this graph suits the goal", form="justification")] = ""
    language: Annotated[str | None, Field(
        "The language of reports and of what agents write. Default: the config's")] = None
    # A digest of the source file, for other systems' formats that count every change as an edit.
    seal: str = ""
    # What the reader of another system's format needs again when it reads an amendment.
    carried: dict[str, Any] = {}

    @property
    def has_worktrees(self) -> bool:
        """Whether it has `isolation`, or a `best_of` in itself or an inner graph."""
        return self.isolation != "none" or self.has_best_of

    @property
    def has_best_of(self) -> bool:
        return any(node.best_of or (node.inner and node.inner.has_best_of) for node in self.nodes)
# fmt: on


NODE_FIELDS = declared(Node)
