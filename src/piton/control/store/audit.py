"""Rechecking a run from its first event: the chain, the read model and the evidence."""

from collections.abc import Iterator
from pathlib import Path

from piton.control.store.isolation import worktrees_of
from piton.execution import receipts
from piton.folder import RunFolder, size_and_digest
from piton.graph.model import Frozen
from piton.graph.results import Ref
from piton.journal import chain
from piton.journal.database import damaged
from piton.journal.reader import Reader, reading
from piton.journal.store import Journal
from piton.kernel import events as ev
from piton.kernel.state import Instance, State
from piton.kernel.views import node_view
from piton.workspace.files import existing_worktree

SHORTEST_HEAD = 8


class Audit(Frozen, frozen=True, omit_defaults=False):
    run: str
    ok: bool
    events: int
    head: str
    # How many stored contents and evidence files were hashed again.
    checked: int
    # What is wrong inside the run's folder, and with the files that nodes left in the workspace.
    damaged: list[str]
    changed: list[str]

    @property
    def exit_code(self) -> int:
        return 20 if self.damaged else 1 if self.changed else 0


def audit(folder: RunFolder, head: str | None) -> Audit:
    """Raises JournalDamaged if the journal itself is at fault."""
    ordered = receipts.launch_hashes(folder)
    journal = Journal.open(folder, ordered)
    refs: dict[Ref, str] = {}
    known = head is None
    with reading(folder) as reader:
        for seq, body, digest in reader.verified(ordered):
            known = known or (len(head or "") >= SHORTEST_HEAD and digest.startswith(head or ""))
            if isinstance(event := chain.decode(folder, seq, body), ev.NodeEvent):
                refs |= dict.fromkeys(_refs(event), event.node)
        if not known:
            raise damaged(folder, f"it does not hold the head {head}, so it was rewritten")
        # A live run has moved on since it was replayed.
        if reader.summary().seq == journal.seq:
            _compare(folder, reader, journal.state)
    bad_content = [
        f'{ref.path}, kept for "{node}", {fault}'
        for ref, node in refs.items()
        if (fault := _fault([folder.path / ref.path], ref.sha256, ref.size))
    ]
    left = left_files(folder, journal.state)
    workspace = journal.state.workspace
    gone = f", with all of {workspace}. If that has moved: `piton resume {folder.run} --moved`"
    cause = "" if Path(workspace).is_dir() else gone
    changed = [
        f'{name}, which "{maker.address}" left as evidence, {fault}{cause}'
        for name, maker, fault in left
        if fault
    ]
    ok = not bad_content and not changed
    return Audit(
        folder.run, ok, journal.seq, journal.head, len(refs) + len(left), bad_content, changed
    )


def left_files(folder: RunFolder, state: State) -> list[tuple[str, Instance, str | None]]:
    """Each file that is in evidence, who left it, and what is now wrong with it."""
    left = [(maker, evidence) for maker, evidence in state.files.values() if not maker.retired]
    roots = _roots(folder, state) if left else []
    return [
        (file.name, maker, _fault([root / file.name for root in roots], file.sha256))
        for maker, file in left
    ]


def _compare(folder: RunFolder, reader: Reader, state: State) -> None:
    """Only what a reader would act on is compared: a later Piton may show more of a node."""
    summary, settled = reader.summary(), state.settled
    if summary.state != (settled.state if settled else "RUNNING"):
        raise damaged(folder, f"its summary says {summary.state}, which its events do not")
    stored = {view.id: (view.status, view.output) for view in reader.nodes()}
    for address, instance in state.nodes.items():
        if stored.pop(address, None) != (instance.status, node_view(state, instance).output):
            raise damaged(folder, f'what it shows of "{address}" is not what its events say')
    if stored:
        raise damaged(folder, f'it shows a node "{min(stored)}" that its events do not')


def _refs(event: ev.NodeEvent) -> Iterator[Ref]:
    if isinstance(event, ev.Submitted):
        yield event.ref
    elif isinstance(event, ev.Finished | ev.Ended) and (result := event.result):
        patch = result.changes.patch if result.changes else None
        yield from filter(
            None, (result.ref, result.reads, patch, *(e.ref for e in result.evidence))
        )


def _roots(folder: RunFolder, state: State) -> list[Path]:
    workspace = Path(state.workspace)
    if state.root.plan.graph.isolation != "run":
        return [workspace]
    worktree = existing_worktree(workspace, worktrees_of(folder, state))
    return [worktree, workspace] if worktree else [workspace]


def _fault(places: list[Path], sha256: str | None, size: int | None = None) -> str | None:
    present = [path for path in places if path.is_file()]
    try:
        digests = [
            (size_and_digest(path) if size is None else size_and_digest(path, size))[1]
            for path in present
        ]
    except OSError:
        return "cannot be read"
    return None if sha256 in digests else "has changed" if present else "is missing"
