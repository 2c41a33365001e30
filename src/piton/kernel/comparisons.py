"""What a comparison of the files means: who changed them, and what that makes void.

If it was not one of the run's own nodes, open requests are asked again, approvals that have not
been used are void, and the writers whose scope was touched have their checks run again.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from piton.graph.plan import reach
from piton.graph.scopes import covers
from piton.kernel import events as ev
from piton.kernel.approvals import all_nodes
from piton.kernel.commands import Comparison
from piton.kernel.decision import Decision
from piton.kernel.retire import Retirement
from piton.kernel.state import ENDED, Instance, State

# The journal names no more changed paths than this in one event.
PATHS_KEPT = 1000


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


def _spoils_proof(state: State, seen: Comparison, logs: set[str]) -> tuple[str, ...]:
    """Those changes by the run's own commands that make a proof stale.

    A by-product, such as a log or a pid file, does not if a second proof could do harm: after
    clean-up has removed what the proof needs, or where the proof is a person's or may run only
    once. Nor do the `logs` of a service just after a proof, or no proof could ever count.
    """
    name = state.root.plan.graph.verify
    node = state.nodes[name].node if name else None
    hard_to_repeat = node is not None and (node.once or node.kind == "approve")
    ignored = set(seen.by_products) if hard_to_repeat or state.tree.cleaned else set()
    if state.tree.before_proof:
        ignored |= logs
    paths = (
        *(path for path in seen.changed if path not in ignored),
        *(() if hard_to_repeat else seen.during),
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
