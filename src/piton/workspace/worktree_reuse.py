"""Fill a new worktree with the untouched files of a used one. That is cheaper than a checkout.

Nothing of the earlier attempt comes along. Every folder is new, and so is `.git`. A file is moved
only if its inode, size and ctime are still those that git recorded at the checkout: any write,
`chmod` or hard link changes the ctime. Git then writes all the other files as usual.
"""

import hashlib
import os
import stat
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from piton.workspace.git import Repo
from piton.workspace.snapshots import Index

# Git's index, in version 2: see `git help gitformat-index`. We edit it directly, since git
# updates a moved file's times only by reading the file, which costs nearly as much as a checkout.
INDEX_VERSION = 2
_HEADER = struct.Struct("!4sII")
# An entry begins with ctime and mtime (seconds, nanoseconds), device, inode, mode, uid, gid, size.
_STAT = struct.Struct("!10I")
_TIMES = struct.Struct("!4I")
_FLAGS_BYTES = 2
_LOW_32 = 0xFFFF_FFFF


def move_untouched(used: Path, used_index: Path, new: Repo, tree: str) -> None:
    """Move what `tree` needs from the folder `used` to the empty checkout `new`, and index it."""
    data = used_index.read_bytes()
    if _HEADER.unpack_from(data)[1] != INDEX_VERSION:
        return
    # The earlier attempt may have replaced its folder, or taken away the right to read it.
    if used.is_symlink() or not os.access(f"{used}/", os.R_OK):
        return
    differing = set(map(os.fsencode, Index(new, used_index).diff(tree)))
    # Attributes decide the line endings and filters with which a file is checked out.
    if any(path.endswith(b".gitattributes") for path in differing):
        return
    digest = hashlib.sha256() if len(tree) == 64 else hashlib.sha1()
    with _opened(used) as used_fd, _opened(new.top) as new_fd:
        mover = _Mover(used_fd, new_fd)
        entries = [
            moved
            for path, entry in _entries(data, digest.digest_size)
            if path not in differing and (moved := mover.move(path, entry))
        ]
    data = _HEADER.pack(b"DIRC", INDEX_VERSION, len(entries)) + b"".join(entries)
    digest.update(data)
    new.index_file.write_bytes(data + digest.digest())
    # Git rereads each file that is no older than the index, unless the index's mtime is 0.
    os.utime(new.index_file, (0, 0))


def _entries(index: bytes, hash_bytes: int) -> Iterator[tuple[bytes, bytes]]:
    """Each path, with its whole entry."""
    start, before_path = _HEADER.size, _STAT.size + hash_bytes + _FLAGS_BYTES
    for _ in range(_HEADER.unpack_from(index)[2]):
        path_end = index.index(b"\0", start + before_path)
        end = start + (path_end - start + 8) // 8 * 8
        yield index[start + before_path : path_end], index[start:end]
        start = end


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield fd
    finally:
        os.close(fd)


class _Mover:
    """Moves files between two open folders. Paths relative to those are quicker to look up."""

    def __init__(self, used: int, new: int) -> None:
        self._used, self._new = used, new
        self._is_folder = {b"": True}
        self._made = {b""}

    def move(self, path: bytes, entry: bytes) -> bytes | None:
        """The file's entry at its new place. None if git must write the file."""
        folder = path.rpartition(b"/")[0]
        seconds, nanoseconds, _, _, _, inode, mode, _, _, size = _STAT.unpack_from(entry)
        try:
            if not (stat.S_ISREG(mode) and self._is_real_folder(folder)):
                return None
            found = os.lstat(path, dir_fd=self._used)
            now = (*divmod(found.st_ctime_ns, 10**9), found.st_ino & _LOW_32, found.st_size)
            if now != (seconds, nanoseconds, inode, size):
                return None
            self._make(folder)
            # As new as after a checkout, since build tools compare times.
            os.utime(path, dir_fd=self._used)
            os.rename(path, path, src_dir_fd=self._used, dst_dir_fd=self._new)
        except OSError:
            return None
        found = os.lstat(path, dir_fd=self._new)
        times = (*divmod(found.st_ctime_ns, 10**9), *divmod(found.st_mtime_ns, 10**9))
        return _TIMES.pack(*times) + entry[_TIMES.size :]

    def _is_real_folder(self, folder: bytes) -> bool:
        """False behind a symlink, which could lead to files that are not ours to take."""
        if folder not in self._is_folder:
            above = self._is_real_folder(folder.rpartition(b"/")[0])
            mode = os.lstat(folder, dir_fd=self._used).st_mode
            self._is_folder[folder] = above and stat.S_ISDIR(mode)
        return self._is_folder[folder]

    def _make(self, folder: bytes) -> None:
        if folder not in self._made:
            self._make(folder.rpartition(b"/")[0])
            with suppress(FileExistsError):
                os.mkdir(folder, dir_fd=self._new)
            self._made.add(folder)
