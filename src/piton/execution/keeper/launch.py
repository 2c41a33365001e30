"""The keeper's state for one launch: its pipes, deadlines and signals, and its last receipt."""

from __future__ import annotations

import os
import select
import time

from ..capture import Log
from ..masking import Masker
from ..receipts import DISK_FULL, DISK_FULL_NOTICE
from .processes import ProcessTree, clock, start_of
from .signals import signal
from .spawn import discard, spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    from ..receipts import Receipt
    from .forks import Forked, ForkServer
    from .locks import Lock
    from .processes import Process

    class Spawn(TypedDict):
        """What a runner asks for. `stdout`, `stderr`, `json` and `result` are in the run folder."""

        seal: str
        once: bool
        argv: list[bytes]
        cwd: bytes
        env: dict[bytes, bytes]
        timeout: float | None
        idle: float | None
        stdout: str
        stderr: str
        json: str
        # The file in which an attempt child leaves its result; None for a plain command.
        result: str | None
        # If the fork server may stand in for `argv`: what it should import first.
        fork: str | None
        # Checks for the keeper to run after `argv`: each one's text and its arguments. Their
        # logs go in the folder `attempt`.
        checks: list[tuple[bytes, list[bytes]]]
        attempt: str
        # It starts only once it has these. `holder` names it to others who wait for them.
        locks: list[Lock]
        holder: str
        # If it had to wait for them, it ends as `unstarted` once they are free.
        stale_after_wait: bool


NEVER = float("inf")
# Seconds from SIGTERM to SIGKILL, by the reason for ending a launch.
GRACE = {"stop": 10.0, "timeout": 5.0, "lost": 5.0}
# How long the pipes may stay open after the exit: `> >(tee log)` finishes a moment late.
PIPE_GRACE = 0.25
# How often to look for survivors, and to try a full disk again.
RECHECK = 0.05
RETRY = 0.5

FIRST_LOCK_FD = 60

_CHUNK = 1 << 16
_LARGEST_PIPE = 1 << 20


class Launch:
    """The keeper calls `read_pipe` when there is output, `exited` once, and `advance` at `due`."""

    def __init__(self, tree: ProcessTree, folder_fd: int, result: str | None) -> None:
        self.tree = tree
        self.pid = 0
        # Set if the process is a child of the fork server, and not the keeper's own.
        self.forked: Forked | None = None
        # False until the receipts have its present process group.
        self.is_recorded = False
        self.locks: list[int] = []
        self.pipes: dict[int, Log] = {}
        self.due = NEVER
        # Set while a full disk holds the logs up. The pipes are not read, so the command waits.
        self.disk_error = ""
        # Set when an attempt child says that it waits for space, until the runner has been told.
        self.child_reported_full = False
        # Pipes that were not read while the disk was full. A disk-full notice in them is stale.
        self._backlog: set[int] = set()
        self._folder_fd = folder_fd
        self._result = result
        self._json = ""
        self._secrets: list[str] = []
        self._logs: list[Log] = []
        self._write_errors: dict[Log, str] = {}
        self._began = time.monotonic()
        self._receipt: Receipt = {"end": "exit"}
        # For ending it early: the reason, the timeout, and when to send SIGTERM and SIGKILL.
        self._cause = "timeout"
        self._limit = NEVER
        self._idle = NEVER
        self._timeout_at = NEVER
        self._end_at = NEVER
        self._kill_at = NEVER
        self._close_at = NEVER
        self._signalled = False
        self._empty_scans = 0

    def start(
        self, order: Spawn, env: dict[bytes, bytes], secrets: list[str], server: ForkServer | None
    ) -> None:
        """Spawn the process. If that fails, the launch is over and its receipt says why."""
        self._json, self._secrets = order["json"], secrets
        streams: dict[int, int] = {}
        step = "cwd"
        try:
            os.chdir(order["cwd"])
            step = "program"
            for number, path in ((1, order["stdout"]), (2, order["stderr"])):
                pipe, streams[number] = os.pipe()
                self.pipes[pipe] = Log(path, secrets, self._folder_fd)
            self._logs = list(self.pipes.values())
            passed = streams | self._lock_fds()
            child = None
            if server and (imports := order.get("fork")):
                child = server.fork(order["argv"], order["cwd"], env, imports, [*passed.values()])
            if child:
                self.forked, self.pid, self.tree.session = child, child.pid, child.session
            else:
                self.pid, self.tree.session = spawn(order["argv"], env, passed)
            self.tree.group = self.pid
        except OSError as error:
            self._not_started(error, step, order["cwd"] if step == "cwd" else order["argv"][0])
        finally:
            for fd in streams.values():
                os.close(fd)
        self.tree.since = self.tree.at = round(start_of(self.pid) if self.forked else clock(), 2)
        if self.pid:
            self._limit = NEVER if order["timeout"] is None else order["timeout"]
            self._idle = order.get("idle") or NEVER
            self._timeout_at = time.monotonic() + self._limit
            self._restart_idle_time()
            self.due = self._end_at

    def _restart_idle_time(self) -> None:
        self._end_at = min(self._timeout_at, time.monotonic() + self._idle)

    def _lock_fds(self) -> dict[int, int]:
        # Shell scripts redirect the descriptors up to 9 as they please.
        return {FIRST_LOCK_FD + n: fd for n, fd in enumerate(self.locks)}

    def _not_started(self, error: OSError, step: str, name: bytes) -> None:
        self._receipt = {"end": "start", "errno": error.errno or 0}
        self._receipt[step] = Masker(self._secrets).text(os.fsdecode(name)[:1024])
        self.due = self._close_at = 0
        self._end_at = NEVER

    def read_pipe(self, pipe: int) -> None:
        chunk = os.read(pipe, _CHUNK)
        self._take(pipe, chunk)
        if chunk:
            if self.pid and self._cause == "timeout" and not self._signalled:
                self._restart_idle_time()
            if self._result and chunk.endswith(DISK_FULL_NOTICE) and pipe not in self._backlog:
                self.child_reported_full, self.due = True, 0
            self._backlog.discard(pipe)
            return
        os.close(pipe)
        del self.pipes[pipe]
        if not self.pipes and self._close_at != NEVER:
            self.due = 0

    def exited(self, status: int | None) -> None:
        now = time.monotonic()
        self.pid, self.forked = 0, None
        if status is not None:
            self._receipt["code"] = os.waitstatus_to_exitcode(status)
        self._receipt["seconds"] = round(now - self._began, 4)
        self.due = 0
        if self._signalled:
            return
        if self._result and self._size(self._result) is None:
            # The attempt child left no result, so its agent or command may still be running.
            self._cause, self._end_at = "lost", 0
        else:
            self._end_at, self._close_at = NEVER, now + PIPE_GRACE

    def end(self, cause: str, *, force: bool = False) -> None:
        """Ask for the launch to be ended. One that has ended keeps its result."""
        if self._close_at != NEVER:
            return
        if force:
            self._kill_at = 0
        if self._end_at > time.monotonic():
            self._cause, self._end_at = cause, 0
        self.due = 0

    def is_ending(self, now: float) -> bool:
        """Whether it is being killed, so that `advance` needs the process table."""
        return self._end_at <= now

    def advance(self, now: float, table: dict[int, Process]) -> Receipt | None:
        """Do what is due. Returns the last receipt once the launch is over."""
        if self.is_ending(now) and not self._kill_tree(now, table):
            self.due = now + RECHECK
            return None
        if self.disk_error:
            self.disk_error = ""
            self._backlog = {pipe for pipe in self.pipes if _poll_events(pipe) & select.POLLIN}
            for log in self._logs:
                self._write(log, b"")
            if self._close_at != NEVER:
                self._close_at = now + PIPE_GRACE
        if not self.disk_error and self._is_over(now):
            self._release_pipes()
            for log in self._logs:
                self._write(log, None)
            if not self.disk_error:
                return self._final_receipt()
        self.due = min(self._end_at, now + RETRY if self.disk_error else self._close_at)
        return None

    def _is_over(self, now: float) -> bool:
        return not self.pid and (not self.pipes or now >= self._close_at)

    def _kill_tree(self, now: float, table: dict[int, Process]) -> bool:
        """SIGTERM once, then SIGKILL when the grace is over. True once nothing is left."""
        members = self.tree.members(table)
        if not self._signalled:
            self._signalled = True
            self._receipt["end"] = self._cause
            if self._cause == "timeout":
                idle = self._end_at < self._timeout_at
                self._receipt["limit"] = self._idle if idle else self._limit
                if idle:
                    self._receipt["idle"] = 1
            if self._result and self._size(self._result) is not None:
                self._receipt["finished"] = 1
            # Stop waiting for disk space: an unread pipe would block the processes' clean-up.
            self.disk_error = ""
            if self._kill_at > now:
                self._kill_at = now + GRACE[self._cause]
                self.tree.signal(members, signal.SIGTERM)
                for process in members:
                    if process.suspended:
                        self.tree.signal([process], signal.SIGCONT)
        if now >= self._kill_at:
            self.tree.signal(members, signal.SIGKILL)
        # A process shows no environment in the middle of an exec, so one empty scan is not enough.
        self._empty_scans = 0 if members or self.pid else self._empty_scans + 1
        if self._empty_scans < 2:
            return False
        self._close_at = 0
        return True

    def _take(self, pipe: int, chunk: bytes) -> None:
        """Store what a pipe gave. An empty chunk is its last."""
        self._write(self.pipes[pipe], chunk)

    def _read_rest(self, pipe: int) -> None:
        """Store what a pipe holds, without waiting for more."""
        if _poll_events(pipe) & select.POLLIN:
            self._take(pipe, os.read(pipe, _LARGEST_PIPE))

    def _write(self, log: Log, chunk: bytes | None) -> None:
        if log in self._write_errors:
            return
        try:
            log.end() if chunk is None else log.write(chunk)
        except OSError as error:
            reason = error.strerror or str(error)
            if error.errno in DISK_FULL and not self._signalled:
                self.disk_error = reason
                self.due = min(self.due, time.monotonic() + RETRY)
            else:
                self._write_errors[log] = reason

    def _release_pipes(self) -> None:
        """Take what the pipes hold, and leave them to `cat`.

        Only a background child can still have them open, such as a server for later nodes.
        With no reader, its next line of output would kill it.
        """
        for pipe in self.pipes:
            self._read_rest(pipe)
            self._take(pipe, b"")
            if not _poll_events(pipe) & select.POLLHUP:
                discard(pipe)
            os.close(pipe)
        self.pipes.clear()

    def _final_receipt(self) -> Receipt:
        receipt = self._receipt
        for log in self._logs:
            log.close()
        if not self._logs:
            return receipt
        stdout = self._logs[0]
        if stdout.size:
            receipt["stdout"] = stdout.size
        if stdout in self._write_errors:
            receipt["unwritten"] = self._write_errors[stdout]
        if self._secrets:
            # Done here, since the next runner may not know these secrets.
            try:
                os.fchdir(self._folder_fd)
                Masker(self._secrets).file(self._json)
            except OSError as error:
                receipt["unwritten"] = error.strerror or str(error)
        if size := self._size(self._json):
            receipt["json"] = size
        return receipt

    def _size(self, path: str) -> int | None:
        try:
            return os.stat(path, dir_fd=self._folder_fd).st_size
        except OSError:
            return None


def _poll_events(fd: int) -> int:
    poll = select.poll()
    poll.register(fd, select.POLLIN)
    return sum(events for _, events in poll.poll(0))
