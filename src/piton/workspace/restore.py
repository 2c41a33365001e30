"""Save the workspace's files as a checkpoint, and put them back as they were."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from piton.errors import Refused
from piton.workspace.files import open_index, tree_named
from piton.workspace.git import Repo
from piton.workspace.refs import CHECKPOINTS
from piton.workspace.snapshots import private_index
from piton.workspace.writing import FileChanged, closed_folder, obstacles, stamps, write

ID_LENGTH = 12


class Restored(NamedTuple):
    # The checkpoint that holds the files as they were.
    saved: str
    # The paths that changed, and those of them that were deleted.
    paths: list[str]
    deleted: list[str]


def checkpoint(folder: Path, label: str) -> str:
    """Save the files as they stand, and return the id by which `restore` brings them back."""
    with open_index(folder, None) as index:
        return _save(index.repo, index.snapshot(), label)


def restore(
    folder: Path,
    tree: str,
    run_folder: Path | None = None,
    spare: Collection[str] = (),
    *,
    dry_run: bool = False,
) -> Restored:
    """Make the files under `folder`, but for `spare`, as they are in a tree or a checkpoint."""
    with open_index(folder, run_folder, shared=False) as index:
        repo = index.repo
        target = tree_named(repo, tree)
        seen = stamps(repo.top, repo.diff(target, index.snapshot()))
        # A file that git has come to ignore must be saved too before it is overwritten.
        present = index.snapshot(also=seen)
        changes = {
            path: change
            for path, change in repo.diff(present, target).items()
            if path.startswith(repo.prefix)
            and index.visible(path)
            and repo.shown(path) not in spare
        }
        # What was ignored then is missing from the tree without having been absent.
        for path in _ignored_in(repo, target, [at for at in changes if not changes[at].new]):
            del changes[path]
        entries = {path: change.new for path, change in changes.items()}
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
            try:
                write(index, changes, seen)
            except FileChanged as changed:
                raise Refused(
                    f"{repo.shown(changed.path)} changed while the files were being restored, "
                    "so they were left as they are. Try again."
                ) from None
    deleted = (path for path in entries if not entries[path])
    return Restored(saved, list(map(repo.shown, entries)), list(map(repo.shown, deleted)))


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
