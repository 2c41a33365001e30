"""`skillflow run`: which nodes it takes, and driving them as one new run."""

import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from piton.compat.node_ids import name_of, node_id
from piton.compat.skill_dag import FORMAT
from piton.compat.skill_dag.flow import Flow
from piton.compat.skill_dag.reader import downstream, levels, serial_order, to_graph
from piton.compat.skill_dag.records import Record
from piton.compat.skill_dag.run_index import RunIndex, busy
from piton.control.graph_source import Source
from piton.control.project import Project
from piton.control.run import Run
from piton.control.running.drive import Progress, Watch
from piton.control.store.run_list import is_id
from piton.control.views.run_reader import handle_of
from piton.errors import JournalDamaged, NotFound, Refused
from piton.formats import Loaded
from piton.graph.config import Config
from piton.graph.model import Node
from piton.graph.validate.nodes import command_problem, environment_problems
from piton.kernel.events import Ended, Event, Started
from piton.runner.lock import is_held


def run(flow: Flow, jobs: int, from_node: str | None = None, retry: bool = False) -> Record:
    flow.init()
    if jobs < 1:
        raise Refused("jobs must be a positive integer")
    with _index(flow).locked():
        index = _index(flow)
        depth = levels(index.steps, index.edges)
        if from_node is not None and not retry and from_node not in depth:
            raise Refused(f"unknown node {from_node!r}")
        if _end_abandoned_run(flow, index, finish=retry):
            return flow.status(index.latest)
        if retry:
            chosen = downstream(_unfinished(flow, index), index.edges)
        else:
            chosen = set(depth) if from_node is None else downstream([from_node], index.edges)
        by_name = {step.name: step for step in index.steps}
        steps = [by_name[name] for name in depth if name in chosen]
        if jobs == 1 and from_node is None and not retry:
            steps = serial_order(index.steps, index.edges)

        project, db = _project(flow, Path()), Path(flow.db).resolve()
        graph = to_graph(db, steps, index.edges, jobs)
        for node in graph.nodes:
            _require_startable(node)
        inside = db.is_relative_to(project.workspace)
        name = str(db.relative_to(project.workspace) if inside else db)
        wanted = f"{db.stem}-{index.next_number}"
        run_id = wanted if is_id(wanted) and not index.catalog.holds(wanted) else None
        made = project.start(
            Source(Loaded(graph, FORMAT), Config(), name), run_id=run_id, fresh=True
        )
        number = index.add(made.id)
        index.save()
        stopper = _StopAfterFailure(made, {node_id(step.name): depth[step.name] for step in steps})
        if _drive(made, stopper.watch if jobs > 1 else None) == "BLOCKED" and stopper.applied:
            made.cancel(reason="a node of an earlier level failed")
            _drive(made)
    return flow.status(number)


def demo() -> tuple[Flow, Record]:
    """Make a small graph in a new temporary folder, and run it."""
    folder = tempfile.mkdtemp(prefix="skillflow-demo-")
    flow = Flow(f"{folder}/demo.db")
    flow.add_node("fetch", "echo page > page.txt", cwd=folder)
    flow.add_node("check", "echo checks > checks.txt", cwd=folder)
    flow.add_node("report", "cat page.txt checks.txt", cwd=folder)
    flow.add_edge("fetch", "report")
    flow.add_edge("check", "report")
    return flow, run(flow, jobs=2)


def _require_startable(node: Node) -> None:
    """The database takes any text, but no process can be given some."""
    reasons = [command_problem(node.body), *(reason for reason, _ in environment_problems(node))]
    reasons.append("has a NUL character in its folder." if "\0" in (node.cwd or "") else None)
    for reason in filter(None, reasons):
        raise Refused(f"node {name_of(node.id)!r} {reason}")


class _StopAfterFailure:
    """After a failure, the rest of its level runs, and no more of a later one starts."""

    def __init__(self, run: Run, depth: dict[str, int]) -> None:
        self._run, self._depth = run, depth
        self._unstarted = dict(depth)
        self._left = Counter(depth.values())
        self._failed_at: int | None = None
        self.applied = False

    def watch(self, events: list[Event], progress: Progress) -> None:
        for event in events:
            if isinstance(event, Started | Ended) and event.node in self._unstarted:
                self._left[self._unstarted.pop(event.node)] -= 1
            if isinstance(event, Ended) and event.status == "failed":
                level = self._depth.get(event.node, 0)
                self._failed_at = level if self._failed_at is None else min(level, self._failed_at)
        if self._failed_at is None or self.applied or not self._unstarted:
            return
        if not any(self._left[level] for level in range(self._failed_at + 1)):
            self.applied = True
            with suppress(Refused):
                self._run.pause(reason="a node has failed")


def _end_abandoned_run(flow: Flow, index: RunIndex, *, finish: bool) -> bool:
    """End the latest run if its runner died, so that no node ever has two copies.

    With `finish`, what it left running is waited for and counts. True if that completed the run.
    """
    entry = index.entries.get(max(index.entries, default=0))
    if entry is None:
        return False
    try:
        summary = _project(flow, Path()).find(entry.run).summary()
    except JournalDamaged:
        # A new run needs nothing from it, and a retry will report the damage.
        if is_held(index.catalog.folder(entry.run).lock):
            raise busy() from None
        return False
    if summary.ended:
        return False
    if summary.state == "RUNNING":
        raise busy()
    try:
        earlier = _project(flow, Path(summary.workspace)).find(entry.run)
        with handle_of(earlier).journal() as journal:
            handle_of(earlier).require_in_place(journal.state)
    except (NotFound, Refused):
        # It was moved or copied here, so none of its processes is this database's.
        return False
    if finish:
        with suppress(Refused):
            earlier.pause(reason="a retry waits for the nodes that it left running")
        if (state := _drive(earlier)) in ("COMPLETE", "FAILED"):
            return state == "COMPLETE" and entry.number == index.latest
    earlier.cancel(reason="a newer run takes its place")
    _drive(earlier)
    return False


def _drive(run: Run, watch: Watch | None = None) -> str:
    """The state in which the run is left. A signal ends the verb, as it ends `skillflow`."""
    state = run.drive(watch=watch).state
    if state == "INTERRUPTED":
        raise KeyboardInterrupt
    return state


def _unfinished(flow: Flow, index: RunIndex) -> set[str]:
    """Every node that the latest run was to run and that did not pass in it."""
    if index.latest is None:
        raise Refused("nothing to retry: no runs yet")
    present = {step.name for step in index.steps}
    if entry := index.entries.get(index.latest):
        status, statuses = index.head(entry).status, index.statuses(entry)
        names = (name_of(view.id) for view in _project(flow, Path()).find(entry.run).nodes())
        meant = {name for name in names if index.owns(entry, name)}
    else:
        record = flow.status(index.latest)
        status, statuses = record.run.status, {row.name: row.status for row in record.nodes}
        # `skillflow` kept no flags. A run that began below the roots was one with --from.
        first = next(iter(statuses), None)
        partial = any(edge.to_name == first for edge in index.edges)
        meant = downstream(statuses, index.edges) if partial else present
    if status == "ok":
        raise Refused("latest run already ok; nothing to retry")
    unfinished = {name for name in meant if statuses.get(name) != "ok"}
    # The node that failed has been removed since, and nothing says what has taken its place.
    if not unfinished or (status == "failed" and set(statuses.values()) <= {"ok"}):
        raise Refused("latest run has no recorded nodes")
    return unfinished


def _index(flow: Flow) -> RunIndex:
    with flow.opened() as database:
        return flow.index(database)


def _project(flow: Flow, workspace: Path) -> Project:
    return Project(workspace, runs_root=flow.runs_root, channel=flow.channel, person=flow.person)
