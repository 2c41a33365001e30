"""Whether a node runs, given how its needs and waits ended."""

from typing import Literal, NamedTuple

from piton.graph.plan import Step, followers, reach
from piton.kernel.state import ENDED, Instance, State

# How a need counts for a node. `veto`: a gate did not accept and another branch handled that, so
# the node is skipped whatever its `join`. `open`: that other branch has not ended yet.
NeedOutcome = Literal["pass", "skip", "veto", "fail", "open"]


class JoinResult(NamedTuple):
    runs: bool
    # The root cause, and whether it is a failure, which the node passes on even if it runs.
    cause: str | None = None
    tainted: bool = False


_RUNS = JoinResult(True)


def check_join(state: State, instance: Instance) -> JoinResult | None:
    """None while it is not known whether a gate's verdict will be handled."""
    if instance.role != "node" or instance.forced:
        return _RUNS
    step, node = instance.step, instance.node
    first: dict[NeedOutcome, Instance] = {}
    for earlier in step.needs:
        need = state.at(instance.frame, earlier)
        first.setdefault(_need_outcome(state, instance, need), need)
    for earlier in step.waits:
        sender = state.at(instance.frame, earlier)
        if (outcome := _need_outcome(state, instance, sender)) not in ("pass", "skip"):
            first.setdefault(outcome, sender)

    if node.join == "always":
        for name, verdicts in node.on.items():
            need = state.nodes[instance.frame.prefix + name]
            if need.verdict not in verdicts:
                blamed = first.get("fail")
                return JoinResult(False, _root(blamed or need), blamed is not None)
    if "open" in first and ("fail" not in first or node.join == "always"):
        return None
    if "fail" in first:
        return JoinResult(node.join == "always", _root(first["fail"]), tainted=True)
    if node.join == "always":
        return _RUNS
    if "veto" in first:
        return JoinResult(False, _root(first["veto"]))
    if "skip" in first and (node.join == "all" or "pass" not in first):
        return JoinResult(False, _root(first["skip"]))
    return _RUNS


def handlers(gate: Instance, verdict: str | None) -> list[Step]:
    """The dependents that declared that they run on this verdict."""
    if gate.role != "node":
        return []
    return [s for s in gate.step.dependents if verdict in s.node.on.get(gate.node.id, ())]


def _need_outcome(state: State, instance: Instance, need: Instance) -> NeedOutcome:
    if need.status == "passed" and not need.tainted and not instance.node.on:
        return "pass"
    wanted = instance.node.on.get(need.node.id)
    if need.tainted:
        return "skip" if _handles(state, instance, need.cause) else "fail"
    if need.status == "skipped":
        return "skip"
    if (
        need.status == "failed"
        and need.node.kind == "gate"
        and need.verdict not in (None, "accept")
    ):
        if wanted and need.verdict in wanted:
            return "pass"
        return _after_veto(state, instance, need, declared=wanted is not None)
    if need.failing:
        return "fail"
    return "pass" if wanted is None or need.verdict in wanted else "skip"


def _after_veto(state: State, instance: Instance, gate: Instance, declared: bool) -> NeedOutcome:
    if gate.handled:
        return "skip" if declared else "veto"
    undecided = [
        step
        for step in handlers(gate, gate.verdict)
        if state.at(gate.frame, step).status not in ENDED
    ]
    # A handler that itself comes after this node cannot be waited for.
    if undecided and not reach([instance.step], followers).issuperset(undecided):
        return "open"
    return "fail"


def _handles(state: State, instance: Instance, cause: str | None) -> bool:
    """Whether this node is there to handle the very verdict that caused a skip."""
    return any(
        instance.frame.prefix + name == cause and state.nodes[cause].verdict in verdicts
        for name, verdicts in instance.node.on.items()
        if cause is not None
    )


def _root(need: Instance) -> str:
    return need.cause if need.cause and not need.failing else need.address
