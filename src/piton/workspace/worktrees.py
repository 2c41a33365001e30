"""The worktrees of a run: copies of the user's files, kept outside the user's checkout."""

import contextlib
import fcntl
import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from piton.workspace import dependencies, worktree_reuse
from piton.workspace.clones import Clone
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import NoRepository, Repo
from piton.workspace.refs import RunRefs, slug
from piton.workspace.snapshots import private_index
from piton.workspace.venvs import imports_checkout

_TRASH = ".trash"
# Begins the name of a used worktree in the trash whose files the next one may take.
_SPARE = "spare-"
# Linked into a worktree if the graph has no `isolation`, `workspace.link` or `workspace.setup`.
USUAL_LINKS = (".venv", "venv", "node_modules")


class WorktreeInfo(msgspec.Struct):
    """Written beside a worktree once it is ready, for whoever finds it after a crash."""

    # The paths that are shared with the workspace.
    links: list[str]
    # A node's worktree: the commit that it began from, and the ref that is to hold its work.
    base: str = ""
    work: str = ""
    # A run's worktree: its branch, the user's workspace, and the ref that records its files.
    branch: str = ""
    workspace: str = ""
    latest: str = ""
    # Whether it was rebuilt after a loss, and `workspace.setup` has not run in it since.
    needs_setup: bool = False


class RunWorktrees(NamedTuple):
    """Where a run keeps its worktrees, and what was fixed about its branch when it began."""

    refs: RunRefs
    folder: Path
    # Both are as in the run's `Created` event.
    branch: str = ""
    base: str = ""
    # Whether a node has passed in the run's worktree, so that a new one would lack its work.
    has_work: bool = False

    @property
    def run_path(self) -> Path:
        return self.folder / slug("run", f"/{self.refs.token}")

    def node_path(self, address: str) -> Path:
        """The same for every launch of an instance: agents find a conversation by its folder."""
        return self.folder / slug(address, self.refs.token)

    def all_paths(self) -> list[Path]:
        # A name with a dot is one of Piton's records.
        return sorted(at for at in self.folder.glob("*") if at.is_dir() and "." not in at.name)

    def chosen_branch(self) -> str | None:
        """A run that recorded no branch when it began has its branch's name in a file."""
        file = self.run_path.with_suffix(".branch")
        return self.branch or (file.read_text() if file.exists() else None) or None

    def make_folder(self) -> None:
        # Private, since it holds the user's code and git config and may be under /tmp.
        self.folder.mkdir(0o700, parents=True, exist_ok=True)

    def empty_trash(self) -> None:
        """Wait for the deletion of discarded worktrees, and finish what it could not."""
        trash = self.folder / _TRASH
        if trash.is_dir():
            held = os.open(trash, os.O_RDONLY)
            try:
                fcntl.flock(held, fcntl.LOCK_EX)
                remove_folder(trash)
            finally:
                os.close(held)


class Worktree:
    """A folder of files that git sees in two ways.

    A node's git commands go to `clone`, a repository in the folder's own `.git`. Piton's go to
    `repo`, which pairs the folder with the user's repository. So snapshots are stored with the
    user's objects and follow the user's filters, whatever a node has done to its `.git`.
    """

    def __init__(self, main: Repo, path: Path) -> None:
        self.main = main
        self.path = path
        self.repo = main._replace(top=path, own_dir=path.with_suffix(".state"))
        self.clone = Clone(main, path)
        # Exists only for a worktree that an earlier release made with `git worktree add`.
        self.registration = main.common_dir / "worktrees" / path.name

    def create(self, head: str, tree: str, branch: str | None = None, *, boot: str = "") -> None:
        """Check out `tree`, with HEAD at the commit `head`. Whatever was here is removed.

        With the id of this `boot`, it may take files from a spare worktree. A spare from before a
        restart is never used: its files were not synced, so they may be damaged.
        """
        self.remove()
        self.repo.workspace.mkdir(parents=True)
        self.repo.state_dir.mkdir()
        self.clone.create(head, branch)
        if boot:
            self._take_spare(tree, f"{_SPARE}{boot}-")
        version = f"index.version={worktree_reuse.INDEX_VERSION}"
        settings = ("-c", "checkout.workers=0", "-c", version)
        self.repo.run(*settings, "read-tree", "--reset", "-u", tree)
        self.share_index()

    def _take_spare(self, tree: str, prefix: str) -> None:
        for spare in self.path.with_name(_TRASH).glob(f"{prefix}*"):
            try:
                taken = spare.rename(spare.with_name(spare.name.removeprefix(prefix)))
            except OSError:
                continue  # Another attempt was quicker.
            try:
                worktree_reuse.move_untouched(taken / "files", taken / "index", self.repo, tree)
            finally:
                _delete_in_background(taken)
            return

    def share_index(self) -> None:
        """Give the nodes' repository a copy of Piton's index of the worktree."""
        copy_whole(self.repo.index_file, self.clone.repo.index_file)

    def link(self, paths: Iterable[str]) -> None:
        dependencies.share(paths, self.main.top, self.path)

    def environment(self, env: Mapping[str, str], scratch: Path) -> dict[str, str]:
        return dependencies.environment(env, self.main.top, self.path, scratch)

    def snapshot(self, links: Iterable[str]) -> str:
        repo = self.repo
        if not repo.index_file.exists():
            repo = repo._replace(own_dir=self.registration)
        with private_index(repo, links) as index:
            index.seed()
            return index.snapshot()

    def ready(self, info: WorktreeInfo) -> None:
        draft = self.path.with_suffix(".draft")
        draft.write_bytes(msgspec.json.encode(info))
        draft.replace(self.path.with_suffix(".json"))

    def unregister(self) -> None:
        """Have the user's repository forget a worktree that `git worktree add` made."""
        if self.registration.exists():
            with self.main.lock("worktrees"):
                remove_folder(self.registration)
        if (self.path / ".git").is_file():
            (self.path / ".git").unlink()

    def rescue(self) -> None:
        """Save the work of an attempt that was killed here, under that attempt's ref."""
        info = read_info(self.path)
        if not info or not info.work or self.main.resolve(info.work):
            return
        _make_accessible(self.path, files=True)
        tree = self.snapshot(info.links)
        if self.main.diff(info.base, tree):
            commit = self.main.commit(tree, info.base, "The work of an attempt that was killed")
            self.main.set_refs({info.work: commit})

    def discard(self, launch: int, *, boot: str = "") -> None:
        """Remove it without waiting for its files to be deleted. `empty_trash` waits.

        With the id of this `boot`, it is kept as a spare for the next worktree. No process may
        then still have its files open.
        """
        self.path.with_suffix(".json").unlink(missing_ok=True)
        used = self.path.with_name(_TRASH) / str(launch)
        with contextlib.suppress(OSError):
            used.mkdir(parents=True)
            self.path.rename(used / "files")
            if boot:
                self.repo.index_file.rename(used / "index")
                used.rename(used.with_name(f"{_SPARE}{boot}-{launch}"))
            else:
                _delete_in_background(used)
        self.remove()

    def remove(self) -> None:
        self.path.with_suffix(".json").unlink(missing_ok=True)
        self.unregister()
        remove_folder(self.repo.state_dir)
        remove_folder(self.path)


def _delete_in_background(used: Path) -> None:
    """Start to delete a folder in the trash. The process belongs to no launch."""
    with contextlib.suppress(OSError):
        # The process inherits this lock, and holds it for as long as it lives.
        held = os.open(used.parent, os.O_RDONLY)
        try:
            fcntl.flock(held, fcntl.LOCK_SH)
            null = subprocess.DEVNULL
            subprocess.Popen(
                ("/bin/rm", "-rf", "--", used),
                env={},
                stdin=null,
                stdout=null,
                stderr=null,
                pass_fds=[held],
                start_new_session=True,
            )
        finally:
            os.close(held)


def repo_for_worktrees(workspace: Path, isolation: str) -> Repo:
    """The workspace's repository, if worktrees can be made of it."""
    # With no isolation, only the candidates of a `best_of` get worktrees.
    key = "best_of" if isolation == "none" else "isolation"
    setting = "`best_of`" if isolation == "none" else f"`isolation: {isolation}`"
    try:
        repo = Repo.find(workspace)
    except NoRepository as why:
        raise WorkspaceError(
            f"{setting} needs git, but {why}. "
            f"Run `git init` there, or remove `{key}` from the graph."
        ) from None
    repo.require_writable(setting)
    return repo


def link_paths(repo: Repo, links: Sequence[str]) -> list[str]:
    """`workspace.link` as git names the paths. Each must be one that git ignores."""
    for marker in (*repo.workspace.glob("*/pyvenv.cfg"), *repo.workspace.glob("*/*/pyvenv.cfg")):
        venv = marker.parent.relative_to(repo.workspace)
        if imports_checkout(marker.parent, repo.top) and repo.files(repo.path(f"{venv}/bin")):
            raise WorkspaceError(
                f"git does not ignore the virtual environment {venv}, so a worktree would get a "
                f"copy whose programs run your checkout's code. Add {venv} to .gitignore and to "
                "`workspace.link`."
            )
    paths = [repo.path(link) for link in links]
    for link, path in zip(links, paths, strict=True):
        if path.split("/")[0] in (".", "..", ".git"):
            raise WorkspaceError(
                f'`workspace.link` names "{link}", which is not a path inside the repository. '
                "Name an ignored file or folder, such as node_modules."
            )
        if (repo.top / path).exists() and repo.files(path):
            raise WorkspaceError(
                f'`workspace.link` names "{link}", which git does not ignore. Worktrees already '
                "get a copy of such files: remove it from `link`, or add it to .gitignore."
            )
    return dependencies.with_nested(paths, repo)


def usual_links(repo: Repo, folders: Iterable[str | None]) -> tuple[str, ...]:
    """The ignored dependency folders, such as `.venv`, in the workspace and in these `cwd`s."""

    def is_linkable(name: str) -> bool:
        try:
            return (repo.workspace / name).exists() and bool(link_paths(repo, [name]))
        except WorkspaceError:
            return False

    places = dict.fromkeys(Path(folder or "") for folder in ("", *folders))
    return tuple(filter(is_linkable, (str(at / name) for at in places for name in USUAL_LINKS)))


def new_folder(repo: Repo, refs: RunRefs, configured: str | None) -> Path:
    """Choose the folder for a new run's worktrees.

    It is outside the checkout, or Node would climb from a worktree into the user's
    `node_modules`, and test runners would find each test twice.
    """
    from platformdirs import user_state_path  # Attempts import this module, and never need it.

    name = slug(refs.run, refs.token)
    if configured:
        choices = [(repo.workspace / os.path.expanduser(configured), name)]
    else:
        temporary = Path(tempfile.gettempdir())
        choices = [(user_state_path("piton") / "worktrees", name), (temporary, f"piton-{name}")]
    reasons = []
    for parent, child in choices:
        if parent.resolve().is_relative_to(repo.top):
            reasons.append(f"{parent} is inside the checkout")
            continue
        try:
            parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=parent).close()
        except OSError as error:
            reasons.append(f"{parent} cannot be written ({error.strerror})")
        else:
            return parent.resolve() / child
    raise WorkspaceError(
        f"there is no place for the run's worktrees: {', and '.join(reasons)}. "
        f"Name a folder outside {repo.top} with `piton config set worktrees FOLDER`."
    )


def recorded_folder(recorded: str, run_folder: Path) -> Path:
    """The folder of a run's worktrees. A run that recorded none has them in its own folder."""
    return Path(recorded) if recorded else run_folder.resolve() / "worktrees"


def containing(folder: Path) -> Worktree | None:
    """The run's worktree that a folder is in, if it is in one."""
    for path in (folder, *folder.parents):
        if path.name.startswith("run-") and path.with_suffix(".state").is_dir():
            info = read_info(path)
            if info and info.workspace:
                return Worktree(repo_for_worktrees(Path(info.workspace), "run"), path)
    return None


def read_info(path: Path) -> WorktreeInfo | None:
    """None unless the worktree at `path` is ready."""
    info = path.with_suffix(".json")
    if not (path.is_dir() and info.exists()):
        return None
    try:
        return msgspec.json.decode(info.read_bytes(), type=WorktreeInfo)
    except msgspec.DecodeError:
        raise WorkspaceError(
            f"{info} is damaged. Save what you need from {path}, remove that folder, and retry."
        ) from None


def copy_whole(source: Path, target: Path) -> None:
    """Copy a file so that a kill leaves either the old target or the new one."""
    os.replace(shutil.copy2(source, target.with_suffix(".draft")), target)


def remove_folder(path: Path) -> None:
    """Remove a folder, even one in which a build has made folders read-only."""
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        _make_accessible(path, files=False)
        shutil.rmtree(path)


def _make_accessible(path: Path, *, files: bool) -> None:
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
