"""The public `Run`. Each method calls a verb, a view or the runner, and adds no logic."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from piton.control import verbs
from piton.control.store.handles import RunHandle
from piton.control.store.run_list import Catalog
from piton.control.views.run_reader import RunReader, Status
from piton.errors import RunBusy
from piton.kernel.rerun import Effect

if TYPE_CHECKING:
    from piton.control.graph_source import GraphLike
    from piton.control.running.drive import Ask, Watch


def names(given: Sequence[str]) -> tuple[str, ...]:
    """A tuple of names. A single string is one name, not a sequence of letters."""
    return (given,) if isinstance(given, str) else tuple(given)


class Run(RunReader):
    # Set by `Project.start` alone: whether it made the run, and what it chose to run again.
    new = False
    effect: Effect | None = None

    def drive(
        self, *, wait: bool = False, watch: Watch | None = None, ask: Ask | None = None
    ) -> Status:
        """Run the nodes in this process, until the run ends, has to wait or is interrupted.

        With `wait`, do not return while the run waits for an answer. `watch` is called after each
        commit, and `ask` on another thread for each approval. Raises RunBusy if it has a runner.
        """
        from piton.control.running.drive import Drive

        Drive(self._handle, wait, watch, ask).run()
        return self.status()

    async def drive_async(
        self, *, wait: bool = False, watch: Watch | None = None, ask: Ask | None = None
    ) -> Status:
        """`drive` on a thread. To cancel the task is to interrupt the run."""
        from piton.control.running.drive import Drive

        await Drive(self._handle, wait, watch, ask).run_async()
        return self.status()

    def detach(self, *, wait: bool = False) -> bool:
        """Start a runner that outlives this process. False if there is one, or the run is over."""
        from piton.control.running.background import detach

        return detach(self._handle, wait)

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
        **more: Any,
    ) -> None:
        """Lift a pause, set these options, and take in each turn whose file has been written."""
        more |= {"jobs": jobs, "until": until, "fail_fast": fail_fast, "queue": queue}
        self._do("resume", allow=names(allow), moved=moved, reason=reason, **more)

    def approve(self, node: str, *, reason: str = "", digest: str | None = None) -> None:
        """With the `digest` of the request that was read, an answer to an older one is refused."""
        self._do("approve", node, digest=digest, reason=reason)

    def deny(self, node: str, *, reason: str = "", digest: str | None = None) -> None:
        self._do("deny", node, digest=digest, reason=reason)

    def revise(
        self,
        comment: str = "",
        *,
        node: str | None = None,
        to: Sequence[str] = (),
        lines: Sequence[tuple[str, int, str]] = (),
        reason: str = "",
        digest: str | None = None,
    ) -> None:
        """Send work back to its agents with a comment. Each of `lines` is (file, line, text)."""
        from piton.control.verbs.revise import LineComment

        on_lines = tuple(LineComment(*one) for one in lines)
        self._do("revise", comment, node, names(to), on_lines, digest, reason)

    def resolve(
        self, node: str, *, done: bool, reason: str = "", digest: str | None = None
    ) -> None:
        """Say whether a `once` node had its effect, or whether a conflict was merged by hand."""
        self._do("resolve", node, done, digest=digest, reason=reason)

    def limit(self, limits: Mapping[str, float], *, reason: str = "") -> None:
        self._do("limit", dict(limits), reason=reason)

    def pause(self, *, reason: str = "") -> None:
        """Start no more nodes. Those that are running are left to finish."""
        self._do("pause", reason=reason)

    def step(self, *, moved: bool = False, reason: str = "") -> None:
        """Let one more node start, and stay paused."""
        self._do("step", moved=moved, reason=reason)

    def cancel(self, *, reason: str = "", finish: bool = True) -> None:
        """Stop all but clean-up, and end the run.

        A live runner carries that out. With none, this call does, unless `finish` is false or
        the run belongs to another place.
        """
        from piton.control.running.drive import Drive

        self._do("cancel", reason=reason)
        if finish and not self._handle.displaced(self._handle.state()):
            with suppress(RunBusy):
                Drive(self._handle).run()

    def submit(
        self,
        node: str,
        text: str | None = None,
        *,
        file: str | os.PathLike[str] | None = None,
        reason: str = "",
        digest: str | None = None,
    ) -> None:
        """Hand in a turn: this text, this file, or else the file that its work order names."""
        self._do("submit", node, text, file, digest=digest, reason=reason)

    def send(self, node: str, text: str, *, reason: str = "", digest: str | None = None) -> None:
        """Answer a question, give a `wait` its signal, or steer a running agent."""
        self._do("send", node, text, digest=digest, reason=reason)

    def retry(
        self,
        *nodes: str,
        allow: Sequence[str] = (),
        moved: bool = False,
        dry_run: bool = False,
        reason: str = "",
    ) -> Effect:
        """Run these nodes again, or all that failed or were cancelled, with what follows them."""
        return cast(Effect, self._do("retry", nodes, names(allow), moved, dry_run, reason).effect)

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
        return cast(Effect, self._do("rewind", node, files, restart, dry_run, reason).effect)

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
        how = {"agent": agent, "restart": restart, "expect_revision": expect_revision}
        done = self._do("amend", graph, inputs=inputs, dry_run=dry_run, reason=reason, **how)
        return cast(Effect, done.effect)

    def salvage(self) -> Run:
        """A new run made of the sound part of this one's damaged journal, which stays as it is."""
        made = Catalog(self.path.parent).folder(cast(str, self._do("salvage").created))
        return Run(RunHandle(made, self._handle.here, self._handle.identity))

    def _do(self, verb: str, /, *arguments: Any, **keywords: Any) -> verbs.Outcome:
        return verbs.named(verb)(*arguments, **keywords).apply(self._handle)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            """A verb with no typed method above can be called too, with its fields as keywords."""
            if name in verbs.names():
                return functools.partial(self._do, name)
            raise AttributeError(f"'Run' object has no attribute {name!r}")
