"""The handles behind the public `Project` and `Run`, through which the rest of Piton works."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from piton.control.store.identity import Identity, masked
from piton.control.store.run_list import LAST, Catalog
from piton.errors import JournalDamaged, NotFound, Refused, did_you_mean
from piton.execution import receipts
from piton.execution.connect import lock_file
from piton.folder import RunFolder
from piton.graph.model import Frozen
from piton.journal.reader import Reader, reading
from piton.journal.store import Journal
from piton.kernel.commands import Command, Comparison
from piton.kernel.comparisons import depends_on_tree
from piton.kernel.events import Author, Event
from piton.kernel.state import State
from piton.kernel.views import RunView
from piton.runner import lock

# A command that names no run looks among this many of the latest runs.
RECENT = 50
RUNS = Path(".piton/runs")


class RunHandle:
    """One stored run, as opened by `identity` from the folder `here`."""

    def __init__(self, folder: RunFolder, here: Path, identity: Identity) -> None:
        self.id, self.path = folder.run, folder.path
        self.folder, self.here, self.identity = folder, here, identity
        # A replayed journal that no thread is using, kept so that the next call need not replay.
        self._spare: list[Journal] = []

    @property
    def live(self) -> bool:
        """Whether a runner owns the run at this moment."""
        return lock.is_held(self.folder.lock)

    @property
    def has_keeper(self) -> bool:
        """Whether the process that starts and watches the run's nodes is alive."""
        return lock.is_held(lock_file(self.folder))

    def summary(self) -> RunView:
        was_live = self.live
        with reading(self.folder) as reader:
            return self.summary_from(reader, was_live)

    def summary_from(self, reader: Reader, was_live: bool) -> RunView:
        summary = reader.summary()
        # The lock is tried on both sides of the read, since a runner may come or go during it.
        if summary.state == "RUNNING" and not was_live and not self.live:
            summary = replace(summary, state="INTERRUPTED")
        return summary if summary.run == self.id else replace(summary, run=self.id)

    def state(self) -> State:
        """Replay the journal. Raises JournalDamaged."""
        with self.journal() as journal:
            return journal.state

    @contextmanager
    def journal(self) -> Iterator[Journal]:
        """The journal, checked and up to date, for this thread alone."""
        try:
            journal = self._spare.pop()
        except IndexError:
            journal = Journal.open(self.folder, receipts.launch_hashes(self.folder))
        else:
            journal.catch_up()
        try:
            yield journal
        finally:
            if journal.sound and not self._spare:
                self._spare.append(journal)
            else:
                journal.close()

    def adopt(self, journal: Journal, events: list[Event]) -> None:
        """Keep a journal that was just created with these events, to save replaying it."""
        self._spare.append(journal)
        self._call_hooks(journal, events)

    def verify(self) -> None:
        """Check the journal's chain of hashes, without replaying its events."""
        ordered = receipts.launch_hashes(self.folder)
        with reading(self.folder) as reader:
            for _ in reader.verified(ordered):
                pass

    def author(self, journal: Journal, reason: str, *, grants: bool = False) -> Author:
        """Who to record for a decision. With `grants`, a node's child counts as no person."""
        state = journal.state
        token = state.created.token if grants and state.launches else None
        return self.identity.author(masked(state, reason), token, self.folder)

    def commit(self, journal: Journal, commands: Sequence[Command]) -> list[Event]:
        events = journal.commit(commands, time.time())
        journal.notifier.notify_others()
        self._call_hooks(journal, events)
        return events

    def compare(self, state: State) -> Comparison | None:
        """How the run's files differ from its record of them. None if they are not watched."""
        if not (state.tree.watched or depends_on_tree(state)):
            return None
        from piton.control.store.file_changes import compare

        return compare(self.folder, state, has_keeper=self.has_keeper)

    def require_in_place(self, state: State) -> None:
        """A run is driven only in its own workspace, and on the machine where it began."""
        if why := self.displaced(state):
            there = " Continue it from that folder." if os.path.isdir(state.workspace) else ""
            raise Refused(
                f"run {self.id} {why}.{there} If it has moved here for good, "
                f"say so: `piton resume {self.id} --moved`."
            )

    def displaced(self, state: State) -> str | None:
        """Why the run cannot be driven from here, if it cannot."""
        workspace, here = Path(state.workspace), self.here
        if not workspace.is_dir():
            return f"began in {workspace}, which no longer exists"
        if here != workspace and _is_another(here, workspace, state.created.source):
            return f"belongs to {workspace}, and this is {here}"
        if state.home != str(self.path) and os.path.exists(state.home):
            return f"is kept in {state.home}, and {self.path} is a copy"
        if state.machine != machine():
            return f'began on the machine "{state.machine}", and this is "{machine()}"'
        return None

    def _call_hooks(self, journal: Journal, events: list[Event]) -> None:
        if journal.state.config.hooks:
            from piton.control.store.hooks import Hooks

            with Hooks(self.folder) as hooks:
                hooks.tell(journal.state, events)


class DamagedRun(Frozen, frozen=True, omit_defaults=False):
    """In a list of runs, one whose journal cannot be read."""

    run: str
    name: str
    detail: str
    created_at: float
    state: str = "DAMAGED"


class ProjectHandle:
    """A workspace and the folder that holds its runs."""

    def __init__(
        self,
        workspace: str | os.PathLike[str],
        runs_root: str | os.PathLike[str] | None,
        identity: Identity,
        caller: str,
    ) -> None:
        try:
            self.workspace = Path(workspace).resolve(strict=True)
        except OSError as error:
            raise NotFound(f"cannot work in {workspace}: {error.strerror}.") from None
        self.runs_root = Path(runs_root or self.workspace / RUNS).resolve()
        self.root_given = runs_root is not None
        self.identity, self.caller = identity, caller
        self.catalog = Catalog(self.runs_root)

    def find(self, run: str | None = None, *, unended: bool = False) -> RunHandle:
        catalog = self.nearest()
        if run is None:
            return self._only(catalog, unended)
        if catalog.holds(run):
            return self.open(run, catalog)
        entries = catalog.entries()
        for entry in entries:
            if run in (LAST, entry.name, entry.source) and catalog.holds(entry.run):
                return self.open(entry.run, catalog)
        if not entries:
            raise _none_yet(catalog)
        known = {name for entry in entries[:1000] for name in (entry.run, entry.name)}
        raise NotFound(
            f'there is no run "{run}" in {catalog.root}.{did_you_mean(run, known)} '
            "`piton runs` lists them."
        )

    def open(self, run: str, catalog: Catalog | None = None) -> RunHandle:
        return RunHandle((catalog or self.catalog).folder(run), self.workspace, self.identity)

    def nearest(self) -> Catalog:
        """This folder's runs, or if it has none, those of the nearest parent folder with runs."""
        if self.root_given or self.runs_root.is_dir():
            return self.catalog
        roots = (parent / RUNS for parent in self.workspace.parents)
        return next((Catalog(r.resolve()) for r in roots if os.path.isdir(r)), self.catalog)

    def summaries(
        self, catalog: Catalog, name: str | None = None, caller: str | None = None
    ) -> Iterator[RunView | DamagedRun]:
        for entry in catalog.entries():
            if name in (None, entry.name) and caller in (None, entry.caller):
                try:
                    yield self.open(entry.run, catalog).summary()
                except JournalDamaged as error:
                    if catalog.holds(entry.run):
                        yield DamagedRun(entry.run, entry.name, str(error), entry.at)

    def _only(self, catalog: Catalog, unended: bool) -> RunHandle:
        recent = list(islice(self.summaries(catalog), RECENT))
        if not recent:
            raise _none_yet(catalog)
        fitting = [one.run for one in recent if isinstance(one, RunView) and not one.ended]
        if not (fitting and unended):
            fitting = list(dict.fromkeys([recent[0].run, *fitting]))
        if len(fitting) > 1:
            raise Refused(
                f"more than one run could be meant: {', '.join(fitting[:5])}. "
                f"Name one, or say `{LAST}`."
            )
        return self.open(fitting[0], catalog)


def _none_yet(catalog: Catalog) -> NotFound:
    return NotFound(
        f"there are no runs in {catalog.root}. "
        "Start one with `piton run FILE`, or say where they are with --runs-root."
    )


def machine() -> str:
    return os.uname().nodename


def _is_another(here: Path, workspace: Path, source: str) -> bool:
    """Whether `here` is a workspace of its own, and not just the place where a verb was typed."""
    checkout = _checkout(here)
    if checkout is not None and checkout != _checkout(workspace):
        return True
    if here.is_relative_to(workspace):
        return False
    has_twin = bool(source) and not os.path.isabs(source) and (here / source).exists()
    return has_twin or (here / ".piton" / "runs").is_dir()


def _checkout(folder: Path) -> Path | None:
    return next((one for one in (folder, *folder.parents) if (one / ".git").exists()), None)
