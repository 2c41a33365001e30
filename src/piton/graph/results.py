"""The result of an attempt. Executors make these values and the journal stores them."""

import hashlib
import re
from typing import Any, Literal

import msgspec

from piton.graph.model import Frozen, Graph

INLINE_BYTES = 64 << 10
SUMMARY_CHARS = 200
# How the summary of an output begins if its log outgrew the limit.
CUT_SUMMARY = "[cut: past 256 MiB only the head and tail are kept] "
# What differs between two failures that are the same: times, ids and temporary paths.
_NOISE = (
    r"\d{4}-\d\d-\d\d\S*|\d+:\d\d(:\d\d)?(\.\d+)?|\d+(\.\d+)? ?(ms|s|sec|seconds)\b"
    r"|\b(0x)?(?=[a-f-]*\d)[0-9a-f-]{7,}\b|(/tmp|/var/folders|/attempts|/logs)/\S+|(?i:pid)\W*\d+"
)

# What one launch of a process is for. `open` hands a turn out and `accept` takes it back.
Purpose = Literal["work", "reconcile", "merge", "open", "accept"]

Outcome = Literal[
    "passed",
    "failed",
    "blocked",  # it needs an answer: an agent's question, or a turn now handed out
    "interrupted",  # it was stopped on request
    "lost",  # it started, and nobody saw it end
    "unstarted",  # it is certain that no process was started
]

FailureClass = Literal[
    "exit",  # a non-zero exit, a signal or an exception
    "start",  # the program or folder is missing, or a worktree could not be prepared
    "timeout",
    "check",
    "output",  # empty, not JSON, against its schema, or with no verdict
    "route_required",
    "evidence",  # a promised file is missing or empty, or has changed since it was recorded
    "scope",
    "conflict",
    "agent",  # any other error of an agent program or its provider
    "auth",
    "quota",
    "lost",
    "expression",
    "rejected",
    "denied",
    "exhausted",
]


class Ref(Frozen, frozen=True):
    """Content kept in the run's folder. `path` is relative to that folder."""

    path: str
    size: int
    sha256: str
    summary: str = ""
    json: bool = False
    # It is a log that outgrew its limit, so its middle is missing.
    cut: bool = False

    def require_whole(self) -> None:
        # Older journals mark a cut log in its summary alone.
        if self.cut or self.summary.startswith(CUT_SUMMARY):
            raise ValueError(
                "the output passed 256 MiB, so only its head and tail were kept. "
                "Write it to a file and pass the path."
            )


class Failure(Frozen, frozen=True):
    kind: FailureClass
    message: str
    # The last lines of output, at most 4 KiB, with secrets masked.
    tail: str = ""
    # For `quota`: the time at which the provider said it would serve again.
    retry_at: float | None = None
    # A digest of the patch and of all that the failing check printed. If it differs between two
    # failures with the same last lines, the agent is still getting somewhere.
    progress: str = ""
    # The node's own work had not begun, so this launch had no effect.
    before_work: bool = False


class Evidence(Frozen, frozen=True):
    """A fact that Piton observed itself."""

    kind: Literal["check", "file", "handoff"]
    # The command of a check; else the file's path, relative to the workspace where it is inside.
    name: str
    exit_code: int | None = None
    size: int | None = None
    sha256: str | None = None
    # A check's output, or a copy of the handoff.
    ref: Ref | None = None


class Usage(Frozen, frozen=True):
    """What one launch spent. An unknown cost is None, never 0."""

    tokens: int = 0
    cost_usd: float | None = None
    # How many of `tokens` the model wrote, if the backend says.
    output_tokens: int | None = None


class Changes(Frozen, frozen=True):
    """How git saw the workspace change during an attempt. Paths are relative to the workspace."""

    before: str = ""
    after: str = ""
    # Changed paths inside the node's scope, and their patch.
    files: tuple[str, ...] = ()
    patch: Ref | None = None
    # Changed paths outside its scope. The kernel decides which node changed them.
    outside: tuple[str, ...] = ()
    unattributed: tuple[str, ...] = ()
    # Set while the work is not in the workspace: the git ref that holds it, to be merged.
    unmerged: str | None = None
    conflicts: tuple[str, ...] = ()
    # Why nothing could be checked, such as a folder outside git.
    unchecked: str = ""
    # New files that the node's checks left behind. They do not count as its work.
    left_by_checks: tuple[str, ...] = ()
    # Files in which a merge combined the work with other edits, so no check has seen them.
    combined: tuple[str, ...] = ()
    # Ignored files and empty folders that it made in its worktree, in scope. No merge brings them.
    left_behind: tuple[str, ...] = ()
    # What changed in the user's repository while an agent worked there: "HEAD: main -> fix".
    git: tuple[str, ...] = ()
    # Files in which its merge replaced the user's uncommitted lines, each as "COMMIT:PATH".
    overwritten: tuple[str, ...] = ()


class TestEdits(Frozen, frozen=True):
    """What a writer did to test files that were there before it."""

    # The test files that it changed or deleted, the runner's config included, and their patch.
    files: tuple[str, ...] = ()
    patch: Ref | None = None
    # Those that it deleted, took lines from, or added a mark such as `skip` to.
    weakened: tuple[str, ...] = ()
    # How its code fails the tests as they were. If this is set, a person is asked.
    failure: Failure | None = None
    # Those of `files` that configure the test runner, such as an added conftest.py.
    config: tuple[str, ...] = ()
    # Whether its code passed the tests as they were.
    passed_old: bool = False
    # With `fails_before`: the check that failed on the old code with the node's tests.
    failed_before: Evidence | None = None


class Result(Frozen, frozen=True):
    outcome: Outcome
    failure: Failure | None = None
    exit_code: int | None = None
    # Up to INLINE_BYTES. Anything larger is in `ref`, and then this is None.
    output: Any = None
    ref: Ref | None = None
    # A gate's verdict or the chosen route.
    verdict: str | None = None
    question: str | None = None
    evidence: tuple[Evidence, ...] = ()
    changes: Changes | None = None
    # The git tree that a proof checked.
    tree: str | None = None
    # A JSON mapping of path to digest, for the files in `reads` when the attempt ended.
    reads: Ref | None = None
    usage: Usage | None = None
    model: str | None = None
    # In seconds, not counting time that the machine slept.
    duration: float = 0.0
    # The worker that ran it, if it was not this machine.
    host: str | None = None
    tests: TestEdits | None = None
    # For a candidate: the number that the command of `pick: {run: ...}` printed.
    score: float | None = None
    # For the node that a `graph: {from: NODE}` names: its output, read as a graph.
    plan: Graph | None = None
    # The run that made this result, if it was taken from the cache.
    cached: str | None = None
    # With `continues`: the conversation could not be forked, so it was quoted in the prompt.
    retold: bool = False
    # The entry to add to the cache if the node passes.
    cache_entry: Ref | None = None


class Past(Frozen, frozen=True):
    """One finished attempt, or one answered approval, from another system's record of a run."""

    node: str
    result: Result
    by: str = ""
    # Import this result even if the node's needs have not passed.
    regardless: bool = False


def failed(kind: FailureClass, message: str, tail: str = "") -> Result:
    return Result("failed", Failure(kind, message, tail))


def without_noise(text: str) -> str:
    """`text` without times, ids and temporary paths, so that repeats of a failure compare equal."""
    return re.sub(_NOISE, "", text)


def encoded(output: Any) -> bytes:
    return output.encode() if isinstance(output, str) else msgspec.json.encode(output)


def ref_to(data: bytes, *, json: bool = False) -> Ref:
    """The reference that `data` has once it is stored in a run's folder."""
    digest = hashlib.sha256(data).hexdigest()
    summary = data[: SUMMARY_CHARS * 4].decode(errors="replace")[:SUMMARY_CHARS]
    return Ref(f"content/{digest}", len(data), digest, summary, json)
