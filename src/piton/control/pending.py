"""What a run is waiting to be told."""

import os
from typing import Any

from piton.control import logs
from piton.folder import RunFolder
from piton.graph.model import Frozen
from piton.kernel.events import Action, WaitReason
from piton.kernel.state import Instance, State
from piton.kernel.views import node_view
from piton.runner.orders import turn_file

DIFF_BYTES = 200 << 10
ORDER_BYTES = 1 << 20
# For each thing that a node can wait for: the verbs and flags that answer it, the usual one first.
ANSWERS: dict[WaitReason, tuple[tuple[str, ...], ...]] = {
    "approval": (("approve",), ("deny",)),
    "turn": (("submit",),),
    "question": (("send", "TEXT"),),
    "verdict": (("send", "TEXT"),),
    "reconcile": (("resolve", "--done"), ("resolve", "--redo")),
    "conflict": (("resolve", "--done"), ("resolve", "--redo")),
}


class Pending(Frozen, frozen=True, omit_defaults=False):
    node: str
    reason: WaitReason
    # The question, or the work order of a turn.
    text: str
    title: str = ""
    # For an approval: its name, what it lets run, the results it rests on and the diff so far.
    digest: str = ""
    actions: tuple[Action, ...] = ()
    upstream: dict[str, Any] = {}
    diff: str = ""
    deadline: float | None = None
    # For a turn: where the answer goes.
    file: str | None = None


def pending(folder: RunFolder, state: State) -> list[Pending]:
    waiting = [i for i in state.waiting.values() if i.request and i.request.reason != "repair"]
    asks = any(i.request and i.request.reason == "approval" for i in waiting)
    diff = diff_so_far(folder, state) if asks else ""
    waiting.sort(key=lambda instance: instance.position)
    return [describe(folder, state, instance, diff) for instance in waiting]


def describe(folder: RunFolder, state: State, instance: Instance, diff: str) -> Pending:
    request, address, title = instance.request, instance.address, instance.node.title
    assert request
    if request.reason == "turn":
        order = logs.head_within(folder.path, folder.prompt(instance.launches[-1]), ORDER_BYTES)
        file = os.path.join(state.workspace, turn_file(folder, state, instance))
        return Pending(
            address, "turn", order.decode(errors="replace"), title, request.digest, file=file
        )
    if request.reason != "approval":
        return Pending(address, request.reason, request.text, title, request.digest)
    needs = (state.at(instance.frame, step) for step in instance.step.needs)
    upstream = {need.address: node_view(state, need).output for need in needs}
    return Pending(
        address,
        "approval",
        request.text,
        title,
        request.digest,
        request.actions,
        upstream,
        diff,
        request.deadline,
    )


def diff_so_far(folder: RunFolder, state: State) -> str:
    """The patches of the writers whose changes are in the workspace, in the order they ended."""
    if not state.changed_at:
        return ""
    patches = sorted(
        (one.ended_at, str(folder.path / changes.patch.path))
        for one in (*state.history, *state.nodes.values())
        if one.ended_at and one.result and (changes := one.result.changes)
        if changes.patch and not (changes.unmerged and one.apart)
    )
    diff = b""
    for _, path in patches:
        diff += logs.head_within(folder.path, path, DIFF_BYTES + 1 - len(diff))
        if len(diff) > DIFF_BYTES:
            diff += (
                f"\n[The diff goes on. `piton report {folder.run}` names each patch.]\n".encode()
            )
            break
    return diff.decode(errors="replace")
