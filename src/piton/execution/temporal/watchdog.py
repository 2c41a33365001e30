"""A process beside each worker that kills the launches whose leases have run out.

A keeper carries on when its runner dies, which is right for a runner and wrong for a worker:
the attempt is given up as lost, and may start again elsewhere.
"""

import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from piton.errors import Unavailable
from piton.execution.environment import LAUNCH
from piton.execution.keeper import processes
from piton.execution.local import LocalExecutor
from piton.folder import RunFolder
from piton.graph.config import Config
from piton.workspace.worktrees import remove_folder

# A run folder, its token and a launch in it.
LaunchKey = tuple[str, str, int]


class Watchdog:
    """The worker's end. When it closes, the watchdog kills what is left and removes `scratch`."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._process = self._start()

    def lease(self, key: LaunchKey, until: float | None) -> None:
        """`until` is on the monotonic clock, which processes share. None ends the watch."""
        line = json.dumps([key, until]).encode() + b"\n"
        try:
            self._send(line)
        except BrokenPipeError:
            # The next heartbeats tell a new watchdog of the other launches.
            self._process.wait()
            self._process = self._start()
            self._send(line)

    def marked(self, environ: Mapping[str, str]) -> dict[str, str]:
        """`environ` with a mark by which the watchdog finds processes that attempts left behind."""
        marks = filter(None, (environ.get(LAUNCH), self._scratch.name))
        return {**environ, LAUNCH: ",".join(marks)}

    def close(self) -> None:
        self._process.communicate()

    def _send(self, line: bytes) -> None:
        assert self._process.stdin
        self._process.stdin.write(line)

    def _start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, self._scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )


def main(scratch: str) -> None:
    # A service manager signals every process of a worker that is to drain.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    leases: dict[LaunchKey, float] = {}
    unread = b""
    while True:
        timeout = max(min(leases.values()) - time.monotonic(), 0) if leases else None
        if select.select([0], [], [], timeout)[0]:
            if not (chunk := os.read(0, 1 << 16)):
                break
            *lines, unread = (unread + chunk).split(b"\n")
            for (folder, token, launch), until in map(json.loads, lines):
                leases.pop((folder, token, launch), None)
                if until is not None:
                    leases[folder, token, launch] = until
        else:
            expired = [key for key, until in leases.items() if until <= time.monotonic()]
            _kill(expired)
            leases = {key: until for key, until in leases.items() if key not in expired}
    _kill(list(leases))
    left = processes.ProcessTree(os.fsencode(Path(scratch).name))
    left.signal(left.members(processes.snapshot()), signal.SIGKILL)
    remove_folder(Path(scratch))


def _kill(keys: list[LaunchKey]) -> None:
    """Kill launches through their keepers, which know how to find all their processes."""
    with ExitStack() as stack:
        asked = []
        for folder, token, launch in keys:
            executor = LocalExecutor(RunFolder(Path(folder)), token, Config())
            stack.enter_context(closing(executor))
            with suppress(Unavailable):
                executor.attach(launch)
                executor.stop(launch, force=True)
                asked.append(executor)
        for executor in asked:
            with suppress(Unavailable):
                while not executor.results():
                    select.select([executor], [], [])


if __name__ == "__main__":
    main(*sys.argv[1:])
