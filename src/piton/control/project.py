"""A workspace and its runs."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from piton.control.run import Run, names
from piton.control.store.handles import DamagedRun as DamagedRun
from piton.control.store.handles import ProjectHandle
from piton.control.store.identity import Identity
from piton.control.verbs import Outcome
from piton.kernel.views import RunView

if TYPE_CHECKING:
    from piton.control.graph_source import GraphLike, Source
    from piton.control.running.start import Start


class Project:
    """Decisions made through it are recorded as coming from `by`, by way of `channel`.

    With `person=False` it cannot approve or allow. `caller` labels the runs that it starts.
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
        caller = str(caller or os.environ.get("PITON_CALLER") or channel)
        handle = self._handle = ProjectHandle(
            workspace, runs_root, Identity(channel, by, person), caller
        )
        self.workspace, self.runs_root, self.caller = handle.workspace, handle.runs_root, caller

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
        **more: Any,
    ) -> Run:
        """Find or make the run that `piton run` would. Nothing runs until it is driven.

        Any other flag of `piton run` that describes the run can be given as a keyword too.
        """
        # Imported here, so that a command which only reads a run starts quickly.
        from piton.control.graph_source import read
        from piton.control.running.start import Start

        request = Start(
            inputs=dict(inputs or {}),
            run_id=run_id,
            fresh=fresh,
            retry=retry,
            rerun=names(rerun),
            amend=amend,
            restart=restart,
            allow=names(allow),
            jobs=jobs,
            until=until,
            fail_fast=fail_fast,
            queue=queue,
            moved=moved,
            reason=reason,
            **more,
        )
        run, outcome = start_run(self, read(graph, self.workspace, agent), request)
        run.new, run.effect = bool(outcome.created), outcome.effect
        return run

    def find(self, run: str | None = None, *, unended: bool = False) -> Run:
        """The run with this id or graph name, or `last`. None works if only one could be meant.

        With `unended`, runs that have not ended are preferred.
        """
        return Run(self._handle.find(run, unended=unended))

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
        found = self._handle.summaries(self._handle.nearest(), name, caller)
        wanted = (one for one in found if state is None or one.state == state.upper())
        return list(islice(wanted, offset, None if limit is None else offset + limit))


def project_handle(project: Project) -> ProjectHandle:
    """For Piton's own use. It is a function so that `Project` gains no public name."""
    return project._handle  # noqa: SLF001


def start_run(project: Project, source: Source, request: Start) -> tuple[Run, Outcome]:
    """`Project.start`, for a caller that also wants to know what happened."""
    from piton.control.running.start import start

    run, outcome = start(project_handle(project), source, request)
    return Run(run), outcome
