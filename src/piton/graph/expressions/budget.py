"""Limits on the memory and the steps that one evaluation may use."""

from typing import Any

from piton.graph.expressions.values import VALUE_BYTES, ExpressionError, size
from piton.graph.model import MAX_FILE_BYTES

FUEL = 1_000_000
BYTES_PER_STEP = 128


class Budget:
    """Both bounds grow with the data read, so a large output can be used whole but not multiplied.

    That data is measured only once a bound is reached, which few evaluations do.
    """

    def __init__(self) -> None:
        self._max_bytes = MAX_FILE_BYTES
        self._fuel = FUEL
        self._read: dict[Any, Any] = {}

    def read(self, source: Any, value: Any) -> None:
        """Note a value from outside. Each source counts once."""
        self._read.setdefault(source, value)

    def spend(self, steps: int) -> None:
        self._fuel -= steps
        if self._fuel < 0:
            self._raise_limits()
        if self._fuel < 0:
            raise ExpressionError(
                f"it would take more than the limit of {FUEL:,} steps. Do this work in a command."
            )

    def fit(self, length: int) -> None:
        """Refuse a value of this size if there is no room for it."""
        if length > self._max_bytes:
            self._raise_limits()
        if length > self._max_bytes:
            raise ExpressionError(
                f"it would expand past the limit of {MAX_FILE_BYTES >> 20} MiB. "
                "Do this work in a command."
            )

    def build(self, length: int) -> None:
        """Count the steps and memory for building a value of this size."""
        self.fit(length)
        self.spend(1 + max(length, 0) // BYTES_PER_STEP)

    def measure(self, value: Any) -> int:
        """Count the steps and memory for this value, and return its size."""
        length = size(value, self._max_bytes)
        if length > self._max_bytes:
            self._raise_limits()
            length = size(value, self._max_bytes)
        self.build(length)
        return length

    def _raise_limits(self) -> None:
        length = sum(size(value) for value in self._read.values() if value is not None)
        # Text that is split may need a list entry for each character.
        self._max_bytes += length * VALUE_BYTES
        self._fuel += length * 4
        self._read = dict.fromkeys(self._read)
