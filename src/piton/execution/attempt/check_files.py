"""Track the files that checks leave behind, such as coverage.xml, so that no node is blamed.

In a shared folder such a file is still there for later attempts, and nodes that work at the same
time see it appear. So the run keeps a list of them, each with the content that the check left.
A file whose content is different by then has been changed by someone else.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from piton.execution.attempt.context import Attempt
from piton.execution.attempt.disk_full import retry_if_disk_full
from piton.execution.attempt.isolation import WatchedFolder
from piton.graph.results import Result
from piton.graph.scopes import covers
from piton.workspace.changes import Watch
from piton.workspace.git import Repo, unpack

_LIST = "left-by-checks.jsonl"


class LeftFile(NamedTuple):
    node: str
    path: str
    blob: str


class CheckFiles:
    """Made before the work begins, for an attempt whose changes git watches."""

    def __init__(self, attempt: Attempt, watched: WatchedFolder, watch: Watch) -> None:
        self._order = attempt.order
        self._watched = watched
        self._watch = watch
        # Where the list is kept. A private worktree needs none.
        self._run_folder = None if watched.is_private else attempt.folder.path
        self._start = watch.before or (watch.index.snapshot() if attempt.node.check else "")
        self._own: list[LeftFile] = []

    @contextmanager
    def during_checks(self) -> Iterator[None]:
        before = self._snapshot()[0]
        try:
            yield
        finally:
            self._record_new_files(before)

    def exclude_from_changes(self) -> None:
        """Leave the checks' files out of the node's changes."""
        if not (known := [*self._own, *self._read_list()]):
            return
        order, repo, now = self._order, self._watch.repo, self._snapshot()[0]
        lines = (line.partition("\t") for line in unpack(repo.run("ls-tree", "-r", "-z", now)))
        blobs = {path: entry.split()[2] for entry, _, path in lines}
        # Another node's check cannot tell its own files from those that this node made meanwhile.
        scope = self._watched.scope(repo, Result("passed"))
        changed = repo.diff(order.tests_since or self._start, now)
        self._watched.left_by_checks |= {
            path
            for node, path, blob in known
            if blobs.get(path) == blob
            and (node == order.address or not (path in changed and scope.holds(path)))
        }

    def add_to_result(self, result: Result) -> Result:
        paths = sorted(self._watched.left_by_checks.intersection(left.path for left in self._own))
        if not (paths and result.changes):
            return result
        shown = tuple(map(self._watch.repo.shown, paths))
        return replace(result, changes=replace(result.changes, left_by_checks=shown))

    def _snapshot(self) -> tuple[str, set[str] | None]:
        """The files now. In a shared folder, also the paths that no merge accounts for."""
        if self._watched.is_private:
            return self._watch.index.snapshot(), None
        now, changed = self._watch.look()
        return now, set(changed)

    def _record_new_files(self, before: str) -> None:
        repo, (after, unmerged) = self._watch.repo, self._snapshot()
        promised = self._watched.promised()
        written = {
            path: (old, new)
            for path, (old, new) in repo.diff(before, after).items()
            if new and (unmerged is None or path in unmerged)
            if not covers(promised, repo.shown(path))
        }
        rewritten = self._left_earlier({p for p, (old, _) in written.items() if old}, before)
        self._own = [
            LeftFile(self._order.address, path, new.blob)
            for path, (old, new) in written.items()
            if old is None or path in rewritten
        ]
        if self._own and self._run_folder:
            # Names need not be UTF-8, and `json` alone can write those.
            lines = "".join(f"\n{json.dumps(left)}" for left in self._own)
            retry_if_disk_full(partial(_append, self._run_folder / _LIST, lines))

    def _left_earlier(self, paths: set[str], before: str) -> set[str]:
        """Which of the files that the checks overwrote seem to come from an earlier check."""
        if not paths:
            return paths
        repo = self._watch.repo
        scope, listed = self._watched.scope(repo, Result("passed")), self._read_list()
        tracked = unpack(Repo.find(Path(self._order.workspace)).run("ls-files", "-z"))
        paths = paths.difference(tracked, repo.diff(self._start, before))
        # An untracked file in scope may be earlier work, which a formatter has just tidied.
        known = {left.path for left in listed if left.node == self._order.address}
        return {path for path in paths if path in known or not scope.holds(path)}

    def _read_list(self) -> list[LeftFile]:
        return read_left_files(self._run_folder) if self._run_folder else []


def read_left_files(run_folder: Path) -> list[LeftFile]:
    """What the run's checks have left in a shared folder or in the run's worktree."""
    found = []
    with suppress(FileNotFoundError):
        for line in (run_folder / _LIST).read_text().splitlines():
            # A crash may have cut a line short.
            with suppress(ValueError):
                found.append(LeftFile(*json.loads(line)))
    return found


def _append(file: Path, text: str) -> None:
    with file.open("a") as opened:
        opened.write(text)
