"""The worktrees of a run. They live in its folder, under `worktrees/`."""

import contextlib
import fcntl
import os
import shutil
import stat
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from piton.workspace import dependencies
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import NoRepository, Repo, locked
from piton.workspace.index import private_index
from piton.workspace.refs import RunRefs, plain, slug

_TRASH = "trash"


class Note(msgspec.Struct):
    """Written beside a worktree once it is ready, for whoever finds it after a crash."""

    # The paths that are shared with the workspace.
    links: list[str]
    # A node's worktree: the commit that it began from, and the ref that is to hold its work.
    base: str = ""
    work: str = ""
    # A run's worktree.
    branch: str = ""


class Worktree:
    def __init__(self, main: Repo, path: Path) -> None:
        self.main = main
        self.path = path
        # Names are unique to their run, so git never has to number its own folder for one.
        self.repo = Repo(
            path, main.common_dir / "worktrees" / path.name, main.common_dir, main.prefix
        )

    def create(self, head: str, tree: str, branch: str | None = None) -> None:
        """Check out `tree`, with HEAD at `head`. Whatever was here is removed."""
        self.remove()
        with self.main.lock("worktrees"):
            target = (str(self.path), branch) if branch else ("--detach", str(self.path), head)
            self.main.run("worktree", "add", "--quiet", "--no-checkout", *target)
        self.repo.run("-c", "checkout.workers=0", "read-tree", "--reset", "-u", tree)
        self.repo.workspace.mkdir(parents=True, exist_ok=True)

    def link(self, paths: Iterable[str]) -> None:
        """Share ignored paths with the main checkout. One that does not exist yet is left out."""
        dependencies.share(paths, self.main.top, self.path)

    def environment(self, env: Mapping[str, str], scratch: Path) -> dict[str, str]:
        """`env`, such that programs find this worktree's code and not the main checkout's."""
        return dependencies.environment(env, self.main.top, self.path, scratch)

    def snapshot(self, links: Iterable[str]) -> str:
        with private_index(self.repo, links) as index:
            index.seed()
            return index.snapshot()

    def note(self) -> Note | None:
        return read_note(self.path)

    def ready(self, note: Note) -> None:
        draft = self.path.with_suffix(".draft")
        draft.write_bytes(msgspec.json.encode(note))
        draft.replace(self.path.with_suffix(".json"))

    def reconnect(self) -> None:
        """Point the worktree and the repository at each other: either may have moved."""
        if not self.repo.git_dir.is_dir():
            raise WorkspaceError(
                f"the repository in {self.main.top} no longer knows the worktree {self.path}. "
                "Move that folder away and retry: it will be made again."
            )
        for file, text in (
            (self.path / ".git", f"gitdir: {self.repo.git_dir}\n"),
            (self.repo.git_dir / "gitdir", f"{self.path}/.git\n"),
        ):
            if not file.is_file() or file.read_bytes() != os.fsencode(text):
                file.write_bytes(os.fsencode(text))

    def rescue(self) -> None:
        """Keep under its ref what an attempt had done here when it was killed."""
        note = self.note()
        if not note or not note.work or not self.repo.git_dir.is_dir():
            return
        if self.main.resolve(note.work):
            return
        _open_up(self.path, files=True)
        tree = self.snapshot(note.links)
        if self.main.diff(note.base, tree):
            commit = self.main.commit(tree, note.base, "The work of an attempt that was killed")
            self.main.set_refs({note.work: commit})

    def discard(self, launch: int) -> None:
        """Remove it without waiting for its files to be deleted. `empty_trash` waits."""
        self.path.with_suffix(".json").unlink(missing_ok=True)
        trash = self.path.parent.with_name(_TRASH)
        with contextlib.suppress(OSError):
            trash.mkdir(exist_ok=True)
            # The deleting process inherits this lock, and holds it for as long as it lives.
            held = os.open(trash, os.O_RDONLY)
            try:
                fcntl.flock(held, fcntl.LOCK_SH)
                doomed, null = self.path.rename(trash / str(launch)), subprocess.DEVNULL
                argv = ("/bin/rm", "-rf", "--", doomed)
                subprocess.Popen(argv, stdin=null, stdout=null, stderr=null, pass_fds=[held])
            finally:
                os.close(held)
        self.remove()

    def remove(self) -> None:
        self.path.with_suffix(".json").unlink(missing_ok=True)
        if self.repo.git_dir.exists():
            with self.main.lock("worktrees"):
                remove_folder(self.repo.git_dir)
        remove_folder(self.path)


def isolable(workspace: Path, isolation: str) -> Repo:
    try:
        return Repo.find(workspace)
    except NoRepository as why:
        raise WorkspaceError(
            f"`isolation: {isolation}` needs git, but {why}. "
            "Run `git init` there, or remove `isolation` from the graph."
        ) from None


def link_paths(repo: Repo, links: Sequence[str]) -> list[str]:
    """`workspace.link` as git names the paths. Each must be one that git ignores."""
    paths = [repo.path(link) for link in links]
    for link, path in zip(links, paths, strict=True):
        if path.split("/")[0] in (".", "..", ".git"):
            raise WorkspaceError(
                f'`workspace.link` names "{link}", which is not a path inside the repository. '
                "Name an ignored file or folder, such as node_modules."
            )
        if (repo.top / path).exists() and not _out_of_sight(repo, path):
            raise WorkspaceError(
                f'`workspace.link` names "{link}", which git does not ignore. Worktrees already '
                "get a copy of such files: remove it from `link`, or add it to .gitignore."
            )
    return dependencies.with_nested(paths, repo)


def node_path(run_folder: Path, token: str, address: str) -> Path:
    """The same for every launch of an instance: agents find a conversation by its folder."""
    return _home(run_folder) / slug(address, token)


def run_path(run_folder: Path, token: str) -> Path:
    return _home(run_folder) / slug("run", f"/{token}")


def all_paths(run_folder: Path) -> list[Path]:
    return sorted(path for path in _home(run_folder).glob("*") if path.is_dir())


def empty_trash(run_folder: Path) -> None:
    """Wait for the deletion of discarded worktrees, and finish what it could not."""
    trash = _home(run_folder).with_name(_TRASH)
    if trash.is_dir():
        held = os.open(trash, os.O_RDONLY)
        try:
            fcntl.flock(held, fcntl.LOCK_EX)
            remove_folder(trash)
        finally:
            os.close(held)


def read_note(path: Path) -> Note | None:
    """None unless the worktree at `path` is ready."""
    note = path.with_suffix(".json")
    if not (path.is_dir() and note.exists()):
        return None
    try:
        return msgspec.json.decode(note.read_bytes(), type=Note)
    except msgspec.DecodeError:
        raise WorkspaceError(
            f"{note} is damaged. Save what you need from {path}, remove that folder, and retry."
        ) from None


def open_for_run(
    worktree: Worktree,
    refs: RunRefs,
    links: Sequence[str],
    seed: Callable[[], str],
    setup: Callable[[], None],
) -> None:
    """Make a run's worktree unless another launch has. `seed` snapshots the main checkout.

    Its branch starts at the user's HEAD, and the user's uncommitted changes stay uncommitted.
    """
    main = worktree.main
    with locked(worktree.path.with_suffix(".lock")):
        if worktree.note():
            worktree.reconnect()
            return
        branch = _choose_branch(worktree, refs)
        head = main.resolve(f"refs/heads/{branch}")
        began = main.resolve(f"{refs.seed}^")
        if head and began and head != began:
            tree = head  # The worktree was deleted, but its branch has the work.
        else:
            tree = seed()
            head = began = main.resolve("HEAD") or _first_commit(main)
            main.set_refs({f"refs/heads/{branch}": head})
        worktree.create(head, tree, branch)
        worktree.repo.run("read-tree", "--reset", "-i", head)
        worktree.link(links)
        setup()
        start = main.commit(worktree.snapshot(links), began, "The worktree before any node ran")
        main.set_refs({refs.seed: start})
        worktree.ready(Note(list(links), branch=branch))


def branch_of(path: Path) -> str | None:
    """The branch that was chosen for the run whose worktree is at `path`."""
    chosen = path.with_suffix(".branch")
    return chosen.read_text() or None if chosen.exists() else None


def remove_folder(path: Path) -> None:
    """Remove a folder, even one in which a build has made folders read-only."""
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        _open_up(path, files=False)
        shutil.rmtree(path)


def _open_up(path: Path, *, files: bool) -> None:
    """Give the owner back the right to use every folder under `path`, and to read every file."""

    def allow(name: str, bits: int) -> None:
        mode = os.lstat(name).st_mode
        if mode & bits != bits and not stat.S_ISLNK(mode):
            os.chmod(name, stat.S_IMODE(mode) | bits)

    allow(str(path), stat.S_IRWXU)
    for parent, folders, others in os.walk(path):
        for name in folders:
            allow(os.path.join(parent, name), stat.S_IRWXU)
        for name in others if files else ():
            allow(os.path.join(parent, name), stat.S_IRUSR)


def _out_of_sight(repo: Repo, path: str) -> bool:
    """A folder may ignore itself from within, as a virtual environment does."""
    found = ("ls-files", "--cached", "--others", "--exclude-standard", "--", f":(literal){path}")
    return not repo.run(*found)


def _home(run_folder: Path) -> Path:
    return run_folder.resolve() / "worktrees"


def _choose_branch(worktree: Worktree, refs: RunRefs) -> str:
    """`piton/RUN`, unless a branch that we did not make is in the way."""
    if branch := branch_of(worktree.path):
        return branch
    branch = f"piton/{plain(refs.run)}"
    if worktree.main.refs(f"refs/heads/{branch}") or worktree.main.resolve("refs/heads/piton"):
        branch = f"piton-{slug(refs.run, refs.token)}"
    worktree.path.with_suffix(".branch").write_text(branch)
    return branch


def _first_commit(repo: Repo) -> str:
    with private_index(repo) as index:
        return repo.commit(index.tree(), None, "Start with no files")
