"""What a run has spent, and the `limits` that it is held to. No amount ever goes down."""

from piton.graph.model import Limits
from piton.kernel.events import Finished
from piton.kernel.state.instance import Instance, Launch

# The limits that park a run when they are spent. `retries` and `amends` refuse a verb instead.
BUDGETS = ("nodes", "high_tier", "cost_usd", "tokens", "time")


class Budget:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.tokens = 0
        self.cost_usd = 0.0
        # False once an agent has not said what it cost.
        self.cost_known = True
        self.nodes_started = 0
        # The addresses that have used a `high` tier agent.
        self.high_tier: set[str] = set()
        # The time in which at least one launch was running. It is made of the launches' own
        # durations, so it leaves out the time for which the run was parked or the machine asleep.
        self.seconds = 0.0
        # The stretches of that time that a running launch may still overlap, in order.
        self._spans: list[tuple[float, float]] = []

    def used(self) -> dict[str, float]:
        amounts = (
            self.nodes_started,
            len(self.high_tier),
            self.cost_usd,
            self.tokens,
            self.seconds,
        )
        return dict(zip(BUDGETS, amounts, strict=True))

    def is_spent(self, name: str) -> bool:
        cap: float | None = getattr(self.limits, name)
        return cap is not None and self.used()[name] >= cap

    def note_start(self, instance: Instance) -> None:
        self.nodes_started += not instance.launches
        if instance.node.at_try(instance.tries).tier == "high":
            self.high_tier.add(instance.address)

    def note_result(self, launch: Launch, event: Finished, *, others_running: bool) -> None:
        self._add_time(launch.event.at, launch.event.at + event.result.duration)
        if not others_running:
            self._spans.clear()
        instance, usage = launch.instance, event.result.usage
        if usage is None:
            may_have_spent = event.task == "work" and event.result.outcome in ("passed", "lost")
            self.cost_known &= not (launch.event.provider and may_have_spent)
            return
        self.tokens += usage.tokens
        instance.tokens += usage.tokens
        if usage.cost_usd is None:
            self.cost_known = False
        else:
            self.cost_usd += usage.cost_usd
            instance.cost_usd = (instance.cost_usd or 0.0) + usage.cost_usd

    def _add_time(self, start: float, end: float) -> None:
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
