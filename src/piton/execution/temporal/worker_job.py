"""One job on a worker: unpack it, run it as any local launch is run, and pack what it left.

It gets a run folder of its own under the same launch number, so every path in its result is
right in the runner's folder too.
"""

import os
import select
import socket
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from piton.errors import Unavailable
from piton.execution.attempt.launch_files import Progress, read_record, write_record
from piton.execution.environment import missing_secrets
from piton.execution.local import LocalExecutor
from piton.execution.order import Order
from piton.execution.store import ADVICE, Store
from piton.execution.temporal import messages, worker_result
from piton.execution.temporal.messages import Envelope, Heartbeat, Job, Tail
from piton.execution.temporal.settings import HEARTBEAT_SECONDS
from piton.execution.temporal.worker_repository import Checkout, PackCache
from piton.folder import RunFolder, read_end
from piton.graph.config import Config
from piton.graph.model import Node
from piton.graph.results import Failure, Result, failed
from piton.workspace.errors import WorkspaceError

# The launch that runs `workspace.setup`. No journal has an event of this number.
SETUP = 0
TAIL_BYTES = 16 << 10


class WorkerContext(NamedTuple):
    """What a worker's jobs have in common."""

    worker: str
    home: Path
    environ: dict[str, str]
    store: Store | None
    cache: PackCache


class WorkerJob:
    """`open`, `perform` and `report` block. Another thread may call the other methods."""

    def __init__(self, activity: str, path: Path, context: WorkerContext) -> None:
        self.folder = RunFolder(path / "run")
        # No process starts after this time. It is renewed by each acknowledged heartbeat.
        self.lease = 0.0
        self._activity = activity
        self._context = context
        self._top = path / "workspace"
        self._store: Store | None = None
        self._checkout: Checkout | None = None
        self._order: Order | None = None
        self._received: dict[str, str] = {}
        self._cancelled = False
        self._abandoned = ""
        self._trouble = ""
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_writer.setblocking(False)

    def cancel(self) -> None:
        """The runner wants it stopped."""
        if not self._cancelled:
            self._cancelled = True
            self._wake_writer.send(b"!")

    def abandon(self, why: str) -> None:
        """Kill it now. Unless it has ended, it is lost."""
        if not self._abandoned:
            self._abandoned = why
            self._wake_writer.send(b"!")

    def heartbeat(self) -> Heartbeat:
        if self._order is None:
            return Heartbeat()
        launch = self._order.launch
        progress = read_record(self.folder, launch, Progress) or Progress()
        out = Tail(*read_end(self.folder.stdout(launch), TAIL_BYTES))
        err = Tail(*read_end(self.folder.stderr(launch), TAIL_BYTES))
        return Heartbeat(out, err, progress.usage, progress.model, self._trouble)

    def close(self) -> None:
        self._wake_reader.close()
        self._wake_writer.close()

    def open(self, payload: bytes) -> Order:
        """Unpack the job. Raises Unavailable or OSError if this worker cannot run the job."""
        try:
            envelope = msgspec.json.decode(payload, type=Envelope)
            if envelope.version != messages.version():
                raise Unavailable(
                    f"it has Piton {messages.version()} and the runner has {envelope.version}. "
                    "Install the same version on both."
                )
            if envelope.store:
                self._store = self._context.store or Store(envelope.store)
            job = messages.decode_message(envelope, Job, self._store)
        except msgspec.DecodeError as error:
            raise Unavailable(f"this is not a job from Piton ({error}).") from None
        self.folder.logs.mkdir(parents=True)
        self.folder.files.mkdir()
        messages.unpack(job.files, self.folder.path, self._store)
        self._received = {name: blob.sha256 for name, blob in job.files.items()}
        if job.snapshot:
            self._checkout = Checkout(self._top, job.snapshot)
            self._checkout.create(self._context.cache, self._store, self._context.home)
        else:
            self._top.mkdir()
        self._order = self._local_order(job)
        return self._order

    def perform(self, order: Order) -> Result:
        environ = self._context.environ
        if missing := missing_secrets(order, environ):
            return failed("start", f"on the worker {self._context.worker}, {missing}")
        with closing(LocalExecutor(self.folder, order.token, Config(), environ)) as executor:
            if self._checkout and order.worktrees.setup:
                if (result := self._launch(executor, _setup(order))).outcome != "passed":
                    return _setup_failure(result)
                try:
                    self._checkout.ignore_changes_so_far()
                except WorkspaceError as error:
                    return Result("failed", error.failure)
            since = self._checkout.base if self._checkout else None
            result = self._launch(executor, replace(order, since=since))
        return result if self._checkout else self._with_hints(order, result)

    def report(self, order: Order, result: Result) -> bytes:
        """The payload. If the store is down, this waits for it, so as not to lose the work."""
        worker = self._context.worker
        while True:
            try:
                return worker_result.report(
                    order, result, worker, self.folder, self._checkout, self._store, self._received
                )
            except Unavailable as error:
                self._trouble = str(error)
                if self._cancelled or self._abandoned:
                    lost = Failure("lost", f"the worker {worker} {error}")
                    result = replace(result, outcome="lost", failure=lost)
                    return worker_result.report_without_files(result, worker)
            time.sleep(HEARTBEAT_SECONDS)

    def _local_order(self, job: Job) -> Order:
        """The order as it runs here. The checkout is all the isolation that it needs."""
        text = msgspec.json.encode(job.order).decode()
        # "files" is $PITON_FILES, and covers all that is in it.
        for name in ("files", *(name for name in job.files if not name.startswith("files/"))):
            there, here = f"{job.folder}/{name}", str(self.folder.path / name)
            text = text.replace(messages.json_escaped(there), messages.json_escaped(here))
        order = msgspec.json.decode(text, type=Order)
        workspace = self._checkout.repo.workspace if self._checkout else self._top
        cwd = Path(os.path.normpath(workspace / (order.node.cwd or "")))
        if self._checkout and job.has_cwd and cwd.is_relative_to(self._top):
            cwd.mkdir(parents=True, exist_ok=True)  # Git holds no empty folders.
        if order.continues and (earlier := read_record(self.folder, order.launch, Progress)):
            write_record(self.folder, order.continues, earlier)
        if order.cache:
            store = self._store.url if self._store else None
            order = replace(order, cache=replace(order.cache, store=store))
        order = replace(order, workspace=str(workspace), isolation="none", worktrees_folder="")
        return replace(order, strays={}, since=None, tests_since=None)

    def _launch(self, executor: LocalExecutor, order: Order) -> Result:
        if self._cancelled or self._abandoned or time.monotonic() >= self.lease:
            return Result("unstarted")
        executor.start(order)
        timeout_ms = HEARTBEAT_SECONDS * 1000 if order.agent and self._store else None
        while not (ended := executor.results()):
            poll = select.poll()
            poll.register(executor, select.POLLIN)
            poll.register(self._wake_reader, select.POLLIN)
            ready = dict(poll.poll(timeout_ms))
            if self._wake_reader.fileno() in ready:
                self._wake_reader.recv(16)
                executor.stop(order.launch, force=bool(self._abandoned))
            elif not ready:
                self._fetch_inbox(order.launch)
        result = ended[0][1]
        if result.outcome == "interrupted" and not self._cancelled:
            why = self._abandoned or "froze or lost the server"
            failure = Failure("lost", f"the worker {self._context.worker} {why}")
            return replace(result, outcome="lost", failure=failure)
        return result

    def _fetch_inbox(self, launch: int) -> None:
        assert self._store
        with suppress(Unavailable), self.folder.inbox(launch).open("ab") as inbox:
            inbox.write(self._store.posted(self._activity)[inbox.tell() :])

    def _with_hints(self, order: Order, result: Result) -> Result:
        """Say that there was no workspace, where that may be a surprise."""
        advice = "The workspace goes to a worker if it is in git and there is a store."
        if not self._store:
            advice += f" {ADVICE}"
        if any(self._top.iterdir()):
            with self.folder.stderr(order.launch).open("a") as log:
                log.write(f"[piton] The files that this node wrote were not kept. {advice}\n")
        failure = result.failure
        if failure and failure.kind in ("exit", "start", "check"):
            message = f"{failure.message.rstrip('.')}. It ran in an empty folder. {advice}"
            return replace(result, failure=replace(failure, message=message))
        return result


def _setup(order: Order) -> Order:
    node = order.node
    command = Node(
        node.id,
        "run",
        order.worktrees.setup or "",
        shell=order.worktrees.shell,
        inherit_env=node.inherit_env,
        secrets=node.secrets,
        timeout=node.time_limit,
    )
    return replace(
        order, launch=SETUP, node=command, agent=None, expects=(), proof=False, continues=None
    )


def _setup_failure(result: Result) -> Result:
    """The node's own work never began."""
    if result.outcome != "failed" or result.failure is None:
        return Result("unstarted")
    message = f"`workspace.setup` failed on a worker: {result.failure.message}"
    return Result("failed", Failure("start", message, result.failure.tail))
