"""Who may start a run's work. The system releases a lock however its holder dies."""

import fcntl
import os
import time
from pathlib import Path

from piton.errors import RunBusy
from piton.execution.connect import unwritable
from piton.folder import RunFolder


def acquire(folder: RunFolder) -> int:
    """A descriptor that holds the run's lock until it is closed."""
    try:
        fd = os.open(folder.lock, os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise unwritable(folder, error.strerror) from None
    while not _take(fd, fcntl.LOCK_EX):
        # Those who only ask whether a runner lives hold it shared, and only for a moment.
        if not _take(fd, fcntl.LOCK_SH):
            os.close(fd)
            raise RunBusy.of(folder.run)
        fcntl.flock(fd, fcntl.LOCK_UN)
        time.sleep(0.001)
    return fd


def is_held(path: Path) -> bool:
    try:
        fd = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        return not _take(fd, fcntl.LOCK_SH)
    finally:
        os.close(fd)


def _take(fd: int, how: int) -> bool:
    try:
        fcntl.flock(fd, how | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
