"""What an executor is asked to do, and the interface that every executor has."""

import os
from collections.abc import Callable
from typing import Protocol

from piton.folder import RunFolder
from piton.graph.config import Agent, Config, McpServer
from piton.graph.model import Brief, Frozen, Isolation, Kind, Node, Workspace
from piton.graph.results import Changes, Evidence, Purpose, Ref, Result
from piton.graph.variables import Variables

# In a turn's work order, this text comes just before the command that submits the work.
HAND_IN = "Then hand it in: "


class Upstream(Frozen, frozen=True):
    """An earlier node's result, for a prompt."""

    node: str
    kind: Kind
    status: str
    result: Result | None = None
    # Whether the prompt already holds this output, by way of an expression.
    quoted: bool = False
    # For a `run` node: its command, and the last lines of each stream.
    command: str = ""
    stdout: str = ""
    stderr: str = ""


class MakerTask(Frozen, frozen=True):
    """What a node was asked to do, for the gate that judges its work."""

    node: str
    text: str
    comments: tuple[str, ...] = ()
    read_only: bool = False


class LastAttempt(Frozen, frozen=True):
    """A node's previous attempt at the same work, in this round or an earlier one."""

    result: Result
    # Its changes were made in a worktree or on a worker, and never merged.
    discarded: bool = False
    # It had another `use` or `tier`.
    by_another: bool = False


class Expected(Frozen, frozen=True):
    """A file that an earlier node left as evidence. It must still be as it was."""

    node: str
    evidence: Evidence


class Planning(Frozen, frozen=True):
    """What a node must know if its output is the inner graph of a `graph: {from: NODE}`."""

    # Those `graph` nodes, rendered. Their `writes` and `access` limit what the plan may do.
    holders: tuple[Node, ...]
    # The names that a plan may give as `use`.
    agents: tuple[str, ...]


class Caching(Frozen, frozen=True):
    """For a node with `cache: true`."""

    # A hash of the order and its needs' outputs. The cache key adds variables and files to it.
    digest: str
    # False if the work must be done anyway, as after `--no-cache` or a retry.
    reuse: bool
    store: str | None = None


class Continued(Frozen, frozen=True):
    """For `continues`: the ancestor's conversation, if this agent can fork it, and as text."""

    node: str
    conversation: str | None
    prompt: str
    answer: str


class Order(Frozen, frozen=True, kw_only=True):
    run: str
    # A random value that identifies the run. Its id alone may recur in another project.
    token: str
    # The sequence number (`launch`) and hash (`seal`) of the event that ordered this launch.
    launch: int
    seal: str
    purpose: Purpose = "work"
    # The instance, such as `test[api]`, and its node with every template rendered.
    address: str
    node: Node
    attempt: int = 1
    # The real path of the folder in which the run began.
    workspace: str
    # Piton's own variables and the node's `env`. The executor adds PITON_OUTPUT and whatever is
    # inherited, secrets included, so that no order holds a secret.
    env: dict[str, str] = {}
    base_env: tuple[str, ...] | None = None
    # The variables that the run pinned at its start. A remote worker uses its own.
    variables: Variables | None = None
    # Every secret name in the run: their values are masked even where they were not passed.
    masked: tuple[str, ...] = ()
    # Names or globs of all the run's API keys: one node may print a key that another left behind.
    keys: tuple[str, ...] = ()
    expects: tuple[Expected, ...] = ()
    # The names in the run's `--env-file` that every node inherits.
    from_env_file: tuple[str, ...] = ()
    # Locks to take first: a label, such as 'the lock "db"' -> how many holders it allows.
    locks: dict[str, int] = {}
    # Its approval covers the files, which may change while it waits for a lock. So after a wait it
    # ends as `unstarted`, and the kernel compares the files before it orders the work again.
    stale_after_wait: bool = False
    cache: Caching | None = None
    planning: Planning | None = None

    agent: Agent | None = None
    goal: str = ""
    # What the user gave the run as its input `task` or `subject`.
    request: str = ""
    brief: Brief | None = None
    language: str = "en"
    upstream: tuple[Upstream, ...] = ()
    # For `NODE/pick`: the candidates that passed, each with its number as its `node`.
    candidates: tuple[Upstream, ...] = ()
    # For a gate or `NODE/pick`: what the nodes whose work it judges were asked to do.
    tasks: tuple[MakerTask, ...] = ()
    last_attempt: LastAttempt | None = None
    # If this round began although nothing failed: the output of the node that has the `back`.
    round_note: str = ""
    # Why the last attempt or round failed, or the failure that a repair is to mend.
    feedback: str = ""
    # What each earlier round of its loops was sent back for, oldest first.
    reviews: tuple[str, ...] = ()
    # What people have told the node with `revise` or `rewind --reason`, oldest first.
    comments: tuple[str, ...] = ()
    # After `piton takeover`: the person who does this attempt in place of the agent.
    by_hand: str | None = None
    # What `send` said since the last launch.
    messages: tuple[str, ...] = ()
    # The earlier launch whose conversation this one continues, where the backend can.
    continues: int | None = None
    budget_usd: float | None = None
    continued: Continued | None = None
    # The MCP servers among the agent's tools.
    servers: dict[str, McpServer] = {}

    # For a turn: the file to write, and on `accept` the copy that was handed in.
    file: str | None = None
    submitted: Ref | None = None

    isolation: Isolation = "none"
    # For a candidate of a `best_of`: it gets a worktree of its own, whatever the `isolation`.
    own_worktree: bool = False
    worktrees: Workspace = Workspace()
    sandbox: bool = False
    # True for `verify` and criteria, whose results name the git tree that they checked.
    proof: bool = False
    # On `merge`, the work to merge. On `accept`, the snapshot from when the turn was opened.
    changes: Changes | None = None
    # Paths outside the scope that earlier attempts changed -> the tree that holds them unchanged.
    strays: dict[str, str] = {}
    # The tree before an earlier attempt of this instance, so that the patch covers them all.
    since: str | None = None
    # The tree with the old tests: from before any attempt, round or retry that did not pass.
    tests_since: str | None = None
    # For `fails_before` in a later round of a loop: the tree before the node's first round.
    code_since: str | None = None
    # The `tests` of the node's graph and of the graphs around it.
    tests: tuple[str, ...] = ()
    # For a writer with no `check`: nodes whose `check` runs its tests, with their whole `env`.
    judges: tuple[Node, ...] = ()

    # As in the run's `Created` event: the folder of its worktrees, its branch and its base.
    worktrees_folder: str = ""
    branch: str = ""
    base: str = ""
    # Whether a node has passed in the run's worktree. If so, a fresh worktree would lack its work.
    has_work: bool = False


def promised_paths(order: Order) -> list[str]:
    """The node's `produces` and `handoff`, taken both from the workspace and from its `cwd`."""
    node, workspace = order.node, order.workspace
    names = [*node.produces, *filter(None, (node.handoff, order.file))]
    starts = dict.fromkeys((workspace, os.path.join(workspace, node.cwd or "")))
    paths = (os.path.relpath(os.path.join(at, n), workspace) for n in names for at in starts)
    return [path for path in dict.fromkeys(paths) if path.split("/")[0] != ".."]


def is_plain_command(order: Order) -> bool:
    """Whether the order is only a command, which the keeper can start without `attempt/`."""
    node = order.node
    return (
        node.kind == "run"
        and order.purpose in ("work", "reconcile")
        and node.schema is None
        and node.scope is None
        and order.isolation == "none"
        and not (node.routes or node.check or node.produces or node.handoff or node.reads)
        and not (order.expects or order.sandbox or order.proof or order.planning)
    )


class Executor(Protocol):
    """Runs orders somewhere. One thread calls it, and no call waits for an attempt.

    Each launch that is started or attached gives exactly one result. A method raises
    `Unavailable` when the place where orders run cannot be reached; the run stays resumable.
    """

    def start(self, order: Order) -> None:
        """Start a launch. Starting the same launch twice starts one process."""

    def attach(self, launch: int) -> None:
        """Adopt a launch that an earlier runner ordered, whether it still runs or not.

        `lost` and `unstarted` are reported only once nothing of it runs or can still start.
        """

    def stop(self, launch: int, *, force: bool = False) -> None:
        """Signal a launch once and kill it after a grace period; with `force`, kill it now."""

    def fileno(self) -> int:
        """A descriptor that is readable when `results` may have something. It may change."""

    def results(self) -> list[tuple[int, Result]]:
        """The launches that have ended since the last call. Never blocks."""

    def close(self) -> None:
        """Disconnect. Launches that still run are not stopped."""


# Called with the run's folder, its token and its config.
ExecutorFactory = Callable[[RunFolder, str, Config], Executor]
