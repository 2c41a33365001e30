"""The time in which at least one attempt was running.

It is made of the attempts' own durations, so parked time and a sleeping machine count for nothing.
"""


class BusyTime:
    def __init__(self) -> None:
        self.seconds = 0.0
        # In order, and none touches another.
        self._spans: list[tuple[float, float]] = []

    def add(self, start: float, end: float) -> None:
        spans, later = self._spans, []
        while spans and spans[-1][1] >= start:
            other = spans.pop()
            if other[0] > end:
                later.append(other)
            else:
                self.seconds -= other[1] - other[0]
                start, end = min(start, other[0]), max(end, other[1])
        self.seconds += end - start
        spans += [(start, end), *reversed(later)]

    def forget(self) -> None:
        """Nothing is running, so no span that is still to come can overlap these."""
        self._spans.clear()
