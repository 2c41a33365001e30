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
from piton.workspace.writing import closed_folder, obstacles, write

ID_LENGTH = 12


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
    worktree = worktrees.Worktree(_repo(workspace), path)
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
    worktree, refs = worktrees.Worktree(_repo(workspace), path), RunRefs(run, token)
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
            worktree = worktrees.Worktree(_repo(workspace), path)
            if worktree.repo.git_dir.is_dir():
                worktree.rescue()
                worktree.remove()


def snapshot(folder: Path, run_folder: Path | None = None) -> str:
    """The tree of the files as they stand, as a proof would name it."""
    with _looking(folder, run_folder) as index:
        return index.snapshot()


def changed_since(folder: Path, tree: str, run_folder: Path | None = None) -> list[str]:
    """The paths that differ from a tree or a checkpoint."""
    with _looking(folder, run_folder) as index:
        repo = index.repo
        return [repo.shown(path) for path in repo.diff(_tree(repo, tree), index.snapshot())]


def unchanged(folder: Path, tree: str, paths: Collection[str]) -> set[str]:
    """Those of the paths, ignored or not, that are as they are in a tree."""
    repo = _repo(folder)
    with private_index(repo) as index:
        index.load(_tree(repo, tree))
        index.update(map(repo.path, paths))
        return set(paths).difference(map(repo.shown, repo.diff(tree, index.tree())))


def checkpoint(folder: Path, label: str, run_folder: Path | None = None) -> str:
    """Save the files as they stand, and return the id by which `restore` brings them back."""
    with _looking(folder, run_folder) as index:
        return _save(index.repo, index.snapshot(), label)


def restore(
    folder: Path,
    tree: str,
    run_folder: Path | None = None,
    spare: Collection[str] = (),
    *,
    dry_run: bool = False,
) -> tuple[str, list[str]]:
    """Make the files under `folder`, but for `spare`, as they are in a tree or a checkpoint.

    Returns the checkpoint that holds the files as they were, and the paths that changed.
    """
    with _looking(folder, run_folder, shared=False) as index:
        repo = index.repo
        target = _tree(repo, tree)
        # A file that git has come to ignore must be saved too before it is overwritten.
        present = index.snapshot(also=repo.diff(target, index.snapshot()))
        entries = {
            path: change.new
            for path, change in repo.diff(present, target).items()
            if path.startswith(repo.prefix)
            and index.visible(path)
            and repo.shown(path) not in spare
        }
        # What was ignored then is missing from the tree without having been absent.
        for path in _ignored_in(repo, target, [path for path in entries if not entries[path]]):
            del entries[path]
        if blocking := obstacles(repo.top, entries):
            raise Refused(
                f"the files cannot be restored while {repo.shown(blocking[0])}, which git ignores, "
                "is in the way. Move it and try again."
            )
        if closed := closed_folder(repo.top, entries):
            raise Refused(f"the files cannot be restored until {closed} can be written.")
        saved = ""
        if not dry_run:
            saved = _save(repo, present, f"The files before {tree[:ID_LENGTH]} was restored")
            write(index, entries)
    return saved, [repo.shown(path) for path in entries]


@contextlib.contextmanager
def _looking(folder: Path, run_folder: Path | None, *, shared: bool = True) -> Iterator[Index]:
    repo = _repo(folder)
    hidden = own_paths(repo, run_folder) if run_folder else []
    if note := worktrees.read_note(repo.top) if repo.top.parent.name == "worktrees" else None:
        hidden = note.links
    with repo.lock("files", shared=shared), private_index(repo, hidden) as index:
        index.seed()
        yield index


def _repo(folder: Path) -> Repo:
    try:
        return Repo.find(folder)
    except NoRepository as why:
        raise Refused(f"files can be saved and compared only with git, and {why}.") from None


def _tree(repo: Repo, name: str) -> str:
    if re.fullmatch(r"[0-9a-f]{7,64}", name) and (tree := repo.resolve(f"{name}^{{tree}}")):
        return tree
    raise NotFound(
        f'there is no snapshot "{name}" in {repo.top}. '
        f"`git for-each-ref {CHECKPOINTS}` lists the checkpoints."
    )


def _save(repo: Repo, tree: str, label: str) -> str:
    commit = repo.commit_on_head(tree, label)
    repo.set_refs({f"{CHECKPOINTS}/{commit[:ID_LENGTH]}": commit})
    return commit[:ID_LENGTH]


def _ignored_in(repo: Repo, tree: str, paths: list[str]) -> set[str]:
    """Those of the paths that the ignore files in a tree ignore."""
    if not paths:
        return set()
    with private_index(repo) as index:
        index.load(tree)
        top = index.file.with_name("files")
        top.mkdir()
        rules = index.run("ls-files", "-z", "--", ":(glob)**/.gitignore")
        index.run("checkout-index", f"--prefix={top}/", "-z", "--stdin", stdin=rules)
        return repo._replace(top=top).ignored(paths, tracked_too=True)


def _refuse_submodules(repo: Repo) -> None:
    if any(line.startswith(b"160000") for line in repo.run("ls-files", "--stage").splitlines()):
        raise WorkspaceError(
            f"`isolation: run` commits to one branch, which cannot hold changes to the submodules "
            f"of {repo.top}. Use `isolation: node`, which can."
        )
