"""`piton audit --salvage`: a new run made from the undamaged start of a journal."""

import os
import shutil
import time

from msgspec.structs import replace

from piton.control.store.audit import audit
from piton.control.store.run_list import Catalog, entry_of, new_id
from piton.errors import JournalDamaged, Refused
from piton.execution import receipts
from piton.execution.connect import lock_file
from piton.folder import RunFolder
from piton.journal import chain, large_outputs
from piton.journal.reader import reading
from piton.journal.store import Journal
from piton.kernel import events as ev
from piton.kernel.apply import apply, begin
from piton.kernel.commands import Salvage
from piton.kernel.decide import decide
from piton.runner import lock


def salvage(damaged: RunFolder) -> RunFolder:
    if lock.is_held(damaged.lock) or lock.is_held(lock_file(damaged)):
        raise Refused(
            f"nodes of run {damaged.run} are still running, and a salvaged run would start them "
            "a second time. Wait until they have ended."
        )
    first, *rest = _sound_events(damaged)
    assert isinstance(first, ev.Created)
    catalog = Catalog(damaged.path.parent)
    with catalog.locked():
        folder = catalog.place(new_id(first.graph.name))
        created = replace(
            first, run=folder.run, token=os.urandom(16).hex(), home=str(folder.path), at=time.time()
        )
        events: list[ev.Event] = [created]
        state = begin(created, str(folder.path))
        # Launches are named by their events' numbers, so every event keeps its place.
        events += (replace(e, home=created.home) if isinstance(e, ev.Moved) else e for e in rest)
        for event in events[1:]:
            apply(state, event)
        catalog.make(folder, entry_of(created, rest, workspace=state.workspace))
        for name in ("content", "logs", "attempts", "turns"):
            if (damaged.path / name).is_dir():
                shutil.copytree(damaged.path / name, folder.path / name, symlinks=True)
        _forget_later_launches(folder, len(events))
        large_outputs.load(folder, state)
        events += decide(state, Salvage(damaged.run), created.at)
        Journal.create(folder, state, events).close()
    return folder


def _sound_events(folder: RunFolder) -> list[ev.Event]:
    ordered = receipts.launch_hashes(folder)
    events: list[ev.Event] = []
    try:
        with reading(folder) as reader:
            for seq, body, _ in reader.verified(ordered):
                events.append(chain.decode(folder, seq, body))
    except JournalDamaged:
        pass
    else:
        if _audits_well(folder):
            raise Refused(f"the journal of run {folder.run} is sound. There is nothing to salvage.")
        return events
    if not events:
        raise JournalDamaged(
            f"not even the first event of run {folder.run} is sound, so its graph is unknown. "
            f"Its logs are still in {folder.logs}. Start over with `piton run FILE --fresh`."
        )
    # One decision writes several events. Drop those of a decision that may be incomplete.
    while len(events) > 1 and not _ends_a_decision(events[-1]):
        events.pop()
    return events


def _ends_a_decision(event: ev.Event) -> bool:
    if isinstance(event, ev.Ended):
        return event.final
    return isinstance(event, ev.Started | ev.Settled | ev.Waiting | ev.Ready | ev.Amended)


def _audits_well(folder: RunFolder) -> bool:
    try:
        audit(folder, None)
    except JournalDamaged:
        return False
    return True


def _forget_later_launches(folder: RunFolder, last: int) -> None:
    """Delete the files of launches after event `last`, since their numbers will be reused."""
    for path in (*folder.path.glob("logs/*"), *folder.path.glob("attempts/*")):
        number = path.name.partition(".")[0]
        if number.isdigit() and int(number) > last:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
