"""Ready work in priority order, with what cannot start set aside in lanes.

An entry that is held up moves to the lane of the thing that holds it, and is not looked at again
until that lane opens. So 10,000 items behind one limit cost one check a step, not 10,000.
"""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from typing import Any, Generic, TypeVar

T = TypeVar("T")
Lane = tuple[str, Any]
Rank = tuple[Any, ...]


class ReadyQueue(Generic[T]):
    def __init__(self) -> None:
        self._main: list[tuple[Rank, int, T]] = []
        self._lanes: dict[Lane, list[tuple[Rank, int, T]]] = {}
        self._timers: list[tuple[float, int, Rank, T]] = []
        self._ticket = count()

    def push(self, rank: Rank, value: T, not_before: float = 0.0) -> None:
        if not_before:
            heappush(self._timers, (not_before, next(self._ticket), rank, value))
        else:
            heappush(self._main, (rank, next(self._ticket), value))

    def first(
        self,
        now: float,
        is_stale: Callable[[T], bool],
        held_by: Callable[[T], Lane | None],
        is_open: Callable[[Lane], bool],
    ) -> T | None:
        """The best entry that can start. It stays in the queue until it is stale."""
        timers = self._timers
        while timers and (timers[0][0] <= now or is_stale(timers[0][3])):
            _, ticket, rank, value = heappop(timers)
            heappush(self._main, (rank, ticket, value))
        heaps = [self._main, *(heap for lane, heap in self._lanes.items() if is_open(lane))]
        found = None
        while found is None and (heaps := [heap for heap in heaps if heap]):
            best = min(heaps, key=lambda heap: heap[0])
            value = best[0][2]
            if is_stale(value):
                heappop(best)
            elif (lane := held_by(value)) is None:
                found = value
            else:
                heappush(self._lanes.setdefault(lane, []), heappop(best))
        if self._lanes:
            for heap in self._lanes.values():
                while heap and is_stale(heap[0][2]):
                    heappop(heap)
            self._lanes = {lane: heap for lane, heap in self._lanes.items() if heap}
        return found

    def lanes(self) -> list[Lane]:
        return list(self._lanes)

    def next_timer(self) -> float | None:
        return self._timers[0][0] if self._timers else None
