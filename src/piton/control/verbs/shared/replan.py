"""Amending a run by a file of changes, rather than by a whole graph."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import asdict

from piton import formats
from piton.control.graph_source import require_agents
from piton.control.store.handles import RunHandle
from piton.control.verbs.shared.recording import RunOptions, record, record_rerun, resume
from piton.errors import Problem, Refused
from piton.graph.validate import validate
from piton.kernel import commands as cmd
from piton.kernel.rerun import Effect


class Replan(Effect, frozen=True, omit_defaults=False):
    # What the file asked for in vain, or may not have meant.
    warnings: tuple[str, ...] = ()


def replan(
    run: RunHandle, path: Path, base: cmd.Rerun, reason: str, dry_run: bool
) -> Replan | None:
    """None if the file holds a whole graph. What has failed is not retried."""
    with run.journal() as journal:
        state = journal.state
        statuses = {address: instance.status for address, instance in state.nodes.items()}
        changes = formats.amendment(path, state.root.plan.graph, statuses)
        if changes is None:
            return None
        graph, config, warnings = changes.graph, state.config, changes.warnings
        if changes.adapt and run.author(journal, reason, grants=True).person:
            graph, config, more = changes.adapt(config)
            warnings += more
        elif changes.adapt:
            message = "its models are ignored, since only a person may change a run's agents."
            warnings += (Problem(message, str(path)),)
        validate(graph, config)
        require_agents(graph, config, Path(state.workspace))
        cap = state.limits.retries
        for node in changes.restart:
            if cap is not None and state.nodes[node].take > cap:
                raise Refused(
                    f'"{node}" has been restarted as often as limits.retries allows ({cap}). '
                    "Cancel it, and give its work to a new node."
                )
        # The changes were worked out from this revision, and fit no other.
        revision = state.revision if base.expect_revision is None else base.expect_revision
        paused = state.paused
    command = cmd.Rerun(
        graph=graph,
        config=config if changes.adapt else None,
        rewind=changes.restart,
        restart=base.restart or bool(changes.restart or changes.stop),
        expect_revision=revision,
    )
    effect = record_rerun(run, command, reason, dry_run=dry_run).effect
    if not dry_run:
        for node in changes.restart:
            # To ask for a restart is to say that it may run again. If the caller has no right
            # to say so, the node waits for someone who has.
            redo = cmd.Resolve(node, done=False, regardless=True)
            with suppress(Refused):
                record(run, redo, reason or "the amendment restarts it", grants=True)
        if paused and not run.summary().ended:
            resume(run, RunOptions(), reason=reason)
    return Replan(**asdict(effect), warnings=tuple(map(str, warnings)))
