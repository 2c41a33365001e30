"""Locks that the keepers of all a user's runs share: a node's `lock`, and an agent's `jobs`.

Each is an `flock`. The keeper and the launch's process both hold its descriptor, so it lasts
while either lives, and the system releases it when both are dead.
"""

from __future__ import annotations

import fcntl
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    # What to call it, the start of its files' paths, and how many may hold it at once.
    Lock = tuple[str, str, int]

POLL_SECONDS = 0.05


class Busy(Exception):
    """The message says what the launch waits for."""


def take(locks: list[Lock], holder: str) -> list[int]:
    """Take all or none, so that no two launches can wait for each other."""
    held: list[int] = []
    try:
        for lock in locks:
            held.append(_take_slot(*lock))
    except (Busy, OSError):
        release(held)
        raise
    for fd in held:
        try:
            os.ftruncate(fd, 0)
            os.write(fd, holder.encode())
        except OSError:
            continue  # The name is only for those who wait.
    return held


def release(held: list[int]) -> None:
    for fd in held:
        # Closing is not enough: a server that the node left running has the descriptor too.
        fcntl.flock(fd, fcntl.LOCK_UN)
        os.close(fd)


def _take_slot(label: str, path: str, slots: int) -> int:
    holder = ""
    for slot in range(slots):
        fd = os.open(f"{path}.{slot}", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = os.read(fd, 500).decode(errors="replace")
            os.close(fd)
        else:
            # Above the numbers under which a launch gets its locks, so that none replaces another.
            high = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 100)
            os.close(fd)
            return high
    raise Busy(f"waits for {label}, held by {holder}" if holder else f"waits for {label}")
