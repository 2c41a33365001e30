"""`Attempt`, the state that an attempt's steps share, and the exceptions that end them early."""

import os
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from piton.execution.attempt.disk_full import retry_if_disk_full
from piton.execution.attempt.launch_files import Progress, read_record, write_record
from piton.execution.attempt.work_folder import WorkFolder
from piton.execution.environment import environment, secret_values
from piton.execution.masking import Masker
from piton.execution.order import Order
from piton.execution.outputs import output_file
from piton.folder import RunFolder
from piton.graph.results import Evidence, Failure, FailureClass, Ref, Result


class Failed(Exception):
    """A step failed, and no later one runs."""

    def __init__(
        self, kind: FailureClass, message: str, tail: str = "", retry_at: float | None = None
    ) -> None:
        super().__init__(message)
        self.failure = Failure(kind, message, tail, retry_at)


class Stopped(BaseException):
    """The attempt was asked to stop. No `except Exception` in a backend may swallow that."""


class StopSignal:
    """Records SIGTERM or SIGINT. Only `interruptible` code is cut off, so no file is half made."""

    def __init__(self) -> None:
        self.since: float | None = None
        self._interruptible = False

    def signalled(self, *_: object) -> None:
        if self.since is None:
            self.since = time.monotonic()
            if self._interruptible:
                raise Stopped

    def check(self) -> None:
        if self.since is not None:
            raise Stopped

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        self._interruptible = True
        try:
            self.check()
            yield
        finally:
            self._interruptible = False


class MaskedFolder(RunFolder):
    """A run's folder that masks secrets in every output and patch that is stored in it."""

    def __init__(self, path: Path, secrets: list[str]) -> None:
        super().__init__(path)
        self.secrets = secrets

    def store(self, data: bytes, *, json: bool = False) -> Ref:
        # JSON is masked as a value, in `keep`: a mask in its bytes could break its syntax.
        data = data if json else Masker(self.secrets).whole(data)
        store = super().store
        return retry_if_disk_full(lambda: store(data, json=json))

    def keep(self, value: Any) -> tuple[Any, Ref | None]:
        return super().keep(Masker(self.secrets).value(value))


def must_write_handoff(order: Order) -> bool:
    """False if there is no handoff, or if it is the file that holds a turn's answer anyway."""
    handoff, workspace = order.node.handoff, Path(order.workspace)
    return bool(handoff) and not (order.file and workspace / order.file == workspace / str(handoff))


class Attempt:
    def __init__(self, order: Order, folder: RunFolder, stop: StopSignal) -> None:
        self.order = order
        self.node = order.node
        self.stop = stop
        self.secrets = secret_values(order, os.environ)
        self.mask = Masker(self.secrets).text
        self.folder = MaskedFolder(folder.path, self.secrets)
        self.files = folder.attempt(order.launch)
        self.output_file = output_file(folder, order.launch)
        self.workdir = WorkFolder(order, self.folder)
        # Each step adds what it learns, so a failure or a stop keeps all that came before it.
        self.result = Result("passed")
        # A turn's work was done before the launch that accepts it.
        self.work_began = order.purpose not in ("work", "open")
        self.earlier = read_record(folder, order.continues, Progress) if order.continues else None
        self.progress = replace(self.earlier or Progress(), usage=None, model=None, changes=None)

    def update_result(self, **fields: Any) -> None:
        self.result = replace(self.result, **fields)

    def add_evidence(self, *evidence: Evidence) -> None:
        self.update_result(evidence=self.result.evidence + evidence)

    def set_output(self, value: Any) -> None:
        output, ref = self.folder.keep(value)
        self.update_result(output=output, ref=ref)

    def save_progress(self, **fields: Any) -> None:
        self.progress = replace(self.progress, **fields)
        retry_if_disk_full(lambda: write_record(self.folder, self.order.launch, self.progress))

    def add_to_exchange(self, *lines: str) -> None:
        self.save_progress(exchange=self.progress.exchange + lines)

    def command_line(self, name: str, *arguments: str) -> str:
        """The `piton` command for a verb on this run, for the user to type."""
        order, root = self.order, self.folder.path.parent
        # A worker's copy of the folder says nothing of where the user's is.
        usual = order.node.queue or root == Path(order.workspace, ".piton", "runs")
        flags = () if usual else ("--runs-root", str(root))
        return shlex.join(["piton", name, order.run, *arguments, *flags])

    @property
    def as_command(self) -> Order:
        """The order without its agent, so that checks and commands get no API keys."""
        return replace(self.order, agent=None)

    def environment(self, order: Order) -> dict[str, str]:
        variables = environment(order, os.environ)
        if order.agent is None:
            variables["PITON_OUTPUT"] = str(self.output_file)
        return self.workdir.environment(variables)
