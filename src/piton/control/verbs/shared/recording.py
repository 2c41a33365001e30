"""Writing decisions to a run's journal: the parts that several verbs and `piton run` share."""

from typing import NamedTuple

from msgspec.structs import replace

from piton.control.store import origin
from piton.control.store.identity import checked
from piton.control.store.run_list import Catalog, inputs_key
from piton.control.verbs import Outcome
from piton.control.views.run_reader import Views, has_keeper
from piton.errors import Refused, RunBusy
from piton.journal.store import Journal
from piton.kernel import commands as cmd
from piton.kernel.events import Author
from piton.kernel.rerun import Effect, RerunPlan
from piton.kernel.state import State


class Terms(NamedTuple):
    """How a run is to be driven. What is left out stays as it was, apart from `until`."""

    allow: tuple[str, ...] = ()
    jobs: int | None = None
    until: str | None = None
    fail_fast: bool = False
    queue: str | None = None

    def commands(self, state: State, by: Author) -> list[cmd.Command]:
        was = state.options
        fail_fast, queue = self.fail_fast or was.fail_fast, self.queue or was.queue
        jobs = was.jobs if self.jobs is None else self.jobs
        resume = checked(cmd.Resume(jobs, self.until, fail_fast, queue, by=by))
        if jobs is not None and jobs < 1:
            raise Refused(f"jobs must be 1 or more, not {jobs}.")
        return [cmd.Allow(self.allow, by=by), resume] if self.allow else [resume]


class Reworked(NamedTuple):
    effect: Effect
    has_work: bool


def record(run: Views, verb: cmd.Verb, reason: str, *, grants: bool = False) -> None:
    """`grants` says that it gives an authority which only a person may give."""
    with run._session() as journal:
        by = run._author(journal, reason, grants=grants)
        verb = replace(checked(verb), by=by)
        if isinstance(verb, cmd.Answer):
            run._answer(journal, verb)
        else:
            run._commit(journal, [verb])


def require_drivable(run: Views) -> None:
    """Refuse a run that has moved before a `--resume` verb records anything, not after."""
    with run._session() as journal:
        if not run.live:
            origin.require_in_place(journal.state, run._folder, run._here)


def resume(
    run: Views, terms: Terms, *, moved: bool = False, reason: str = "", alone: bool = False
) -> Outcome:
    """`alone` is for a caller that is about to drive the run: a live runner then refuses it."""
    with run._session() as journal:
        state = journal.state
        if state.ended and not moved:
            return Outcome("Nothing to resume: the run has ended", has_work=False)
        by = run._author(journal, reason, grants=bool(terms.allow))
        commands: list[cmd.Command] = []
        unfit: list[str] = []
        if not moved and (state.waiting or state.files):
            from piton.control.verbs.shared import submissions

            origin.require_in_place(state, run._folder, run._here)
            submissions.require_unedited(run._folder, state)
            taken, unfit = submissions.written(run._folder, state, by)
            commands += taken
        # A runner on its way to `--until` is at work. One that waits there can be sent on.
        arrived = state.settled is not None and state.settled.reason == "paused"
        lifts = state.paused or (arrived and terms.until != state.options.until)
        has_work = bool(commands or lifts)
        if alone and run.live and not has_work:
            raise RunBusy.of(run.id)
        if not state.ended:
            commands += terms.commands(state, by)
        commit_here(run, journal, commands, moved, by)
    return Outcome("Resumed", warnings=tuple(unfit), has_work=has_work)


def rework(
    run: Views,
    command: cmd.Rerun,
    reason: str,
    terms: Terms | None = None,
    *,
    moved: bool = False,
    dry_run: bool = False,
) -> Reworked:
    """Record a retry, rewind or amendment. With `terms`, the same commit resumes the run."""
    from piton.control.verbs.shared import submissions

    with run._session() as journal:
        state = journal.state
        by = run._author(journal, reason, grants=bool(command.graph or (terms and terms.allow)))
        command = replace(command, by=by, restart=command.restart or _is_deserted(run, state))
        if not moved:
            origin.require_in_place(state, run._folder, run._here)
        if any(i.result and i.result.reads for i in state.nodes.values()) and not moved:
            from piton.control.store.workspace_files import stale_readers

            command = replace(command, stale=stale_readers(run._folder, state))
        plan = RerunPlan(state, command)
        effect = plan.effect()
        idle = plan.idle
        if dry_run or (idle and state.ended and not moved):
            return Reworked(effect, has_work=False)
        answers = submissions.files_of(run._folder, state, plan.replaced())
        resuming = terms.commands(state, by) if terms and not (idle and state.ended) else []
        if amended := plan.amended:
            # Noted first: a run that its new inputs do not find would be started over.
            key = inputs_key(amended.graph, amended.inputs)
            Catalog(run.path.parent).note_inputs(run.id, key)
        commit_here(run, journal, [command, *resuming], moved, by)
        submissions.archive(run._folder, state, answers)
        return Reworked(effect, has_work=not idle)


def _is_deserted(run: Views, state: State) -> bool:
    """Whether the nodes on record as running have all ended or been lost, unseen."""
    local = not any(launch.event.queue for launch in state.launches.values())
    return bool(state.launches) and local and not run.live and not has_keeper(run)


def commit_here(
    run: Views, journal: Journal, commands: list[cmd.Command], moved: bool, by: Author
) -> None:
    """Commit what leads to work in the workspace, which must be this one."""
    if not moved:
        origin.require_in_place(journal.state, run._folder, run._here)
        run._commit(journal, commands)
        return
    if run.live:
        raise RunBusy.of(run.id)
    move = cmd.Move(str(run._here), origin.machine(), str(run.path), by=by)
    run._commit(journal, [move, *commands])
    Catalog(run.path.parent).note_move(run.id, move.workspace)
