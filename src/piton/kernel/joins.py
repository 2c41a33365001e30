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
        outcome = _need_outcome(state, instance, sender)
        if outcome not in ("pass", "skip") and not _carries_handled_failure(state, sender):
            first.setdefault(outcome, sender)

    if node.join in ("always", "some"):
        for name, verdicts in node.on.items():
            need = state.nodes[instance.frame.prefix + name]
            if need.verdict not in verdicts:
                blamed = first.get("fail")
                return JoinResult(False, _root(blamed or need), blamed is not None)
    if node.join == "some" and "fail" in first and _tolerated(state, instance):
        del first["fail"]
        first["pass"] = instance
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


def handled_by(state: State, instance: Instance) -> list[Instance]:
    """The failures that no longer fail the run once this instance has passed."""
    if instance.role != "node":
        return []
    on = ((state.nodes[instance.frame.prefix + n], said) for n, said in instance.node.on.items())
    found = [
        gate
        for gate, verdicts in on
        if gate.node.kind == "gate" and gate.status == "failed" and gate.verdict in verdicts
    ]
    if instance.node.join == "some":
        found += [one for one in _tolerated(state, instance) if may_be_tolerated(state, one)]
    return found


def may_be_tolerated(state: State, failed: Instance) -> bool:
    """Whether every path from a node leads to a `join: some` or to clean-up, and one to the first.

    Otherwise its failure keeps some other work from running, and so fails the run.
    """
    after = reach(failed.step.dependents, lambda s: () if s.node.join == "some" else s.dependents)
    blocked = [step for step in after if step.node.join not in ("some", "always")]
    return (
        any(step.node.join == "some" for step in after)
        and all(
            step.dependents and step.node.id != failed.frame.plan.graph.verify for step in blocked
        )
        and not _is_binding(state, failed)
    )


def _tolerated(state: State, instance: Instance) -> list[Instance]:
    """The failures despite which a `join: some` node runs. Empty if they keep it from running."""
    needs = [state.at(instance.frame, step) for step in instance.step.needs]
    items = (item for need in needs if need.is_map for item in state.inside(need.address))
    if not any(one.status == "passed" and not one.tainted for one in (*needs, *items)):
        return []

    def tainted_needs(step: Step) -> list[Step]:
        return step.needs + step.waits if state.at(instance.frame, step).tainted else []

    steps = sorted(reach(instance.step.needs, tainted_needs), key=lambda step: step.index)
    behind = [state.at(instance.frame, step) for step in steps]
    failed = [one for one in behind if one.status in ("failed", "cancelled")]
    # An approval or a gate that a failure skipped has said no more "yes" than one that failed.
    unasked = any(one.tainted and one.node.traits.judges for one in behind)
    if unasked or any(_is_binding(state, one) for one in failed):
        return []
    return [one for one in failed if not one.node.optional]


def _is_binding(state: State, failed: Instance) -> bool:
    """Whether a failure is one that nothing may tolerate: a gate's, a person's or a proof's."""
    return any(
        one.status == "cancelled"
        or one.node.traits.judges
        or state.is_proof(one)
        or (one.failure is not None and one.failure.kind == "denied")
        for one in (failed, *state.within(failed))
        if one.status in ("failed", "cancelled") and one.role != "candidate"
    )


def _carries_handled_failure(state: State, instance: Instance) -> bool:
    """Whether it is clean-up that passed, after a failure that a `join: some` has tolerated."""
    cause = state.nodes.get(instance.cause or "") if instance.status == "passed" else None
    return cause is not None and cause.handled and cause.node.kind != "gate"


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
    # A failure that a `join: some` has tolerated is still a failure for every other dependent.
    if need.failing or (need.status == "failed" and not need.node.optional):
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
