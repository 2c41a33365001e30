"""The ids of a run's trace and spans. Every process computes the same ones."""

import hashlib
import re

from piton.folder import RunFolder, write_atomic
from piton.kernel.events import Created

_TRACEPARENT = r"00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}"


class TraceIds:
    def __init__(self, folder: RunFolder, created: Created, traceparent: str = "") -> None:
        """`traceparent` is the caller's span. Only the one that a run is first given counts."""
        self._seed = f"{created.token} {created.run} {created.at}"
        kept = folder.path / "trace.parent"
        if not kept.exists():
            valid = re.fullmatch(_TRACEPARENT, traceparent)
            write_atomic(kept, traceparent.encode() if valid else b"")
        outer = re.fullmatch(_TRACEPARENT, kept.read_text(errors="replace"))
        self.trace = int(outer[1], 16) if outer else self._hash("trace", 16)
        self.outer_span = int(outer[2], 16) if outer else None

    def span(self, name: str) -> int:
        return self._hash(name, 8)

    def launch(self, number: int) -> int:
        return self.span(f"launch {number}")

    def traceparent(self, launch: int) -> str:
        """The W3C header that makes a node's own spans the children of its launch."""
        return f"00-{self.trace:032x}-{self.launch(launch):016x}-01"

    def _hash(self, name: str, size: int) -> int:
        return int.from_bytes(hashlib.sha256(f"{self._seed} {name}".encode()).digest()[:size])
