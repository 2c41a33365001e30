"""Find every process of a launch. Linux has /proc; elsewhere psutil is used."""

from __future__ import annotations

import os
import sys
import time

LAUNCH = b"PITON_LAUNCH"
# Seconds by which a process's start time may differ from the time in its receipt.
SAME_START = 1.5

# The start time of a process that we may not ask about. It is neither early nor late.
_UNKNOWN = float("nan")
_MACOS_PIDS = range(1, 100_000)


class Process:
    def __init__(
        self, pid: int, parent: int, group: int, session: int, start: float, state: bytes
    ) -> None:
        self.pid = pid
        self.parent = parent
        self.group = group
        self.session = session
        self.start = start
        self.suspended = state.startswith(b"T")
        self.environ: bytes | None = None

    def launches(self) -> list[bytes]:
        """The launch ids in its environment."""
        if self.environ is None:
            self.environ = _read(f"/proc/{self.pid}/environ")
        value = (b"\0" + self.environ).partition(b"\0" + LAUNCH + b"=")[2]
        return value.partition(b"\0")[0].split(b",")


class ProcessTree:
    """The processes of one launch: its group, whatever carries its id, and their descendants.

    A pid alone proves nothing, since pids are reused. The group counts only inside the launch's
    session, and only if its leader is gone or began when the launch did. If the launch has a
    session of its own, every group in that session counts.
    """

    def __init__(self, launch_id: bytes, group: int = 0, session: int = 0, at: float = 0) -> None:
        self.launch_id = launch_id
        self.group = group
        self.session = session
        # When the group's leader began, and when the launch did. A check may lead a later group.
        self.at = self.since = at
        # Remembered, since a descendant without the launch's id cannot be found once orphaned.
        self._seen: set[tuple[int, float]] = set()
        self._unkillable: set[int] = set()

    def members(self, table: dict[int, Process]) -> list[Process]:
        leader = table.get(self.group)
        if leader and abs(leader.start - self.at) > SAME_START:
            self.group = 0
        found = [
            process
            for process in table.values()
            if self._in_group(process)
            or process.session == self.session == self.group != 0
            or (process.pid, process.start) in self._seen
            or (process.start > self.since - SAME_START and self.launch_id in process.launches())
        ]
        pids = {process.pid for process in found}
        while more := [p for p in table.values() if p.parent in pids and p.pid not in pids]:
            found += more
            pids.update(process.pid for process in more)
        self._seen = {(process.pid, process.start) for process in found}
        return [process for process in found if process.pid not in self._unkillable]

    def signal(self, members: list[Process], number: int) -> None:
        """Send each member the signal exactly once."""
        if any(map(self._in_group, members)):
            _kill(-self.group, number)
        for process in members:
            if not _kill(process.pid, 0 if self._in_group(process) else number):
                self._unkillable.add(process.pid)

    def can_be_signalled(self) -> bool:
        return all(_kill(process.pid, 0) for process in self.members(snapshot()))

    def _in_group(self, process: Process) -> bool:
        return process.group == self.group != 0 and process.session == self.session


def clock() -> float:
    """Now, on the clock that `Process.start` is on."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.time()


def start_of(pid: int) -> float:
    """When a process that has just been forked began. A busy machine can report that late."""
    fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return int(fields[19]) / os.sysconf("SC_CLK_TCK") if fields else clock()


def boot() -> str:
    """An id of this boot, since `clock` restarts at each. Empty where `clock` is wall time."""
    return _read("/proc/sys/kernel/random/boot_id")[:8].decode()


def namespace() -> str:
    """An id of this Linux pid namespace: the time at which its first process started."""
    return b"".join(_read("/proc/1/stat").rpartition(b")")[2].split()[19:20]).decode()


def snapshot() -> dict[int, Process]:
    """Every living process but this one."""
    table = from_proc() if sys.platform == "linux" else from_psutil()
    table.pop(os.getpid(), None)
    return table


def from_proc() -> dict[int, Process]:
    ticks = os.sysconf("SC_CLK_TCK")
    table = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        fields = _read(f"/proc/{name}/stat").rpartition(b")")[2].split()
        # A process whose first thread has ended shows as a zombie while the others run.
        if fields and (fields[0] not in b"ZX" or int(fields[17]) > 1):
            parent, group, session = map(int, fields[1:4])
            start = int(fields[19]) / ticks
            table[int(name)] = Process(int(name), parent, group, session, start, fields[0])
    return table


def from_psutil() -> dict[int, Process]:
    """Not from `ps`, which is setuid on macOS and so cannot be started in a sandbox."""
    from contextlib import suppress

    import psutil

    try:
        pids = psutil.pids()
    except (OSError, psutil.Error):  # A sandbox can refuse the list, and still answer for each pid.
        pids = list(_MACOS_PIDS)
    table = {}
    for pid in filter(None, pids):
        try:
            found = table[pid] = Process(pid, 0, os.getpgid(pid), os.getsid(pid), _UNKNOWN, b"")
        except OSError:
            continue
        found.environ = b""
        # psutil 7.2 raises SystemError where macOS refuses an environment.
        with suppress(psutil.Error, OSError, SystemError):
            process = psutil.Process(pid)
            found.parent, found.start = process.ppid(), process.create_time()
            if (status := process.status()) == psutil.STATUS_ZOMBIE:
                del table[pid]
            found.suspended = status == psutil.STATUS_STOPPED
            found.environ = LAUNCH + b"=" + os.fsencode(process.environ().get(LAUNCH.decode(), ""))
    return table


def _kill(pid: int, number: int) -> bool:
    """False if the process belongs to another user, or is outside our sandbox."""
    try:
        os.kill(pid, number)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
