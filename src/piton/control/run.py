"""The verbs of one run. Each records one decision, whether a runner lives or not."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from piton.control import stamp
from piton.control.catalog import Catalog, inputs_key
from piton.control.identity import checked, masked
from piton.control.views import Status, Views
from piton.errors import Refused, RunBusy
from piton.journal.store import Journal
from piton.kernel import commands as cmd
from piton.kernel.events import Author
from piton.kernel.rerun import Effect, Rework
from piton.kernel.state import State
from piton.kernel.verbs import waiting_for

if TYPE_CHECKING:
    from piton.control.driving import Ask, Watch
    from piton.control.sources import GraphLike
    from piton.formats import History


class Terms(NamedTuple):
    """How a run is to be driven. What is left out stays as it was, apart from `until`."""

    allow: tuple[str, ...] = ()
    jobs: int | None = None
    until: str | None = None
    fail_fast: bool = False
    queue: str | None = None

    def commands(self, state: State, by: Author) -> list[cmd.Command]:
        was = state.terms
        fail_fast, queue = self.fail_fast or was.fail_fast, self.queue or was.queue
        jobs = was.jobs if self.jobs is None else self.jobs
        resume = checked(cmd.Resume(jobs, self.until, fail_fast, queue, by=by))
        if jobs is not None and jobs < 1:
            raise Refused(f"jobs must be 1 or more, not {jobs}.")
        return [cmd.Allow(self.allow, by=by), resume] if self.allow else [resume]


def names(given: Sequence[str]) -> tuple[str, ...]:
    """One name is a sequence too, but its letters are not what was meant."""
    return (given,) if isinstance(given, str) else tuple(given)


class Run(Views):
    # Whether `Project.start` made it, and what that reworked if it continued it.
    new = False
    effect: Effect | None = None
    # Another system's record of the run, if it was made from one just now.
    _history: History | None = None
    # Why turns whose files were written could not be taken in by the last `resume`.
    _unfit: Sequence[str] = ()
    # Something was just recorded that a live runner would act on, so finding one is no error.
    _handed_over = False

    def drive(
        self, *, wait: bool = False, watch: Watch | None = None, ask: Ask | None = None
    ) -> Status:
        """Be the run's runner until it ends, parks or is interrupted.

        `wait` stays up while it is parked. `watch` hears of each commit, and `ask` is called on
        another thread for each approval. Raises RunBusy if it has a runner already.
        """
        from piton.control.driving import Drive

        Drive(self, wait, watch, ask).run()
        return self.status()

    async def drive_async(
        self, *, wait: bool = False, watch: Watch | None = None, ask: Ask | None = None
    ) -> Status:
        """`drive` on a thread. To cancel the task is to interrupt the run."""
        from piton.control.driving import Drive

        await Drive(self, wait, watch, ask).run_async()
        return self.status()

    def detach(self, *, wait: bool = False) -> bool:
        """Start a runner that outlives this process. False if there is one, or the run is over."""
        from piton.control.detached import detach

        return detach(self, wait)

    def resume(
        self,
        *,
        allow: Sequence[str] = (),
        jobs: int | None = None,
        until: str | None = None,
        fail_fast: bool = False,
        queue: str | None = None,
        moved: bool = False,
        reason: str = "",
    ) -> None:
        """Lift a pause, set the terms, and take in each turn whose file has been written."""
        self._resume(Terms(names(allow), jobs, until, fail_fast, queue), moved=moved, reason=reason)

    def approve(self, node: str, *, reason: str = "", digest: str | None = None) -> None:
        """With the `digest` of the request that was read, an answer to an older one is refused."""
        self._decide(cmd.Answer(node, True, digest), reason, grants=True)

    def deny(self, node: str, *, reason: str = "", digest: str | None = None) -> None:
        self._decide(cmd.Answer(node, False, digest), reason)

    def resolve(self, node: str, *, done: bool, reason: str = "") -> None:
        """Say whether a `once` node had its effect, or whether a conflict was merged by hand."""
        self._decide(cmd.Resolve(node, done), reason, grants=True)

    def limit(self, limits: Mapping[str, float], *, reason: str = "") -> None:
        self._decide(cmd.Limit(dict(limits)), reason, grants=True)

    def pause(self, *, reason: str = "") -> None:
        """Start nothing new. What runs is left to end."""
        self._decide(cmd.Pause(), reason)

    def step(self, *, moved: bool = False, reason: str = "") -> None:
        """Let one more node start, and stay paused."""
        with self._session() as journal:
            by = self._author(journal, reason)
            self._commit_here(journal, [cmd.Step(by=by)], moved, by)

    def cancel(self, *, reason: str = "", finish: bool = True) -> None:
        """Stop all but clean-up, and end the run.

        A live runner carries that out. With none, this call does, unless `finish` is false or
        the run belongs to another place.
        """
        from piton.control.driving import Drive

        self._decide(cmd.Cancel(), reason)
        with self._session() as journal:
            finish = finish and not stamp.displaced(journal.state, self._folder, self._here)
        if finish:
            with suppress(RunBusy):
                Drive(self).run()

    def submit(
        self,
        node: str,
        text: str | None = None,
        *,
        file: str | os.PathLike[str] | None = None,
        reason: str = "",
    ) -> None:
        """Hand in a turn: this text, this file, or else the file that its work order names."""
        from piton.control import turns

        with self._session() as journal:
            state, by = journal.state, self._author(journal, reason)
            turn = waiting_for(state, node, "turn")
            turns.require_unedited(self._folder, state)
            path = None if file is None else self._here / file
            self._commit(journal, [turns.submission(self._folder, state, turn, text, path, by)])

    def send(self, node: str, text: str, *, reason: str = "") -> None:
        """Answer a blocked agent, or steer a running one."""
        if not text.strip():
            raise Refused("the message is empty. Say what the agent should know.")
        with self._session() as journal:
            state = journal.state
            text, launch = masked(state, text), _steerable(state, node)
            self._commit(journal, [cmd.Send(node, text, by=self._author(journal, reason))])
            if launch is not None:
                inbox = self._folder.inbox(launch)
                inbox.parent.mkdir(parents=True, exist_ok=True)
                with inbox.open("ab") as messages:
                    messages.write(msgspec.json.encode(text) + b"\n")

    def retry(
        self,
        *nodes: str,
        allow: Sequence[str] = (),
        moved: bool = False,
        dry_run: bool = False,
        reason: str = "",
    ) -> Effect:
        """Run these nodes again, or all that failed or were cancelled, with what follows them."""
        command = cmd.Rerun(failed=not nodes, retry=nodes)
        return self._rework(command, reason, Terms(names(allow)), moved=moved, dry_run=dry_run)

    def rewind(
        self,
        node: str,
        *,
        files: bool = False,
        restart: bool = False,
        dry_run: bool = False,
        reason: str = "",
    ) -> Effect:
        """Run a node and its descendants again. `files` also restores the files from before it."""
        command = cmd.Rerun(rewind=(node,), restart=restart)
        if not files:
            return self._rework(command, reason, dry_run=dry_run)
        from piton.control.files import rewind

        return rewind(self, command, reason, dry_run)

    def amend(
        self,
        graph: GraphLike,
        inputs: Mapping[str, Any] | None = None,
        *,
        agent: str | None = None,
        restart: bool = False,
        expect_revision: int | None = None,
        dry_run: bool = False,
        reason: str = "",
    ) -> Effect:
        """Make an edited graph the run's next revision. Only what the edit affects runs again."""
        from piton.control import sources, starting

        base = cmd.Rerun(required=True, restart=restart, expect_revision=expect_revision)
        if isinstance(graph, str | os.PathLike):
            from piton.control.foreign.replans import replan

            if effect := replan(self, sources.locate(graph, self._here)[0], base, reason, dry_run):
                return effect
        source = sources.read(graph, self._here, agent)
        with self._session() as journal:
            state = journal.state
            bound = starting.carried_inputs(state, source, dict(inputs or {}))
            command = starting.amendment(state, source, bound, base)
        return self._rework(command, reason, dry_run=dry_run)

    def salvage(self) -> Run:
        """A new run made of the sound part of this one's damaged journal, which stays as it is."""
        from piton.control.salvage import salvage

        return Run(salvage(self._folder), self._here, self._identity)

    def _decide(self, verb: cmd.Verb, reason: str, *, grants: bool = False) -> None:
        with self._session() as journal:
            by = self._author(journal, reason, grants=grants)
            self._commit(journal, [replace(checked(verb), by=by)])

    def _require_drivable(self) -> None:
        """For a verb that goes on to drive the run: refused there, it would be half done."""
        with self._session() as journal:
            if not self.live:
                stamp.require_in_place(journal.state, self._folder, self._here)

    def _resume(self, terms: Terms, *, moved: bool, reason: str, alone: bool = False) -> None:
        """`alone` is for a caller that is about to drive: it is refused beside a live runner."""
        with self._session() as journal:
            state = journal.state
            by = self._author(journal, reason, grants=bool(terms.allow))
            commands: list[cmd.Command] = []
            if not moved and (state.waiting or state.files):
                from piton.control import turns

                stamp.require_in_place(state, self._folder, self._here)
                turns.require_unedited(self._folder, state)
                taken, self._unfit = turns.written(self._folder, state, by)
                commands += taken
            # A runner on its way to `--until` is at work. One that waits there can be sent on.
            arrived = state.settled is not None and state.settled.reason == "paused"
            lifts = state.paused or (arrived and terms.until != state.terms.until)
            self._handed_over = self.live and bool(commands or lifts)
            if alone and self.live and not self._handed_over:
                raise RunBusy.of(self.id)
            if not (moved and state.ended):
                commands += terms.commands(state, by)
            self._commit_here(journal, commands, moved, by)

    def _rework(
        self,
        command: cmd.Rerun,
        reason: str,
        terms: Terms | None = None,
        *,
        moved: bool = False,
        dry_run: bool = False,
    ) -> Effect:
        """With `terms`, the run is resumed in the same commit."""
        from piton.control import turns

        with self._session() as journal:
            state = journal.state
            by = self._author(
                journal, reason, grants=bool(command.graph or (terms and terms.allow))
            )
            command = replace(command, by=by, restart=command.restart or self._is_deserted(state))
            if not moved:
                stamp.require_in_place(state, self._folder, self._here)
            if any(i.result and i.result.reads for i in state.nodes.values()) and not moved:
                from piton.control.files import stale_readers

                command = replace(command, stale=stale_readers(self._folder, state))
            rework = Rework(state, command)
            effect = rework.effect()
            idle = rework.idle
            if dry_run or (idle and state.ended and not moved):
                return effect
            self._handed_over = not idle
            answers = turns.files_of(self._folder, state, rework.replaced())
            resuming = terms.commands(state, by) if terms and not (idle and state.ended) else []
            if amended := rework.amended:
                # Noted first: a run that its new inputs do not find would be started over.
                key = inputs_key(amended.graph, amended.inputs)
                Catalog(self.path.parent).note_inputs(self.id, key)
            self._commit_here(journal, [command, *resuming], moved, by)
            turns.archive(self._folder, state, answers)
            return effect

    def _is_deserted(self, state: State) -> bool:
        """Whether the nodes on record as running have all ended or been lost, unseen."""
        local = not any(launch.event.queue for launch in state.launches.values())
        return bool(state.launches) and local and not self.live and not self._has_keeper()

    def _commit_here(
        self, journal: Journal, commands: list[cmd.Command], moved: bool, by: Author
    ) -> None:
        """Commit what leads to work in the workspace, which must be this one."""
        if not moved:
            stamp.require_in_place(journal.state, self._folder, self._here)
            self._commit(journal, commands)
            return
        if self.live:
            raise RunBusy.of(self.id)
        move = cmd.Move(str(self._here), stamp.machine(), str(self.path), by=by)
        self._commit(journal, [move, *commands])
        Catalog(self.path.parent).note_move(self.id, move.workspace)


def _steerable(state: State, node: str) -> int | None:
    """The launch of a running agent that can take a message now. Refuses one that cannot."""
    instance = state.find(node)
    launch = state.launches.get(instance.launches[-1]) if instance.launches else None
    agent = state.agent(instance)
    if launch is None or agent is None or launch.event.task != "work":
        return None
    from piton.agents import can_steer

    if not can_steer(agent):
        raise Refused(
            f'"{node}" cannot take a message while it runs: its backend is {agent.backend}. '
            "Wait until it ends, or edit its prompt and use `piton amend --restart`."
        )
    return instance.launches[-1]
