"""The gates and spent loops that stand in a run's way, and what a person can do about each."""

from piton.graph.model import Frozen
from piton.kernel.interventions import makers_behind, may_be_overruled
from piton.kernel.state import Instance, State


class Refusal(Frozen, frozen=True, omit_defaults=False):
    node: str
    # The agents and turns that `piton revise RUN NODE` would reach. If none, it is refused.
    revise_to: tuple[str, ...]
    # Whether `piton approve RUN NODE --reason` passes it. A failed check is never overruled.
    may_overrule: bool


def refusals(state: State) -> list[Refusal]:
    """Those that have failed. A gate that waits with the verdict `blocked` is in `pending`."""
    failed = (one for one in state.nodes.values() if one.status == "failed" and one.failing)
    return [
        Refusal(one.address, revise_to(state, one), may_be_overruled(one))
        for one in failed
        if may_be_overruled(one) or (one.reason == "exhausted" and one.step.loops)
    ]


def revise_to(state: State, subject: Instance | None) -> tuple[str, ...]:
    """Whom a comment on this node would reach. With None: a comment on the complete run."""
    return tuple(one.address for one in makers_behind(state, subject))
