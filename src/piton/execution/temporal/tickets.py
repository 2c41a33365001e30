"""The runner's record of a launch that it sends away. The next runner finds the activity by it."""

import hashlib
import os
import time
from pathlib import Path

import msgspec

from piton.errors import JournalDamaged
from piton.execution.order import Order
from piton.execution.receipts import sync_folder
from piton.folder import RunFolder
from piton.graph.model import Frozen
from piton.workspace.refs import plain

# The least time for which a Temporal server remembers an activity that has ended.
_RETENTION = 3600.0


class Ticket(Frozen, frozen=True):
    activity: str
    order: Order
    issued_at: float


class Tickets:
    """A ticket is on the disk before its activity is started. So no ticket means no activity."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def issue(self, order: Order) -> Ticket:
        # With the seal, a copy of the run's folder never names the original's later launches.
        unique = hashlib.sha256(f"{order.token} {order.seal}".encode()).hexdigest()[:16]
        activity = f"{plain(order.run)}.{plain(order.address)}.{order.launch}.{unique}"
        ticket = Ticket(activity, order, time.time())
        path = self._path(order.launch)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_bytes(msgspec.json.encode(ticket))
        _sync(draft)
        draft.replace(path)
        _sync(path.parent)
        _sync(path.parent.parent)
        return ticket

    def find(self, launch: int) -> Ticket | None:
        path = self._path(launch)
        try:
            return msgspec.json.decode(path.read_bytes(), type=Ticket)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError:
            raise JournalDamaged(
                f"{path} is damaged, so a node's remote attempt cannot be found. Make sure that "
                "no worker still runs it, remove that file, and resume to have it run again."
            ) from None

    def accept(self, launch: int) -> None:
        """Note that the server has had the activity."""
        self._path(launch).with_suffix(".accepted").touch()

    def withdraw(self, launch: int) -> None:
        """For an activity that is over and never ran."""
        self._path(launch).unlink()

    def may_be_forgotten(self, ticket: Ticket) -> bool:
        """Whether a server that does not know the activity might once have."""
        accepted = self._path(ticket.order.launch).with_suffix(".accepted").exists()
        return accepted or time.time() - ticket.issued_at > _RETENTION

    def _path(self, launch: int) -> Path:
        return self._folder.attempt(launch) / "ticket.json"


def _sync(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        sync_folder(fd) if path.is_dir() else os.fsync(fd)
    finally:
        os.close(fd)
