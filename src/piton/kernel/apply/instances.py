"""Making, moving and retiring instances, and keeping the indexes in step. Only `apply` uses it."""

from typing import Any

from msgspec.structs import replace

from piton.graph.model import Command, Node
from piton.graph.plan import Step, followers
from piton.kernel.events import Opened, Started, Status
from piton.kernel.state import ENDED, Frame, Instance, State
from piton.kernel.state.claims import HANDED, LOCK, RISKY
from piton.kernel.state.instance import MOVES
from piton.kernel.state.ready_queue import ReadyQueue


def add(state: State, instance: Instance) -> Instance:
    instance.take += state.counters["takes", instance.address]
    state.nodes[instance.address] = instance
    state.counts["pending"] += 1
    state.dirty[instance.address] = None
    if instance.role == "recheck":
        state.tree.reproving.add(instance)
    return instance


def add_step(state: State, frame: Frame, step: Step, owner: Instance | None) -> Instance:
    node = step.node
    made = Instance(frame.prefix + node.id, step, node, frame, (), 0)
    if owner:
        made.parent, made.alias = owner.address, owner.alias and f"{owner.alias}/{node.id}"
    _place(made, owner)
    return add(state, made)


def add_child(state: State, owner: Instance, address: str, index: int, **fields: Any) -> Instance:
    """An item of a map, a candidate, a pick, or the repair of a node."""
    made = Instance(
        address,
        owner.step,
        owner.node,
        owner.frame,
        (*owner.position, index),
        owner.ahead,
        parent=owner.address,
        round=owner.round,
        cleanup=owner.cleanup,
        **fields,
    )
    if made.role == "repair":
        made.node = repair_of(owner.node.at_try(owner.tries))
    return add(state, made)


def add_candidates(state: State, owner: Instance) -> list[Instance]:
    """Give a `best_of` node its candidates, keeping those that a retry has left it."""
    members = []
    for number in range(1, len(owner.node.best_of) + 1):
        address = f"{owner.address}[{number}]"
        made = state.nodes.get(address)
        if made is None:
            made = add_child(state, owner, address, number, role="candidate", item=owner.item)
            made.node, made.earlier_tries = owner.node.candidate(number), owner.round - 1
        members.append(made)
    state.agenda.extend(members)
    return members


def add_pick(state: State, owner: Instance, numbers: tuple[str, ...]) -> Instance:
    """The read-only agent, or the question for a person, whose verdict is the winner's number."""
    node, name = owner.node, f"{owner.node.id}/pick"
    last = len(node.best_of) + 1
    made = add_child(state, owner, f"{owner.address}/pick", last, role="pick", item=owner.item)
    if node.pick.how == "gate":
        made.node = Node(name, "agent", node.pick.body, routes=numbers, tier="high", attempts=2)
    else:
        made.node = Node(name, "ask", "Which candidate's work should be kept?", choices=numbers)
    state.agenda.append(made)
    return made


def repair_of(node: Node) -> Node:
    """A repair works where its node does and within the same scope, with no outside authority."""
    assert node.repair
    return replace(
        command_beside(node, node.repair.body),
        id=f"{node.id}/repair",
        kind=node.repair.kind,
        priority=node.priority,
        access="write",
        writes=node.writes,
        use=node.use,
        tier=node.tier,
        queue=node.queue,
    )


def command_beside(node: Node, command: Command = ("true",)) -> Node:
    """A plain command with the folder, shell and variables of a node."""
    return Node(
        node.id,
        "run",
        command,
        shell=node.shell,
        cwd=node.cwd,
        env=node.env,
        inherit_env=node.inherit_env,
        secrets=node.secrets,
    )


def add_recheck(state: State, owner: Instance) -> None:
    """Have a passed node's checks run again. The node keeps its result, and may not reopen."""
    node, address = owner.node, f"{owner.address}/check"
    _drop_recheck(state, owner)
    command = command_beside(node, node.body) if state.is_proof(owner) else command_beside(node)
    command = replace(command, id=f"{node.id}/check", check=node.check, timeout=node.time_limit)
    position = (*owner.position, 0)
    made = Instance(address, owner.step, command, owner.frame, position, owner.ahead, "recheck")
    made.item, made.round = owner.item, owner.round
    state.agenda.append(add(state, made))


def _drop_recheck(state: State, owner: Instance) -> None:
    found = state.nodes.get(f"{owner.address}/check")
    if found and found.role == "recheck":
        drop(state, found)


def end_reproof(state: State, instance: Instance) -> None:
    """Once the last proof that was running again has ended, the rest of the run goes on."""
    state.tree.reproving.discard(instance)
    if not state.tree.reproving:
        state.agenda.extend(one for one in state.nodes.values() if one.status == "pending")


def fill(state: State, frame: Frame, owner: Instance | None) -> list[Instance]:
    """Give each step of a frame an instance, keeping those that it has."""
    members = [
        state.nodes.get(frame.prefix + name) or add_step(state, frame, step, owner)
        for name, step in frame.plan.steps.items()
    ]
    for member in members:
        member.frame = frame
        recount(state, member)
    return members


def adopt(state: State, owner: Instance, members: list[Instance]) -> None:
    """Make `members` the children of `owner`, and drop any others that it had."""
    addresses = [member.address for member in members]
    for address in set(state.children.get(owner.address, ())).difference(addresses):
        drop(state, state.nodes[address])
    state.children[owner.address] = addresses
    owner.unfinished_children = sum(member.status not in ENDED for member in members)
    state.agenda.append(owner)


def recount(state: State, instance: Instance) -> None:
    """Count a pending instance's unfinished needs afresh."""
    if instance.status != "pending":
        return
    if instance.role == "node":
        earlier = instance.step.needs + instance.step.waits
        instance.unfinished_needs = sum(
            state.at(instance.frame, s).status not in ENDED for s in earlier
        )
    if not instance.unfinished_needs:
        state.agenda.append(instance)


def move(state: State, instance: Instance, status: Status) -> None:
    if status not in MOVES.get(instance.status, ()):
        raise AssertionError(f"{instance.address} cannot go from {instance.status} to {status}")
    state.counts[instance.status] -= 1
    state.counts[status] += 1
    if instance.status == "waiting":
        del state.waiting[instance.address]
        instance.request = None
    elif instance.task == "ask":
        state.tree.asking.pop(instance, None)
    if status not in ("ready", "running"):
        state.polling.discard(instance)
    instance.status = status


def notify_dependents(state: State, instance: Instance, change: int) -> None:
    """Tell those who wait on an instance that it has ended (-1), or has been replaced (+1)."""
    if instance.role == "node":
        for step in followers(instance.step):
            later = state.at(instance.frame, step)
            later.unfinished_needs += change
            if not later.unfinished_needs:
                state.agenda.append(later)
    if instance.parent is not None:
        owner = state.nodes[instance.parent]
        owner.unfinished_children += change
        if not owner.unfinished_children:
            state.agenda.append(owner)


def enqueue(state: State, instance: Instance) -> None:
    if instance.task == "ask":
        state.tree.asking[instance] = None
        return
    by_path = state.root.plan.graph.order == "path"
    priority = float("inf") if instance.task == "poll" else instance.node.priority
    rank = (-priority, -instance.ahead if by_path else 0, instance.position)
    state.queue.push(rank, instance, instance.not_before)


def claim(state: State, instance: Instance, event: Started | Opened) -> None:
    """Take an attempt's share of the pools and the workspace."""
    if instance in state.claims.held or instance.task == "poll":
        return
    pools = [instance.parent] if instance.role == "item" and instance.parent else []
    if isinstance(event, Started):
        pools += [o.address for o in state.around(instance) if o.address in state.frames]
        pools += [RISKY] * instance.node.risky + [HANDED] * event.handed
        pools += [LOCK + instance.node.lock] if instance.node.lock else []
    state.claims.take(instance, pools, event)


def archive(state: State, instance: Instance) -> None:
    """Take an instance out of the run. It stays readable, and its process is to be stopped."""
    instance.retired = True
    state.counts[instance.status] -= 1
    state.counters["takes", instance.address] = instance.take
    state.waiting.pop(instance.address, None)
    state.tree.asking.pop(instance, None)
    if instance in state.tree.reproving:
        end_reproof(state, instance)
    if instance.status == "passed":
        _drop_recheck(state, instance)
    state.history.append(instance)
    state.history_at.setdefault(instance.address, []).append(instance)
    state.dirty[instance.address] = None
    state.polling.discard(instance)
    for failed in filter(None, map(state.nodes.get, instance.handles)):
        failed.handlers = tuple(one for one in failed.handlers if one != instance.address)
        state.dirty[failed.address] = None
    launch = instance.launches[-1] if instance.launches else None
    if launch in state.launches:
        assert launch is not None
        state.launches_to_stop.add(launch)
    else:
        if instance in state.claims.held:
            # An open turn is withdrawn. Nobody can tell its caller's edits from later ones.
            state.tree.unscoped.discard(instance.began)
        state.claims.release(instance)


def drop(state: State, instance: Instance) -> None:
    drop_children(state, instance)
    archive(state, instance)
    del state.nodes[instance.address]


def drop_children(state: State, instance: Instance) -> None:
    state.frames.pop(instance.address, None)
    for address in state.children.pop(instance.address, ()):
        drop(state, state.nodes[address])


def renew(state: State, old: Instance) -> Instance:
    """Replace an instance with a pending one at the same address."""
    archive(state, old)
    made = Instance(
        old.address,
        old.step,
        old.node,
        old.frame,
        old.position,
        old.ahead,
        old.role,
        old.parent,
        old.item,
        old.alias,
        round=old.round,
        forced=old.forced and old.status not in ("passed", "skipped"),
        cleanup=old.cleanup,
        feedback=old.feedback if old.round > 1 else "",
        reviews=old.reviews,
        round_note=old.round_note,
        before_failure=None if old.status == "passed" else old.before_failure or old.since,
    )
    return add(state, made)


def rebind(state: State) -> None:
    """Point every instance at the amended plan, adding and dropping nodes to match it."""
    _rebind_frame(state, state.root, None)
    state.queue = ReadyQueue()
    for instance in state.nodes.values():
        instance.rendered = None
        if instance.status == "ready":
            enqueue(state, instance)
    state.dirty.update(dict.fromkeys(state.nodes))


def _rebind_frame(state: State, frame: Frame, owner: Instance | None) -> None:
    present = state.inside(owner.address) if owner else list(state.nodes.values())
    for instance in present:
        if instance.parent != (owner.address if owner else None) or instance.role == "recheck":
            continue
        step = frame.plan.steps.get(instance.node.id)
        if step is None:
            drop(state, instance)
            if owner:
                state.children[owner.address].remove(instance.address)
        else:
            instance.step, instance.node = step, step.node
            _place(instance, owner)
            _rebind_children(state, instance)
    members = fill(state, frame, owner)
    if owner:
        adopt(state, owner, members)


def _rebind_children(state: State, owner: Instance) -> None:
    if (frame := state.frames.get(owner.address)) is not None:
        frame.plan = owner.step.inner or frame.plan
        _rebind_frame(state, frame, owner)
        return
    for child in state.inside(owner.address):
        child.step, child.frame = owner.step, owner.frame
        if child.role == "item":
            child.node = owner.node
        _rebind_children(state, child)


def _place(instance: Instance, owner: Instance | None) -> None:
    step = instance.step
    instance.position = (*owner.position, step.index) if owner else (step.index,)
    instance.ahead = step.ahead + (owner.ahead if owner else 0)
    instance.cleanup = step.node.join == "always" or bool(owner and owner.cleanup)
