"""What a run leaves in a repository, and how it is cleared away."""

import contextlib
from pathlib import Path

from piton.workspace import refs, worktrees
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import NoRepository, Repo
from piton.workspace.merging import MergeLog
from piton.workspace.run_branch import checked_out_in
from piton.workspace.worktrees import RunWorktrees


class Leftovers:
    """A run's refs, branch and worktrees. With no `workspace`, only its worktrees."""

    def __init__(self, workspace: Path | None, run: RunWorktrees) -> None:
        self._refs = run.refs
        self._folder = run.folder
        self.worktrees = run.all_paths()
        self.refs: dict[str, str] = {}
        self.branch: str | None = None
        self._repo: Repo | None = None
        with contextlib.suppress(NoRepository):
            self._repo = Repo.find(workspace) if workspace else None
        if repo := self._repo:
            self.refs = repo.refs(self._refs.prefix)
            own = worktrees.Worktree(repo, run.run_path)
            # In a repository that never saw this run, a branch of that name is someone else's.
            if self.refs or own.registration.is_dir():
                self.branch = _removable(own, run.chosen_branch())

    def unmerged(self) -> list[str]:
        """The refs, branch and worktrees that hold work which is nowhere else."""
        repo = self._repo
        if repo is None:
            return [str(path) for path in self.worktrees]
        found = [
            ref
            for ref in self.refs
            if ref.startswith(f"{self._refs.prefix}/work/") and refs.merged(ref) not in self.refs
        ]
        if self.has_untaken_branch():
            found.append(f"refs/heads/{self.branch}")
        return found + [str(path) for path in self.worktrees if self._holds_work(repo, path)]

    def has_untaken_branch(self) -> bool:
        return bool(self._repo and self.branch and not self._is_elsewhere(self._repo))

    def remove(self) -> None:
        """Remove it all, unmerged or not. Running this again finishes what a crash cut short."""
        repo = self._repo
        if repo:
            for path in self.worktrees:
                worktrees.Worktree(repo, path).remove()
        worktrees.remove_folder(self._folder)
        if repo is None:
            return
        repo.delete_refs([*self.refs, *([f"refs/heads/{self.branch}"] if self.branch else [])])
        if not repo.refs(refs.RUNS):
            MergeLog(repo).path.unlink(missing_ok=True)

    def _is_elsewhere(self, repo: Repo) -> bool:
        """Whether HEAD, a tag or another branch has every commit of the run's branch."""
        others = (f"--exclude={self.branch}", "--branches", "--remotes", "--tags")
        head = [commit] if (commit := repo.resolve("HEAD")) else []
        own = f"refs/heads/{self.branch}"
        return not repo.run("rev-list", "-1", own, "--not", *others, *head, "--")

    def _holds_work(self, repo: Repo, path: Path) -> bool:
        worktree = worktrees.Worktree(repo, path)
        info = worktrees.read_info(path)
        if info is None or info.work in self.refs:
            return False
        try:
            now = worktree.snapshot(info.links)
            if info.base:
                return bool(repo.diff(info.base, now))
        except (OSError, WorkspaceError):
            return True
        # A file that is as it began, or as it was committed, is safe.
        known = (self._refs.seed, f"refs/heads/{info.branch}")
        differing = [{*repo.diff(name, now)} for name in known if repo.resolve(name)]
        return not differing or bool(set.intersection(*differing))


def _removable(own: worktrees.Worktree, branch: str | None) -> str | None:
    """A run's branch, unless someone has made it theirs by checking it out."""
    if not branch or not own.main.resolve(f"refs/heads/{branch}"):
        return None
    return None if checked_out_in(own.main, branch, own) else branch


def checkpoints(workspace: Path, until: float) -> list[str]:
    """The refs of the checkpoints that were saved by that time."""
    try:
        repo = Repo.find(workspace)
    except NoRepository:
        return []
    fields = "--format=%(refname) %(committerdate:unix)"
    lines = repo.run("for-each-ref", fields, refs.CHECKPOINTS).decode().splitlines()
    return [ref for ref, at in map(str.split, lines) if float(at) <= until]


def remove_checkpoints(workspace: Path, names: list[str]) -> None:
    if names:
        Repo.find(workspace).delete_refs(names)
