"""The hash chain: each hash covers an event's body and the hash before it."""

import sqlite3
from collections.abc import Iterator, Mapping
from functools import cache
from hashlib import sha256

import msgspec

from piton.folder import RunFolder
from piton.journal.database import damaged
from piton.kernel.events import AnyEvent

encode = msgspec.json.Encoder().encode


@cache
def _decoder() -> msgspec.json.Decoder[AnyEvent]:
    """Made on first use: it takes milliseconds, and a new run reads no event."""
    return msgspec.json.Decoder(AnyEvent)


def next_hash(previous: str, body: bytes) -> str:
    return sha256(previous.encode() + body).hexdigest()


def decode(folder: RunFolder, seq: int, body: bytes) -> AnyEvent:
    try:
        return _decoder().decode(body)
    except ValueError as error:
        raise damaged(folder, f"event {seq} cannot be read ({error})") from None


def verified(
    db: sqlite3.Connection,
    folder: RunFolder,
    seq: int = 0,
    head: str = "",
    receipts: Mapping[int, str] | None = None,
) -> Iterator[tuple[int, bytes, str]]:
    """The events after `seq`, each checked as it is given. Raises JournalDamaged at a fault.

    `receipts` has the hash of each event that the keeper knows to have started a launch. That
    reveals what the chain cannot: a journal whose last events and head were rolled back together.
    """
    rows = db.execute(
        "SELECT seq, CAST(body AS BLOB), CAST(hash AS BLOB) FROM events WHERE seq > ? ORDER BY seq",
        (seq,),
    )
    for number, body, stored in rows:
        seq += 1
        if number != seq:
            raise damaged(folder, f"event {seq} is missing")
        head = next_hash(head, body)
        if head.encode() != stored:
            raise damaged(folder, f"event {seq} was edited or moved")
        if receipts and receipts.get(seq, head) != head:
            raise damaged(folder, f"event {seq} is not the one that ordered launch {seq}")
        yield seq, body, head
    recorded = db.execute("SELECT seq, hash FROM head").fetchall()
    if recorded != [(seq, head.encode())]:
        raise damaged(folder, f"it ends at event {seq}, which is not where its head says it does")
    if receipts and max(receipts) > seq:
        raise damaged(
            folder,
            f"it ends at event {seq}, but event {max(receipts)} is known to have started a node, "
            "so it was rolled back",
        )
