"""A run's events as server-sent events."""

import time
from collections.abc import AsyncIterator, Generator, Iterator

import anyio
import msgspec
from starlette.datastructures import Headers
from starlette.responses import Response, StreamingResponse

from piton.control.run import Run
from piton.control.verbs import Count
from piton.control.views.run_reader import PAGE
from piton.errors import Malformed, PitonError, Refused
from piton.web.endpoints import RUN, Endpoints
from piton.web.errors import error_body
from piton.web.site import Site

STREAMS = Endpoints()
MEDIA = "text/event-stream"
# A comment this often keeps proxies from closing a quiet stream.
HEARTBEAT_SECONDS = 15
# A busy run commits very often, so events are sent in batches this far apart.
BATCH_SECONDS = 0.05


@STREAMS.get(RUN + "/stream", MEDIA)
def stream(
    site: Site, run: Run, headers: Headers, *, after: Count = 0, stay: bool = False
) -> Response:
    """Each event of the journal after a cursor, as it is committed.

    A message's `id` is its cursor, and the header `Last-Event-ID` takes the place of `after`.
    A message named `summary` follows each change. The stream closes with `end` once the run has
    ended, unless `stay` is true, and with `error` if the run can no longer be read.
    """
    if last := headers.get("last-event-id"):
        try:
            after = msgspec.convert(last, Count, strict=False)
        except ValueError:
            raise Malformed("Last-Event-ID must be the `id` of a message of this stream.") from None
    if after > (seq := run.summary().seq):
        raise Refused(f"run {run.id} has {seq} events, so there is none numbered {after}.")
    return StreamingResponse(
        _threaded(_messages(site, run, after, stay)),
        media_type=MEDIA,
        headers={"x-accel-buffering": "no"},
    )


def _messages(site: Site, run: Run, after: int, stay: bool) -> Generator[bytes, None, None]:
    """Yields at least every second, if only b"", so that a closed connection is soon noticed."""
    try:
        yield from _follow(site, run, after, stay)
    except (PitonError, OSError) as error:
        yield _message(b"event: error", error_body(error))


def _follow(site: Site, run: Run, after: int, stay: bool) -> Iterator[bytes]:
    last_sent, heartbeat_at = None, time.monotonic()
    for _ in run.changes():
        current = run.live, (summary := run.summary())
        while entries := run.events(after, limit=min(PAGE, max(summary.seq - after, 0))):
            yield b"".join(_message(b"id: %d" % entry.seq, entry) for entry in entries)
            after = entries[-1].seq
        if current != last_sent:
            last_sent = current
            yield _message(b"event: summary", summary)
        if summary.ended and not stay:
            yield _message(b"event: end", summary)
            return
        if site.closing.wait(BATCH_SECONDS):
            return
        if time.monotonic() - heartbeat_at < HEARTBEAT_SECONDS:
            yield b""
        else:
            heartbeat_at = time.monotonic()
            yield b":\n\n"


def _message(head: bytes, value: object) -> bytes:
    return b"%b\ndata: %b\n\n" % (head, msgspec.json.encode(value))


async def _threaded(messages: Generator[bytes, None, None]) -> AsyncIterator[bytes]:
    # A thread of its own, so that streams never use up those that other requests need.
    own = anyio.CapacityLimiter(1)
    try:
        while (
            data := await anyio.to_thread.run_sync(next, messages, None, limiter=own)
        ) is not None:
            if data:
                yield data
    finally:
        messages.close()
