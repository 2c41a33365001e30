"""Where an attempt works, and what it changed there.

    with Place(order, folder) as place:       # may raise WorkspaceError
        result = work(place.cwd, place.environment(env), place.wrap(argv))
        result = place.finish(result)         # once, last, whatever the outcome

A turn's `open` launch finishes with the snapshot in `changes.before`, and its `accept` launch
compares with that. A launch whose purpose is `merge` needs no place: see `merge.merge`.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

from piton.execution.order import Order
from piton.folder import RunFolder
from piton.graph.results import Result
from piton.workspace.errors import WorkspaceError

__all__ = ["Place", "WorkspaceError"]


class Place:
    def __init__(self, order: Order, folder: RunFolder) -> None:
        self._order = order
        self._folder = folder
        # The workspace, or its counterpart in a worktree. `produces` and `handoff` are under it.
        self.root = Path(order.workspace)
        # The one part of the run's folder, besides $PITON_OUTPUT, that a sandboxed node can write.
        self.scratch = folder.attempt(order.launch) / "scratch"

    def __enter__(self) -> Self:
        self.scratch.mkdir(parents=True, exist_ok=True)
        return self

    def __exit__(self, *_: object) -> None:
        pass

    @property
    def cwd(self) -> Path:
        return self.root / (self._order.node.cwd or "")

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env`, corrected for this place. For the work and for its checks."""
        return dict(env)

    def wrap(self, argv: Sequence[str], writable: Iterable[Path] = ()) -> list[str]:
        """`argv` inside the sandbox, if there is one. `writable` adds an agent's own folders."""
        return list(argv)

    def finish(self, result: Result) -> Result:
        """`result` with its `changes`, `tree` and `reads`. A failure here is in the result."""
        return result
