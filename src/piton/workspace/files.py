"""What the control verbs need to know of a workspace, and do to it."""

import contextlib
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from piton.errors import NotFound, Refused
from piton.graph.model import Graph
from piton.workspace import merging, sandbox, worktrees
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import NoRepository, Repo
from piton.workspace.index import Index, own_paths, private_index
from piton.workspace.refs import CHECKPOINTS, RunRefs


def preflight(graph: Graph, workspace: Path) -> None:
    """Raise Refused if the graph's `isolation` or `sandbox` cannot be honoured here."""
    try:
        if graph.sandbox:
            sandbox.probe()
        if graph.isolation != "none":
            repo = worktrees.isolable(workspace, graph.isolation)
            worktrees.link_paths(repo, graph.workspace.link)
            if graph.isolation == "run":
                _refuse_submodules(repo)
    except WorkspaceError as error:
        raise Refused(str(error)) from None


def working_folder(workspace: Path, run_folder: Path, token: str) -> Path:
    """Where a run's work is: in its worktree under `isolation: run`, else in the workspace."""
    path = worktrees.run_path(run_folder, token)
    if not worktrees.read_note(path):
        return workspace
    worktree = worktrees.Worktree(repo_of(workspace), path)
    worktree.reconnect()
    return worktree.repo.workspace


def branch(run_folder: Path, token: str) -> str | None:
    """The branch of a run with `isolation: run`, once it has one."""
    return worktrees.branch_of(worktrees.run_path(run_folder, token))


def commit_rest(workspace: Path, run_folder: Path, run: str, token: str) -> None:
    """Commit to a run's branch what nodes without `writes` have left in its worktree."""
    path = worktrees.run_path(run_folder, token)
    if not (note := worktrees.read_note(path)):
        return
    worktree, refs = worktrees.Worktree(repo_of(workspace), path), RunRefs(run, token)
    worktree.reconnect()
    tree = worktree.snapshot(note.links)
    entries = merging.uncommitted(worktree.repo, refs.seed, f"refs/heads/{note.branch}", tree)
    if entries:
        message = f"Add what the commands of the Piton run {run} wrote\n"
        with worktree.repo.lock("branches"):
            merging.commit_entries(worktree.repo, entries, note.branch, message)


def clear_abandoned(workspace: Path, run_folder: Path) -> None:
    """Put under refs what killed attempts left in their worktrees. No attempt may be running."""
    with contextlib.suppress(OSError):
        worktrees.empty_trash(run_folder)
    for path in worktrees.all_paths(run_folder):
        # What cannot be saved stays where it is, for the next attempt or for `gc`.
        with contextlib.suppress(OSError, Refused, WorkspaceError):
            worktree = worktrees.Worktree(repo_of(workspace), path)
            if worktree.repo.git_dir.is_dir():
                worktree.rescue()
                worktree.remove()


def snapshot(folder: Path, run_folder: Path | None = None) -> str:
    """The tree of the files as they stand, as a proof would name it."""
    with looking(folder, run_folder) as index:
        return index.snapshot()


def changed_since(folder: Path, tree: str, run_folder: Path | None = None) -> list[str]:
    """The paths that differ from a tree or a checkpoint."""
    with looking(folder, run_folder) as index:
        repo = index.repo
        return [repo.shown(path) for path in repo.diff(tree_named(repo, tree), index.snapshot())]


def unchanged(folder: Path, tree: str, paths: Collection[str]) -> set[str]:
    """Those of the paths, ignored or not, that are as they are in a tree."""
    repo = repo_of(folder)
    with private_index(repo) as index:
        index.load(tree_named(repo, tree))
        index.update(map(repo.path, paths))
        return set(paths).difference(map(repo.shown, repo.diff(tree, index.tree())))


@contextlib.contextmanager
def looking(folder: Path, run_folder: Path | None, *, shared: bool = True) -> Iterator[Index]:
    repo = repo_of(folder)
    hidden = own_paths(repo, run_folder) if run_folder else []
    if note := worktrees.read_note(repo.top) if repo.top.parent.name == "worktrees" else None:
        hidden = note.links
    with repo.lock("files", shared=shared), private_index(repo, hidden) as index:
        index.seed()
        yield index


def repo_of(folder: Path) -> Repo:
    try:
        return Repo.find(folder)
    except NoRepository as why:
        raise Refused(f"files can be saved and compared only with git, and {why}.") from None


def tree_named(repo: Repo, name: str) -> str:
    if re.fullmatch(r"[0-9a-f]{7,64}", name) and (tree := repo.resolve(f"{name}^{{tree}}")):
        return tree
    raise NotFound(
        f'there is no snapshot "{name}" in {repo.top}. '
        f"`git for-each-ref {CHECKPOINTS}` lists the checkpoints."
    )


def _refuse_submodules(repo: Repo) -> None:
    if any(line.startswith(b"160000") for line in repo.run("ls-files", "--stage").splitlines()):
        raise WorkspaceError(
            f"`isolation: run` commits to one branch, which cannot hold changes to the submodules "
            f"of {repo.top}. Use `isolation: node`, which can."
        )
