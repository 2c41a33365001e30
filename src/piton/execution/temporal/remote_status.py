"""What a run's folder shows of a remote launch while it runs: where it is, and its logs."""

import logging
import shlex
from pathlib import Path

from piton.execution.temporal.messages import Heartbeat, Tail
from piton.folder import RunFolder, size_of, write_atomic


def warn_of_no_worker(queue: str) -> None:
    """On standard error, since a run whose output is piped would otherwise look hung."""
    line = _no_worker(queue)
    logging.getLogger("piton").warning("warning: %s", line if line.isprintable() else repr(line))


def _no_worker(queue: str) -> str:
    start = shlex.join(["piton", "worker", "--queue", queue])
    return f'the queue "{queue}" has no worker: start one with `{start}`'


class RemoteStatus:
    def __init__(self, folder: RunFolder, launch: int) -> None:
        self._file = folder.whereabouts(launch)
        self._line = ""
        self._logs = (_Log(folder.stdout(launch)), _Log(folder.stderr(launch)))

    def sending(self, queue: str) -> None:
        self._show(f'sent to the queue "{queue}"')

    def waiting(self, queue: str, *, served: bool) -> None:
        busy = f'waiting for a free slot on the queue "{queue}"'
        self._show(busy if served else _no_worker(queue))

    def running(self, queue: str, worker: str, heartbeat: Heartbeat) -> None:
        for log, tail in zip(self._logs, (heartbeat.stdout, heartbeat.stderr), strict=True):
            log.extend(tail)
        trouble = f", which holds its result but {heartbeat.trouble}" if heartbeat.trouble else ""
        self._show(f'on {worker} (queue "{queue}"){trouble}')

    def cut_off(self, address: str) -> None:
        self._show(f"out of sight: the Temporal server at {address} does not answer")

    def _show(self, line: str) -> None:
        if line != self._line:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            write_atomic(self._file, " ".join(line.split()).encode() + b"\n")
            self._line = line


class _Log:
    """A log that is made from the tails in heartbeats, until the whole one arrives."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen = size_of(path)

    def extend(self, tail: Tail) -> None:
        end, missed = tail.offset + len(tail.data), tail.offset - self._seen
        if end <= self._seen:
            return
        self._path.parent.mkdir(exist_ok=True)
        with self._path.open("ab") as file:
            if missed > 0:
                file.write(b"\n[piton: %d bytes are left out until the attempt ends]\n" % missed)
            file.write(tail.data[max(-missed, 0) :])
        self._seen = end
