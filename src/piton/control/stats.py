"""`piton stats`: how past runs went, by node, agent and model."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from statistics import median
from typing import NamedTuple

from msgspec import Struct

from piton.control.store.handles import ProjectHandle
from piton.control.views.replay import Replay, Served, served
from piton.errors import JournalDamaged, NotFound, did_you_mean
from piton.folder import RunFolder
from piton.graph.model import Frozen
from piton.graph.results import Result, Usage
from piton.kernel import events as ev
from piton.kernel.views import RunView, run_view


class Attempt(Struct):
    run: str
    graph: str
    address: str
    # The address without its items, which all the items of a map share.
    path: str
    number: int
    # Both are None for a command.
    agent: str | None
    model: str | None
    # None if it was not judged: it was stopped, ran out of quota or asked a question.
    passed: bool | None
    seconds: float
    usage: Usage


class PastRun(NamedTuple):
    summary: RunView
    attempts: list[Attempt]


class Row(Frozen, frozen=True, omit_defaults=False):
    """A *task* is one node or item in one run, with all its attempts and rounds."""

    name: str
    tasks: int
    attempts: int
    # How many tasks had an attempt that was judged, and how many passed the first of those.
    judged: int
    passed_first_time: int
    # The median, over tasks.
    seconds: float
    tokens: int
    # The total of what is known. `cost_known` is false if some agent did not say.
    cost_usd: float
    cost_known: bool


class Stats(Frozen, frozen=True, omit_defaults=False):
    runs: int
    complete: int
    # By the name of the graph.
    nodes: dict[str, list[Row]]
    agents: list[Row]
    models: list[Row]


def stats(project: ProjectHandle, graph: str | None, limit: int) -> Stats:
    runs = list(islice(past_runs(project, graph), limit))
    if graph and not runs:
        hint = did_you_mean(graph, {entry.name for entry in project.nearest().entries()})
        raise NotFound(f'there are no runs of "{graph}".{hint} `piton runs` lists the runs.')
    attempts = [attempt for run in runs for attempt in run.attempts]
    by_graph = grouped(attempts, lambda one: one.graph)
    return Stats(
        len(runs),
        sum(run.summary.state == "COMPLETE" for run in runs),
        {name: rows(own, lambda one: one.path) for name, own in by_graph.items()},
        rows(attempts, lambda one: one.agent),
        rows(attempts, lambda one: one.model),
    )


def past_runs(project: ProjectHandle, graph: str | None) -> Iterator[PastRun]:
    """Newest first, without damaged ones. `graph` is a graph's name or its file."""
    catalog = project.nearest()
    file = graph and (project.workspace / graph).resolve()
    for entry in catalog.entries():
        fits = graph in (None, entry.name, entry.source)
        if (fits or (entry.source and project.workspace / entry.source == file)) and catalog.holds(
            entry.run
        ):
            with suppress(JournalDamaged):
                yield _read(catalog.folder(entry.run))


def rows(attempts: Iterable[Attempt], key: Callable[[Attempt], str | None]) -> list[Row]:
    return [_row(name, own) for name, own in grouped(attempts, key).items()]


def grouped(
    attempts: Iterable[Attempt], key: Callable[[Attempt], str | None]
) -> dict[str, list[Attempt]]:
    groups = defaultdict(list)
    for attempt in attempts:
        if (name := key(attempt)) is not None:
            groups[name].append(attempt)
    return groups


def _row(name: str, attempts: list[Attempt]) -> Row:
    tasks = grouped(attempts, lambda one: f"{one.run} {one.address}").values()
    firsts = [next((one.passed for one in task if one.passed is not None), None) for task in tasks]
    return Row(
        name,
        len(tasks),
        len(attempts),
        len(firsts) - firsts.count(None),
        firsts.count(True),
        median(sum(one.seconds for one in task) for task in tasks),
        sum(one.usage.tokens for one in attempts),
        sum(one.usage.cost_usd or 0.0 for one in attempts),
        all(one.usage.cost_usd is not None for one in attempts),
    )


def _read(folder: RunFolder) -> PastRun:
    replay = Replay(folder)
    state, attempts = replay.state, []
    running: dict[int, tuple[str, Served | None]] = {}
    latest: dict[str, Attempt] = {}

    def did_not_pass(address: str) -> None:
        """The attempt's own process passed, but its scope, its merge or a later judge failed it."""
        if (attempt := latest.get(address)) and attempt.passed:
            attempt.passed = False

    for event in replay.events():
        match event:
            case ev.Started(task="work", by_hand=None):
                running[state.seq] = state.nodes[event.node].path, served(state, event)
            case ev.Finished() if event.launch in running:
                path, agent = running.pop(event.launch)
                result = event.result
                if result.cached or result.outcome == "unstarted":
                    continue
                attempt = latest[event.node] = Attempt(
                    folder.run,
                    state.root.plan.graph.name,
                    event.node,
                    path,
                    event.attempt,
                    agent.agent if agent else None,
                    (result.model or agent.model or f"({agent.agent}'s default)")
                    if agent
                    else None,
                    _passed(result),
                    result.duration,
                    result.usage or Usage(cost_usd=0.0),
                )
                attempts.append(attempt)
            case ev.Ready() if event.node in latest and event.attempt > latest[event.node].number:
                did_not_pass(event.node)
            case ev.Ended(status="failed"):
                did_not_pass(event.node)
            case ev.Retired(why="loop" | "revise"):
                targets = {event.target, *event.targets}
                for old in replay.retired:
                    if old.address in targets or (old.role != "node" and old.parent in targets):
                        did_not_pass(old.address)
        for old in replay.retired:
            latest.pop(old.address, None)
    return PastRun(run_view(state), attempts)


def _passed(result: Result) -> bool | None:
    refused = result.failure is not None and result.failure.kind in ("quota", "auth")
    return None if refused else {"passed": True, "failed": False}.get(result.outcome)
