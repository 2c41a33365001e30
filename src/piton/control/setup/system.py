"""`piton doctor`'s checks of the machine."""

import select
import tempfile
from contextlib import closing
from pathlib import Path

from piton.agents.versions import Oldest
from piton.errors import Unavailable
from piton.execution.keeper.wire import wait_for
from piton.execution.local import LocalExecutor
from piton.execution.order import Order
from piton.folder import RunFolder, keeper_pipes
from piton.graph.config import Config
from piton.graph.model import Node

GIT = Oldest("git", "2.28.0", "cannot make Piton's worktrees", "brew install git")


def try_keeper(runs_root: Path) -> str:
    """Have a real keeper run a command, on the file system that will hold the runs."""
    nearest = next(folder for folder in (runs_root, *runs_root.parents) if folder.exists())
    with tempfile.TemporaryDirectory(
        prefix=".piton-doctor-", dir=nearest, ignore_cleanup_errors=True
    ) as scratch:
        folder, token = RunFolder(Path(scratch)), "doctor"
        node = Node("doctor", "run", "true", timeout=30, effect="once")
        order = Order(
            run=token, token=token, launch=1, seal=token, address=node.id, node=node, workspace="/"
        )
        with closing(LocalExecutor(folder, token, Config())) as executor:
            executor.start(order)
            while not (ended := executor.results()):
                wait_for(executor.fileno(), select.POLLIN)
            sandboxed = keeper_pipes(folder).exists()
    if failure := ended[0][1].failure:
        raise Unavailable(f"it could not run `true`: {failure.message}")
    return "ran a command" + (", without Unix sockets, which are refused here" if sandboxed else "")
