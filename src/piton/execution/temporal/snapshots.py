"""The runner's side of a remote workspace: a snapshot goes out, and the work comes back."""

import os
import signal
import threading
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from piton.execution.attempt.isolation import WatchedFolder, worktrees_of
from piton.execution.attempt.launch_files import read_result
from piton.execution.attempt.work_folder import make_run_worktree
from piton.execution.order import Order
from piton.execution.store import Store
from piton.execution.temporal import packs
from piton.execution.temporal.messages import Blob, Snapshot, Work
from piton.execution.temporal.threads import STOP_SIGNALS
from piton.folder import RunFolder
from piton.graph.results import Changes, Result
from piton.workspace import worktrees
from piton.workspace.changes import Watch
from piton.workspace.git import Repo
from piton.workspace.refs import REMOTE, RunRefs
from piton.workspace.scope import ignored_files
from piton.workspace.snapshots import inside, own_paths, private_index


class Snapshots:
    """The first snapshot is stored whole, and each later one as its difference from that."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._sent: dict[tuple[str, str], tuple[Blob, ...]] = {}
        self._excludes: bytes | None = None

    def take(self, order: Order, repo: Repo, store: Store) -> Snapshot:
        links = worktrees.link_paths(repo, order.worktrees.link)
        if unfinished := self._unfinished(order, repo):
            tree, base = unfinished
        else:
            tree = base = self._current_tree(order, repo, links)
        with self._lock:
            if (tree, base) not in self._sent:
                repo.set_refs(RunRefs(order.run, order.token).trees(tree, base))
                known, earlier = next(iter(self._sent.items()), ((), ()))
                self._sent[tree, base] = (*earlier, packs.send(repo, (tree, base), known, store))
            if self._excludes is None:
                self._excludes = _excludes(repo)
        sent = self._sent[tree, base]
        if order.code_since:
            sent += (packs.send(repo, [order.code_since], (tree, base), store),)
        return Snapshot(sent, tree, base, repo.prefix, tuple(links), self._excludes)

    def _current_tree(self, order: Order, repo: Repo, links: list[str]) -> str:
        hidden = [*own_paths(repo, self._folder.path), *links]
        if order.isolation == "run":
            repo, hidden = self._run_worktree(order, repo), links
        promised = WatchedFolder(order, self._folder, ExitStack()).promised()
        named = [*order.node.reads, *order.node.writes, *promised]
        expected = [repo.path(each.evidence.name) for each in order.expects]
        with private_index(repo, hidden) as index:
            return Watch(index).start([*ignored_files(repo, named, links), *inside(expected)])

    def _run_worktree(self, order: Order, repo: Repo) -> Repo:
        """The first node of a run makes its worktree, wherever that node runs."""
        # That may run the user's `setup`, which must be as easy to stop as any command.
        was = signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        try:
            make_run_worktree(order, self._folder)
            return worktrees.Worktree(repo, worktrees_of(order, self._folder).run_path).repo
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, was)

    def _unfinished(self, order: Order, repo: Repo) -> tuple[str, str] | None:
        """The files of an agent that stopped to ask a question, and those that it began with."""
        if order.continues is None:
            return None
        earlier = read_result(self._folder, order.continues)
        if not earlier or earlier.outcome != "blocked":
            return None
        ref = RunRefs(order.run, order.token).work(order.address, order.continues) + REMOTE
        tree, base = repo.resolve(f"{ref}^{{tree}}"), repo.resolve(f"{ref}^^{{tree}}")
        return (tree, base) if tree and base else None


def with_work(
    result: Result, work: Work, order: Order, folder: RunFolder, store: Store | None
) -> Result:
    """Keep a worker's work under a ref, and judge its scope here, from the trees themselves."""
    scoped = order.node.scope is not None
    if not (work.pack or scoped or order.proof):
        return result
    repo, watched = Repo.find(Path(order.workspace)), WatchedFolder(order, folder, ExitStack())
    if work.pack:
        packs.receive(repo, work.pack, store, "--strict")
    refs, ref = watched.refs.trees(work.base, work.after), None
    if changed := repo.diff(work.base, work.after):
        ref = watched.refs.work(order.address, order.launch) + REMOTE
        base = repo.commit(work.base, repo.resolve("HEAD"), "The workspace as it stood")
        message = f"{order.address}\n\nAttempt {order.attempt} in the Piton run {order.run}."
        refs[ref] = repo.commit(work.after, base, f"{message} It ran on {result.host}.")
    repo.set_refs(refs)

    changes = None
    if scoped:
        scope = watched.scope(repo, result)
        changes = Changes(
            before=work.base,
            after=work.after,
            files=tuple(repo.shown(path) for path in changed if scope.holds(path)),
            # Only the worker knows the secrets that must be masked in it.
            patch=result.changes.patch if result.changes else None,
            outside=scope.outside(changed, work.after, {}),
            unmerged=ref,
            left_by_checks=result.changes.left_by_checks if result.changes else (),
        )
    elif ref:
        changes = Changes(unmerged=ref, unchecked="it declares no `writes`")
    return replace(result, changes=changes, tree=work.after if order.proof else None)


def _excludes(repo: Repo) -> bytes:
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    named = repo.run("config", "--type=path", f"--default={usual}", "core.excludesFile")
    files = (repo.top / os.fsdecode(named).rstrip("\n"), repo.common_dir / "info/exclude")
    return b"\n".join(file.read_bytes() for file in files if file.is_file())
