"""A worker's side of a remote workspace: a repository of its own for each attempt."""

import os
import threading
from collections import OrderedDict
from contextlib import ExitStack
from pathlib import Path

from piton.execution.attempt.isolation import WatchedFolder
from piton.execution.order import Order
from piton.execution.store import Store
from piton.execution.temporal import packs
from piton.execution.temporal.messages import Blob, Snapshot, Work
from piton.folder import RunFolder
from piton.graph.results import Result
from piton.workspace.git import Repo, git
from piton.workspace.scope import ignored_files
from piton.workspace.snapshots import Index, inside, tree_with
from piton.workspace.worktrees import Worktree, remove_folder

KEPT_PACKS = 16
_SHA256_DIGITS = 64


class PackCache:
    """The packs that were last used. Checkouts get hard links, so any can be dropped at once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._kept: OrderedDict[str, list[Path]] = OrderedDict()

    def supply(self, repo: Repo, blob: Blob, store: Store | None) -> None:
        with self._lock:
            if blob.sha256 in self._kept:
                self._kept.move_to_end(blob.sha256)
                _link(self._kept[blob.sha256], packs.pack_folder(repo))
                return
            files = packs.receive(repo, blob, store)
            self._kept[blob.sha256] = _link(files, self._path / blob.sha256)
            if len(self._kept) > KEPT_PACKS:
                remove_folder(self._path / self._kept.popitem(last=False)[0])


class Checkout:
    """The snapshot as a repository with one commit."""

    def __init__(self, top: Path, snapshot: Snapshot) -> None:
        self.repo = Repo(top, top / ".git", top / ".git", snapshot.prefix)
        self.base = snapshot.base
        self._snapshot = snapshot
        self._index = Index(self.repo, top.with_name("index"), snapshot.links)

    def create(self, cache: PackCache, store: Store | None, home: Path) -> None:
        """`home` is the worker's folder, which has what `workspace.link` names."""
        repo, snapshot = self.repo, self._snapshot
        repo.top.mkdir()
        hashes = "sha256" if len(snapshot.tree) == _SHA256_DIGITS else "sha1"
        git(repo.top, "init", "--quiet", "--template=", f"--object-format={hashes}")
        (repo.git_dir / "info").mkdir()
        (repo.git_dir / "info/exclude").write_bytes(snapshot.excludes)
        for blob in snapshot.packs:
            cache.supply(repo, blob, store)
        repo.run("update-ref", "HEAD", repo.commit(self.base, None, "The workspace as it stood"))
        repo.run("-c", "checkout.workers=0", "read-tree", "--reset", "-u", snapshot.tree)
        repo.workspace.mkdir(parents=True, exist_ok=True)
        self._index.seed_fresh()
        Worktree(repo._replace(top=home), repo.top).link(snapshot.links)

    def ignore_changes_so_far(self) -> None:
        """After `workspace.setup`: what it has changed is not the node's work."""
        if changed := self.repo.diff(self._snapshot.tree, self._index.snapshot()):
            entries = {path: change.new for path, change in changed.items()}
            self.base = tree_with(self.repo, self.base, entries)

    def work(self, order: Order, result: Result, folder: RunFolder, store: Store) -> Work:
        repo, snapshot, watched = (
            self.repo,
            self._snapshot,
            WatchedFolder(order, folder, ExitStack()),
        )
        # Files that git ignores travel too, if the node is there to write them.
        ignored = ignored_files(repo, [*order.node.writes, *watched.promised()], snapshot.links)
        made = inside([repo.path(name) for name in watched.made(result)])
        after = self._index.snapshot([*ignored, *made])
        if result.changes and result.changes.left_by_checks:
            left = map(repo.path, result.changes.left_by_checks)
            after = tree_with(repo, after, dict.fromkeys(left))
        known = {snapshot.tree, snapshot.base}
        new = {self.base, after} - known
        return Work(self.base, after, packs.send(repo, new, known, store) if new else None)


def _link(files: list[Path], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        os.link(file, folder / file.name)
    return [folder / file.name for file in files]
