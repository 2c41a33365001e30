"""The entry points for `control`: set up and finish an isolated run, and compare its files."""

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from piton.errors import NotFound, Refused
from piton.graph.model import Graph
from piton.workspace import commit_messages, run_branch, sandbox, submodules, worktrees
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import NoRepository, Repo
from piton.workspace.merging import MergeBlocked
from piton.workspace.refs import CHECKPOINTS, RunRefs
from piton.workspace.run_branch import RunBranch
from piton.workspace.snapshots import Index, own_paths, private_index
from piton.workspace.worktrees import RunWorktrees


def preflight(graph: Graph, workspace: Path) -> None:
    """Raise Refused if the graph's worktrees or `sandbox` cannot be honoured here."""
    try:
        if graph.sandbox:
            sandbox.probe()
        if graph.has_worktrees:
            repo = worktrees.repo_for_worktrees(workspace, graph.isolation)
            worktrees.link_paths(repo, graph.workspace.link)
    except WorkspaceError as error:
        raise Refused(str(error)) from None


def plan_worktrees(
    graph: Graph, workspace: Path, refs: RunRefs, place: str | None, branch: str | None
) -> RunWorktrees:
    """Choose a new run's folder for worktrees, its branch and its base. Raises Refused."""
    repo, base = repo_of(workspace), graph.workspace.base
    try:
        folder = worktrees.new_folder(repo, refs, place)
        if graph.isolation != "run":
            return RunWorktrees(refs, folder)
        if branch is None:
            branch = run_branch.default_name(repo, refs)
        run_branch.require_free(repo, branch)
        commit = repo.resolve(f"{base}^{{commit}}") if base and base[0] != "-" else ""
    except WorkspaceError as error:
        raise Refused(str(error)) from None
    if base and not commit:
        raise Refused(
            f'`workspace.base` is "{base}", which names no commit in {repo.top}. '
            "Check its spelling, or run `git fetch` if it is on a remote."
        )
    return RunWorktrees(refs, folder, branch, commit or "")


def working_folder(workspace: Path, run: RunWorktrees, links: Sequence[str]) -> Path:
    """Where the files of a run with `isolation: run` are. A lost worktree is rebuilt."""
    repo = repo_of(workspace)
    branch = RunBranch(repo, run)
    made = branch.recover(worktrees.link_paths(repo, links))
    return branch.worktree.repo.workspace if made else workspace


def existing_worktree(workspace: Path, run: RunWorktrees) -> Path | None:
    """The workspace's counterpart in the run's worktree, if that is on disk. Changes nothing."""
    return run.run_path / repo_of(workspace).prefix if worktrees.read_info(run.run_path) else None


def users_uncommitted(workspace: Path, run: str, token: str) -> list[str]:
    """The user's own changed and untracked files that were copied into a run's worktree.

    They are not on the run's branch, but `git add -A` in the worktree would put them there.
    """
    repo, refs = repo_of(workspace), RunRefs(run, token)
    start = repo.resolve(refs.start) or repo.resolve(refs.seed)
    if not start:
        return []
    return list(map(repo.shown, submodules.left_out(repo.diff(f"{start}^", start))))


def not_on_branch(workspace: Path, run: RunWorktrees, tree: str) -> list[str]:
    """The run's changes in a tree of its worktree that no commit on its branch has yet."""
    repo = repo_of(workspace)
    branch = RunBranch(repo, run)
    return list(map(repo.shown, branch.uncommitted(branch.tip(), tree)))


def commit_rest(
    workspace: Path,
    run: RunWorktrees,
    links: Sequence[str],
    failed: Mapping[str, Collection[str]],
    left_by_checks: Collection[tuple[str, str]],
) -> None:
    """Commit what is left in a run's worktree. `failed` has the files of each failed writer.

    `left_by_checks` has paths with their blobs. A file that is still as a check left it stays out.
    """
    repo = repo_of(workspace)
    branch, links = RunBranch(repo, run), worktrees.link_paths(repo, links)
    if not branch.recover(links):
        return
    rest, name = branch.uncommitted(branch.tip(), branch.record(links)), run.refs.run
    rest = {p: new for p, new in rest.items() if not (new and (p, new.blob) in left_by_checks)}
    try:
        for address, files in failed.items():
            if own := {path: rest.pop(path) for path in list(rest) if repo.shown(path) in files}:
                branch.commit(own, commit_messages.for_failed_writer(name, address))
        if rest:
            branch.commit(rest, commit_messages.for_leftovers(name, map(repo.shown, rest)))
    except MergeBlocked as blocked:
        raise WorkspaceError(f"the run's last changes cannot be committed: {blocked}.") from None


def clear_abandoned(workspace: Path, run: RunWorktrees) -> None:
    """Put under refs what killed attempts left in their worktrees. No attempt may be running."""
    with contextlib.suppress(OSError):
        run.empty_trash()
    for path in set(run.all_paths()) - {run.run_path}:
        # What cannot be saved stays where it is, for the next attempt or for `gc`.
        with contextlib.suppress(OSError, Refused, WorkspaceError):
            worktree = worktrees.Worktree(repo_of(workspace), path)
            worktree.rescue()
            worktree.remove()
    with contextlib.suppress(OSError):
        run.folder.rmdir()


def snapshot(folder: Path, run_folder: Path | None = None) -> str:
    """The tree of the files as they stand, as a proof would name it."""
    with open_index(folder, run_folder) as index:
        return index.snapshot()


def changed_since(folder: Path, tree: str, run_folder: Path | None = None) -> list[str]:
    """The paths that differ from a tree or a checkpoint."""
    with open_index(folder, run_folder) as index:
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
def open_index(folder: Path, run_folder: Path | None, *, shared: bool = True) -> Iterator[Index]:
    """A private index of a folder's files. No merge writes to them while it is open."""
    repo = repo_of(folder)
    hidden = own_paths(repo, run_folder) if run_folder else []
    if info := worktrees.read_info(repo.top) if repo.own_dir else None:
        hidden = info.links
    with repo.lock("files", shared=shared), private_index(repo, hidden) as index:
        index.seed()
        yield index
        if info and not shared:
            # The caller may have changed the files, and a rebuilt worktree must have that change.
            repo.set_refs({info.latest: index.snapshot()})


def find_repo(folder: Path) -> Repo:
    """Where Piton keeps snapshots of a workspace, or of a run's worktree. Raises NoRepository."""
    worktree = worktrees.containing(folder)
    return worktree.repo if worktree else Repo.find(folder)


def repo_of(folder: Path) -> Repo:
    try:
        return find_repo(folder)
    except NoRepository as why:
        raise Refused(f"files can be saved and compared only with git, and {why}.") from None


def is_new_since(workspace: Path, snapshot: str, file: Path) -> bool:
    """Whether the next snapshot would gain this file. False for one that git does not see."""
    repo, real = repo_of(workspace), file.parent.resolve() / file.name
    if not real.is_relative_to(repo.top) or real.is_relative_to(repo.git_dir):
        return False
    path = str(real.relative_to(repo.top))
    return bool(repo.files(path)) and not repo.resolve(f"{snapshot}:{path}")


def tree_named(repo: Repo, name: str) -> str:
    if re.fullmatch(r"[0-9a-f]{7,64}", name) and (tree := repo.resolve(f"{name}^{{tree}}")):
        return tree
    raise NotFound(
        f'there is no snapshot "{name}" in {repo.top}. '
        f"`git for-each-ref {CHECKPOINTS}` lists the checkpoints."
    )
