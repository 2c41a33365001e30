"""ticket.json: the Temporal activity of a remote launch, so that a later runner can find it."""

import hashlib
import os
import time
from pathlib import Path

import msgspec

from piton.errors import JournalDamaged
from piton.execution.order import Order
from piton.execution.receipts import sync_folder
from piton.folder import RunFolder, write_atomic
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
        # With the event's hash, a copied run never uses the ids of the original's later launches.
        unique = hashlib.sha256(f"{order.token} {order.seal}".encode()).hexdigest()[:16]
        activity = f"{plain(order.run)}.{plain(order.address)}.{order.launch}.{unique}"
        ticket = Ticket(activity, order, time.time())
        path = self._path(order.launch)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, msgspec.json.encode(ticket), sync=True)
        for folder in path.parents[:2]:
            fd = os.open(folder, os.O_RDONLY)
            try:
                sync_folder(fd)
            finally:
                os.close(fd)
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
        """Record that the server has accepted the activity."""
        self._path(launch).with_suffix(".accepted").touch()

    def withdraw(self, launch: int) -> None:
        """Delete the ticket of an activity that a worker refused, so that it can be sent again."""
        self._path(launch).unlink()

    def may_be_forgotten(self, ticket: Ticket) -> bool:
        """Whether a server that does not know the activity might once have."""
        accepted = self._path(ticket.order.launch).with_suffix(".accepted").exists()
        return accepted or time.time() - ticket.issued_at > _RETENTION

    def _path(self, launch: int) -> Path:
        return self._folder.attempt(launch) / "ticket.json"
