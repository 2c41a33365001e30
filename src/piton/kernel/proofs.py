"""Keeping proofs true of the files.

The files are compared before a request opens, a risky node or a proof starts, and the run parks or
ends. Whoever changed them, a stale `verify` node runs again before anything relies on it.
"""

from collections.abc import Iterable

from piton.kernel import events as ev
from piton.kernel.advance import advance
from piton.kernel.decision import Decision
from piton.kernel.flow import proceed
from piton.kernel.state import Instance, State

_BEST_OF = ("candidate", "pick")


def open_requests(decision: Decision) -> None:
    """Open the requests that were waiting for a comparison, once the proofs match the files."""
    state = decision.state
    while asking := [one for one in state.tree.asking if not state.waits_for_proof(one)]:
        if not is_compared(state):
            return
        if not prove_again(decision, stale_before(state, asking)):
            for instance in asking:
                if instance in state.tree.asking and not state.waits_for_proof(instance):
                    proceed(decision, instance, compared=True)
        advance(decision)


def is_compared(state: State) -> bool:
    """Whether the files are known at this moment. If not, the runner is asked to compare them."""
    tree = state.tree
    tree.wanted = tree.watched and not tree.fresh
    return not tree.wanted


def stale_proofs(state: State) -> list[Instance]:
    """The verify node and the criteria that passed before the files last changed."""
    plan = state.root.plan
    names = [*plan.verifiers, *(f"criteria[{n + 1}]" for n in range(len(plan.graph.criteria)))]
    proofs = (state.nodes[name] for name in names)
    return [one for one in proofs if one.status == "passed" and is_stale(state, one)]


def stale_before(state: State, instances: Iterable[Instance]) -> list[Instance]:
    """The run's `verify` node if it is stale, and those of inner graphs that these come after."""
    inner = (one for each in instances for one in state.proofs_before(each) if one.parent)
    stale = [one for one in dict.fromkeys(inner) if _is_stale_in_its_graph(state, one)]
    return [one for one in stale_proofs(state) if not one.step.criterion] + stale


def _is_stale_in_its_graph(state: State, proof: Instance) -> bool:
    """The work of other items and graphs does not count, nor any once its clean-up has run."""
    if proof.status != "passed" or not is_stale(state, last := last_check_of(state, proof)):
        return False
    if last.began < state.tree.changed_outside_at:
        return True
    since = [one for one in state.within(state.nodes[str(proof.parent)]) if one.began > last.began]
    worked = [one for one in since if one.launches and not state.proves(one)]
    if any(one.cleanup for one in worked):
        return False
    return any(one.wrote or one.scope is None for one in worked)


def spoiled_before(state: State, instance: Instance) -> list[Instance]:
    """The `verify` nodes before an instance whose files someone else has changed since."""
    changed_at = state.tree.changed_outside_at
    return [
        one
        for one in (state.proofs_before(instance) if changed_at else ())
        if one.status == "passed" and last_check_of(state, one).began < changed_at
        if is_stale(state, one)
    ]


def last_check_of(state: State, instance: Instance) -> Instance:
    """The `NODE/check` that has passed since the node did, or else the node itself."""
    again = state.nodes.get(f"{instance.address}/check")
    return again if again and again.role == "recheck" and again.status == "passed" else instance


def is_stale(state: State, instance: Instance) -> bool:
    """Whether the files have changed since a check, proof or verdict was made."""
    # A writer's checks run after its own changes, and those are recorded when it ends.
    # Candidates do not count: the winner's work is checked again if its merge changes it.
    parts = [one for one in (instance, *state.within(instance)) if one.role not in _BEST_OF]
    made = [one.finished if one.wrote else one.began for one in parts if one.launches]
    # A read-only winner has no merge, so its own launch is what saw the files.
    if instance.winner and not instance.launches:
        made.append(state.nodes[instance.winner].began)
    made += [at for one in parts if (at := state.effects.ran_at(one)) is not None]
    return min(made, default=instance.began) < state.tree.changed_at


def prove_again(decision: Decision, stale: list[Instance]) -> bool:
    """Have stale proofs run again. True if that, or the lack of it, now holds other work up."""
    state = decision.state
    if not stale or state.halt or state.tree.reproving:
        return False
    if state.tree.reproved:
        decision.halt("unproven", ev.Author(), stop=False)
    else:
        decision.emit(ev.Retired("proof", tuple(one.address for one in stale), at=decision.now))
    advance(decision)
    return True
