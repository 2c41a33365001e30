"""What changed in a checkout while an attempt ran."""

import os
from collections.abc import Iterable

from piton.workspace.git import Change, Repo, printable
from piton.workspace.merging import MergeLog
from piton.workspace.snapshots import Index


class Watch:
    """Snapshots of a checkout that merges may be writing to. None of them sees half a merge."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self.repo = index.repo
        self._merges = MergeLog(index.repo)
        self._position = self._merges.position()
        self.before = ""
        # Whether the last look left out what a merge had changed.
        self.saw_merges = False

    def start(self, also: Iterable[str] = ()) -> str:
        self.index.seed()
        with self.repo.lock("files", shared=True):
            self._position = self._merges.position()
            self.before = self.index.snapshot(also)
        return self.before

    def resume(self, before: str, *, any_merge: bool = False) -> None:
        """Carry on from a snapshot that another process took.

        With `any_merge`, whatever a merge has ever written is left out of the changes.
        """
        if any_merge:
            self._position = 0
        self.index.seed()
        self.index.load(before)
        self.before = before

    def look(self) -> tuple[str, dict[str, Change]]:
        """The files now, and what has changed since the start other than by a merge."""
        with self.repo.lock("files", shared=True):
            now = self.index.snapshot()
            merged = self._merges.since(self._position)
        changes = self.repo.diff(self.before, now)
        own = {path: c for path, c in changes.items() if (path, c.new) not in merged}
        self.saw_merges = len(own) < len(changes)
        return now, own


def git_state(repo: Repo) -> dict[str, str]:
    """Which branch is checked out, and the commit of each branch and of the stash."""
    fields = "--format=%(refname) %(objectname:short)"
    lines = printable(os.fsdecode(repo.run("for-each-ref", fields, "refs/heads", "refs/stash")))
    refs = (line.split(" ") for line in lines.split("\n")[:-1])
    state = {
        ref.removeprefix("refs/heads/").removeprefix("refs/"): commit
        for ref, commit in refs
        if not ref.startswith("refs/heads/piton/")  # Another run may be committing to its own.
    }
    branch = repo.run("symbolic-ref", "--quiet", "--short", "HEAD", codes=(0, 1))
    head = printable(os.fsdecode(branch)).strip() or (repo.resolve("HEAD") or "")[:7]
    return {"HEAD": head, **state}


def git_changes(before: dict[str, str], after: dict[str, str]) -> tuple[str, ...]:
    """How two results of `git_state` differ, as in `HEAD: main -> fix`."""
    return tuple(
        f"{name}: {before.get(name, '(none)')} -> {after.get(name, '(none)')}"
        for name in before | after
        if before.get(name) != after.get(name)
    )
