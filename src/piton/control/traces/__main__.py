"""The process that follows a run's journal and sends its spans, until its stdin is closed."""

import fcntl
import select
import sys
from pathlib import Path

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from piton.control.traces.spans import Spans
from piton.control.views.replay import Replay
from piton.folder import RunFolder, write_atomic

POLL_SECONDS = 1.0
RETRY_SECONDS = 30.0
# With prompts and outputs at their longest, this is still under a collector's usual 20 MiB.
BATCH = 100


class Exporter:
    def __init__(self, folder: RunFolder) -> None:
        self._replay = Replay(folder)
        self._spans = Spans(folder, self._replay)
        self._otlp = OTLPSpanExporter()
        # Holds the number of the last event whose spans a collector has accepted.
        self._cursor = folder.path / "trace.sent"
        sent = self._cursor.read_bytes() if self._cursor.exists() else b""
        self._sent = int(sent) if sent.isdigit() else 0
        self._unsent: list[ReadableSpan] = []

    def catch_up(self) -> bool:
        """Whether all was sent. If not, the journal keeps the rest for the next try."""
        if len(self._unsent) >= BATCH and not self._send():
            return False
        for event in self._replay.events():
            ended = self._spans.ended_by(event)
            if self._replay.state.seq > self._sent:
                self._unsent += ended
            if len(self._unsent) >= BATCH and not self._send():
                return False
        return not self._unsent or self._send()

    def _send(self) -> bool:
        if self._otlp.export(self._unsent) != SpanExportResult.SUCCESS:
            return False
        self._unsent = []
        write_atomic(self._cursor, b"%d" % self._replay.state.seq)
        return True


def main(folder: RunFolder) -> int:
    with (folder.path / "trace.lock").open("w") as lock:
        # The process of an earlier runner may still be sending.
        fcntl.flock(lock, fcntl.LOCK_EX)
        exporter = Exporter(folder)
        pause = POLL_SECONDS
        while not select.select([sys.stdin], [], [], pause)[0]:
            pause = POLL_SECONDS if exporter.catch_up() else RETRY_SECONDS
        return 0 if exporter.catch_up() else 1


if __name__ == "__main__":
    sys.exit(main(RunFolder(Path(sys.argv[1]))))
