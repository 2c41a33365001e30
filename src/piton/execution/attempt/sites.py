"""The three places in which git watches an attempt: one for each kind of `isolation`."""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from piton.execution.attempt import collect
from piton.execution.order import Order
from piton.folder import RunFolder
from piton.graph.results import Changes, Failure, Result
from piton.workspace import worktrees
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import NoRepository, Repo
from piton.workspace.index import own_paths, private_index, tree_with
from piton.workspace.merging import uncommitted
from piton.workspace.refs import RunRefs
from piton.workspace.scope import Scope, ignored_files, named
from piton.workspace.watching import Watch


def kind_of(order: Order) -> "type[Site | RunWorktree | NodeWorktree]":
    # The caller does a turn's work where the caller is.
    if order.node.kind != "turn":
        if order.isolation == "run":
            return RunWorktree
        if order.isolation == "node" and order.node.scope:
            return NodeWorktree
    return Site


class Site:
    """The user's folder, which other nodes may be changing too."""

    # Whether it was made for this launch alone.
    is_private = False

    def __init__(self, order: Order, folder: RunFolder, undo: contextlib.ExitStack) -> None:
        self.order = order
        self.folder = folder
        self.undo = undo
        self.refs = RunRefs(order.run, order.token)
        self.worktree: worktrees.Worktree | None = None
        self.watch: Watch | None = None

    def open(self, set_up: Callable[[], None]) -> Changes | None:
        """Get ready for the work, and say what is known so far."""
        try:
            repo = Repo.find(Path(self.order.workspace))
        except NoRepository as why:
            lacking = "no change is checked against a scope, and there is no patch or tree"
            return Changes(unchecked=f"{why}, so {lacking}")
        self.watch = self.watcher(repo, own_paths(repo, self.folder.path))
        seen = self.order.changes
        if self.order.purpose == "accept" and seen and seen.before:
            self.watch.resume(seen.before)
            return Changes(before=seen.before)
        return self.begin(repo, self.watch.start())

    def compare(self, result: Result) -> Result:
        """Add what has changed to a result."""
        if not self.watch:
            return result
        order, repo = self.order, self.watch.repo
        after, changed = self.watch.look()
        if after != self.watch.before or order.node.scope is None:
            repo.set_refs(self.refs.trees(after))
        if order.proof:
            result = replace(result, tree=after)
        if order.node.scope is None:
            return result
        scope = self.scope(repo, result)
        since = order.since or self.watch.before
        so_far = changed if since == self.watch.before else repo.diff(since, after)
        files, tree = scope.inside(since, after, so_far, whole=not self.watch.saw_merges)
        changes = Changes(
            before=self.watch.before,
            after=after,
            files=tuple(map(repo.shown, files)),
            patch=self.folder.store(repo.patch(since, tree)) if files else None,
            outside=scope.outside(changed, after, order.strays),
        )
        return replace(result, changes=changes)

    def begin(self, repo: Repo, before: str) -> Changes | None:
        if self.order.node.scope is None:
            return None
        repo.set_refs(self.refs.trees(before))
        return Changes(before=before)

    def watcher(self, repo: Repo, hidden: list[str]) -> Watch:
        return Watch(self.undo.enter_context(private_index(repo, hidden)))

    def scope(self, repo: Repo, result: Result) -> Scope:
        return Scope(repo, (*(self.order.node.scope or ()), *self.promised()), self.made(result))

    def promised(self) -> list[str]:
        """The node's `produces` and `handoff`, which may be meant from its `cwd`."""
        node, workspace = self.order.node, self.order.workspace
        names = [*node.produces, *filter(None, (node.handoff, self.order.file))]
        starts = dict.fromkeys((workspace, os.path.join(workspace, node.cwd or "")))
        paths = (os.path.relpath(os.path.join(at, n), workspace) for n in names for at in starts)
        return [path for path in dict.fromkeys(paths) if path.split("/")[0] != ".."]

    def made(self, result: Result) -> list[str]:
        """The files that are in evidence."""
        return [each.name for each in result.evidence if each.kind != "check"]


class _Isolated(Site):
    """A worktree. The user's checkout is watched too, since an absolute path still reaches it."""

    worktree: worktrees.Worktree

    def __init__(
        self, order: Order, folder: RunFolder, undo: contextlib.ExitStack, path: Path
    ) -> None:
        super().__init__(order, folder, undo)
        self.repo = worktrees.isolable(Path(order.workspace), order.isolation)
        self.links = worktrees.link_paths(self.repo, order.worktrees.link)
        self.worktree = worktrees.Worktree(self.repo, path)
        self.main = self.watcher(self.repo, [*own_paths(self.repo, folder.path), *self.links])

    def elsewhere(self) -> tuple[str, ...]:
        """What changed in the user's checkout. The user may be at work there, so nobody fails."""
        paths = tuple(map(self.repo.shown, self.main.look()[1]))
        if paths:
            with contextlib.suppress(OSError):
                print(
                    f"[piton] While this node worked in a worktree, something changed "
                    f"{named(paths)} in {self.repo.workspace}.",
                    file=sys.stderr,
                )
        return paths

    def keep(self, tree: str, base: str) -> str:
        """Put work under this launch's ref."""
        order = self.order
        message = f"{order.address}\n\nAttempt {order.attempt} in the Piton run {order.run}."
        ref = self.refs.work(order.address, order.launch)
        self.repo.set_refs({ref: self.repo.commit(tree, base, message)})
        return ref


class RunWorktree(_Isolated):
    """The worktree that all of a run's nodes share."""

    def __init__(self, order: Order, folder: RunFolder, undo: contextlib.ExitStack) -> None:
        super().__init__(order, folder, undo, worktrees.run_path(folder.path, order.token))

    def open(self, set_up: Callable[[], None]) -> Changes | None:
        worktrees.open_for_run(self.worktree, self.refs, self.links, self.main.start, set_up)
        if self.order.node.scope is None and not self.order.proof:
            return None
        if self.order.node.scope and not self.main.before:
            self.main.start()
        self.watch = self.watcher(self.worktree.repo, self.links)
        return self.begin(self.repo, self.watch.start())

    def compare(self, result: Result) -> Result:
        result = super().compare(result)
        if not result.changes or not self.order.node.scope:
            return result
        changes = replace(result.changes, unattributed=self.elsewhere())
        if result.outcome == "passed":
            # Only the kernel knows whether the node has passed. If so, its merge makes the commit.
            changes = replace(changes, unmerged=self._for_branch(result, changes))
        return replace(result, changes=changes)

    def _for_branch(self, result: Result, changes: Changes) -> str | None:
        """All in scope that the branch lacks, be it left by an attempt that failed."""
        repo, scope = self.repo, self.scope(self.repo, result)
        branch = f"refs/heads/{worktrees.branch_of(self.worktree.path)}"
        head = repo.resolve(branch) or branch
        lacking = uncommitted(repo, self.refs.seed, head, changes.after)
        entries = {path: entry for path, entry in lacking.items() if scope.holds(path)}
        return self.keep(tree_with(repo, head, entries), head) if entries else None


class NodeWorktree(_Isolated):
    """A worktree for one attempt. Every change in it is that attempt's own."""

    is_private = True

    def __init__(self, order: Order, folder: RunFolder, undo: contextlib.ExitStack) -> None:
        path = worktrees.node_path(folder.path, order.token, order.address)
        super().__init__(order, folder, undo, path)
        self._base = ""
        self._holds_work = False

    def open(self, set_up: Callable[[], None]) -> Changes | None:
        order, repo, worktree = self.order, self.repo, self.worktree
        worktree.rescue()
        expected = [repo.path(each.evidence.name) for each in order.expects]
        seed = self.main.start(also=[*self._ignored(repo), *filter(_is_inside, expected)])
        if start := self._unfinished():
            base = repo.resolve(f"{start}^") or start
        else:
            start = base = repo.commit_on_head(seed, "The workspace as it stood")
        self.undo.callback(self._leave)
        worktree.create(base, start)
        self.watch = self.watcher(worktree.repo, self.links)
        self.watch.index.seed_fresh()
        worktree.link(self.links)
        if order.worktrees.setup:
            set_up()
            # What `setup` changes is not the node's work.
            if changed := repo.diff(start, self.watch.index.snapshot()):
                tree = tree_with(repo, base, {path: new for path, (_, new) in changed.items()})
                base = repo.commit(tree, base, "After workspace.setup")
        self._base, self._holds_work = base, True
        work = self.refs.work(order.address, order.launch)
        worktree.ready(worktrees.Note(self.links, base, work))
        return self.begin(repo, seed)

    def compare(self, result: Result) -> Result:
        assert self.watch
        repo, own = self.repo, self.worktree.repo
        made = filter(_is_inside, map(repo.path, self.made(result)))
        after = self.watch.index.snapshot([*self._ignored(own), *made])
        changed = repo.diff(self._base, after)
        ref = self.keep(after, self._base) if changed else None
        self._holds_work = False

        scope = self.scope(repo, result)
        files, tree = scope.inside(self._base, after, changed, whole=True)
        changes = Changes(
            before=self.main.before,
            after=after,
            files=tuple(map(repo.shown, files)),
            patch=self.folder.store(repo.patch(self._base, tree)) if files else None,
            outside=scope.outside(changed, after, {}),
            unattributed=self.elsewhere(),
            unmerged=ref,
        )
        result = replace(result, changes=changes, tree=after if self.order.proof else None)
        if changes.outside and result.outcome == "passed":
            message = (
                f"it changed {named(changes.outside)}, outside its `writes`. Nothing of this "
                f"attempt reached the workspace; `git show {ref}` has its work."
            )
            return replace(result, outcome="failed", failure=Failure("scope", message))
        return result

    def _ignored(self, repo: Repo) -> list[str]:
        """Files that git ignores but that the node is there to write. They travel too."""
        return ignored_files(repo, [*self.order.node.writes, *self.promised()], self.links)

    def _unfinished(self) -> str | None:
        """The work of the launch that this one carries on, if its agent will count on it."""
        order = self.order
        if order.continues is None or order.agent is None:
            return None
        from piton.agents import can_resume

        earlier = collect(self.folder, order.continues)
        outcome = earlier.outcome if earlier else "lost"
        if outcome == "blocked" or (outcome != "passed" and can_resume(order.agent)):
            return self.repo.resolve(self.refs.work(order.address, order.continues))
        return None

    def _leave(self) -> None:
        # What cannot be saved or removed now is seen to by the next attempt, or by `gc`.
        if not self._holds_work:
            with contextlib.suppress(OSError, WorkspaceError):
                self.worktree.discard(self.order.launch)


def _is_inside(path: str) -> bool:
    return path.split("/")[0] not in ("..", ".git")
