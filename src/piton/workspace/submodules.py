"""Submodules in the worktree of `isolation: run`."""

from piton.workspace.clones import Clone
from piton.workspace.git import Change, Repo, unpack
from piton.workspace.snapshots import GITLINK


def left_out(changes: dict[str, Change]) -> dict[str, Change]:
    """A diff from a commit to a snapshot, less the submodules, which a snapshot has as files."""
    inner = tuple(f"{at}/" for at, (old, _) in changes.items() if old and old.mode == GITLINK)
    return {path: one for path, one in changes.items() if not f"{path}/".startswith(inner)}


def in_commit(repo: Repo, commit: str) -> dict[str, str]:
    """Path -> commit, for each submodule in a commit."""
    lines = (line.partition("\t") for line in unpack(repo.run("ls-tree", "-r", "-d", "-z", commit)))
    return {path: entry.split()[2] for entry, _, path in lines if entry.startswith(GITLINK)}


def check_out(main: Repo, worktree: Repo, head: str) -> None:
    """Make each submodule that the user has checked out a repository in the worktree too."""
    for path, commit in in_commit(main, head).items():
        if not (main.top / path / ".git").exists():
            continue
        theirs, top = Repo.find(main.top / path), worktree.top / path
        if not theirs.resolve(f"{commit}^{{commit}}"):
            continue
        top.mkdir(parents=True, exist_ok=True)
        # With `workspace.base` it is empty. Otherwise it has the user's files, edits included.
        how = "-i" if any(top.iterdir()) else "-u"
        clone = Clone(theirs, top)
        clone.create(commit)
        clone.repo.run("read-tree", "--reset", how, commit)
        check_out(theirs, clone.repo, commit)
