"""Replace secret values with `***`. The keeper imports this, so it needs only the stdlib."""

from __future__ import annotations

import os

TYPE_CHECKING = False  # Importing `typing` would double the keeper's start-up time.
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

MASK = b"***"
# Each line of a multi-line secret is also masked by itself, except short ones such as `}`.
SHORTEST_LINE = 8


class Masker:
    """Masks one stream, wherever its chunks are cut, or any number of whole values."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._forms = {form for secret in secrets for form in _forms(secret)}
        self._held = b""
        # How many of the held bytes the last mask already stands for.
        self._covered = 0

    def feed(self, chunk: bytes) -> bytes:
        """What is safe to write now. Only the possible start of a secret is held back."""
        if not self._forms:
            return chunk
        data = self._held + chunk
        cut = min(_partial_match_start(data, form) for form in self._forms)
        masked, covered = self._mask(data, cut, self._covered)
        self._held, self._covered = data[cut:], max(covered - cut, 0)
        return masked

    def flush(self) -> bytes:
        """What was held back, at the end of the stream."""
        masked, _ = self._mask(self._held, len(self._held), self._covered)
        self._held, self._covered = b"", 0
        return masked

    def whole(self, data: bytes) -> bytes:
        return self._mask(data, len(data), 0)[0]

    def text(self, text: str) -> str:
        if not self._forms:
            return text
        return self.whole(text.encode(errors="replace")).decode(errors="replace")

    def value(self, value: Any) -> Any:
        """A JSON value with its keys, strings and numbers masked."""
        if not self._forms or value is None or isinstance(value, bool):
            return value
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        masked = self.text(str(value))
        return value if masked == str(value) else masked

    def file(self, path: str | os.PathLike[str]) -> None:
        """Mask a file in place, if it exists. JSON stays JSON."""
        if not self._forms or not os.path.isfile(path):
            return
        import json

        with open(path, "rb") as file:
            data = file.read()
        try:
            value = json.loads(data)
            safe = self.value(value)
            masked = data if safe == value else json.dumps(safe).encode()
        except (ValueError, RecursionError):
            masked = self.whole(data)
        if masked != data:
            with open(path, "wb") as file:
                file.write(masked)

    def _mask(self, data: bytes, cut: int, covered: int) -> tuple[bytes, int]:
        """`data[covered:cut]` masked, and how far that reaches. Overlaps share one mask."""
        spans = []
        for form in self._forms:
            start = data.find(form)
            while 0 <= start < cut:
                spans.append((start, start + len(form)))
                start = data.find(form, start + 1)
        parts = []
        for start, end in sorted(spans):
            if start >= covered:
                parts += [data[covered:start], MASK]
            covered = max(covered, end)
        parts.append(data[covered:cut])
        return b"".join(parts), covered


def _forms(secret: str) -> set[bytes]:
    """A secret as programs print it: trimmed, line by line, and inside a JSON string."""
    import json

    whole = secret.strip()
    lines = [line.strip() for line in whole.splitlines()]
    forms = {whole, *(line for line in lines if len(line) >= SHORTEST_LINE)}
    forms |= {json.dumps(whole, ensure_ascii=narrow)[1:-1] for narrow in (True, False)}
    return {form.encode(errors="surrogateescape") for form in forms if form}


def _partial_match_start(data: bytes, form: bytes) -> int:
    """Where the longest end of `data` that may yet grow into `form` begins."""
    start = data.find(form[:1], max(len(data) - len(form) + 1, 0))
    while start >= 0 and not form.startswith(data[start:]):
        start = data.find(form[:1], start + 1)
    return len(data) if start < 0 else start
