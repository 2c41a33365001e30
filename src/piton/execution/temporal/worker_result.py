"""Pack an attempt's result, logs and changed files into the report that a worker sends back."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from piton.execution.attempt.launch_files import Progress, read_record, record_path, write_record
from piton.execution.order import Order
from piton.execution.store import ADVICE, Store
from piton.execution.temporal.messages import Blob, Packer, Report, TooLarge, refs_of, run_files
from piton.execution.temporal.worker_repository import Checkout
from piton.folder import RunFolder, digest_of, read_end
from piton.graph.results import Failure, Result
from piton.workspace.errors import WorkspaceError

# What is kept of a log that is too large to travel without a store.
_END_BYTES = 32 << 10
_CUT = b"[piton: there is no store, so only the end of this log came back]\n"


def report(
    order: Order,
    result: Result,
    worker: str,
    folder: RunFolder,
    checkout: Checkout | None,
    store: Store | None,
    received: Mapping[str, str],
) -> bytes:
    """`received` has the digest of each file that came with the job.

    Raises Unavailable if the store is, and can then be called again.
    """
    work = None
    if checkout and store and result.outcome != "unstarted":
        try:
            work = checkout.work(order, result, folder, store)
        except WorkspaceError as error:
            result = _failed(result, Failure("evidence", f"its changes are not known: {error}"))
    if work is None and checkout:
        result = replace(result, changes=None, tree=None)
    if progress := read_record(folder, order.launch, Progress):
        # The conversation and the trees stay behind on this machine.
        write_record(folder, order.launch, replace(progress, conversation=None, changes=None))
    root = folder.path
    written = [name for name in run_files(root) if digest_of(root / name) != received.get(name)]
    try:
        return _encode_report(
            Report(result, worker, work=work), order.launch, folder, store, written
        )
    except TooLarge:
        message = f"its output is too large to come back from a worker without a store. {ADVICE}"
        result = _failed(_without_files(result), Failure("output", message))
        return _encode_report(Report(result, worker), order.launch, folder, store)


def report_without_files(result: Result, worker: str) -> bytes:
    """A report that needs neither the disk nor the store."""
    return Packer(None).encode(Report(_without_files(result), worker))


def _encode_report(
    report: Report, launch: int, folder: RunFolder, store: Store | None, written: Sequence[str] = ()
) -> bytes:
    packer, root = Packer(store), folder.path
    files = {name: packer.file(root / name) for name in (*refs_of(report.result), *written)}
    records = [path for path in folder.attempt(launch).glob("*") if path.is_file()]
    order, inbox = record_path(folder, launch, Order), folder.inbox(launch)
    for path in (*records, folder.stderr(launch), folder.stdout(launch)):
        name = str(path.relative_to(root))
        if name not in files and path not in (order, inbox) and path.is_file():
            files[name] = _whole_or_end(packer, path)
    heard = inbox.stat().st_size if inbox in records else 0
    return packer.encode(replace(report, files=files, heard=heard))


def _whole_or_end(packer: Packer, path: Path) -> Blob:
    try:
        return packer.file(path)
    except TooLarge:
        start, end = read_end(path, _END_BYTES)
        return packer.data(_CUT + end if start else end)


def _without_files(result: Result) -> Result:
    kept = ("outcome", "failure", "exit_code", "usage", "model", "duration")
    return Result(**{name: getattr(result, name) for name in kept})


def _failed(result: Result, failure: Failure) -> Result:
    if result.outcome not in ("passed", "blocked"):
        return result
    return replace(result, outcome="failed", failure=failure, verdict=None)
