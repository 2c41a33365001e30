"""What a run knows of its workspace's git tree, so that it can tell its own changes from others'.

The kernel cannot look at files. When a decision depends on them, it sets `Tree.wanted`. The runner
then compares the files with this record and hands the result in as a `Comparison`.
"""

from collections.abc import Set

from piton.graph.results import Changes, Ref
from piton.kernel.events import Compared
from piton.kernel.state.instance import Instance


class Tree:
    def __init__(self) -> None:
        # False outside git, in a dry run, and in a graph with no checked writer and no proof.
        self.watched = False
        # The git tree at the first comparison, and at the latest.
        self.base = ""
        self.known = ""
        # The net diff between those two.
        self.diff: Ref | None = None
        # What checked nodes have written since then, in order: a tree that holds the paths as the
        # node left them, and the paths. The tree is empty where their content is not known.
        self.written: list[tuple[str, frozenset[str]]] = []
        # Every path that a checked writer has changed in this run, or one of `by_agents` may have.
        self.authored: set[str] = set()
        # The launches of agents and turns whose changes are not checked.
        self.by_agents: set[int] = set()
        # Since the latest comparison: a launch has ended; one was clean-up; and the launches that
        # could have changed any file unseen, as a command without `writes` can.
        self.dirty = False
        self.cleaned = False
        self.unscoped: set[int] = set()
        # Changes that were taken for the work of launches that are still open, with those launches.
        # A launch may turn out never to have started, as when it was waiting for a lock.
        self.presumed: list[tuple[set[int], tuple[str, ...]]] = []
        # A `wait` or an `ask` has ended since, so people have had time to change the files.
        self.waited = False
        # The tree before a proof that has ended since, to show what changed while it ran.
        self.before_proof = ""
        # The event after which the files last changed. A proof that began before it is stale.
        self.changed_at = 0
        # The same, for a change by someone else.
        self.changed_outside_at = 0
        # The tree when a person last sent work back with `revise`.
        self.before_revise = ""
        # What others have changed since a person last approved anything.
        self.outside: list[Compared] = []
        # The proofs and checks that are running again. Nothing else starts until they have ended.
        self.reproving: set[Instance] = set()
        # The proofs have run again, and nothing else has happened since.
        self.reproved = False
        # The same, for the checks that run again after someone else's change.
        self.rechecked = False
        # An approval has been asked for, at any time in the run.
        self.asked = False
        # Instances whose request opens once the files have been compared and proven.
        self.asking: dict[Instance, None] = {}
        # These two last for one decision, and are not replayed.
        self.fresh = False
        self.wanted = False

    def note_written(self, instance: Instance, changes: Changes, *, passed: bool) -> None:
        """Take in what a checked node's attempt or merge has left in the workspace."""
        self.base = self.base or changes.before
        self.authored.update(changes.files)
        # An attempt may have put back a file that the one before it changed.
        instance.wrote = instance.wrote.union(changes.files, changes.outside)
        self.written.append((changes.after if passed else "", instance.wrote))
        if unknown := (*changes.left_by_checks, *changes.combined, *changes.conflicts):
            self.written.append(("", frozenset(unknown)))

    def note_proof(self, tree: str, *, unscoped: set[int]) -> None:
        """A proof has ended on this tree. `unscoped` are the other launches still at work."""
        if self.watched:
            self.before_proof = self.before_proof or self.known
        self.known, self.written, self.unscoped = tree, [], unscoped

    def note_progress(self) -> None:
        """The run has gone on, so proofs and checks may be repeated once more."""
        self.reproved = self.rechecked = False

    def note_launch_ended(self, number: int, *, started: bool) -> None:
        if started:
            self.presumed = [pair for pair in self.presumed if number not in pair[0]]
            return
        self.unscoped.discard(number)
        for launches, _ in self.presumed:
            launches.discard(number)

    def disowned(self) -> list[str]:
        """The changed paths that were taken for the work of launches which never started."""
        return [path for launches, paths in self.presumed if not launches for path in paths]

    def note_comparison(
        self, event: Compared, seq: int, at_work: list[Instance], *, still_open: Set[int]
    ) -> None:
        unscoped = {one.began for one in at_work}
        self.presumed = [pair for pair in self.presumed if pair[0]]
        authors = self.unscoped | unscoped
        if event.changed and not event.outside and authors and authors <= still_open:
            self.presumed.append((authors, event.changed))
        if self.unscoped & self.by_agents:
            self.authored.update(event.changed)
        self.watched, self.base, self.known = True, self.base or event.tree, event.tree
        self.written, self.before_proof, self.diff = [], "", event.diff
        self.dirty = self.waited = False
        self.cleaned = any(one.cleanup for one in at_work)
        self.unscoped = unscoped
        self.rechecked |= bool(event.rechecks)
        if event.changed:
            self.changed_at = seq
        if event.outside:
            self.outside.append(event)
            self.changed_outside_at = seq
