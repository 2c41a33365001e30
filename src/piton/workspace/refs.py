"""The names under which a run keeps things in git."""

import hashlib
import re

CHECKPOINTS = "refs/piton/checkpoints"
RUNS = "refs/piton/runs"
# Ends the ref of work that was done on another machine.
REMOTE = ".remote"
# Ends the ref of a candidate's work as it arrived in the worktree of `isolation: run`.
WINNER = ".winner"


def slug(text: str, salt: str = "") -> str:
    """A readable name that is safe for a ref and a folder, and differs whenever its parts do."""
    digest = hashlib.sha256(f"{text}\0{salt}".encode()).hexdigest()[:8]
    return f"{plain(text)}-{digest}"


def plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text)[:60].strip("-") or "x"


class RunRefs:
    """`refs/piton/runs/RUN/...`. They stay until `gc` removes the run."""

    def __init__(self, run: str, token: str) -> None:
        self.run = run
        self.token = token
        self.prefix = f"{RUNS}/{slug(run, token)}"
        # The files with which the worktree of `isolation: run` began.
        self.seed = f"{self.prefix}/seed"
        # The same before `workspace.setup`: the user's commit, plus their uncommitted changes.
        self.start = f"{self.prefix}/start"
        # That worktree's files after the last launch. A lost one is rebuilt from this tree.
        self.latest = f"{self.prefix}/latest"
        # The commit of the run's branch that this worktree has. The user may move the branch on.
        self.tip = f"{self.prefix}/tip"

    def trees(self, *trees: str) -> dict[str, str]:
        """Refs that keep snapshots from `git gc`."""
        return {f"{self.prefix}/trees/{tree}": tree for tree in trees}

    def found(self, address: str) -> str:
        """The run's worktree as a writer found it, until that writer's work is committed."""
        return f"{self.prefix}/found/{slug(address)}"

    def work(self, address: str, launch: int) -> str:
        """What one launch did: a commit whose parent holds the files as it found them."""
        return f"{self.prefix}/work/{plain(address)}-{launch}"


def keeps_tree(ref: str) -> bool:
    """Whether a ref is one of those from `RunRefs.trees`."""
    return ref.startswith(RUNS) and ref.split("/")[-2] == "trees"


def merging(work: str) -> str:
    """The work as it is being written into the workspace."""
    return _beside(work, "merging")


def merged(work: str) -> str:
    """Exists once all of the work has arrived."""
    return _beside(work, "merged")


def leftovers(work: str) -> str:
    """What other nodes had left uncommitted in the work's scope. It gets a commit of its own."""
    return _beside(f"{work}-leftovers", "leftovers")


def _beside(work: str, kind: str) -> str:
    run, _, name = work.rsplit("/", 2)
    return f"{run}/{kind}/{name}"
