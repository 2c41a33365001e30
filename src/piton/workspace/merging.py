"""Bring work into the workspace exactly once, whenever the process is killed.

Work is a commit whose parent holds the files as the node found them; it may come from a worktree
or from another machine. A merge has three steps, each of which a ref records:

1. The work is rebased on the files as they stand. A conflict ends it here, with nothing changed.
2. The rebased commit is kept as `merging`, and its files are moved into place one by one.
3. It is kept as `merged`.

A merge that finds `merging` merges that instead of the work. Each of its paths is then either
untouched or already final, so no hunk can be applied twice. The parent of `merging` holds
every file that the merge replaces. If one is saved during step 2, the merge takes back what it has
written and starts again.
"""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Collection
from pathlib import Path

from piton.workspace import permissions, refs
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import Change, Entry, Repo, git, printable
from piton.workspace.snapshots import is_file, private_index
from piton.workspace.writing import Entries, FileChanged, closed_folder, obstacles, stamps, write

_REGULAR = ("100644", "100755")
_TRIES = 3


class Conflict(Exception):
    def __init__(self, paths: list[str], *, begun: bool) -> None:
        self.paths = paths
        # Whether an earlier try, which was killed or blocked, may have written some files.
        self.begun = begun


class MergeBlocked(Exception):
    """The files cannot be written for now. The same merge can be finished later."""

    def __init__(self, why: str, *, begun: bool) -> None:
        super().__init__(why)
        self.begun = begun


def merge(repo: Repo, work: str, settled: Collection[str] = ()) -> list[str]:
    """Merge the work under a ref into the checkout's files. Raises Conflict or MergeBlocked.

    `settled` are the paths of a conflict that someone has resolved by hand. They stay as they are.
    Returns the paths of the work that now hold someone else's edits too.
    """
    with repo.lock("files"):
        for tries_left in reversed(range(_TRIES)):
            try:
                merged = _merge_once(repo, work, settled)
                break
            except FileChanged as changed:
                if not tries_left:
                    begun = bool(repo.resolve(refs.merging(work)))
                    raise MergeBlocked(
                        f"{repo.shown(changed.path)} keeps changing", begun=begun
                    ) from None
    differing = repo.diff(work, merged)
    return [path for path in repo.diff(f"{work}^", work) if path in differing] if differing else []


def _merge_once(repo: Repo, work: str, settled: Collection[str]) -> str:
    """Returns the commit of the work as it arrived."""
    steps = repo.refs(refs.merged(work), refs.merging(work), work)
    if merged := steps.get(refs.merged(work)):
        return merged
    begun = steps.get(refs.merging(work))
    commit = begun or steps.get(work) or repo.require(work)
    theirs = repo.diff(f"{commit}^", commit)
    seen = stamps(repo.top, theirs)
    with private_index(repo) as index:
        # Only the paths that the work touches are read, whether git ignores them or not.
        index.load(f"{commit}^")
        read = [path for path, (old, _) in theirs.items() if old or is_file(repo.top, path)]
        index.update(read)
        ours = index.diff(f"{commit}^") if read else {}
        wanted = {path: one for path, one in theirs.items() if repo.shown(path) not in settled}
        changes, conflicts = _combine(repo, wanted, ours)
        entries = {path: change.new for path, change in changes.items()}
        if conflicts := conflicts + obstacles(repo.top, entries):
            raise Conflict(sorted(set(conflicts)), begun=bool(begun))
        if closed := closed_folder(repo.top, entries):
            raise MergeBlocked(f"{closed} cannot be written", begun=bool(begun))
        if ours or settled:
            base = repo.commit(index.tree(), begun, "The files before the merge")
            index.put(entries)
            commit = repo.commit(index.tree(), base, f"Merge {work}")
        repo.set_refs({refs.merging(work): commit})
        try:
            MergeLog(repo).record(entries)
            write(index, changes, seen, permissions.recorded(repo, work))
            repo.set_refs({refs.merged(work): commit})
        except FileChanged:
            if not begun:
                repo.delete_refs([refs.merging(work)])
            raise
        except OSError as error:
            name = error.filename2 or error.filename or repo.top
            raise MergeBlocked(f"{name}: {error.strerror}", begun=True) from None
        except WorkspaceError as error:
            raise MergeBlocked(str(error), begun=True) from None
    return commit


def overwritten(repo: Repo, work: str, run: refs.RunRefs) -> tuple[str, ...]:
    """The files from which work removes uncommitted lines, as `git show` takes them: COMMIT:PATH.

    Lines that the run's own merges added are not the user's, so they do not count.
    """
    if lost := _changed_lines(repo, b"-", repo.require(work)):
        lost &= _changed_lines(repo, b"+", repo.resolve("HEAD") or repo.empty_tree(), f"{work}^")
    if lost:
        merges = "".join(f"{commit}\n" for commit in repo.refs(f"{run.prefix}/merged").values())
        lost -= _changed_lines(repo, b"+", "--stdin", stdin=merges.encode())
    base = repo.require(f"{work}^")[:12] if lost else ""
    return tuple(sorted({printable(f"{base}:{path}") for path, _ in lost}))


def _changed_lines(
    repo: Repo, sign: bytes, *commits: str, stdin: bytes = b""
) -> set[tuple[str, bytes]]:
    """(path, line) for each line that a diff adds (+) or removes (-). A binary file is one line."""
    options = ("-U0", "--no-renames", "--no-prefix", "--full-index", "--no-commit-id")
    found = set()
    for part in (b"\n" + repo.patch(*options, *commits, stdin=stdin)).split(b"\ndiff --git ")[1:]:
        header, _, hunks = part.partition(b"\n@@")
        names = header.partition(b"\n")[0]  # The path, twice.
        lines = [line[1:] for line in hunks.split(b"\n") if line.startswith(sign)]
        if blobs := re.search(rb"\nindex (\w+)\.\.(\w+).*\nBinary", header):
            lines = [blobs[1 if sign == b"-" else 2].strip(b"0")]
        path = os.fsdecode(names[: len(names) // 2])
        found |= {(path, line) for line in lines if line.strip()}
    return found


class MergeLog:
    """What merges have written into a checkout, to tell their changes from anyone else's."""

    def __init__(self, repo: Repo) -> None:
        self.path = repo.state_dir / "piton" / "merges.jsonl"

    def record(self, entries: Entries) -> None:
        self.path.parent.mkdir(exist_ok=True)
        with self.path.open("a") as file:
            # The newline comes first, so that a line cut short by a crash spoils no other.
            file.write("\n" + json.dumps(entries))

    def position(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def since(self, position: int) -> set[tuple[str, Entry | None]]:
        written: set[tuple[str, Entry | None]] = set()
        if self.position() <= position:
            return written
        with self.path.open("rb") as file:
            file.seek(position)
            for line in file:
                with contextlib.suppress(ValueError):
                    written |= {(path, e and Entry(*e)) for path, e in json.loads(line).items()}
        return written


def _combine(
    repo: Repo, theirs: dict[str, Change], ours: dict[str, Change]
) -> tuple[dict[str, Change], list[str]]:
    """What to write so that the files hold both sides' changes, and the paths where none can."""
    changes, conflicts = {}, []
    for path, (base, new) in theirs.items():
        present = ours[path].new if path in ours else base
        if present == new:
            continue
        if present == base:
            changes[path] = Change(present, new)
        elif both := _merge_file(repo, base, present, new):
            changes[path] = Change(present, both)
        else:
            conflicts.append(path)
    return changes, conflicts


def _merge_file(
    repo: Repo, base: Entry | None, ours: Entry | None, theirs: Entry | None
) -> Entry | None:
    """Both sides' edits to one file, or None if they cannot be combined."""
    if not (base and ours and theirs) or any(e.mode not in _REGULAR for e in (base, ours, theirs)):
        return None
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    if ours.blob in (base.blob, theirs.blob):
        return Entry(mode, theirs.blob)
    if theirs.blob == base.blob:
        return Entry(mode, ours.blob)
    with tempfile.TemporaryDirectory(prefix="piton-merge-") as folder:
        files = [os.path.join(folder, side) for side in ("ours", "base", "theirs")]
        for file, entry in zip(files, (ours, base, theirs), strict=True):
            Path(file).write_bytes(repo.run("cat-file", "blob", entry.blob))
        # The exit is the number of conflicts, or 255 for binary files.
        done = git(repo.top, "merge-file", "--stdout", *files, codes=range(256))
    if done.returncode:
        return None
    blob = repo.run("hash-object", "-w", "--no-filters", "--stdin", stdin=done.stdout)
    return Entry(mode, blob.decode().strip())
