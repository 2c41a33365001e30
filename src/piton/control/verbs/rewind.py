"""`piton rewind`."""

import os
from typing import Annotated

from msgspec.structs import replace

from piton.control.store.handles import RunHandle
from piton.control.store.workspace_files import snapshot_before, working_folder
from piton.control.verbs import DryRun, Name, Outcome, Restart, Text, Verb, flag
from piton.control.verbs.shared.recording import record_rerun
from piton.errors import Refused
from piton.kernel import commands as cmd
from piton.kernel.rerun import Effect
from piton.runner import lock
from piton.workspace.restore import restore


class Rewind(Verb, frozen=True):
    """Have a node and everything after it run again, even if they passed."""

    node: Name
    files: Annotated[bool, flag("Also restore the files as they were before the node ran.")] = False
    restart: Restart = False
    dry_run: DryRun = False
    reason: Text = ""

    def apply(self, run: RunHandle) -> Outcome:
        command = cmd.Rerun(rewind=(self.node,), restart=self.restart)
        if self.files:
            effect = self._with_files(run, command)
        else:
            effect = record_rerun(run, command, self.reason, dry_run=self.dry_run).effect
        return Outcome(f"Rewound to {self.node}", effect)

    def _with_files(self, run: RunHandle, command: cmd.Rerun) -> Effect:
        # Held so that no node starts between the decision and the files.
        held = None if self.dry_run or run.live else lock.acquire(run.folder)
        try:
            effect = record_rerun(run, command, self.reason, dry_run=True).effect
            with run.journal() as journal:
                state = journal.state
                if state.launches or (held is None and not self.dry_run):
                    raise Refused(
                        "files cannot be restored while the run is running. "
                        f"`piton pause {run.id}`, wait for it to stop, then rewind."
                    )
                root = working_folder(run.folder, state)
                tree, keep = snapshot_before(state, self.node, set(effect.kept))
            # Files first: a crash in between is mended by typing the same verb again.
            saved, paths, deleted = restore(root, tree, run.path, keep, dry_run=self.dry_run)
            if not self.dry_run:
                note = f"{self.reason} (the files it replaced are in checkpoint {saved})".strip()
                effect = replace(record_rerun(run, command, note).effect, saved=saved)
            return replace(effect, restored=tuple(paths), deleted=tuple(deleted))
        finally:
            if held is not None:
                os.close(held)
