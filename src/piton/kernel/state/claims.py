"""What running attempts keep from other nodes: places in pools, and the files in their scope."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from piton.kernel.events import Opened, Started
from piton.kernel.state.instance import Instance

# A pool bounds how many run at once. Each map and inner graph is one, named by its address.
# These two are the pools of risky nodes and of turns handed to the caller. No address has a "#".
RISKY = "#risky"
HANDED = "#handed"
# With a lock's name after it, this is the pool of the nodes that have that `lock`.
LOCK = "#lock "
# While its candidates work, a `best_of` node has the task "enter".
_WORKING = ("work", "enter")


class Claim(msgspec.Struct, eq=False):
    """It lasts from an attempt's first launch until its work is merged, or it has failed."""

    pools: tuple[str, ...]
    # Its `writes`; and those together with the files that it promised. None if it is not checked.
    scope: tuple[str, ...] | None = None
    paths: tuple[str, ...] | None = None
    apart: bool = False
    # The paths outside its scope that its earlier attempts changed.
    strays: frozenset[str] = frozenset()
    # The `paths` of every attempt that has worked in the same folder at the same time.
    beside: set[tuple[str, ...] | None] = set()


class Claims:
    def __init__(self) -> None:
        self.held: dict[Instance, Claim] = {}
        # Those of `held` that have a scope.
        self.scoped: dict[Instance, Claim] = {}
        # Pool -> the number of its places that are taken.
        self.pools: Counter[str] = Counter()
        # Address -> paths that it changed outside its scope -> a git tree that has them unchanged.
        self.strays: dict[str, dict[str, str]] = {}

    def take(self, instance: Instance, pools: list[str], event: Started | Opened) -> None:
        made = Claim(tuple(pools), event.scope, event.scope, apart=instance.has_candidates)
        if isinstance(event, Started):
            made.apart = event.apart
            made.paths = None if event.scope is None else event.scope + event.leaves
        if not instance.is_container:
            made.strays = frozenset(self.strays.get(instance.address, ()))
            self._note_neighbours(instance, made)
        self.held[instance] = made
        self.pools.update(made.pools)

    def release(self, instance: Instance) -> None:
        if (claim := self.held.pop(instance, None)) is not None:
            self.scoped.pop(instance, None)
            self.pools.subtract(claim.pools)

    def at_work(self) -> Iterator[Instance]:
        """The instances that may be changing the workspace's files at this moment."""
        for instance, claim in self.held.items():
            asking = instance.request is not None and instance.request.about_tests
            elsewhere = claim.apart and instance.task in _WORKING
            if not (instance.is_container or asking or elsewhere):
                yield instance

    def _note_neighbours(self, instance: Instance, made: Claim) -> None:
        """Git cannot say who changed a shared folder, so note who else was at work in it."""
        # Work in a worktree cannot explain a change in the shared folder. A turn is the exception:
        # it is open for so long that the other's merge may land while it is.
        for observer, other in self.scoped.items():
            if not made.apart or observer.task not in _WORKING:
                other.beside.add(made.paths)
        if made.scope is not None:
            made.beside = {
                other.paths
                for worker, other in self.held.items()
                if not worker.is_container and (not other.apart or instance.task not in _WORKING)
            }
            self.scoped[instance] = made
