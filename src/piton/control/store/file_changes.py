"""Compare a run's files with what the kernel knows of them."""

import os
from collections.abc import Collection
from pathlib import Path

from piton.control.store.identity import secret_values
from piton.control.store.workspace_files import working_folder
from piton.errors import PitonError
from piton.execution import receipts
from piton.execution.masking import Masker
from piton.folder import RunFolder
from piton.graph.results import Ref
from piton.kernel.commands import Comparison
from piton.kernel.state import State
from piton.workspace import files
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import NoRepository, Repo, unpack
from piton.workspace.refs import RunRefs
from piton.workspace.snapshots import tree_with

# A request shows no more of a diff than this.
DIFF_BYTES = 200 << 10
# The graph's file and the config are the plan, not the work, so a request does not cover them.
_PLAN = (".piton/config.toml", ".piton/.gitignore")
# Reported as the changed path if git no longer has the earlier tree, as in another clone.
_EVERYTHING = (".",)


def compare(folder: RunFolder, state: State, *, has_keeper: bool) -> Comparison | None:
    """None outside git."""
    record, root = state.tree, working_folder(folder, state)
    try:
        repo = files.find_repo(root)
    except NoRepository as why:
        if not record.watched:
            return None
        raise WorkspaceError(
            f"the run's proofs and approvals rest on its git tree, but {why}. "
            "Restore the repository, then resume the run."
        ) from None
    if state.root.plan.graph.isolation == "run" and root == Path(state.workspace):
        return Comparison(record.known, record.known)  # Its worktree is still to be made.
    now = files.snapshot(root, folder.path)
    if now == record.known and not record.dirty:
        return Comparison(now, now, diff=record.diff)
    trees = _Trees(repo, state, now)
    repo.set_refs(trees.refs.trees(now))
    if record.known and now != record.known and not trees.exists(record.known):
        return Comparison(now, record.known, _EVERYTHING)
    changed = trees.unexplained()
    during = trees.differing(record.before_proof, record.known)
    by_products = trees.by_products({*changed, *during})

    def stored(patch: bytes) -> Ref | None:
        return folder.store(patch) if patch else None

    return Comparison(
        now,
        record.known,
        tuple(sorted(changed)),
        tuple(sorted(changed & by_products)),
        tuple(sorted(during - by_products)),
        diff=stored(trees.patch(trees.base)),
        patch=stored(trees.patch(record.known, changed)) if changed else None,
        late=() if has_keeper else _changed_late(folder, state, root, changed),
        rewritten=tuple(sorted(trees.held_in(record.known, changed & by_products))),
    )


def _changed_late(folder: RunFolder, state: State, root: Path, paths: set[str]) -> tuple[str, ...]:
    """The paths that changed after the last launch ended, if the runner died before seeing that."""
    # A turn has no process, so its caller may be at work at any time.
    if not paths or any(one.began not in state.launches for one in state.claims.at_work()):
        return ()
    ended = receipts.all_ended_at(folder, state.launches) if state.tree.unscoped else None

    def changed_at(path: Path) -> int:
        """For a deleted file, that of its nearest folder."""
        return next(at for at in (path, *path.parents) if os.path.lexists(at)).lstat().st_ctime_ns

    return tuple(sorted(path for path in paths if ended and changed_at(root / path) > ended))


def present_diff(folder: RunFolder, state: State) -> bytes:
    """The net diff of a run that has recorded none, because an older Piton has driven it so far."""
    root = working_folder(folder, state)
    trees = _Trees(files.find_repo(root), state, files.snapshot(root, folder.path))
    return trees.patch(trees.base)


def diff_between(folder: RunFolder, state: State, old: str, new: str) -> bytes | None:
    """The masked diff between two of a run's trees. None if git no longer has them."""
    try:
        trees = _Trees(files.find_repo(working_folder(folder, state)), state, new)
        return trees.patch(old) if trees.exists(old) and trees.exists(new) else None
    except (PitonError, NoRepository):
        return None


class _Trees:
    """The present tree beside a run's earlier ones. Paths are relative to the workspace."""

    def __init__(self, repo: Repo, state: State, now: str) -> None:
        self._repo, self._state, self._now = repo, state, now
        self._plan = {state.created.source, *_PLAN}
        self.refs = RunRefs(state.created.run, state.created.token)
        isolated = state.root.plan.graph.isolation == "run"
        base = self.refs.seed if isolated else state.tree.base
        self.base = base if base and self.exists(base) else now

    def exists(self, tree: str) -> bool:
        return self._repo.resolve(f"{tree}^{{tree}}") is not None

    def differing(self, old: str, new: str) -> set[str]:
        return set(map(self._repo.shown, self._repo.diff(old, new))) - self._plan if old else set()

    def unexplained(self) -> set[str]:
        """The paths that are neither as they last were, nor as a checked node has left them."""
        record, repo = self._state.tree, self._repo
        changed = self.differing(record.known, self._now)
        holder = {path: tree for tree, paths in record.written for path in paths}
        altered: set[str] = set()
        for tree in set(holder.values()) - {"", self._now}:
            differing = self.differing(tree, self._now) if self.exists(tree) else ()
            altered.update(path for path in differing if holder.get(path) == tree)
        if altered:
            # A merge also brings ignored files, such as `dist/**`, which no snapshot holds.
            altered -= set(map(repo.shown, repo.ignored(map(repo.path, altered))))
        return changed.difference(holder) | altered

    def by_products(self, paths: set[str]) -> set[str]:
        """Those of `paths` that are new and that no writer or person made, such as logs."""
        record = self._state.tree
        others = [one.changed for one in record.outside]
        if self._state.root.plan.graph.isolation == "node":
            # What changed in the checkout while a writer was in its worktree may be the user's.
            results = (one.result for one in self._state.nodes.values() if one.result)
            others += [result.changes.unattributed for result in results if result.changes]
        paths = paths.difference(record.authored, *others)
        return paths - self.held_in(self.base, paths)

    def held_in(self, tree: str, paths: set[str]) -> set[str]:
        listed = self._repo.run("ls-tree", "-r", "-z", "--name-only", tree) if paths else b""
        return paths.intersection(map(self._repo.shown, unpack(listed)))

    def patch(self, old: str, paths: Collection[str] | None = None) -> bytes:
        """The start of the masked diff from `old` to now, of these paths or of all."""
        repo, new = self._repo, self._now
        changes = repo.diff(old, new) if old else {}
        left_out = {
            path: change.old
            for path, change in changes.items()
            if repo.shown(path) in self._plan or not (paths is None or repo.shown(path) in paths)
        }
        if len(left_out) == len(changes):
            return b""
        patch = repo.patch(old, tree_with(repo, new, left_out) if left_out else new)
        masker = Masker(secret_values(self._state))
        return (masker.feed(patch) + masker.flush())[: DIFF_BYTES + 1]
