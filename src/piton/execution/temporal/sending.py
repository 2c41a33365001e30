"""Pack an order and its files into a job for a worker, and unpack the worker's report."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from piton.errors import Unavailable
from piton.execution.attempt.launch_files import Progress, read_record, record_path, write_record
from piton.execution.order import Order
from piton.execution.store import ADVICE, Store
from piton.execution.temporal import messages
from piton.execution.temporal.messages import Envelope, Job, Packer, Report, Snapshot, TooLarge
from piton.execution.temporal.snapshots import Snapshots, with_work
from piton.folder import RunFolder, size_of
from piton.graph.results import Failure, Result
from piton.workspace.errors import WorkspaceError
from piton.workspace.git import NoRepository, Repo


class Sender:
    """Its methods block, and may be called from several threads."""

    def __init__(self, folder: RunFolder, store: Store | None) -> None:
        self.store = store
        self._folder = RunFolder(folder.path.absolute())
        self._snapshots = Snapshots(self._folder)

    def job(self, order: Order) -> bytes:
        """The payload. Raises WorkspaceError if the node cannot run on a worker at all."""
        order = _relative(order)
        snapshot = self._snapshot(order)
        packer, root = Packer(self.store), self._folder.path
        names = {*self._mentioned(order), *self._exchange(order), *messages.run_files(root)}
        if order.last_attempt:
            names.update(messages.refs_of(order.last_attempt.result))
        for earlier in (*order.upstream, *order.candidates):
            names.update(messages.refs_of(earlier.result) if earlier.result else ())
        try:
            files = {name: packer.file(root / name) for name in names if (root / name).is_file()}
            has_cwd = Path(order.workspace, order.node.cwd or "").is_dir()
            return packer.encode(Job(order, str(root), files, snapshot, has_cwd))
        except TooLarge:
            raise Unavailable(
                f'what node "{order.address}" needs is too large to send without a store. {ADVICE}'
            ) from None

    def result(self, order: Order, payload: bytes) -> Result:
        """Unpack a report's files and git objects. It is safe to repeat."""
        envelope = msgspec.json.decode(payload, type=Envelope)
        store = self.store or (Store(envelope.store) if envelope.store else None)
        report = messages.decode_message(envelope, Report, store)
        result = replace(report.result, host=report.worker)
        launch = order.launch
        own = rf"logs/{launch}\.\w+|attempts/{launch}/.+|content/[0-9a-f]{{64}}|files/.+"
        files = {name: blob for name, blob in report.files.items() if re.fullmatch(own, name)}
        messages.unpack(files, self._folder.path, store)
        for name in files.keys() & messages.refs_of(result):
            with (self._folder.path / name).open("rb") as file:
                os.fsync(file.fileno())
        if size_of(self._folder.inbox(launch)) > report.heard:
            why = "It had ended by then." if store else ADVICE
            with self._folder.stderr(order.launch).open("a") as log:
                log.write(f"[piton] A message did not reach this agent on its worker. {why}\n")
        if report.work is None:
            return result
        try:
            return with_work(result, report.work, _relative(order), self._folder, store)
        except (WorkspaceError, NoRepository) as error:
            failure = Failure("evidence", f"its changes could not be brought back: {error}")
            return replace(result, outcome="failed", failure=failure, changes=None, verdict=None)

    def _snapshot(self, order: Order) -> Snapshot | None:
        names_files = _names_files(order)
        if not (self.store or names_files or _inspects_repository(order)):
            return None
        try:
            repo = Repo.find(Path(order.workspace))
        except NoRepository as why:
            if not names_files:
                return None
            raise WorkspaceError(
                f"it needs the workspace, which reaches a worker as a git snapshot, but {why}. "
                "Run `git init` there, or run this node without a queue."
            ) from None
        if not self.store:
            raise Unavailable(
                f'node "{order.address}" needs the workspace, which reaches a worker through a '
                f"store. {ADVICE}"
            )
        return self._snapshots.take(order, repo, self.store)

    def _mentioned(self, order: Order) -> Iterator[str]:
        """The files of this run whose paths are in the order, as `nodes.ID.file` puts them."""
        root = self._folder.path
        text = msgspec.json.encode([order.node, order.env, order.feedback]).decode()
        names = r"(content/[0-9a-f]{64}|logs/\d+\.out|attempts/\d+)"
        for name in set(re.findall(re.escape(messages.json_escaped(f"{root}/")) + names, text)):
            for path in (root / name, *(root / name).rglob("*")):
                if messages.json_escaped(str(path)) in text:
                    yield str(path.relative_to(root))

    def _exchange(self, order: Order) -> Iterator[str]:
        """The file with an agent's questions and answers, as its session cannot be moved."""
        if order.continues and (earlier := read_record(self._folder, order.continues, Progress)):
            # Kept under this launch, so that the next one finds it even if this one is lost.
            write_record(self._folder, order.launch, Progress(exchange=earlier.exchange))
            path = record_path(self._folder, order.launch, Progress)
            yield str(path.relative_to(self._folder.path))


def _relative(order: Order) -> Order:
    """The order with no absolute path into the workspace among its path fields."""

    def relative(name: str) -> str:
        inside = Path(name).is_relative_to(order.workspace)
        return os.path.relpath(name, order.workspace) if inside else name

    node = order.node
    node = replace(
        node,
        cwd=node.cwd and relative(node.cwd),
        handoff=node.handoff and relative(node.handoff),
        produces=tuple(map(relative, node.produces)),
    )
    return replace(order, node=node)


def _names_files(order: Order) -> bool:
    """Whether the order makes no sense without the workspace."""
    node = order.node
    paths = (node.cwd, node.handoff, *node.produces, *(e.evidence.name for e in order.expects))
    inside = any(path and not os.path.isabs(path) for path in paths)
    return bool(inside or node.scope or node.reads or order.isolation != "none")


def _inspects_repository(order: Order) -> bool:
    """Whether the order would give a wrong answer about a repository that it was not shown."""
    return order.node.kind != "run" or order.proof
