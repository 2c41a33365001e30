"""Sort what an attempt changed into what is inside its scope and what is not."""

from collections.abc import Collection, Iterable, Mapping
from itertools import islice
from pathlib import Path

from piton.graph.scopes import covers
from piton.workspace.git import Change, Repo
from piton.workspace.reads import fixed_part, on_disk
from piton.workspace.snapshots import parents, tree_with
from piton.workspace.writing import files_under

_MOST_NAMED = 100


class Scope:
    """A node's globs, and the files that it promised, relative to the workspace.

    `left_by_checks` has git's paths. Those files are not the node's, so neither in nor outside.
    """

    def __init__(
        self,
        repo: Repo,
        globs: tuple[str, ...],
        promised: Iterable[str],
        left_by_checks: Collection[str] = (),
    ) -> None:
        self.repo, self._globs, self._left_by_checks = repo, globs, left_by_checks
        self._promised = tuple(f"{repo.path(path)}/" for path in promised)

    def holds(self, path: str) -> bool:
        if path in self._left_by_checks:
            return False
        if f"{path}/".startswith(self._promised):
            return True
        prefix = self.repo.prefix
        return path.startswith(prefix) and covers(self._globs, path.removeprefix(prefix))

    def inside(
        self, before: str, after: str, changes: Mapping[str, Change], *, whole: bool
    ) -> tuple[list[str], str]:
        """The changed paths in scope, and the tree in which only they have changed.

        `whole` says that the two trees differ by nothing but `changes`.
        """
        entries = {path: change.new for path, change in changes.items() if self.holds(path)}
        if not entries:
            return [], before
        if whole and len(entries) == len(changes):
            return list(entries), after
        return list(entries), tree_with(self.repo, before, entries)

    def outside(
        self, changed: Collection[str], after: str, strays: Mapping[str, str]
    ) -> tuple[str, ...]:
        """What was changed out of scope, and what earlier attempts did that is not yet undone."""
        shown = self.repo.shown
        found = {shown(path) for path in changed if not self.holds(path)} - strays.keys()
        for tree in set(strays.values()):
            differing = (path for path in self.repo.diff(tree, after) if not self.holds(path))
            found.update(name for name in map(shown, differing) if strays.get(name) == tree)
        return tuple(sorted(found - set(map(shown, self._left_by_checks))))

    def left_behind(self, top: Path, untracked: Iterable[str]) -> tuple[str, ...]:
        """The first untracked paths that are in scope, or hold a file that is. Caches aside."""

        def counts(path: str) -> bool:
            name = path.rstrip("/")
            # Tools such as pytest and Cargo mark their caches with CACHEDIR.TAG.
            if Path(name).name == "__pycache__" or (top / name / "CACHEDIR.TAG").exists():
                return False
            return self.holds(name) or (
                name != path and any(map(self.holds, files_under(top, name)))
            )

        return tuple(map(self.repo.shown, islice(filter(counts, sorted(untracked)), _MOST_NAMED)))


def ignored_files(repo: Repo, globs: Iterable[str], hidden: Collection[str]) -> list[str]:
    """The files under those globs that begin with an ignored path, such as `dist/**`."""
    top, starts = repo.top, {}
    for glob in globs:
        start = repo.prefix + fixed_part(glob)
        chain = (start, *parents(start))
        if start == repo.prefix or any(up in hidden or (top / up).is_symlink() for up in chain):
            continue
        if (top / start).exists():
            starts[glob] = f"{start}/" if (top / start).is_dir() else start
    ignored = repo.ignored(starts.values(), tracked_too=True) if starts else set()
    return [
        repo.prefix + path
        for glob, start in starts.items()
        if start in ignored
        for path in on_disk(repo.workspace, glob)
    ]
