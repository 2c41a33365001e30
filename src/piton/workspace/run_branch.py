"""`isolation: run`: the one worktree that a run's nodes share, and the branch that gets its work.

The branch is in the user's repository. If the user commits to it, the worktree gets those changes.
Nodes see a copy of the branch in the worktree's own repository.
"""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from piton.workspace import refs, submodules
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import Entry, Repo, git, locked
from piton.workspace.merging import Conflict, MergeBlocked, merge
from piton.workspace.snapshots import GITLINK, private_index, tree_with
from piton.workspace.worktrees import RunWorktrees, Worktree, WorktreeInfo, copy_whole, read_info
from piton.workspace.writing import Entries, FileChanged, stamps, write


class RunBranch:
    def __init__(self, main: Repo, run: RunWorktrees) -> None:
        self.main = main
        self.refs = run.refs
        self.worktree = Worktree(main, run.run_path)
        self.name = run.chosen_branch() or default_name(main, run.refs)
        self.ref = f"refs/heads/{self.name}"
        self._run = run
        # The worktree's own git state, as the last node that may change it left it.
        self._saved = self.worktree.repo.state_dir / "git"

    def tip(self) -> str:
        return self.main.require(self.ref)

    def worktree_tip(self) -> str:
        """The branch's commit without any of the user's that the worktree has yet to get."""
        return self.main.resolve(self.refs.tip) or self.tip()

    @contextlib.contextmanager
    def use(
        self, links: Sequence[str], seed: Callable[[], str], setup: Callable[[], None]
    ) -> Iterator[None]:
        """Have the worktree ready while a launch runs. `seed` snapshots the user's checkout."""
        with contextlib.ExitStack() as stack:
            with self._lock():
                info = self._recover(links) or self._create(links, seed, setup)
                self._follow_user(links)
                users = stack.enter_context(self.worktree.path.with_suffix(".users").open("a"))
                try:
                    fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    pass  # Another launch is at work there, and may be using git.
                else:
                    self._reset_git()
                fcntl.flock(users, fcntl.LOCK_SH)
                if info.needs_setup:
                    tree = self.worktree.snapshot(links)
                    setup()
                    # The recorded files already hold what `setup` did the first time.
                    self.put_back(tree, self.main.diff(tree, self.worktree.snapshot(links)))
                    self.worktree.ready(replace(info, needs_setup=False))
            yield

    def recover(self, links: Sequence[str]) -> bool:
        """Whether the run has a worktree. One that was lost is rebuilt."""
        # The lock is held for as long as `workspace.setup` runs, so it is taken only if need be.
        if info := read_info(self.worktree.path):
            if info.workspace == str(self.main.workspace) and not self._moved_by_user():
                return True
        elif not (self._run.has_work or self.main.resolve(self.refs.latest)):
            return False
        with self._lock():
            if self._recover(links) is None:
                return False
            self._follow_user(links)
            return True

    def record(self, links: Iterable[str]) -> str:
        """Snapshot the worktree, and keep that tree as the one to rebuild it from."""
        with self._lock():
            tree = self.worktree.snapshot(links)
            self.main.set_refs({self.refs.latest: tree})
            return tree

    def put_back(self, tree: str, paths: Iterable[str]) -> None:
        """Restore these files of the worktree from a snapshot."""
        if not (paths := list(paths)):
            return
        repo = self.worktree.repo
        with repo.lock("files"), private_index(repo) as index:
            seen = stamps(repo.top, paths)
            index.load(tree)
            index.update(paths)
            try:
                write(index, repo.diff(index.tree(), tree), seen)
            except FileChanged as changed:
                raise WorkspaceError(
                    f"{repo.shown(changed.path)} changed in {repo.top} while being restored. "
                    "Stop what is writing there, and retry."
                ) from None

    def keep_git_state(self) -> None:
        """Keep the commits, tags and config that a node has made, for the nodes after it."""
        clone = self.worktree.clone
        with self._lock():
            if not clone.exists:
                return
            tip, made = self.tip(), clone.repo.resolve(self.ref)
            # History from before the run is the user's, so a commit that rewrites it is dropped.
            # So is one beside a new commit of the user's. Its changes stay in the worktree.
            if made and made != tip and not self._moved_by_user() and self._extends_base(made):
                clone.copy_to_user(made, tip)
                self._move(made)
                self._refresh_index(made)
            clone.save(self._saved)

    def uncommitted(self, head: str, tree: str) -> dict[str, Entry | None]:
        """What the run has changed in its worktree, which holds `tree`, and `head` lacks.

        What the user had not committed when the run began is left out, unless the run changed it.
        """
        main, seed = self.main, self.refs.seed
        # A rewind may have put a file back as it began, after a change to it was committed.
        touched = {*main.diff(seed, tree), *main.diff(f"{seed}^", head)}
        lacking = submodules.left_out(main.diff(head, tree))
        return {path: new for path, (_, new) in lacking.items() if path in touched}

    def changed_in_submodules(self, tree: str) -> list[str]:
        """The changed files that the branch cannot hold, because they are in a submodule."""
        if not (self.worktree.path / ".gitmodules").exists():
            return []
        main, seed = self.main, self.refs.seed
        then, now = submodules.in_commit(main, f"{seed}^"), submodules.in_commit(main, self.tip())
        unmoved = tuple(f"{path}/" for path in now if then.get(path) == now[path])
        # A submodule that was empty may be filled by `git submodule update`.
        filled = tuple(path for path in unmoved if main.resolve(f"{seed}:{path}"))
        return [path for path in main.diff(seed, tree) if path.startswith(filled)]

    def commit_work(self, work: str, message: str) -> None:
        """Commit the work under a ref, once. The worktree's files already have it."""
        with self._lock():
            if not self.main.resolve(refs.merged(work)):
                commit = self.main.require(work)
                changes = self.main.diff(f"{commit}^", commit)
                head = self._commit({path: new for path, (_, new) in changes.items()}, message)
                self.main.set_refs({refs.merged(work): head})

    def commit(self, entries: Entries, message: str) -> None:
        with self._lock():
            self._commit(entries, message)

    def _commit(self, entries: Entries, message: str) -> str:
        head = self.tip()
        tree = tree_with(self.main, head, entries)
        # After a crash the branch may hold them already.
        if self.main.diff(head, tree):
            head = self.main.commit(tree, head, message, as_user=True)
            self._move(head)
        if self.worktree.clone.exists:
            self._sync_clone(head)
        return head

    def _move(self, commit: str) -> None:
        if folder := checked_out_in(self.main, self.name, self.worktree):
            why = f"the branch {self.name} is checked out in {folder}; switch to another there"
            raise MergeBlocked(why, begun=False)
        self.main.set_refs({self.ref: commit, self.refs.tip: commit})

    def _moved_by_user(self) -> tuple[str, str] | None:
        """The branch's commit before and after, if someone other than Piton has moved it."""
        found = self.main.refs(self.refs.tip, self.ref)
        old, new = found.get(self.refs.tip), found.get(self.ref)
        return (old, new) if old and new and old != new else None

    def _follow_user(self, links: Sequence[str]) -> None:
        """Merge the user's commits into the worktree, or they would be pushed unchecked."""
        if not (moved := self._moved_by_user()):
            return
        main, (old, new) = self.main, moved
        entries = {
            path: change.new
            for path, change in main.diff(old, new).items()
            if not any(side and side.mode == GITLINK for side in change)
        }
        work = self.refs.work(f"user-{old[:12]}-{new[:12]}", 0)
        main.set_refs({work: main.commit(tree_with(main, old, entries), old, "The user's commits")})
        try:
            merge(self.worktree.repo, work)
        except (Conflict, MergeBlocked) as error:
            why = f"they conflict in {', '.join(error.paths)}" if type(error) is Conflict else error
            raise WorkspaceError(
                f"your commits on {self.name} cannot be brought into the run's worktree, "
                f"{self.worktree.path}: {why}. Make those files there as the branch has them, or "
                f"put the branch back with `git branch -f {self.name} {old[:12]}`. Then resume."
            ) from None
        main.set_refs({self.refs.latest: self.worktree.snapshot(links), self.refs.tip: new})
        main.delete_refs([work, refs.merging(work), refs.merged(work)])

    def _lock(self) -> contextlib.AbstractContextManager[None]:
        self._run.make_folder()
        return locked(self.worktree.path.with_suffix(".lock"))

    def _create(
        self, links: Sequence[str], seed: Callable[[], str], setup: Callable[[], None]
    ) -> WorktreeInfo:
        """The branch starts at the user's HEAD, and their uncommitted changes stay uncommitted."""
        main, run, worktree = self.main, self._run, self.worktree
        if run.branch and not main.resolve(self.refs.start):
            require_free(main, self.name)
        elif not run.branch:
            worktree.path.with_suffix(".branch").write_text(self.name)
        head = run.base or main.resolve("HEAD")
        head = head or main.commit(main.empty_tree(), None, "Start with no files", as_user=True)
        tree = f"{head}^{{tree}}" if run.base else seed()
        start = main.commit(tree, head, "The files that the run was given")
        main.set_refs({self.ref: head, self.refs.tip: head, self.refs.start: start})
        self._check_out(head, start, links)
        setup()
        tree = worktree.snapshot(links)
        ready = main.commit(tree, head, "The worktree before any node ran")
        main.set_refs({self.refs.seed: ready, self.refs.latest: tree})
        worktree.clone.save(self._saved)
        return self._ready(links, needs_setup=False)

    def _recover(self, links: Sequence[str]) -> WorktreeInfo | None:
        worktree = self.worktree
        if info := read_info(worktree.path):
            if info.workspace == str(self.main.workspace):
                return info
            # The project has moved, or an earlier release made the worktree.
            worktree.repo.state_dir.mkdir(exist_ok=True)
            self._refresh_index(self.tip())
            if worktree.clone.exists:
                worktree.clone.connect()
            return self._ready(info.links, needs_setup=info.needs_setup)
        if tree := self.main.resolve(self.refs.latest):
            self._check_out(self.tip(), tree, links)
            return self._ready(links, needs_setup=True)
        if self._run.has_work:
            raise WorkspaceError(
                f"the run's worktree, {worktree.path}, is gone, and the repository in "
                f"{self.main.top} has no record of its files. Put it back, or start a new run "
                "with --fresh."
            )
        return None

    def _ready(self, links: Sequence[str], *, needs_setup: bool) -> WorktreeInfo:
        info = WorktreeInfo(
            list(links),
            branch=self.name,
            workspace=str(self.main.workspace),
            latest=self.refs.latest,
            needs_setup=needs_setup,
        )
        self.worktree.ready(info)
        return info

    def _check_out(self, head: str, tree: str, links: Sequence[str]) -> None:
        self.worktree.create(head, tree, self.name)
        self._sync_clone(head)
        submodules.check_out(self.main, self.worktree.repo, head)
        self.worktree.link(links)

    def _reset_git(self) -> None:
        """Undo what earlier attempts did with git, and bring in what the user has done since."""
        worktree, tip = self.worktree, self.tip()
        if self._saved.is_dir():
            worktree.clone.restore(self._saved)
            worktree.clone.update()
        elif not worktree.clone.exists:
            worktree.unregister()
            worktree.clone.create(tip, self.name)
        self._sync_clone(tip)
        worktree.clone.clear_reflog()
        worktree.clone.save(self._saved)

    def _sync_clone(self, tip: str) -> None:
        """Bring the worktree's copy of the branch, and its index, up to the branch."""
        own = self.worktree.clone.repo
        # Not `resolve`, which would also find the ref that `Clone.update` has just copied.
        file = own.git_dir / self.ref
        if not file.is_file() or file.read_text().strip() != tip:
            self._refresh_index(tip)
            self.worktree.share_index()
            file.parent.mkdir(parents=True, exist_ok=True)
            draft = own.git_dir / "piton-ref"
            draft.write_text(f"{tip}\n")
            draft.replace(file)

    def _refresh_index(self, tip: str) -> None:
        # The index is replaced whole, so that a kill cannot leave an index.lock behind.
        repo = self.worktree.repo
        with private_index(repo) as index:
            index.seed()
            index.load(tip)
            index.run("update-index", "-q", "--ignore-submodules", "--refresh")
            copy_whole(index.file, repo.index_file)

    def _extends_base(self, commit: str) -> bool:
        base = self.main.require(f"{self.refs.seed}^")
        return not self.worktree.clone.repo.run("rev-list", "-1", base, "--not", commit, "--")


def default_name(main: Repo, run: refs.RunRefs) -> str:
    """`piton/RUN`, unless another branch is in the way."""
    name = f"piton/{refs.plain(run.run)}"
    return f"piton-{refs.slug(run.run, run.token)}" if _clashing_branch(main, name) else name


def require_free(main: Repo, name: str) -> None:
    """Raise WorkspaceError unless a new branch can have this name."""
    checked = git(main.top, "check-ref-format", f"refs/heads/{name}", codes=(0, 1))
    if checked.returncode or name.startswith("-") or name == "HEAD":
        raise WorkspaceError(
            f'`workspace.branch` gives "{name}", which git does not allow as the name of a branch. '
            "Use letters, digits, dashes and slashes."
        )
    if other := _clashing_branch(main, name):
        raise WorkspaceError(
            f'the run cannot make its branch "{name}", because the branch "{other}" exists and is '
            "not this run's. Rename or delete that one, or change `workspace.branch`."
        )


def checked_out_in(main: Repo, branch: str, own: Worktree) -> str | None:
    """The checkout of the user's that is on a branch, if one is."""
    listed = os.fsdecode(main.run("worktree", "list", "--porcelain"))
    for lines in (each.split("\n") for each in listed.split("\n\n")):
        if f"branch refs/heads/{branch}" in lines and not lines[0].endswith(f"/{own.path.name}"):
            return lines[0].removeprefix("worktree ")
    return None


def _clashing_branch(main: Repo, name: str) -> str | None:
    """The branch that has this name, or that git cannot keep beside it, as `a` and `a/b`."""
    for ref in main.refs(f"refs/heads/{name.split('/')[0]}"):
        other = ref.removeprefix("refs/heads/")
        if f"{other}/".startswith(f"{name}/") or name.startswith(f"{other}/"):
            return other
    return None
