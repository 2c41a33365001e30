"""Keeping proofs and approvals true of the files.

The files are compared before a request opens, a risky node or a proof starts, and the run parks or
ends. Whoever changed them, a stale `verify` node runs again before anything relies on it. If it
was not one of the run's own nodes, open requests are also asked again, approvals that have not
been used are void, and the writers whose scope was touched have their checks run again.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from piton.graph.plan import reach
from piton.graph.scopes import covers
from piton.kernel import events as ev
from piton.kernel.advance import advance
from piton.kernel.approvals import all_nodes
from piton.kernel.commands import Comparison
from piton.kernel.decision import Decision
from piton.kernel.flow import proceed
from piton.kernel.retire import Retirement
from piton.kernel.state import ENDED, Instance, State

# The journal names no more changed paths than this in one event.
PATHS_KEPT = 1000
_BEST_OF = ("candidate", "pick")


def depends_on_tree(state: State) -> bool:
    """Whether the graph has a checked writer or a proof, so that its files are watched."""
    plan = state.root.plan
    graphs = [plan.graph]
    for node in all_nodes(plan).values():
        if node.scope or (node.repair and node.repair.kind == "agent"):
            return True
        graphs += [node.inner] if node.inner else []
    return any(graph.verify or graph.criteria for graph in graphs)


def take_comparison(decision: Decision, seen: Comparison) -> None:
    state, tree = decision.state, decision.state.tree
    if seen.against != tree.known:
        return  # Another process has recorded a newer comparison meanwhile.
    tree.fresh = True
    if tree.watched and seen.tree == tree.known and not (tree.dirty or tree.waited or seen.changed):
        return
    logs = _written_by_services(state, seen)
    others = [path for path in _not_by_the_run(state, seen.changed) if path not in logs]
    outside = tuple(dict.fromkeys((*others, *seen.late, *tree.disowned())))
    changed = outside or _spoils_proof(state, seen, logs)
    rechecks = tuple(one.address for one in _to_recheck(state, outside))
    keeps_changing = bool(rechecks) and tree.rechecked
    decision.emit(
        ev.Compared(
            seen.tree,
            tree.known,
            changed[:PATHS_KEPT],
            outside=bool(outside),
            rechecks=() if keeps_changing else rechecks,
            diff=seen.diff,
            patch=seen.patch if outside else None,
            at=decision.now,
        )
    )
    if keeps_changing:
        decision.halt("unproven", ev.Author(), stop=False)
    elif outside:
        ask_again(decision)


def _written_by_services(state: State, seen: Comparison) -> set[str]:
    """By-products that change again while a clean-up is still to come, as a server's log does.

    Once a person has been asked, no change is excused: they must see what they approve.
    """
    if not seen.rewritten or state.tree.unscoped or state.tree.asked:
        return set()
    to_come = any(one.cleanup and one.status not in ENDED for one in state.nodes.values())
    return set(seen.rewritten) if to_come else set()


def _not_by_the_run(state: State, paths: tuple[str, ...]) -> list[str]:
    """Those of the changed paths that no command, and no writer still at work, can have changed."""
    if state.tree.unscoped:
        return []
    scopes = [state.claims.held[one].paths or () for one in state.claims.at_work()]
    return [path for path in paths if not any(covers(scope, path) for scope in scopes)]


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


def _spoils_proof(state: State, seen: Comparison, logs: set[str]) -> tuple[str, ...]:
    """Those changes by the run's own commands that make a proof stale.

    A by-product, such as a log or a pid file, does not if a second proof could do harm: after
    clean-up has removed what the proof needs, or where the proof is a person's or may run only
    once. Nor do the `logs` of a service just after a proof, or no proof could ever count.
    """
    name = state.root.plan.graph.verify
    node = state.nodes[name].node if name else None
    once = node is not None and (node.once or node.kind == "approve")
    ignored = set(seen.by_products) if once or state.tree.cleaned else set()
    ignored |= logs if state.tree.before_proof else set()
    paths = (
        *(path for path in seen.changed if path not in ignored),
        *(() if once else seen.during),
    )
    return tuple(dict.fromkeys(paths))


def _to_recheck(state: State, paths: tuple[str, ...]) -> Iterator[Instance]:
    """The passed writers whose scope someone else has touched, and the proofs of inner graphs."""
    for one in list(state.nodes.values()) if paths and not state.halt else ():
        if one.status != "passed" or one.role not in ("node", "item") or one.is_container:
            continue
        if state.is_proof(one):
            wanted = one.frame is not state.root and one.node.kind == "run" and not one.node.once
        else:
            wanted = bool(one.node.check and one.scope) and any(
                path in one.wrote or covers(one.scope or (), path) for path in paths
            )
        if wanted and not _is_superseded(state, one):
            yield one


def _is_superseded(state: State, instance: Instance) -> bool:
    """Whether a later writer has built on it, so that its check may be false on purpose.

    An example is a node that writes a test and checks that it fails, before the node that fixes it.
    """
    return any(one.wrote for one in _descendants(state, instance))


def _descendants(state: State, instance: Instance) -> Iterator[Instance]:
    for holder in (instance, *state.around(instance)):
        if holder.role == "node":
            for step in reach(holder.step.dependents, lambda step: step.dependents):
                later = state.at(holder.frame, step)
                yield from (later, *state.within(later))


def ask_again(decision: Decision) -> None:
    """Withdraw each open approval, and void each `approve` node that nothing has acted on."""
    state = decision.state
    for one in list(state.waiting.values()):
        if one.request and one.request.about_tests:
            decision.wait(one, replace(one.request, digest=""))
        elif one.waits_for("approval"):
            decision.ready(one, "ask")
    retirement = Retirement(state)
    for one in state.nodes.values() if not state.halt else ():
        approved = one.node.kind == "approve" and one.status == "passed" and not one.is_map
        if approved and _is_unused(list(_descendants(state, one))):
            retirement.add(one, "the files changed after it was approved")
    if void := retirement.close():
        nodes = tuple(one.address for one in void)
        decision.emit(ev.Retired("files", nodes, retirement.partly(void), at=decision.now))


def _is_unused(later: list[Instance]) -> bool:
    """Whether none of the nodes after an approval has done work, and the run still rests on it."""
    # A launch with no result that is no longer running never started.
    launched = (one for one in later if one.launches and not one.node.wait)
    if any(one.result or one.status == "running" for one in launched):
        return False
    statuses = {one.status for one in later}
    return bool(statuses & {"ready", "waiting", "pending"}) or statuses <= {"passed", "skipped"}
