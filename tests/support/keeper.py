"""Drive a real keeper through its executor, and find the keeper of a run."""

import contextlib
import select
import time

import psutil

from piton.execution.local import LocalExecutor
from piton.execution.order import Order
from piton.folder import RunFolder
from piton.graph.config import Config
from piton.graph.model import Node
from support.project import alive, until


def keepers(under):
    """The living keepers of the runs below a folder."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            words = process.cmdline()
            if words[1:3] == ["-I", "-S"] and words[-1].startswith(f"{under}/"):
                found.append(process)
    # Between `vfork` and `exec`, a keeper's child looks just like it.
    pids = {process.pid for process in found}
    return [process for process in found if _parent(process) not in pids]


def _parent(process):
    with contextlib.suppress(psutil.Error):
        return process.ppid()


def kill_keeper(under):
    (keeper,) = until(lambda: keepers(under))
    keeper.kill()
    until(lambda: not alive(keeper.pid))


def pid_in(project, name):
    """The pid that a node has written to a file."""
    return int(until(lambda: project.lines(name))[0])


class Bench:
    """A stand-in for the runner."""

    def __init__(self, project, path=None):
        self.project = project
        self.folder = RunFolder(path or project.path / "run")
        self.folder.path.mkdir(exist_ok=True)
        self.executor = None
        self._ended = {}
        self.restart()

    def restart(self, **env):
        """Become a new runner, which remembers nothing."""
        if self.executor:
            self.executor.close()
        self.executor = LocalExecutor(self.folder, "token", Config(), self.project.env | env)

    def order(self, body, launch=1, order=None, **fields):
        return Order(
            run="run",
            token="token",
            launch=launch,
            seal=f"seal{launch}",
            address="node",
            node=Node("node", **{"kind": "run", "body": body} | fields),
            workspace=str(self.project.path),
            **order or {},
        )

    def start(self, *args, **fields):
        self.executor.start(self.order(*args, **fields))

    def run(self, body, launch=1, **fields):
        self.start(body, launch, **fields)
        return self.result(launch)

    def attach(self, launch=1):
        self.executor.attach(launch)
        return self.result(launch)

    def result(self, launch=1):
        deadline = time.monotonic() + 90
        while launch not in self._ended:
            assert select.select([self.executor], [], [], deadline - time.monotonic())[0]
            for number, result in self.executor.results():
                assert number not in self._ended
                self._ended[number] = result
        return self._ended.pop(launch)

    def on_record(self, text):
        receipts = self.folder.receipts
        return receipts.exists() and text in receipts.read_text()
