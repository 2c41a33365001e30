"""A workspace and its runs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from piton.control.run import Run, names
from piton.control.store.identity import Identity
from piton.control.store.run_list import LAST, Catalog
from piton.errors import JournalDamaged, NotFound, Refused, did_you_mean
from piton.graph.model import Frozen
from piton.kernel.views import RunView

if TYPE_CHECKING:
    from piton.control.graph_source import GraphLike

RUNS = Path(".piton/runs")
# How far back an unnamed run is looked for.
RECENT = 50


class DamagedRun(Frozen, frozen=True, omit_defaults=False):
    """In a list of runs, one whose journal cannot be read."""

    run: str
    name: str
    detail: str
    created_at: float
    state: str = "DAMAGED"


class Project:
    """Decisions made through it are recorded as coming from `by`, by way of `channel`.

    With `person=False` they can grant no authority. `caller` labels the runs that it starts.
    """

    def __init__(
        self,
        workspace: str | os.PathLike[str] = ".",
        *,
        runs_root: str | os.PathLike[str] | None = None,
        by: str | None = None,
        channel: str = "api",
        person: bool = True,
        caller: str | None = None,
    ) -> None:
        try:
            self.workspace = Path(workspace).resolve(strict=True)
        except OSError as error:
            raise NotFound(f"cannot work in {workspace}: {error.strerror}.") from None
        self.runs_root = Path(runs_root or self.workspace / RUNS).resolve()
        self.caller = str(caller or os.environ.get("PITON_CALLER") or channel)
        self._root_given = runs_root is not None
        self._identity = Identity(channel, by, person)
        self._catalog = Catalog(self.runs_root)

    def start(
        self,
        graph: GraphLike,
        inputs: Mapping[str, Any] | None = None,
        *,
        run_id: str | None = None,
        fresh: bool = False,
        retry: bool = False,
        rerun: Sequence[str] = (),
        amend: bool = False,
        restart: bool = False,
        allow: Sequence[str] = (),
        agent: str | None = None,
        jobs: int | None = None,
        until: str | None = None,
        fail_fast: bool = False,
        queue: str | None = None,
        moved: bool = False,
        reason: str = "",
    ) -> Run:
        """Find or make the run that `piton run` would. Nothing runs until it is driven."""
        # Imported here, since the verbs that only read a run need neither.
        from piton.control import graph_source
        from piton.control.running import start as starting

        source = graph_source.read(graph, self.workspace, agent)
        which = (dict(inputs or {}), run_id, fresh, retry, names(rerun), amend, restart)
        how = (names(allow), jobs, until, fail_fast, queue, moved, reason)
        run, outcome = starting.start(self, source, starting.Start(*which, *how))
        run.new, run.effect = bool(outcome.created), outcome.effect
        return run

    def find(self, run: str | None = None, *, unended: bool = False) -> Run:
        """A run by its id, by its graph's name or as `last`; unnamed, the only one that fits.

        With `unended`, an ended run does not fit while another has not ended.
        """
        catalog = self._nearest()
        if run is None:
            return self._only(catalog, unended)
        if catalog.holds(run):
            return self._run(run, catalog)
        cards = catalog.cards()
        for card in cards:
            if run in (LAST, card.name, card.source) and catalog.holds(card.run):
                return self._run(card.run, catalog)
        if not cards:
            raise _none_yet(catalog)
        known = {name for card in cards[:1000] for name in (card.run, card.name)}
        raise NotFound(
            f'there is no run "{run}" in {catalog.root}.{did_you_mean(run, known)} '
            "`piton runs` lists them."
        )

    def runs(
        self,
        *,
        limit: int | None = 20,
        offset: int = 0,
        name: str | None = None,
        caller: str | None = None,
        state: str | None = None,
    ) -> list[RunView | DamagedRun]:
        """Newest first."""
        found = self._summaries(self._nearest(), name, caller)
        wanted = (one for one in found if state is None or one.state == state.upper())
        return list(islice(wanted, offset, None if limit is None else offset + limit))

    def _run(self, run: str, catalog: Catalog | None = None) -> Run:
        return Run((catalog or self._catalog).folder(run), self.workspace, self._identity)

    def _nearest(self) -> Catalog:
        """From a folder with no runs of its own, those of the project around it."""
        if self._root_given or self.runs_root.is_dir():
            return self._catalog
        roots = (parent / RUNS for parent in self.workspace.parents)
        return next((Catalog(r.resolve()) for r in roots if os.path.isdir(r)), self._catalog)

    def _summaries(
        self, catalog: Catalog, name: str | None = None, caller: str | None = None
    ) -> Iterator[RunView | DamagedRun]:
        for card in catalog.cards():
            if name in (None, card.name) and caller in (None, card.caller):
                try:
                    yield self._run(card.run, catalog).summary()
                except JournalDamaged as error:
                    if catalog.holds(card.run):
                        yield DamagedRun(card.run, card.name, str(error), card.at)

    def _only(self, catalog: Catalog, unended: bool) -> Run:
        recent = list(islice(self._summaries(catalog), RECENT))
        if not recent:
            raise _none_yet(catalog)
        fitting = [one.run for one in recent if isinstance(one, RunView) and not one.ended]
        if not (fitting and unended):
            fitting = list(dict.fromkeys([recent[0].run, *fitting]))
        if len(fitting) > 1:
            raise Refused(
                f"that could mean any of these runs: {', '.join(fitting[:5])}. "
                f"Name one, or say `{LAST}`."
            )
        return self._run(fitting[0], catalog)


def _none_yet(catalog: Catalog) -> NotFound:
    return NotFound(
        f"there are no runs in {catalog.root}. "
        "Start one with `piton run FILE`, or say where they are with --runs-root."
    )
