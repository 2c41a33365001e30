"""One call of `decide` in progress."""

from msgspec.structs import replace

from piton.graph.fingerprint import digest
from piton.graph.results import Failure, Result
from piton.kernel import events as ev
from piton.kernel.apply import apply
from piton.kernel.joins import may_be_tolerated
from piton.kernel.state import Instance, State

DIGEST_CHARS = 12


class Decision:
    """Each event is applied as it is emitted, since the next one depends on it.

    So whatever may refuse a command must do so before the first event.
    """

    def __init__(self, state: State, now: float) -> None:
        self.state = state
        self.now = now
        self.events: list[ev.Event] = []

    def emit(self, event: ev.Event) -> None:
        apply(self.state, event)
        self.events.append(event)

    def ready(
        self, node: Instance, task: ev.Task, attempt: int | None = None, not_before: float = 0.0
    ) -> None:
        attempt = attempt or node.attempt
        self.emit(
            ev.Ready(
                node.address,
                node.take,
                attempt=attempt,
                task=task,
                not_before=not_before,
                at=self.now,
            )
        )

    def wait(self, node: Instance, request: ev.Request) -> None:
        # The event's number makes the digest unique, even if the same thing is asked again.
        name = digest([self.state.created.token, self.state.seq, request])[:DIGEST_CHARS]
        request = replace(request, digest=name)
        self.emit(ev.Waiting(node.address, node.take, request=request, at=self.now))

    def resolve(self, node: Instance, done: bool, by: ev.Author) -> None:
        self.emit(ev.Resolved(node.address, node.take, done=done, by=by, at=self.now))

    def end(
        self,
        node: Instance,
        status: ev.Status,
        failure: Failure | None = None,
        *,
        reason: str | None = None,
        cause: str | None = None,
        tainted: bool = False,
        result: Result | None = None,
        final: bool = True,
    ) -> None:
        state = self.state
        reproof = node in state.tree.reproving
        self.emit(
            ev.Ended(
                node.address,
                node.take,
                status=status,
                failure=failure,
                reason=reason,
                cause=cause,
                tainted=tainted,
                result=result,
                final=final,
                notify=node.node.notify and node.role == "node",
                at=self.now,
            )
        )
        if status == "failed" and final and state.halt is None:
            if _fails_fast(state, node):
                self.halt("failed", ev.Author())
            elif reproof and node.parent is None:
                # Its dependents may have passed already, so they cannot stop what follows them.
                self.halt("unproven", ev.Author(), stop=False)

    def halt(self, why: ev.HaltReason, by: ev.Author, *, stop: bool = True) -> None:
        """Start only clean-up from here on, and with `stop` end all else that is running.

        Pending nodes are cancelled in their turn, so clean-up is last.
        """
        state = self.state
        stopping = tuple(
            number
            for number, launch in state.launches.items()
            if stop and not launch.instance.cleanup and launch.event.task != "merge"
        )
        self.emit(ev.Halted(why, stopping, by, at=self.now))
        for node in list(state.nodes.values()):
            idle = node.status == "ready" or (
                node.status == "waiting" and not node.unfinished_children
            )
            if idle and not node.cleanup:
                self.end(node, "cancelled")


def _fails_fast(state: State, node: Instance) -> bool:
    if not (state.options.fail_fast or state.root.plan.graph.fail_fast) or node.role == "repair":
        return False
    # Something may yet deal with the failure: a loop around it, or a dependent on its verdict.
    holders = list(state.around(node))
    if any(holder.node.optional or holder.node.back for holder in holders):
        return False
    if any(may_be_tolerated(state, one) for one in (node, *holders) if one.role == "node"):
        return False
    return node.failing and not any(
        node.verdict in later.node.on.get(node.node.id, ()) for later in node.step.dependents
    )
