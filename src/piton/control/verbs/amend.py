"""`piton amend`."""

import os
from typing import Annotated, Any

from piton.control import graph_source
from piton.control.graph_source import file_or_inline
from piton.control.store.handles import RunHandle
from piton.control.verbs import (
    Agent,
    Count,
    DryRun,
    File,
    Inline,
    Outcome,
    Restart,
    Text,
    Verb,
    flag,
)
from piton.control.verbs.shared import amending
from piton.control.verbs.shared.recording import record_rerun
from piton.control.verbs.shared.replan import replan
from piton.kernel import commands as cmd
from piton.kernel.rerun import Effect


class Amend(Verb, frozen=True):
    """Apply an edited graph to a run. Only what the edit affects runs again."""

    file: File | None = None
    graph: Inline | None = None
    inputs: dict[str, Any] | None = None
    agent: Agent | None = None
    restart: Restart = False
    expect_revision: Annotated[Count | None, flag("Refuse unless at revision N.", "N")] = None
    dry_run: DryRun = False
    reason: Text = ""

    def apply(self, run: RunHandle) -> Outcome:
        effect = self._amend(run)
        return Outcome(
            f"Revision {run.summary().revision}", effect, getattr(effect, "warnings", ())
        )

    def _amend(self, run: RunHandle) -> Effect:
        graph = file_or_inline(self.file, self.graph, run.here, self.agent)
        base = cmd.Rerun(required=True, restart=self.restart, expect_revision=self.expect_revision)
        if isinstance(graph, str | os.PathLike):
            path = graph_source.locate(graph, run.here)[0]
            if effect := replan(run, path, base, self.reason, self.dry_run):
                return effect
        source = graph_source.read(graph, run.here, self.agent)
        with run.journal() as journal:
            inputs = amending.carried_inputs(journal.state, source, dict(self.inputs or {}))
            command = amending.amendment(journal.state, source, inputs, base)
        return record_rerun(run, command, self.reason, dry_run=self.dry_run).effect
