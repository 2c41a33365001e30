"""A disk that keeps the case of a name and ignores it, as a Mac's does, made with FUSE.

Run it with Debian's Python, which has fusepy: `caseless_disk.py FILES MOUNT_POINT`.
"""

import os
import sys

from fusepy import FUSE, Operations

STAT = ("st_ino", "st_mode", "st_nlink", "st_uid", "st_gid", "st_size")
TIMES = ("st_atime", "st_mtime", "st_ctime")


def stored(path):
    """Where a path is kept: each of its names in the case in which it was first written."""
    found = sys.argv[1]
    for name in filter(None, path.split("/")):
        same = (other for other in os.listdir(found) if other.casefold() == name.casefold())
        found = os.path.join(found, next(same, name))
    return found


class CaselessDisk(Operations):
    use_ns = True

    def getattr(self, path, fd=None):
        found = os.fstat(fd) if fd else os.lstat(stored(path))
        times = {name: getattr(found, f"{name}_ns") for name in TIMES}
        return times | {name: getattr(found, name) for name in STAT}

    def readdir(self, path, _):
        return [".", "..", *os.listdir(stored(path))]

    def rename(self, old, new):
        folder, name = os.path.split(new)
        respelled = stored(old) == stored(new)
        os.rename(stored(old), os.path.join(stored(folder), name) if respelled else stored(new))

    def create(self, path, mode):
        return os.open(stored(path), os.O_RDWR | os.O_CREAT, mode)

    def open(self, path, flags):
        return os.open(stored(path), flags)

    def read(self, _, size, offset, fd):
        return os.pread(fd, size, offset)

    def write(self, _, data, offset, fd):
        return os.pwrite(fd, data, offset)

    def release(self, _, fd):
        os.close(fd)

    def truncate(self, path, length, fd=None):
        os.truncate(fd or stored(path), length)

    def utimens(self, path, times):
        os.utime(stored(path), ns=times)

    def chmod(self, path, mode):
        os.chmod(stored(path), mode)

    def mkdir(self, path, mode):
        os.mkdir(stored(path), mode)

    def rmdir(self, path):
        os.rmdir(stored(path))

    def unlink(self, path):
        os.unlink(stored(path))

    def link(self, new, old):
        os.link(stored(old), stored(new))

    def symlink(self, new, target):
        os.symlink(target, stored(new))

    def readlink(self, path):
        return os.readlink(stored(path))


# The kernel takes two spellings for two files, so it must cache nothing about either.
NO_CACHE = {"attr_timeout": 0, "entry_timeout": 0, "negative_timeout": 0}
FUSE(CaselessDisk(), sys.argv[2], foreground=True, nothreads=True, use_ino=True, **NO_CACHE)
