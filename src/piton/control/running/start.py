"""`piton run`: find the run that a graph file continues, or create a new one."""

import os
import time
from contextlib import suppress
from typing import Annotated, Any

import msgspec

from piton.control.bash_check import require_bash
from piton.control.graph_source import Source, bind_inputs, require_agents
from piton.control.running import partial_runs
from piton.control.store import variables
from piton.control.store.handles import ProjectHandle, RunHandle, machine
from piton.control.store.identity import refuse_secrets
from piton.control.store.run_list import IndexEntry, entry_of, inputs_key, new_id
from piton.control.verbs import Moved, Name, Outcome, Restart, Text, flag
from piton.control.verbs.shared.recording import RerunOutcome, RunOptions, record_rerun, resume
from piton.errors import GraphChanged, InvalidGraph, JournalDamaged, NotFound, Refused, RunFailed
from piton.graph.fingerprint import differences, digest
from piton.journal.store import Journal
from piton.kernel import commands as cmd
from piton.kernel.apply import begin
from piton.kernel.approvals import all_nodes
from piton.kernel.decide import decide
from piton.kernel.events import Created, Event
from piton.kernel.rerun import Effect
from piton.kernel.state import State
from piton.runner.executors import require_installed

DIFFERENCES_SHOWN = 20


class Start(RunOptions, frozen=True):
    """The arguments of `piton run`: which run is meant, and what in it runs again.

    A field added here with `flag` reaches the command line, Python, HTTP and MCP.
    """

    inputs: dict[str, Any] | None = None
    run_id: Annotated[Name | None, flag("Start or resume the run with this id.", "ID")] = None
    fresh: Annotated[bool, flag("Start a new run, even if the latest could be continued.")] = False
    retry: Annotated[bool, flag("Continue the latest run, and run its failed nodes again.")] = False
    rerun: Annotated[
        tuple[Name, ...],
        flag("Run NODE and everything after it again, with the failed nodes.", "NODE", "--from"),
    ] = ()
    amend: Annotated[
        bool, flag("Run again what an edit to the graph affects, along with the failed nodes.")
    ] = False
    only: Annotated[
        tuple[Name, ...], flag("Run only NODE and what it needs. The run is partial.", "NODE")
    ] = ()
    restart: Restart = False
    moved: Moved = False
    reason: Text = ""

    @property
    def reruns(self) -> bool:
        return self.retry or self.amend or bool(self.rerun)


def start(project: ProjectHandle, source: Source, request: Start) -> tuple[RunHandle, Outcome]:
    only = partial_runs.targets(source.graph, request.only)
    if request.reruns:
        run = _run_to_continue(project, source, request)
        effect, has_work = _rerun(run, source, request, dry_run=False)
        return run, Outcome("Resumed", effect, has_work=has_work)
    inputs = bind_inputs(source.graph, request.inputs or {})
    catalog = project.catalog
    named = request.run_id or (None if request.fresh else source.loaded.run_id)
    with catalog.locked():
        entries = _runs_of(project, source)
        if named is None:
            key = inputs_key(source.graph, inputs)
            same = [] if request.fresh else [e for e in entries if e.had(key)]
            found = _latest(project, [e for e in same if e.only == only])
            if found is None or _may_start_over(found):
                for other in {entry.only for entry in same} - {only}:
                    if latest := _latest(project, [e for e in same if e.only == other]):
                        partial_runs.require_no_repeat(latest, source.graph, only)
                return _create(project, source, inputs, request, None, entries)
        elif not catalog.holds(named):
            return _create(project, source, inputs, request, named, entries)
        elif request.fresh:
            raise Refused(
                f"there already is a run {named}. Give --fresh another --run-id, or none."
            )
        else:
            found = project.open(named)
    with found.journal() as journal:
        partial_runs.require_same(journal.state, only)
        _require_same(journal.state, source, inputs)
        moved = request.moved and not journal.state.ended
    return found, resume(found, request, moved=moved, reason=request.reason, will_drive=True)


def preview(project: ProjectHandle, source: Source, request: Start) -> Effect:
    """What `--retry`, `--from` or `--amend` would do."""
    return _rerun(_run_to_continue(project, source, request), source, request, dry_run=True).effect


def _create(
    project: ProjectHandle,
    source: Source,
    inputs: dict[str, Any],
    options: Start,
    run_id: str | None,
    entries: list[IndexEntry],
) -> tuple[RunHandle, Outcome]:
    """Make a run. Call it while the catalog is locked."""
    graph, loaded, catalog = source.graph, source.loaded, project.catalog
    require_agents(graph, source.config, project.workspace)
    require_bash(graph)
    if graph.sandbox or graph.has_worktrees:
        from piton.workspace.files import preflight

        preflight(graph, project.workspace)
    history = None
    if loaded.history and run_id == loaded.run_id:
        history = loaded.history(project.runs_root if project.root_given else None)
    run_id = run_id or new_id(graph.name)
    by = project.identity.author()
    shell = variables.runner_shell(options.env_path(str(project.workspace), by))
    folder = catalog.place(run_id)
    token = os.urandom(16).hex()
    created = Created(
        run_id,
        token,
        graph,
        source.config,
        str(project.workspace),
        machine(),
        str(folder.path),
        inputs,
        source.name,
        loaded.format,
        project.caller,
        _previous(project, entries) if graph.outputs else None,
        by,
        at=time.time(),
        variables=variables.at_start(graph, loaded.format, shell),
        only=partial_runs.targets(graph, options.only),
        env_digest=variables.env_digest(shell, token),
    )
    if graph.has_worktrees:
        from piton.control.store.isolation import with_worktrees

        created = with_worktrees(created)
    state = begin(created, str(folder.path))
    # Decided before anything is on disk, so that a refusal leaves nothing behind.
    events: list[Event] = [created]
    if options.any_given:
        for command in options.commands(state, by):
            events += decide(state, command, created.at)
    refuse_secrets(state, inputs)
    if not history and (options.queue or any(n.queue for n in all_nodes(state.root.plan).values())):
        require_installed(source.config.executor)
    catalog.make(folder, entry_of(created))
    if history:
        events += decide(state, cmd.Recall(history.past, history.source, history.notes), created.at)
        events += decide(state, cmd.Cancel(by=by), created.at) if history.cancelled else []
    run = project.open(run_id)
    run.adopt(Journal.create(folder, state, events), events)
    notes, origin = (history.notes, history.source) if history else ((), None)
    return run, Outcome("Started", None, notes, run_id, origin, has_work=False)


def _runs_of(project: ProjectHandle, source: Source) -> list[IndexEntry]:
    """The runs of this file in this workspace, or in one that is gone and may have moved here."""
    here = str(project.workspace)
    return [
        entry
        for entry in project.catalog.entries()
        if entry.source == source.name
        and (source.name or entry.name == source.graph.name)
        and (entry.workspace == here or _moved_here(project, entry))
    ]


def _moved_here(project: ProjectHandle, entry: IndexEntry) -> bool:
    inside = project.runs_root.is_relative_to(project.workspace)
    return inside and not os.path.exists(entry.workspace)


def _latest(project: ProjectHandle, entries: list[IndexEntry]) -> RunHandle | None:
    return next((project.open(e.run) for e in entries if project.catalog.holds(e.run)), None)


def _may_start_over(run: RunHandle) -> bool:
    """Whether the latest run is over, with nothing in it that would be costly to do again."""
    try:
        if run.summary().state == "COMPLETE":
            run.verify()
            return True
        state = run.state()
    except JournalDamaged as error:
        raise JournalDamaged(f"{error} `--fresh` starts over.") from None
    costly = [
        instance.address
        for instance in (*state.nodes.values(), *state.history)
        if instance.status == "passed" and instance.launches and instance.node.traits.has_prompt
    ]
    if state.ended and (costly or state.effects.started):
        assert state.settled
        raise RunFailed(
            f"the latest run, {run.id}, failed: {state.settled.detail.splitlines()[0]}\n"
            f'A new run would repeat "{[*costly, *state.effects.started][0]}", '
            "which is costly or not safe to repeat. Add --retry to continue that run "
            "(--amend after an edit), or --fresh to start over."
        )
    return state.ended


def _previous(project: ProjectHandle, entries: list[IndexEntry]) -> Any:
    for entry in entries:
        with suppress(JournalDamaged):
            summary = project.open(entry.run).summary()
            if summary.state == "COMPLETE" and not summary.only:
                return summary.outputs
    return None


def _run_to_continue(project: ProjectHandle, source: Source, request: Start) -> RunHandle:
    if request.fresh:
        raise Refused("--fresh starts a new run, so it cannot go with --retry, --from or --amend.")
    if named := request.run_id or source.loaded.run_id:
        return project.find(named)
    only = partial_runs.targets(source.graph, request.only)
    entries = [entry for entry in _runs_of(project, source) if entry.only == only]
    same = []
    with suppress(InvalidGraph):
        key = inputs_key(source.graph, bind_inputs(source.graph, request.inputs or {}))
        same = [entry for entry in entries if entry.had(key)]
    # If no inputs were given, or --amend is changing them, the latest run is meant.
    run = _latest(project, same) or (
        _latest(project, entries) if request.amend or not request.inputs else None
    )
    if run is None:
        which = " with these inputs" if entries else ""
        if not entries and _runs_of(project, source):
            which = " with this --only" if only else " without --only"
        raise NotFound(
            f"{source.name or source.graph.name} has no run{which} "
            "here to continue. Leave out --retry, --from and --amend to start one."
        )
    return run


def _rerun(run: RunHandle, source: Source, request: Start, *, dry_run: bool) -> RerunOutcome:
    from piton.control.verbs.shared.amending import amendment, carried_inputs

    with run.journal() as journal:
        state = journal.state
        partial_runs.require_same(state, partial_runs.targets(source.graph, request.only))
        inputs = carried_inputs(state, source, request.inputs or {})
        command = cmd.Rerun(failed=True, rewind=request.rerun, restart=request.restart)
        if request.amend:
            env_file = request.env_path(state.workspace, run.identity.author())
            command = amendment(state, source, inputs, command, env_file)
        else:
            _require_same(state, source, inputs)
    return record_rerun(run, command, request.reason, request, moved=request.moved, dry_run=dry_run)


def _require_same(state: State, source: Source, inputs: dict[str, Any]) -> None:
    stored, edits = state.root.plan.graph, []
    graph = msgspec.structs.replace(source.graph, name=stored.name)
    if source.loaded.format != "piton" and not any(node.notify_every for node in stored.nodes):
        # A run from before `notify_every` existed stored the same file without it.
        nodes = (msgspec.structs.replace(node, notify_every=None) for node in graph.nodes)
        graph = msgspec.structs.replace(graph, nodes=tuple(nodes))
    if msgspec.json.encode(graph) != msgspec.json.encode(stored):
        edits = differences(stored, graph)
    was = state.root.inputs
    edits += [
        f'input "{k}" changed' for k, v in inputs.items() if digest(was.get(k, v)) != digest(v)
    ]
    if source.config.only not in (None, state.config.only):
        edits.append(f"--agent {source.config.only} is not the agent that the run began with")
    if edits:
        shown = edits[:DIFFERENCES_SHOWN]
        if len(edits) > len(shown):
            shown.append(f"and {len(edits) - len(shown)} more")
        run = state.created.run
        raise GraphChanged(
            f"{source.name or 'the graph'} is not the graph that run {run} stored:\n"
            + "".join(f"  {line}\n" for line in shown)
            + "Add --amend to apply the edit to that run, or --fresh to start a new one. "
            f"`piton {'retry' if state.ended else 'resume'} {run}` continues it as it was."
        )
