"""The state of the files that a cached node reads and writes, with digests remembered."""

import hashlib
import marshal
import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from piton.folder import digest_of, write_atomic
from piton.workspace import reads

# Path -> its SHA-256, then `x` if it is executable, `p` if it is private and `l` if it is a link.
States = dict[str, str]
Stamp = tuple[int, ...]

DIGEST_CHARS = 64
# A second edit within one tick of a disk's clock leaves the times as they were, and FAT's tick is
# two seconds. So a digest is remembered only for a file that was older than this when it was read.
SETTLED_NS = 3 * 10**9


class TooMuchToRead(Exception):
    pass


class Files:
    """The files under `root`. `memo` is the file that remembers their digests, if there is one."""

    def __init__(self, root: Path, runs_root: Path, memo: Path | None) -> None:
        self.root = root
        # How many more bytes may be read for digests before TooMuchToRead is raised.
        self.allowance = float("inf")
        # The size, inode and times of each file, as `states` last saw it.
        self.stamps: dict[str, Stamp] = {}
        self._runs = f"{os.path.relpath(runs_root, root)}/"
        self._memo = memo
        self._known = _load(memo)
        self._learned = False

    @cached_property
    def _visible(self) -> list[str]:
        return reads.visible_files(self.root)

    def forget_listing(self) -> None:
        """Call this when files may have been added."""
        vars(self).pop("_visible", None)

    def matching(self, globs: Iterable[str]) -> set[str]:
        """As `reads` sees them: ignored files count only for a glob that matches no others."""
        return {path for glob in globs for path in reads.matches(self.root, glob, self._visible)}

    def on_disk(self, globs: Iterable[str]) -> set[str]:
        return {path for glob in globs for path in reads.on_disk(self.root, glob)}

    def states(self, paths: Iterable[str]) -> States:
        """The state of each of these files that exists."""
        found = ((path, self._state(path)) for path in sorted(paths))
        return {path: state for path, state in found if state}

    def save(self) -> None:
        if self._memo and self._learned:
            data, self._learned = marshal.dumps(self._known), False
            with suppress(OSError):
                self._memo.parent.mkdir(parents=True, exist_ok=True)
                write_atomic(self._memo, hashlib.sha256(data).digest() + data)

    def _state(self, path: str) -> str | None:
        if path.startswith(self._runs):
            return None
        name, link = f"{self.root}/{path}", ""
        try:
            found = os.lstat(name)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISLNK(found.st_mode):
            if not os.path.isfile(name):
                return hashlib.sha256(os.fsencode(os.readlink(name))).hexdigest() + "l"
            found, link = os.stat(name), "l"
        if not stat.S_ISREG(mode := found.st_mode):
            return None
        stamp = (found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns)
        self.stamps[path] = stamp
        known, digest = self._known.get(path, (None, ""))
        if known != stamp:
            self.allowance -= found.st_size
            if self.allowance < 0:
                raise TooMuchToRead
            settled = time.time_ns() - max(stamp[2:]) > SETTLED_NS
            digest = digest_of(Path(name))
            if settled:
                self._known[path], self._learned = (stamp, digest), True
        return digest + ("x" if mode & 0o100 else "") + ("" if mode & 0o077 else "p") + link


def _load(memo: Path | None) -> dict[str, tuple[Stamp, str]]:
    with suppress(OSError, ValueError, EOFError):
        data = memo.read_bytes() if memo else b""
        if hashlib.sha256(data[32:]).digest() == data[:32]:
            known: dict[str, tuple[Stamp, str]] = marshal.loads(data[32:])
            return known
    return {}


def digest_of_states(states: States) -> str:
    return hashlib.sha256(os.fsencode("\0".join(map("\0".join, states.items())))).hexdigest()
