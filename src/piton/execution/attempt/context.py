"""What the steps of one attempt share."""

import os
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


class Stop:
    """Notes a signal. It cuts in only where that is safe, so evidence is never half written."""

    def __init__(self) -> None:
        self.since: float | None = None
        self._cuts_in = False

    def signalled(self, *_: object) -> None:
        if self.since is None:
            self.since = time.monotonic()
            if self._cuts_in:
                raise Stopped

    def check(self) -> None:
        if self.since is not None:
            raise Stopped

    @contextmanager
    def at_once(self) -> Iterator[None]:
        self._cuts_in = True
        try:
            self.check()
            yield
        finally:
            self._cuts_in = False


class MaskedFolder(RunFolder):
    """A run's folder that keeps no secret, whoever stores an output or a patch in it."""

    def __init__(self, path: Path, secrets: list[str]) -> None:
        super().__init__(path)
        self.secrets = secrets

    def store(self, data: bytes, *, json: bool = False) -> Ref:
        # JSON is masked as a value, in `keep`: a mask in its bytes could break its syntax.
        if not json:
            masker = Masker(self.secrets)
            data = masker.feed(data) + masker.flush()
        store = super().store
        return retry_if_disk_full(lambda: store(data, json=json))

    def keep(self, value: Any) -> tuple[Any, Ref | None]:
        return super().keep(Masker(self.secrets).value(value))


def owes_handoff(order: Order) -> bool:
    """A turn's handoff may be the very file that holds its answer. Then it is no second duty."""
    handoff, workspace = order.node.handoff, Path(order.workspace)
    return bool(handoff) and not (order.file and workspace / order.file == workspace / str(handoff))


class Attempt:
    def __init__(self, order: Order, folder: RunFolder, stop: Stop) -> None:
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

    def note(self, **fields: Any) -> None:
        self.result = replace(self.result, **fields)

    def observe(self, *evidence: Evidence) -> None:
        self.note(evidence=self.result.evidence + evidence)

    def answer(self, value: Any) -> None:
        output, ref = self.folder.keep(value)
        self.note(output=output, ref=ref)

    def save(self, **fields: Any) -> None:
        self.progress = replace(self.progress, **fields)
        retry_if_disk_full(lambda: write_record(self.folder, self.order.launch, self.progress))

    def verb(self, name: str, *arguments: str) -> str:
        """The command line of a verb on this run, for the user to type."""
        import shlex

        order, root = self.order, self.folder.path.parent
        # A worker's copy of the folder says nothing of where the user's is.
        usual = order.node.queue or root == Path(order.workspace, ".piton", "runs")
        flags = () if usual else ("--runs-root", str(root))
        return shlex.join(["piton", name, order.run, *arguments, *flags])

    @property
    def as_command(self) -> Order:
        """The order as its commands see it: with none of an agent's keys."""
        return replace(self.order, agent=None)

    def environment(self, order: Order) -> dict[str, str]:
        variables = environment(order, os.environ)
        if order.agent is None:
            variables["PITON_OUTPUT"] = str(self.output_file)
        return self.workdir.environment(variables)
