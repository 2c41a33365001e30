"""Writing decisions to a run's journal: the parts that several verbs and `piton run` share."""

import os
from typing import Annotated, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from piton.control.store.env_file import read_env_file
from piton.control.store.handles import RunHandle, machine
from piton.control.store.identity import checked
from piton.control.store.run_list import Catalog, inputs_key
from piton.control.verbs import Allow, Jobs, Name, Outcome, flag
from piton.errors import FilesChanged, Refused, RunBusy
from piton.journal.store import Journal
from piton.kernel import commands as cmd
from piton.kernel.events import Author, Compared
from piton.kernel.rerun import Effect, RerunPlan
from piton.kernel.state import State


class RunOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The flags that `run` and `resume` share. One left out keeps its value, except `until`.

    A field added here reaches both verbs on the command line, and in Python, HTTP and MCP.
    """

    allow: Allow = ()
    jobs: Jobs | None = None
    until: Annotated[Name | None, flag("Run NODE and what it needs, then pause.", "NODE")] = None
    fail_fast: Annotated[bool, flag("Once a node fails, stop all but the clean-up nodes.")] = False
    queue: Annotated[Name | None, flag("Run nodes on this queue's remote workers.", "NAME")] = None
    env_file: Annotated[
        Name | None, flag("Give the run the variables in this file of NAME=VALUE lines.", "FILE")
    ] = None
    no_cache: Annotated[bool, flag("Run nodes with `cache: true` too, reusing no result.")] = False

    def env_path(self, workspace: str, by: Author) -> str | None:
        """The absolute path of `env_file`, once it is known to be readable."""
        if self.env_file is None:
            return None
        start = os.getcwd() if by.channel == "cli" else workspace
        read_env_file(path := os.path.abspath(os.path.join(start, self.env_file)))
        return path

    @property
    def any_given(self) -> bool:
        return any(getattr(self, k) != v for k, v in asdict(RunOptions()).items())

    def commands(self, state: State, by: Author) -> list[cmd.Command]:
        was = state.options
        fail_fast, queue = self.fail_fast or was.fail_fast, self.queue or was.queue
        jobs = was.jobs if self.jobs is None else self.jobs
        resume = checked(cmd.Resume(jobs, self.until, fail_fast, queue, by=by))
        env_file = self.env_path(state.workspace, by) or was.env_file
        resume = replace(resume, env_file=env_file, no_cache=self.no_cache or was.no_cache)
        if jobs is not None and jobs < 1:
            raise Refused(f"jobs must be 1 or more, not {jobs}.")
        return [cmd.Allow(self.allow, by=by), resume] if self.allow else [resume]


class RerunOutcome(NamedTuple):
    effect: Effect
    has_work: bool


def record(run: RunHandle, verb: cmd.Verb, reason: str, *, grants: bool = False) -> None:
    """Commit a command to the run's journal. Set `grants` if only a person may send it."""
    with run.journal() as journal:
        by = run.author(journal, reason, grants=grants)
        verb = replace(checked(verb), by=by)
        if isinstance(verb, cmd.Answer):
            _answer(run, journal, verb)
        else:
            run.commit(journal, [verb])


def _answer(run: RunHandle, journal: Journal, answer: cmd.Answer) -> None:
    """Record an answer to an approval, unless someone has changed the files that it covers."""
    state = journal.state
    asking = state.waiting.get(answer.node)
    if answer.approved and answer.by.person and asking and asking.request:
        # A request that opens during the comparison is not the one that was read.
        answer = replace(answer, digest=answer.digest or asking.request.digest)
        seen = run.compare(state)
        for event in run.commit(journal, [seen]) if seen else ():
            if isinstance(event, Compared) and event.outside:
                raise FilesChanged.of(run.id, answer.node, event.changed)
    run.commit(journal, [answer])


def require_drivable(run: RunHandle) -> None:
    """Refuse a run whose folder has moved. Call this before a `--resume` verb records anything."""
    with run.journal() as journal:
        if not run.live:
            run.require_in_place(journal.state)


def resume(
    run: RunHandle,
    options: RunOptions,
    *,
    moved: bool = False,
    reason: str = "",
    will_drive: bool = False,
) -> Outcome:
    """With `will_drive`, raise RunBusy if a live runner leaves the caller nothing to do."""
    with run.journal() as journal:
        state = journal.state
        if state.ended and not moved:
            return Outcome("Nothing to resume: the run has ended", has_work=False)
        by = run.author(journal, reason, grants=bool(options.allow))
        commands: list[cmd.Command] = []
        problems: list[str] = []
        if not moved and (state.waiting or state.files):
            from piton.control.verbs.shared import submissions

            run.require_in_place(state)
            submissions.require_unedited(run.folder, state)
            taken, problems = submissions.written(run.folder, state, by)
            commands += taken
        # A run that has paused at its `--until` node goes on if `--until` is changed or left out.
        arrived = state.settled is not None and state.settled.reason == "paused"
        unpauses = state.paused or (arrived and options.until != state.options.until)
        has_work = bool(commands or unpauses)
        if will_drive and run.live and not has_work:
            raise RunBusy.of(run.id)
        if not state.ended:
            commands += options.commands(state, by)
        commit_here(run, journal, commands, moved, by)
    return Outcome("Resumed", warnings=tuple(problems), has_work=has_work)


def record_rerun(
    run: RunHandle,
    command: cmd.Rerun,
    reason: str,
    options: RunOptions | None = None,
    *,
    moved: bool = False,
    dry_run: bool = False,
    keep_pause: bool = False,
) -> RerunOutcome:
    """Record a retry, rewind or amendment.

    With `options`, the same commit resumes the run, unless it is paused and `keep_pause` is set.
    """
    from piton.control.verbs.shared import submissions

    with run.journal() as journal:
        state = journal.state
        by = run.author(journal, reason, grants=bool(command.graph or (options and options.allow)))
        command = replace(
            command, by=by, restart=command.restart or _only_seems_running(run, state)
        )
        if not moved:
            run.require_in_place(state)
        if any(i.result and i.result.reads for i in state.nodes.values()) and not moved:
            from piton.control.store.workspace_files import stale_readers

            command = replace(command, stale=stale_readers(run.folder, state))
        plan = RerunPlan(state, command)
        effect = plan.effect()
        idle = plan.idle
        if dry_run or (idle and state.ended and not moved):
            return RerunOutcome(effect, has_work=False)
        answers = submissions.files_of(run.folder, state, plan.replaced())
        resuming = options.commands(state, by) if options and not (idle and state.ended) else []
        # A run that failed during a `step` has ended, and nobody sees it as paused.
        if keep_pause and state.paused and not state.ended:
            resuming = [one for one in resuming if not isinstance(one, cmd.Resume)]
        if amended := plan.amended:
            # Index the new inputs first, or after a crash `piton run` would start a new run.
            key = inputs_key(amended.graph, amended.inputs)
            Catalog(run.path.parent).note_inputs(run.id, key)
        commit_here(run, journal, [command, *resuming], moved, by)
        submissions.archive(run.folder, state, answers)
        return RerunOutcome(effect, has_work=not idle)


def _only_seems_running(run: RunHandle, state: State) -> bool:
    """Whether the journal shows nodes as running although no runner or keeper is alive."""
    local = not any(launch.event.queue for launch in state.launches.values())
    return bool(state.launches) and local and not run.live and not run.has_keeper


def commit_here(
    run: RunHandle, journal: Journal, commands: list[cmd.Command], moved: bool, by: Author
) -> None:
    """Commit commands that start work. The run must belong here, or with `moved` is moved here."""
    if not moved:
        run.require_in_place(journal.state)
        run.commit(journal, commands)
        return
    if run.live:
        raise RunBusy.of(run.id)
    move = cmd.Move(str(run.here), machine(), str(run.path), by=by)
    run.commit(journal, [move, *commands])
    Catalog(run.path.parent).note_move(run.id, move.workspace)
