"""Where an attempt works, and what it changed there.

    with WorkFolder(order, folder) as workdir:       # may raise WorkspaceError
        result = work(workdir.cwd, workdir.environment(env), workdir.wrap(argv))
        result = workdir.finish(result)         # once, last, whatever the outcome

A turn's `open` launch finishes with the snapshot in `changes.before`, and its `accept` launch
compares with that. A launch whose purpose is `merge` needs no folder: see `merge.merge`.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec
from msgspec.structs import replace

from piton.execution import commands, outputs
from piton.execution.attempt.disk_full import retry_if_disk_full
from piton.execution.capture import Log
from piton.execution.environment import environment, secret_values
from piton.execution.order import Order
from piton.folder import RunFolder
from piton.graph.model import Node
from piton.graph.results import Changes, Failure, Result
from piton.workspace.errors import WorkspaceError

# Many attempts need neither git nor a sandbox, and each is a process that pays for its imports.
if TYPE_CHECKING:
    from piton.execution.attempt.isolation import WatchedFolder
    from piton.workspace.sandbox import Sandbox
    from piton.workspace.worktrees import Worktree


class WorkFolder:
    def __init__(self, order: Order, folder: RunFolder, tree: str | None = None) -> None:
        """With `tree`, the place is a throw-away worktree with those files. Do not `finish` it."""
        self._order = order
        self._tree = tree
        self._folder = folder
        self._workspace = Path(order.workspace)
        # The workspace, or its counterpart in a worktree. `produces` and `handoff` are under it.
        self.root = self._workspace
        # The one part of the run's folder that a sandboxed node can write.
        self.scratch = folder.attempt(order.launch) / ("trial/scratch" if tree else "scratch")
        # The snapshot from before the work. It is reported even if the attempt is lost.
        self.opened: Changes | None = None
        self._undo = contextlib.ExitStack()
        self.watched: WatchedFolder | None = None
        self._worktree: Worktree | None = None
        self._sandbox: Sandbox | None = None

    def __enter__(self) -> Self:
        try:
            self._open()
        except BaseException as error:
            self._undo.close()
            if isinstance(error, OSError):
                raise WorkspaceError(_unusable(error)) from None
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    @property
    def cwd(self) -> Path:
        return self.locate(self._order.node.cwd or "")

    @property
    def is_private(self) -> bool:
        """Whether its files were checked out for this launch alone."""
        return bool(self.watched and self.watched.is_private)

    def differing(self, old: str, new: str) -> list[str]:
        """The paths in which two of its snapshots differ."""
        assert self.watched and self.watched.watch
        repo = self.watched.watch.repo
        return [repo.shown(path) for path in repo.diff(old, new)]

    def locate(self, name: str) -> Path:
        """A path that the graph names. An absolute workspace path maps to this folder."""
        path = Path(name)
        inside = path.is_relative_to(self._workspace)
        return self.root / (path.relative_to(self._workspace) if inside else path)

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env`, corrected for this folder. For the work and for its checks."""
        fixed = self._worktree.environment(env, self.scratch) if self._worktree else dict(env)
        if self._sandbox:
            fixed["TMPDIR"] = str(self.scratch / "tmp")
            # The real output file is among the logs, which the node cannot write.
            if "PITON_OUTPUT" in fixed:
                fixed["PITON_OUTPUT"] = str(self.scratch / "output.json")
        return fixed

    def wrap(self, argv: Sequence[str], writable: Iterable[Path] = ()) -> list[str]:
        """`argv` inside the sandbox, if there is one. `writable` adds an agent's own folders."""
        return self._sandbox.wrap(argv, writable) if self._sandbox else list(argv)

    def finish(self, result: Result) -> Result:
        """`result` with its `changes`, `tree` and `reads`. A failure here is in the result."""
        result = replace(result, changes=self.opened)
        if self._order.purpose == "open":
            return result
        try:
            if self.watched:
                result = self.watched.compare(result)
            if self._order.node.reads:
                from piton.workspace.reads import manifest

                read = msgspec.json.encode(manifest(self.root, self._order.node.reads))
                result = replace(result, reads=self._folder.store(read, json=True))
        except (WorkspaceError, OSError) as error:
            if result.outcome == "passed":
                why = _unusable(error) if isinstance(error, OSError) else str(error)
                failure = Failure("evidence", f"its changes could not be checked: {why}")
                return replace(result, outcome="failed", failure=failure)
        return result

    def _open(self) -> None:
        if self._order.own_worktree and not self._tree:
            # A run refuses this when it starts, but not in a graph that an agent has planned.
            if self._order.purpose == "open":
                raise WorkspaceError(
                    "the agent `host` works in your folder, so it is no candidate."
                )
            self._order = _with_usual_links(self._order)
        order, node = self._order, self._order.node
        retry_if_disk_full(lambda: self.scratch.mkdir(parents=True, exist_ok=True))
        if self._tree or node.scope is not None or order.proof or order.isolation == "run":
            from piton.execution.attempt.isolation import TrialWorktree, folder_class

            if order.own_worktree and order.isolation == "run" and not self._tree:
                make_run_worktree(order, self._folder)
            if self._tree:
                self.watched = TrialWorktree(order, self._folder, self._undo, self._tree)
            else:
                self.watched = folder_class(order)(order, self._folder, self._undo)
            if worktree := self.watched.worktree:
                self._worktree, self.root = worktree, worktree.repo.workspace
            self.opened = self.watched.open(self._set_up)
        self._confine()
        if self._worktree:
            # Git holds no empty folders.
            if (self._workspace / (node.cwd or "")).is_dir():
                self.cwd.mkdir(parents=True, exist_ok=True)
            # An environment that cannot serve a worktree is refused now, before any work.
            self.environment(environment(order, os.environ))

    def _confine(self) -> None:
        if self._sandbox or not self._order.sandbox:
            return
        from piton.workspace.sandbox import confine

        node = self._order.node
        (self.scratch / "tmp").mkdir(exist_ok=True)
        self._sandbox = confine(
            self._workspace,
            self._worktree,
            self._order.worktrees.link,
            promised=[*node.produces, *filter(None, [node.handoff])],
            folder=self._folder,
            scratch=self.scratch,
            undo=self._undo,
        )

    def _set_up(self) -> None:
        """Run `workspace.setup` in a worktree that has just been made."""
        import tempfile

        order = self._order
        if not order.worktrees.setup:
            return
        self._confine()
        argv = commands.arguments(order.worktrees.setup, order.worktrees.shell)
        kept = self.scratch.with_name("setup.log")
        # A file, since a pipe would keep us waiting for whatever `setup` leaves running.
        with tempfile.TemporaryFile() as said:
            try:
                code = subprocess.call(
                    self.wrap(argv),
                    cwd=self.root,
                    env=self.environment(environment(replace(order, agent=None), os.environ)),
                    stdin=subprocess.DEVNULL,
                    stdout=said,
                    stderr=said,
                )
            except OSError as error:
                why = commands.start_message(error.errno or 0, argv[0])
                raise WorkspaceError(f"`workspace.setup` did not start: {why}") from None
            said.seek(0)
            log = Log(kept, secret_values(order, os.environ))
            while chunk := said.read(1 << 16):
                log.write(chunk)
            log.end()
            log.close()
        if code:
            message = f"`workspace.setup` failed in a new worktree: {commands.exit_message(code)}"
            raise WorkspaceError(message, tail=outputs.tail(kept))


def _with_usual_links(order: Order) -> Order:
    """Link `.venv` and the like into a candidate's worktree, if the graph configures no links."""
    from piton.workspace.worktrees import repo_for_worktrees, usual_links

    if order.isolation != "none" or order.worktrees.link or order.worktrees.setup:
        return order
    repo = repo_for_worktrees(Path(order.workspace), order.isolation)
    links = usual_links(repo, [order.node.cwd])
    return replace(order, worktrees=replace(order.worktrees, link=links))


def make_run_worktree(order: Order, folder: RunFolder) -> None:
    """For a node that starts from the worktree of `isolation: run`, but works somewhere else."""
    plain = replace(order, node=Node(order.node.id, "run"), proof=False, own_worktree=False)
    with WorkFolder(plain, folder):
        pass


def _unusable(error: OSError) -> str:
    return f"{error.filename or 'the workspace'} cannot be used: {error.strerror or error}."
