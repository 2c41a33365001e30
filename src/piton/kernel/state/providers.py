"""Which model providers are refusing work. Agents that share a provider wait together."""

from collections import Counter

from piton.graph.results import Failure, Result


class Providers:
    def __init__(self) -> None:
        # Provider -> the time until which it is over its quota.
        self.throttled: dict[str, float] = {}
        # How often in a row each has been, which makes the next wait longer.
        self.throttles: Counter[str] = Counter()
        # Provider -> how it refused the login. A resume or a retry lets it be tried again.
        self.locked_out: dict[str, Failure] = {}

    def note_throttle(self, provider: str, until: float) -> None:
        self.throttled[provider] = until
        self.throttles[provider] += 1

    def note_result(self, provider: str, result: Result) -> None:
        if result.failure and result.failure.kind == "auth":
            self.locked_out[provider] = result.failure
        if result.outcome == "passed":
            del self.throttles[provider]

    def is_throttled(self, provider: str, now: float) -> bool:
        return self.throttled.get(provider, 0.0) > now
