"""Snapshots: the files of a checkout as a git tree, taken through a private index.

A snapshot holds every file that git does not ignore. The files of submodules and of other nested
repositories are in it as plain files, so that they are checked, copied and merged like any other.
"""

import contextlib
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from piton.workspace.errors import WorkspaceError
from piton.workspace.git import LIST_FILES, Change, Entry, Repo, changes_in, git, pack, unpack
from piton.workspace.path_case import ignores_case, respelled

GITLINK = "160000"
# Where a merge prepares files, at the top of the checkout.
STAGING = ".piton-staging"
# Git gives up if a file vanishes while it reads it, as a concurrent writer's files may.
_TRIES = 5
# How `ls-files -v --stage` begins the line of a plain file or a symlink that has no mark.
_UNMARKED = ("H 10", "H 12")


class Index:
    """An index file of our own. `hidden` paths, and all below them, are never looked at."""

    def __init__(self, repo: Repo, file: Path, hidden: Iterable[str] = ()) -> None:
        self.repo = repo
        self.file = file
        self._hidden = tuple(f"{path}/" for path in (*hidden, STAGING))
        self._inherited = False
        # The repositories inside this one, each with a final slash.
        self._nested: set[str] = set()
        # When the checkout was made, in nanoseconds, if this index was seeded right after that.
        self._made_at: int | None = None
        # The tree that was last written, until the entries change.
        self._tree: str | None = None

    def seed(self) -> None:
        """Start from the checkout's own index, so that unchanged files need not be read."""
        source = self.repo.index_file
        with contextlib.suppress(FileNotFoundError), source.open("rb") as file:
            with self.file.open("wb") as copy:
                shutil.copyfileobj(file, copy)
            # Git trusts only entries older than the index itself.
            found = os.fstat(file.fileno())
            os.utime(self.file, ns=(found.st_atime_ns, found.st_mtime_ns))
        self._inherited, self._tree = True, None

    def seed_fresh(self) -> None:
        """Start from the index of a checkout that has just been made, and that nobody has touched.

        Git may compare times in whole seconds, so it would read every file of such a checkout
        again at each step. We tell it not to, and find the touched ones by their exact times.
        """
        shutil.copyfile(self.repo.index_file, self.file)
        with tempfile.TemporaryFile(dir=self.repo.top) as clock:
            last = os.fstat(clock.fileno()).st_ctime_ns
            while (now := os.fstat(clock.fileno()).st_ctime_ns) == last:
                time.sleep(0.001)
                os.utime(clock.fileno())
        self._made_at, self._tree = now, None

    def load(self, tree: str) -> None:
        """Hold exactly this tree. Files that match it keep their cached times, and are not read."""
        self.run("read-tree", "--reset", "-i", tree)

    def snapshot(self, also: Iterable[str] = ()) -> str:
        """The files as they stand. `also` names files to take even if they are ignored."""
        also = list(also)
        for _ in range(_TRIES - 1):
            with contextlib.suppress(WorkspaceError):
                return self._snapshot(also)
        return self._snapshot(also)

    def _snapshot(self, also: list[str]) -> str:
        asked = ["ls-files", "-z", "--modified", "--others", "--exclude-standard"]
        lines = None
        if self._inherited:
            # One listing serves both purposes, unless some entry has a mark.
            listed = unpack(self.run(*asked, "-v", "--stage"))
            listed = [line for line in listed if not line.startswith(_UNMARKED)]
            if marked := [line for line in listed if line[0] not in "Cc?"]:
                also += self._clear_skip_marks(marked)
            else:
                lines = [at if at[0] == "?" else "C " + at.partition("\t")[2] for at in listed]
            self._inherited = False
        if ignores_case(self.repo.top):
            renamed = respelled(self.repo.top, unpack(self.run("ls-files", "-z")))
            also += (*renamed, *renamed.values())
        if self._made_at is None:
            lines = unpack(self.run(*asked, "-t")) if lines is None else lines
        else:
            lines = unpack(self.run(*asked, "-t", "--cached"))
            touched = self._touched_since(self._made_at, (at[2:] for at in lines if at[0] == "H"))
            self._apply("--force-remove", paths=touched)
            also += touched
            lines = [line for line in lines if line[0] != "H"]
        self.update(
            filter(
                self.visible, {*expand_nested(self.repo.top, self._possibly_changed(lines)), *also}
            )
        )
        return self.tree()

    def _possibly_changed(self, listed: list[str]) -> list[str]:
        """The paths that may differ from the index, and the nested repositories."""
        lines = [line for line in listed if self.visible(line[2:])]
        self._nested.update(line[2:] for line in lines if line.endswith("/"))
        nested = [path for path in self._nested if (self.repo.top / path / ".git").exists()]
        # What is new in a nested repository is judged by its ignore rules, not by ours.
        theirs = tuple(f"? {path}" for path in nested)
        return nested + [line[2:] for line in lines if not line.startswith(theirs)]

    def _touched_since(self, moment: int, paths: Iterable[str]) -> list[str]:
        top, touched = str(self.repo.top), []
        for path in paths:
            try:
                if os.lstat(f"{top}/{path}").st_ctime_ns >= moment:
                    touched.append(path)
            except OSError:
                continue  # Git sees for itself that a file is gone.
        return touched

    def _clear_skip_marks(self, marked: list[str]) -> list[str]:
        """Clear the marks that make git skip a file. Returns the paths that are in conflict."""
        gitlinks, assumed, skipped, unmerged = [], [], [], []
        for line in marked:
            tag, path = line[0], line.partition("\t")[2]
            if line.startswith(GITLINK, 2):
                gitlinks.append(path)
            elif tag in "Mm":
                unmerged.append(path)
            elif tag in "hs":
                assumed.append(path)
            # A file that a sparse checkout leaves out has not been deleted.
            if tag in "Ss" and is_file(self.repo.top, path) and path not in gitlinks:
                skipped.append(path)
        self._apply("--force-remove", paths=gitlinks)
        self._apply("--no-assume-unchanged", paths=assumed)
        self._apply("--no-skip-worktree", paths=skipped)
        self._nested.update(f"{path}/" for path in gitlinks)
        return unmerged

    def update(self, paths: Iterable[str]) -> None:
        """Take these paths from the disk, ignored or not."""
        present: list[str] = []
        gone: list[str] = []
        paths = sorted(paths)
        renamed = respelled(self.repo.top, paths)
        for path in paths:
            exists = is_file(self.repo.top, path) and path not in renamed
            (present if exists else gone).append(path)
        self._apply("--force-remove", paths=gone)
        try:
            self._apply("--add", "--remove", "--replace", paths=present)
        except WorkspaceError:
            for path in present:
                file = self.repo.top / path
                if file.is_file() and not file.is_symlink() and not os.access(file, os.R_OK):
                    raise WorkspaceError(
                        f"{self.repo.shown(path)} cannot be read, so git cannot check it. "
                        "Make it readable, or have git ignore it."
                    ) from None
            raise

    def put(self, entries: Mapping[str, Entry | None]) -> None:
        """Set or remove entries without a look at the disk."""
        self._apply("--force-remove", paths=[path for path in entries if not entries[path]])
        if lines := [f"{e.mode} {e.blob}\t{path}" for path, e in entries.items() if e]:
            self.run("update-index", "-z", "--index-info", stdin=pack(lines))

    def tree(self) -> str:
        if self._tree is None:
            self._tree = self.run("write-tree").decode().strip()
        return self._tree

    def diff(self, tree: str) -> dict[str, Change]:
        """Every path that differs between a tree and the entries."""
        return changes_in(self.run("diff-index", "--cached", "-z", "--no-renames", tree, "--"))

    def untracked(self) -> set[str]:
        """What is on the disk and not in the last snapshot. A whole folder ends in a slash."""
        return set(filter(self.visible, unpack(self.run("ls-files", "-z", "-o", "--directory"))))

    def visible(self, path: str) -> bool:
        return not f"{path}/".startswith(self._hidden) and "/.piton/runs/" not in f"/{path}"

    def run(self, *args: str, stdin: bytes = b"") -> bytes:
        if self._made_at is not None:
            os.utime(self.file, (0, 0))  # An index with no time has no entry that is too new.
        if args[0] != "ls-files":
            self._tree = None
        return self.repo.run(*args, stdin=stdin, index=self.file)

    def _apply(self, *options: str, paths: list[str]) -> None:
        if paths:
            self.run("update-index", *options, "-z", "--stdin", stdin=pack(paths))


@contextlib.contextmanager
def private_index(repo: Repo, hidden: Iterable[str] = ()) -> Iterator[Index]:
    """An empty index that is gone afterwards."""
    with tempfile.TemporaryDirectory(prefix="piton-index-") as folder:
        yield Index(repo, Path(folder, "index"), hidden)


def tree_with(repo: Repo, tree: str, entries: Mapping[str, Entry | None]) -> str:
    """A tree with some entries set or removed."""
    with private_index(repo) as index:
        index.load(tree)
        index.put(entries)
        return index.tree()


def own_paths(repo: Repo, run_folder: Path) -> list[str]:
    """What to hide so that Piton's own records never count as changes."""
    folder = run_folder.resolve()
    # With `--runs-root .`, the root is the workspace itself.
    root = folder if repo.workspace.is_relative_to(folder.parent) else folder.parent
    return [str(root.relative_to(repo.top))] if root.is_relative_to(repo.top) else []


def inside(paths: Iterable[str]) -> list[str]:
    """Those of git's paths that a snapshot can hold."""
    return [path for path in paths if path.split("/")[0] not in ("..", ".git")]


def listing(folder: Path) -> list[str]:
    """The files under a folder that git tracks or does not ignore. Some may be deleted."""
    return list(expand_nested(folder, unpack(git(folder, *LIST_FILES).stdout)))


def expand_nested(folder: Path, paths: Iterable[str]) -> Iterator[str]:
    """The paths, with each nested repository among them replaced by its files."""
    for path in paths:
        nested = f"{folder}/{path}"
        if os.path.exists(f"{nested}/.git") and not os.path.islink(nested):
            # Listing reads no file's content, so no filter of that repository's config can run.
            yield from (f"{path.rstrip('/')}/{inner}" for inner in listing(Path(nested)))
        else:
            yield path


def is_file(top: Path, path: str) -> bool:
    """Whether git would find a file or a symlink here. It never looks behind a symlink."""
    try:
        mode = os.lstat(f"{top}/{path}").st_mode
    except (FileNotFoundError, NotADirectoryError):
        return False
    if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        return False
    return not any(os.path.islink(f"{top}/{folder}") for folder in parents(path))


def parents(path: str) -> Iterator[str]:
    """The folders above a relative path, nearest first."""
    while path := path.rpartition("/")[0]:
        yield path
