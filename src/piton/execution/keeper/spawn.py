"""Start processes with `posix_spawn`, which costs the same however large the parent is."""

from __future__ import annotations

import errno
import os
import sys

from .signals import signal

# Python ignores the first two, and a shell or `nohup` may have left the others ignored.
_RESET = (
    *(signal.SIGPIPE, signal.SIGXFSZ),
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
)


def spawn(argv: list[bytes], env: dict[bytes, bytes], streams: dict[int, int]) -> tuple[int, int]:
    """Start a program in a group of its own. `streams` maps its descriptors to ours.

    Returns its pid and its session. macOS hides the environment of system programs, so there it
    gets a session of its own too, which marks the descendants that move to another group.
    """
    path = _locate(argv[0], env)
    actions = [(os.POSIX_SPAWN_DUP2, ours, its) for its, ours in streams.items()]
    try:
        if sys.platform != "linux":
            pid = os.posix_spawn(
                path, argv, env, file_actions=actions, setsid=True, setsigdef=_RESET
            )
            return pid, pid
    except NotImplementedError:  # This Python was built for a system without it.
        pass
    pid = os.posix_spawn(path, argv, env, file_actions=actions, setpgroup=0, setsigdef=_RESET)
    return pid, os.getsid(0)


def spawn_in_group(
    argv: list[bytes], env: dict[bytes, bytes], streams: dict[int, int], group: int
) -> tuple[int, int]:
    """Start a program in `group`, or in a new one if that is empty. Returns its pid and group."""
    actions = [(os.POSIX_SPAWN_DUP2, ours, its) for its, ours in streams.items()]
    path = _locate(argv[0], env)
    try:
        os.killpg(group, 0)
        pid = os.posix_spawn(
            path, argv, env, file_actions=actions, setpgroup=group, setsigdef=_RESET
        )
    except (ProcessLookupError, PermissionError):
        pid = group = spawn(argv, env, streams)[0]
    return pid, group


def discard(pipe: int) -> None:
    """Have `cat` empty a pipe until its last writer is gone, which may be long after us."""
    path = os.environb.get(b"PATH", b"") + b":" + os.defpath.encode()
    try:
        os.chdir("/")
        with open(os.devnull, "wb") as null:
            spawn([b"cat"], {b"PATH": path}, {0: pipe, 1: null.fileno(), 2: null.fileno()})
    except OSError:
        pass


def _locate(program: bytes, env: dict[bytes, bytes]) -> bytes:
    # `posix_spawnp` would search our PATH, not the child's.
    if b"/" in program:
        return program
    for folder in env.get(b"PATH", os.defpath.encode()).split(b":"):
        path = os.path.join(folder, program)
        if os.access(path, os.X_OK) and os.path.isfile(path):
            return path
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
