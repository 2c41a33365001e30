"""Run `git` on one checkout. Only plumbing commands are used, and no hook ever runs."""

import contextlib
import fcntl
import functools
import json
import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from piton.workspace.errors import WorkspaceError
from piton.workspace.path_case import ignores_case
from piton.workspace.refs import keeps_tree

# Settings that would run a program, hide a change, or leave files beside the user's index.
# Filters and line-ending rules stay: they define what a file's content is.
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.untrackedCache=false",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "core.ignoreStat=false",
    "core.trustctime=true",
    "core.checkStat=default",
    "core.safecrlf=false",
    "core.quotePath=false",
    "index.sparse=false",
    "submodule.recurse=false",
)
_COMMAND = ("git", *(word for setting in _SETTINGS for word in ("-c", setting)))
# Any other GIT_ variable, such as those that git gives to a hook, could redirect us.
_KEPT_VARIABLES = ("GIT_CONFIG", "GIT_CEILING_DIRECTORIES", "GIT_EXEC_PATH", "GIT_SSL", "GIT_LFS")
_VARIABLES = {
    "GIT_AUTHOR_NAME": "Piton",
    "GIT_AUTHOR_EMAIL": "piton@localhost",
    "GIT_COMMITTER_NAME": "Piton",
    "GIT_COMMITTER_EMAIL": "piton@localhost",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
# A file larger than this is one line in a patch, as a binary file is.
_PATCH_FILE_LIMIT = "8m"
_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
# Lists the files that git tracks or does not ignore.
LIST_FILES = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")


class Entry(NamedTuple):
    """A file in a tree."""

    mode: str
    blob: str


class Change(NamedTuple):
    """One path in two trees. None stands for no file."""

    old: Entry | None
    new: Entry | None


class NoRepository(Exception):
    """A folder is outside git, or ignored by it. The message says which."""


def git(
    folder: Path,
    *args: str,
    stdin: bytes = b"",
    env: Mapping[str, str] = {},
    codes: Iterable[int] = (0,),
) -> subprocess.CompletedProcess[bytes]:
    """Run git in a folder. An exit that is not among `codes` is an error."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_KEPT_VARIABLES)
    }
    try:
        done = subprocess.run(
            (*_COMMAND, *args),
            cwd=folder,
            env=inherited | _VARIABLES | dict(env),
            input=stdin,
            capture_output=True,
        )
    except OSError as error:
        raise WorkspaceError(
            f"git could not be started ({error.filename}: {error.strerror}). "
            "Check that git is on PATH and that the workspace exists."
        ) from None
    if done.returncode not in codes:
        said = done.stderr.decode(errors="replace").strip()[-1000:] or f"exit {done.returncode}"
        raise WorkspaceError(f"git failed in {folder}: {said}")
    return done


def pack(paths: Iterable[str]) -> bytes:
    """Paths in the NUL-separated form of git's `-z` option."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def unpack(data: bytes) -> list[str]:
    return os.fsdecode(data).split("\0")[:-1]


@contextlib.contextmanager
def locked(path: Path, *, shared: bool = False) -> Iterator[None]:
    """Wait for a file lock. The system releases it if its holder is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


class Repo(NamedTuple):
    """A checkout, and the workspace in it.

    Trees are always of the whole checkout, and paths are relative to `top` unless a name says
    otherwise. Git is told both folders, so it never follows a `.git` file that a node has changed.
    """

    top: Path
    git_dir: Path
    common_dir: Path
    # From `top` to the workspace: empty, or ending in a slash.
    prefix: str = ""
    # For a worktree of Piton's, whose `git_dir` is the user's: the folder with its own index.
    own_dir: Path | None = None
    # Where `.git` is read-only, as in Codex's sandbox: the folder for new objects and for locks.
    overlay: Path | None = None

    @classmethod
    def find(cls, workspace: Path) -> "Repo":
        """The checkout that holds a workspace. Raises NoRepository."""
        outside = NoRepository(f"{workspace} is not in a git repository")
        if not any((folder / ".git").exists() for folder in (workspace, *workspace.parents)):
            raise outside
        asked = ("--show-toplevel", "--absolute-git-dir", "--git-common-dir", "--show-prefix")
        try:
            answer = git(workspace, "rev-parse", *asked).stdout
        except WorkspaceError as error:
            if "not a git repository" in str(error):
                raise outside from None
            raise
        top, git_dir, common, prefix = os.fsdecode(answer).split("\n")[:4]
        repo = cls(Path(top), Path(git_dir), (workspace / common).resolve(), prefix)
        if prefix and repo.ignored([prefix.rstrip("/")]):
            raise NoRepository(f"the git repository in {top} ignores {workspace}")
        overlay = repo.workspace / ".piton" / "git"
        if os.access(repo.common_dir / "objects", os.W_OK):
            repo._import_objects(overlay / "objects")
            return repo
        with contextlib.suppress(OSError):
            (overlay / "objects").mkdir(parents=True, exist_ok=True)
            if not (overlay / ".gitignore").exists():
                (overlay / ".gitignore").write_text("*\n")
        return repo._replace(overlay=overlay) if overlay.exists() else repo

    def _import_objects(self, objects: Path) -> None:
        """Move into the repository what was stored while it was read-only.

        Git hashes each object anew, so a damaged one cannot take the name of another.
        """
        if not _object_files(objects):
            return
        with self.lock("import"):
            files = _object_files(objects)
            there = {"GIT_OBJECT_DIRECTORY": str(objects)}
            listing = ("cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
            names = self.run(*listing, env=there)
            packed = self.run("pack-objects", "-q", "--stdout", stdin=names, env=there)
            self.run("unpack-objects", "-q", stdin=packed)
            for file in files:
                file.unlink(missing_ok=True)

    def require_writable(self, purpose: str) -> None:
        if self.overlay:
            raise WorkspaceError(
                f"{purpose} needs to write to {self.common_dir}, which is read-only here. If this "
                "is a sandbox, allow it to write there, or run the command outside it."
            )

    @property
    def workspace(self) -> Path:
        return self.top / self.prefix

    @property
    def state_dir(self) -> Path:
        """The folder for what belongs to this checkout alone, such as its index."""
        return self.own_dir or self.git_dir

    @property
    def index_file(self) -> Path:
        return self.state_dir / "index"

    def run(
        self,
        *args: str,
        stdin: bytes = b"",
        index: Path | None = None,
        codes: Iterable[int] = (0,),
        env: Mapping[str, str] = {},
    ) -> bytes:
        env = {
            "GIT_DIR": str(self.git_dir),
            "GIT_WORK_TREE": str(self.top),
            "GIT_INDEX_FILE": str(index or self.index_file),
            **env,
        }
        if self.overlay:
            env["GIT_OBJECT_DIRECTORY"] = str(self.overlay / "objects")
            # In quotes, since a colon would otherwise end the path.
            quoted = json.dumps(str(self.common_dir / "objects"), ensure_ascii=False)
            env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = quoted
        if not ignores_case(self.top):
            # If the config was made for another disk, git would miss `A.txt` beside `a.txt`.
            args = ("-c", "core.ignoreCase=false", *args)
        return git(self.top, *args, stdin=stdin, env=env, codes=codes).stdout

    def path(self, relative: str) -> str:
        """A path relative to the workspace, as git names it."""
        return os.path.relpath(self.workspace / relative, self.top)

    def shown(self, path: str) -> str:
        """One of git's paths as users and journals name it: from the workspace, and in UTF-8."""
        if path.startswith(self.prefix):
            return printable(path.removeprefix(self.prefix))
        return printable(os.path.relpath(self.top / path, self.workspace))

    def ignored(self, paths: Iterable[str], *, tracked_too: bool = False) -> set[str]:
        """Those of the paths that git ignores. A folder that may not exist ends in a slash."""
        # `./` keeps a leading colon from being read as pathspec magic.
        asked = pack(f"./{path}" for path in paths)
        options = ("--no-index",) if tracked_too else ()
        found = self.run("check-ignore", *options, "-z", "--stdin", stdin=asked, codes=(0, 1))
        return {path.removeprefix("./") for path in unpack(found)}

    def files(self, path: str) -> list[str]:
        """The files at or under a path that git tracks or does not ignore."""
        return unpack(self.run(*LIST_FILES, "--", f":(literal){path}"))

    def resolve(self, name: str) -> str | None:
        found = self.run("rev-parse", "--quiet", "--verify", name, codes=(0, 1))
        return found.decode().strip() or None

    def empty_tree(self) -> str:
        return self.run("mktree").decode().strip()

    def require(self, ref: str) -> str:
        if commit := self.resolve(ref):
            return commit
        raise WorkspaceError(
            f"{ref} is gone from {self.common_dir}. Put it back, or start a new run with --fresh."
        )

    def commit(self, tree: str, parent: str | None, message: str, *, as_user: bool = False) -> str:
        """A commit by Piton or, with `as_user`, by the user if git knows who that is."""
        command = ("commit-tree", "--no-gpg-sign", *(("-p", parent) if parent else ()), tree)
        made = self.run(*command, stdin=os.fsencode(message), env=self._user() if as_user else {})
        return made.decode().strip()

    def _user(self) -> dict[str, str]:
        asked = ("config", "-z", "--get-regexp", r"^(user|author|committer)\.(name|email)$")
        config = dict(each.partition("\n")[::2] for each in unpack(self.run(*asked, codes=(0, 1))))
        found = {}
        for role in ("author", "committer"):
            for part in ("name", "email"):
                name = f"GIT_{role}_{part}".upper()
                configured = config.get(f"{role}.{part}") or config.get(f"user.{part}")
                if value := os.environ.get(name) or configured:
                    found[name] = value
        return found

    def commit_on_head(self, tree: str, message: str) -> str:
        return self.commit(tree, self.resolve("HEAD"), message)

    def diff(self, old: str, new: str) -> dict[str, Change]:
        """Every path that differs. A rename is a deletion and an addition."""
        if old == new:
            return {}
        read = _remembered_diff if _HASH.fullmatch(old) and _HASH.fullmatch(new) else _raw_diff
        return changes_in(read(self, old, new))

    def patch(self, *args: str, stdin: bytes = b"") -> bytes:
        """The patch between two trees, with paths from the top of the checkout."""
        command = ("-c", f"core.bigFileThreshold={_PATCH_FILE_LIMIT}", "diff-tree", "-p", "-M")
        return self.run(*command, "--no-ext-diff", "--no-textconv", *args, "--", stdin=stdin)

    def set_refs(self, refs: Mapping[str, str]) -> None:
        """Point refs that Piton made at objects."""
        # `git gc` never looks in the overlay, so snapshots there need no ref to keep them.
        if all(keeps_tree(name) and (self.overlay or self._has(name, refs[name])) for name in refs):
            return
        self.require_writable("saving work in git")
        with self.lock("refs"):
            for name in refs:
                # Only the holder of our lock writes these refs, so a killed process left this file.
                # With reftable, `refs/heads` is a file and there are no such locks.
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    (self.common_dir / f"{name}.lock").unlink()
            lines = "".join(f"update {name} {target}\n" for name, target in refs.items())
            self.run("update-ref", "--stdin", stdin=lines.encode())

    def _has(self, ref: str, target: str) -> bool:
        """Whether a ref's own file says so. A writer mostly begins where the last one ended."""
        try:
            return (self.common_dir / ref).read_bytes() == f"{target}\n".encode()
        except OSError:
            return False

    def delete_refs(self, names: Iterable[str]) -> None:
        if not (names := list(names)):
            return
        self.require_writable("removing Piton's refs")
        with self.lock("refs"):
            lines = "".join(f"delete {name}\n" for name in names)
            self.run("update-ref", "--stdin", stdin=lines.encode())

    def refs(self, *prefixes: str) -> dict[str, str]:
        """Name -> object, for the refs that have one of these names or are under one."""
        lines = self.run("for-each-ref", "--format=%(refname) %(objectname)", *prefixes)
        return dict(line.split(" ") for line in lines.decode().splitlines())

    def lock(self, what: str, *, shared: bool = False) -> contextlib.AbstractContextManager[None]:
        """Serialise one kind of change among all runs in this repository."""
        return locked((self.overlay or self.common_dir / "piton") / f"{what}.lock", shared=shared)


def _raw_diff(repo: Repo, old: str, new: str) -> bytes:
    return repo.run("diff-tree", "-r", "-z", "--no-renames", old, new, "--")


# Several steps of an attempt compare the same two trees, and what a hash names never changes.
_remembered_diff = functools.lru_cache(maxsize=4)(_raw_diff)


def _object_files(objects: Path) -> list[Path]:
    """Loose objects and packs, but not the `tmp_` files that git is still writing."""
    return list(objects.glob("*/[!t]*"))


def printable(path: str) -> str:
    """A file name that JSON can hold, whatever its bytes."""
    return os.fsencode(path).decode(errors="backslashreplace")


def changes_in(raw_diff: bytes) -> dict[str, Change]:
    fields, changes = unpack(raw_diff), {}
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_blob, new_blob, _ = header[1:].split()
        changes[path] = Change(_entry(old_mode, old_blob), _entry(new_mode, new_blob))
    return changes


def _entry(mode: str, blob: str) -> Entry | None:
    return Entry(mode, blob) if int(mode) else None
