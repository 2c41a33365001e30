"""The folders in which git watches an attempt's changes: one for each kind of `isolation`."""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from piton.errors import first_few
from piton.execution.attempt.launch_files import read_result
from piton.execution.attempt.survivors import may_have_left_a_process
from piton.execution.keeper.processes import boot
from piton.execution.order import Order, promised_paths
from piton.folder import RunFolder
from piton.graph.results import Changes, Failure, Result
from piton.graph.scopes import covers
from piton.workspace import permissions, worktrees
from piton.workspace.changes import Watch, git_changes, git_state
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import NoRepository, Repo
from piton.workspace.refs import RunRefs, leftovers
from piton.workspace.run_branch import RunBranch
from piton.workspace.scope import Scope, ignored_files
from piton.workspace.snapshots import inside, own_paths, private_index, tree_with


def folder_class(order: Order) -> "type[WatchedFolder | RunWorktree | NodeWorktree]":
    if order.own_worktree:
        return NodeWorktree
    # A turn is done by whoever called Piton, in their own folder, so it gets no worktree.
    if order.node.kind != "turn":
        if order.isolation == "run":
            return RunWorktree
        if order.isolation == "node" and order.node.scope:
            return NodeWorktree
    return WatchedFolder


def worktrees_of(order: Order, folder: RunFolder) -> worktrees.RunWorktrees:
    return worktrees.RunWorktrees(
        RunRefs(order.run, order.token),
        worktrees.recorded_folder(order.worktrees_folder, folder.path),
        order.branch,
        order.base,
        order.has_work,
    )


class WatchedFolder:
    """The user's folder, which other nodes may be changing too. Subclasses are worktrees."""

    # Whether it was made for this launch alone.
    is_private = False

    def __init__(self, order: Order, folder: RunFolder, undo: contextlib.ExitStack) -> None:
        self.order = order
        self.folder = folder
        self.undo = undo
        self.refs = RunRefs(order.run, order.token)
        self.worktree: worktrees.Worktree | None = None
        self.watch: Watch | None = None
        # The user's branches and stash before an agent worked in their folder.
        self._git_state: dict[str, str] | None = None
        # New files that the node's checks made, as git names them. They are not its work.
        self.left_by_checks: set[str] = set()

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
        if self.order.node.uses_model:
            self._git_state = git_state(repo)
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
            git=git_changes(self._git_state, git_state(repo)) if self._git_state else (),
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
        globs = (*(self.order.node.scope or ()), *self.promised())
        return Scope(repo, globs, self.made(result), self.left_by_checks)

    def promised(self) -> list[str]:
        return promised_paths(self.order)

    def made(self, result: Result) -> list[str]:
        """The files that the result lists as evidence, such as its `produces`."""
        return [each.name for each in result.evidence if each.kind != "check"]


class _WatchedWorktree(WatchedFolder):
    """A worktree. The user's checkout is watched too, since an absolute path still reaches it."""

    worktree: worktrees.Worktree

    def __init__(
        self, order: Order, folder: RunFolder, undo: contextlib.ExitStack, path: Path
    ) -> None:
        super().__init__(order, folder, undo)
        self.repo = worktrees.repo_for_worktrees(Path(order.workspace), order.isolation)
        self.links = worktrees.link_paths(self.repo, order.worktrees.link)
        self.worktree = worktrees.Worktree(self.repo, path)
        self.main = self.watcher(self.repo, [*own_paths(self.repo, folder.path), *self.links])

    def changed_in_checkout(self) -> tuple[str, ...]:
        """What changed in the user's checkout. The user may be at work there, so nobody fails."""
        paths = tuple(map(self.repo.shown, self.main.look()[1]))
        if self.order.isolation == "none":
            # The run's other nodes work in the checkout, but none of them in this node's scope.
            paths = tuple(path for path in paths if covers(self.order.node.scope or (), path))
        if paths:
            with contextlib.suppress(OSError):
                print(
                    f"[piton] While this node worked in a worktree, something changed "
                    f"{first_few(paths)} in {self.repo.workspace}.",
                    file=sys.stderr,
                )
        return paths

    def keep(self, tree: str, base: str, trailer: str = "") -> str:
        """Put work under this launch's ref."""
        order = self.order
        message = f"{order.address}\n\nAttempt {order.attempt} in the Piton run {order.run}."
        ref = self.refs.work(order.address, order.launch)
        self.repo.set_refs({ref: self.repo.commit(tree, base, message + trailer)})
        return ref


class RunWorktree(_WatchedWorktree):
    """The worktree that all of a run's nodes share."""

    def __init__(self, order: Order, folder: RunFolder, undo: contextlib.ExitStack) -> None:
        run = worktrees_of(order, folder)
        super().__init__(order, folder, undo, run.run_path)
        self.branch = RunBranch(self.repo, run)
        self._tip = ""

    def open(self, set_up: Callable[[], None]) -> Changes | None:
        order = self.order
        self.undo.enter_context(self.branch.use(self.links, self.main.start, set_up))
        if order.node.scope is None and not order.proof:
            return None
        if order.node.scope and not self.main.before:
            self.main.start()
        self._tip = self.branch.tip()
        self.watch = self.watcher(self.worktree.repo, self.links)
        before, found = self.watch.start(), self.refs.found(order.address)
        if order.node.scope and not self.repo.resolve(found):
            self.repo.set_refs({found: order.since or before})
        return self.begin(self.repo, before)

    def compare(self, result: Result) -> Result:
        node = self.order.node
        # A release step or a plain command may commit or tag on purpose, so that is kept.
        if node.risky or (node.scope is None and not node.uses_model):
            if node.risky or result.outcome == "passed":
                self.branch.keep_git_state()
        elif self.watch:
            result = self._undo_switch(result, self.watch.before)
        result = super().compare(self._undo_submodule_edits(result))
        if not result.changes or not node.scope:
            return result
        changes = replace(result.changes, unattributed=self.changed_in_checkout())
        if result.outcome == "passed":
            # Only the kernel knows whether the node has passed. If so, its merge makes the commit.
            changes = replace(changes, unmerged=self._for_branch(result, changes.after))
        return replace(result, changes=changes)

    def _undo_switch(self, result: Result, before: str) -> Result:
        """Put back the run's files if `git checkout`, `reset` or `stash` took them away."""
        repo, order = self.repo, self.order
        if not (other := self.worktree.clone.switched_to(self._tip)):
            return result
        after = self.worktree.snapshot(self.links)
        changed, committed = repo.diff(before, after), repo.diff(other, self._tip)
        # It may throw away what its own earlier attempts did.
        own = {*repo.diff(order.since or before, before), *map(repo.path, order.strays)}
        lost = [
            path
            for path, (old, _) in repo.diff(other, before).items()
            if path in changed
            and path not in own
            and (path in committed or changed[path].new == old)
        ]
        if not lost:
            return result
        ref = self.keep(after, repo.commit(before, None, "The worktree as it stood"))
        self.branch.put_back(before, lost)
        return _failing(
            result,
            f"its git commands replaced {first_few(map(repo.shown, lost))}, so it did "
            f"not work on the run's files. They were put back; `git show {ref}` has what it left. "
            "Edit files without switching branch, resetting or stashing.",
        )

    def _undo_submodule_edits(self, result: Result) -> Result:
        """Record the worktree's files, without changes that its branch could not deliver."""
        if not (paths := self.branch.changed_in_submodules(self.branch.record(self.links))):
            return result
        seed, tree = self.refs.seed, self.worktree.snapshot(self.links)
        ref = self.keep(tree, seed)
        self.branch.put_back(seed, paths)
        self.branch.record(self.links)
        return _failing(
            result,
            f"it changed {first_few(map(self.repo.shown, paths))} in a submodule, which "
            f"the run's branch cannot hold. That was undone; `git show {ref}` has it. "
            "Use `isolation: node` to change submodules.",
        )

    def _for_branch(self, result: Result, after: str) -> str | None:
        """Keep the node's work for its merge, apart from what others had left in its scope."""
        repo, scope, head = self.repo, self.scope(self.repo, result), self.branch.worktree_tip()
        found = self.refs.found(self.order.address)
        lacking = self.branch.uncommitted(head, after)
        entries = {path: entry for path, entry in lacking.items() if scope.holds(path)}
        if not entries:
            repo.delete_refs([found])
            return None
        others = self.branch.uncommitted(head, repo.resolve(found) or head)
        if others := {path: entry for path, entry in others.items() if path in entries}:
            head = repo.commit(tree_with(repo, head, others), head, "Left by earlier nodes")
            repo.set_refs({leftovers(self.refs.work(self.order.address, self.order.launch)): head})
        return self.keep(tree_with(repo, head, entries), head)


class TrialWorktree(_WatchedWorktree):
    """A worktree with the files of one tree, in which to try a check. Nothing of it is kept."""

    is_private = True

    def __init__(
        self, order: Order, folder: RunFolder, undo: contextlib.ExitStack, tree: str
    ) -> None:
        repo, run = Repo.find(Path(order.workspace)), worktrees_of(order, folder)
        if not order.worktrees_folder:
            run = run._replace(folder=worktrees.new_folder(repo, run.refs, None))
            undo.callback(_remove_if_empty, run.folder)
        run.make_folder()
        super().__init__(order, folder, undo, run.node_path(f"trial {order.address}"))
        self._tree = tree

    def open(self, set_up: Callable[[], None]) -> Changes | None:
        self.undo.callback(self.worktree.remove)
        commit = self.repo.commit_on_head(self._tree, "The files to check")
        self.worktree.create(commit, commit)
        self.worktree.link(self.links)
        set_up()
        return None


class NodeWorktree(_WatchedWorktree):
    """A worktree for one attempt. Every change in it is that attempt's own."""

    is_private = True

    def __init__(self, order: Order, folder: RunFolder, undo: contextlib.ExitStack) -> None:
        run = worktrees_of(order, folder)
        run.make_folder()
        super().__init__(order, folder, undo, run.node_path(order.address))
        # The commit that HEAD began at, and the same with what `setup` changed.
        self._head = self._base = ""
        # The snapshot of the files that it was copied from.
        self._seed = ""
        # The ignored files that `setup` made.
        self._from_setup: set[str] = set()
        # The files that the checks saw as another commit has them, since the node moved HEAD.
        self._switched: list[str] = []
        self._holds_work = False

    def open(self, set_up: Callable[[], None]) -> Changes | None:
        order, repo, worktree = self.order, self.repo, self.worktree
        worktree.rescue()
        self._seed, head = self._source()
        if start := self._unfinished():
            base = repo.resolve(f"{start}^") or start
        else:
            start = base = repo.commit(self._seed, head, "The workspace as it stood")
        self.undo.callback(self._discard_unless_needed)
        worktree.create(base, start, boot=boot())
        self._head = base
        self.watch = self.watcher(worktree.repo, self.links)
        self.watch.index.seed_fresh()
        worktree.link(self.links)
        if order.worktrees.setup:
            set_up()
            # What `setup` changes is not the node's work.
            if changed := repo.diff(start, self.watch.index.snapshot()):
                tree = tree_with(repo, base, {path: new for path, (_, new) in changed.items()})
                base = repo.commit(tree, base, "After workspace.setup")
            self._from_setup = self.watch.index.untracked()
        self._base, self._holds_work = base, True
        work = self.refs.work(order.address, order.launch)
        worktree.ready(worktrees.WorktreeInfo(self.links, base, work))
        return self.begin(repo, self._seed)

    def _source(self) -> tuple[str, str | None]:
        """A snapshot of the files to start from, and the commit that they are based on."""
        order, repo, source = self.order, self.repo, self.main
        head = "HEAD"
        # A candidate of a `best_of` goes on from what the run has done in its own worktree.
        if order.isolation == "run":
            branch = RunBranch(repo, worktrees_of(order, self.folder))
            source, head = self.watcher(branch.worktree.repo, self.links), branch.ref
            self.main.start()
        expected = [repo.path(each.evidence.name) for each in order.expects]
        seed = source.start(also=[*self._ignored(source.repo), *inside(expected)])
        return seed, repo.resolve(head)

    def compare(self, result: Result) -> Result:
        assert self.watch
        repo, own = self.repo, self.worktree.repo
        made = inside(map(repo.path, self.made(result)))
        after = self.watch.index.snapshot([*self._ignored(own), *made])
        if links := permissions.make_links_relative(own.top, repo.diff(self._base, after)):
            after = self.watch.index.snapshot(links)
        after = self._own_work(after)
        changed = repo.diff(self._base, after)
        trailer = permissions.trailer(own.top, changed)
        # After a switch even an empty merge is needed, to have the checks run again.
        ref = self.keep(after, self._base, trailer) if changed or self._switched else None
        self._holds_work = False

        scope = self.scope(repo, result)
        files, tree = scope.inside(self._base, after, changed, whole=True)
        untracked = self.watch.index.untracked() if result.outcome == "passed" else set()
        changes = Changes(
            before=self._seed,
            after=after,
            files=tuple(map(repo.shown, files)),
            patch=self.folder.store(repo.patch(self._base, tree)) if files else None,
            outside=scope.outside(changed, after, {}),
            unattributed=self.changed_in_checkout(),
            unmerged=ref,
            combined=tuple(map(repo.shown, self._switched)),
            left_behind=scope.left_behind(own.top, untracked - self._from_setup),
        )
        result = replace(result, changes=changes, tree=after if self.order.proof else None)
        if not changes.outside:
            return result
        return _failing(
            result,
            f"it changed {first_few(changes.outside)}, outside its `writes`. Nothing of this "
            f"attempt reached the workspace; `git show {ref}` has its work.",
        )

    def _own_work(self, after: str) -> str:
        """`after`, without the changes that its checks made, or git when the node moved HEAD."""
        repo = self.repo
        changed = repo.diff(self._base, after)
        undone = {path: changed[path].old for path in self.left_by_checks & changed.keys()}
        if other := self.worktree.clone.switched_to(self._head):
            moved = {at: c.old for at, c in repo.diff(other, self._head).items() if at in changed}
            self._switched = list(moved)
            undone |= {at: changed[at].old for at in moved if changed[at].new == moved[at]}
            # It edited these on top of the other commit's version. With that version as their
            # base, the merge combines the edit with the user's file instead of replacing it.
            if edited := {at: moved[at] for at in moved if at not in undone}:
                found = tree_with(repo, self._base, edited)
                self._base = repo.commit(found, self._base, "The files as the node found them")
        return tree_with(repo, after, undone) if undone else after

    def _ignored(self, repo: Repo) -> list[str]:
        """Files that git ignores but that the node is there to write. They travel too."""
        return ignored_files(repo, [*self.order.node.writes, *self.promised()], self.links)

    def _unfinished(self) -> str | None:
        """The work of the earlier launch, if its conversation is resumed or a person goes on."""
        order = self.order
        if order.continues is None or order.agent is None:
            return None
        from piton.agents import can_resume

        earlier = read_result(self.folder, order.continues)
        outcome = earlier.outcome if earlier else "lost"
        goes_on = order.by_hand or can_resume(order.agent)
        if outcome == "blocked" or (outcome != "passed" and goes_on):
            return self.repo.resolve(self.refs.work(order.address, order.continues))
        return None

    def _discard_unless_needed(self) -> None:
        # The next attempt, or `gc`, deals with what cannot be saved or removed now.
        if not self._holds_work:
            with contextlib.suppress(OSError, WorkspaceError):
                as_spare = bool(self._base) and not may_have_left_a_process()
                self.worktree.discard(self.order.launch, boot=boot() if as_spare else "")


def _failing(result: Result, message: str) -> Result:
    if result.outcome != "passed":
        return result
    return replace(result, outcome="failed", failure=Failure("scope", message))


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
