"""Reading a run. Nothing here changes it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import asdict, replace

from piton.control.store import variables
from piton.control.store.handles import RunHandle
from piton.control.views.outline import Outline, outline
from piton.errors import NotFound, Refused, did_you_mean
from piton.graph.model import Graph
from piton.journal.notify import Notifier
from piton.journal.reader import Entry as Entry
from piton.journal.reader import reading
from piton.kernel import events as ev
from piton.kernel.views import NodeView, RunView, node_view

if TYPE_CHECKING:
    from piton.control.store.audit import Audit
    from piton.control.views.logs import Log
    from piton.control.views.pending import Pending
    from piton.control.views.waiting import Wake

PAGE = 1000


class Status(RunView, frozen=True, omit_defaults=False):
    """A run with each node of its current revision, in that node's latest round."""

    nodes: dict[str, NodeView] = {}


class RunReader:
    """The methods of the public `Run` that only read. Every name without `_` here is public."""

    def __init__(self, handle: RunHandle) -> None:
        self.id, self.path, self._handle = handle.id, handle.path, handle

    def __repr__(self) -> str:
        return f"<Run {self.id}>"

    @property
    def live(self) -> bool:
        """Whether a runner owns the run at this moment."""
        return self._handle.live

    def summary(self) -> RunView:
        """The run's state and its counts of nodes. It costs the same whatever the run's size."""
        return self._handle.summary()

    def status(self) -> Status:
        live = self.live
        with reading(self._handle.folder) as reader:
            nodes = {view.id: with_whereabouts(self, view) for view in reader.nodes()}
            return Status(**asdict(self._handle.summary_from(reader, live)), nodes=nodes)

    def status_json(self) -> bytes:
        """`status` as JSON, made without decoding the nodes."""
        live = self.live
        with reading(self._handle.folder) as reader:
            summary = self._handle.summary_from(reader, live)
            running = reader.nodes(("running",)) if summary.counts.get("running") else ()
            if any(with_whereabouts(self, view) is not view for view in running):
                return msgspec.json.encode(self.status())
            return msgspec.json.encode(
                asdict(summary) | {"nodes": msgspec.Raw(reader.nodes_json())}
            )

    def nodes(self, *statuses: ev.Status, limit: int | None = None) -> list[NodeView]:
        """Those with one of these statuses, or all, in the order of the file."""
        with reading(self._handle.folder) as reader:
            return [with_whereabouts(self, view) for view in reader.nodes(statuses, limit)]

    def node(self, node: str) -> NodeView:
        with reading(self._handle.folder) as reader:
            if view := reader.node(node):
                return with_whereabouts(self, view)
            hint = did_you_mean(node, reader.addresses())
        raise NotFound(f'run {self.id} has no node "{node}".{hint} See `piton status {self.id}`.')

    def history(self) -> list[NodeView]:
        """The instances that a loop, repair, retry or amendment replaced, oldest first."""
        with self._handle.journal() as journal:
            state = journal.state
            return [node_view(state, one) for one in state.history if one.status != "pending"]

    def graph(self) -> Graph:
        """The run's stored copy of its graph, at the current revision."""
        return self._handle.state().root.plan.graph

    def output(self, node: str) -> Any:
        """A node's whole output, however large."""
        with self._handle.journal() as journal:
            result = journal.state.find(node).result
        if result is None or result.ref is None or result.output is not None:
            return result and result.output
        try:
            return self._handle.folder.load(result.ref)
        except ValueError as error:
            raise Refused(f'the output of "{node}" cannot be used: {error}') from None

    def head(self) -> str:
        """The hash of the last event, which also covers every event before it."""
        with reading(self._handle.folder) as reader:
            return reader.head()

    def events(
        self, after: int = 0, *, limit: int | None = None, node: str | None = None
    ) -> list[Entry]:
        with reading(self._handle.folder) as reader:
            return reader.entries(after, limit, node=node)

    def follow(self, after: int = 0) -> Iterator[Entry]:
        """Each event as it is committed, until no runner is left to commit more."""
        for _ in self.changes():
            live = self.live
            while entries := self.events(after, limit=PAGE):
                yield from entries
                after = entries[-1].seq
            if not live:
                return

    def changes(self) -> Iterator[None]:
        """Yields at once, then after each commit, and at least every second. It never ends."""
        notifier = Notifier(self._handle.folder)
        notifier.listen()
        try:
            while True:
                yield
                notifier.wait()
        finally:
            notifier.close()

    def wait(self, cursor: int = 0, timeout: float | None = None) -> Wake:
        """Block until a `notify` node ends after `cursor`, or the run needs attention or ends."""
        from piton.control.views.waiting import wait

        return wait(self._handle, cursor, timeout)

    def pending(self, *, expired: bool = False) -> list[Pending]:
        """The approvals, turns and questions that are open, with all that an answer needs.

        `expired` adds the approvals whose timeout has passed, which nobody can answer any more.
        """
        from piton.control.views.pending import pending

        with self._handle.journal() as journal:
            found = pending(self._handle.folder, journal.state)
        return [one for one in found if expired or not one.expired]

    def logs(self, node: str | None = None, after: int = 0) -> list[Log]:
        """Every launch after event `after`, those of earlier rounds too, oldest first."""
        from piton.control.views.logs import logs

        with reading(self._handle.folder) as reader:
            found = logs(self._handle.folder, reader.entries(after, kind=ev.Started), node)
        if node is not None and not found and not after:
            self.node(node)
        return found

    def audit(self, head: str | None = None) -> Audit:
        """Recheck the chain and the evidence. `head` is a hash that the journal must hold."""
        from piton.control.store.audit import audit

        return audit(self._handle.folder, head)


def handle_of(run: RunReader) -> RunHandle:
    """For Piton's own use. It is a function so that `Run` gains no public name."""
    return run._handle  # noqa: SLF001


def with_whereabouts(run: RunReader, view: NodeView) -> NodeView:
    """Add to a node the line that says which worker has it, or which lock it waits for."""
    if view.status != "running" or not view.launches:
        return view
    if (file := handle_of(run).folder.whereabouts(view.launches[-1])).exists():
        from piton.control.views.logs import head_within

        if not view.queue:
            # Its timeout counts from when it got the lock, which the journal does not know.
            view = replace(view, deadline=None)
        if line := head_within(run.path, file, 4096):
            return replace(view, whereabouts=line.decode(errors="replace").strip())
    return view


def has_ended(run: RunReader) -> bool:
    """Unlike `summary`, this replays the journal, and so notices damage."""
    return handle_of(run).state().ended


def runner_warnings(run: RunReader) -> list[str]:
    """What a runner should say before it starts, such as that a later node's secret is unset."""
    with handle_of(run).journal() as journal:
        return list(variables.warnings(journal.state))


def outline_of(run: RunReader) -> Outline:
    state = handle_of(run).state()
    return outline(state.root.plan, state.created.only)


def awaits_clean_up(run: RunReader) -> bool:
    """Whether a node with `join: always` has yet to run."""
    nodes = handle_of(run).state().nodes.values()
    return any(one.node.join == "always" and one.status in ("pending", "ready") for one in nodes)


def branch_of(run: RunReader) -> str | None:
    """Where the work of a run with `isolation: run` is."""
    state = handle_of(run).state()
    if state.root.plan.graph.isolation != "run" or not state.budget.nodes_started:
        return None
    from piton.control.store.isolation import worktrees_of

    return worktrees_of(handle_of(run).folder, state).chosen_branch()


def last_line_of(run: RunReader, launch: int) -> str:
    from piton.control.views.logs import last_line

    folder = handle_of(run).folder
    return last_line(folder.stdout(launch), folder.stderr(launch), folder.whereabouts(launch))
