"""The child that performs the steps of one order: prepare, work, check, collect.

The child itself is `__main__`, which decides how the rest is imported, so this imports nothing.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from piton.execution.order import Order
    from piton.folder import RunFolder
    from piton.graph.results import Result


def is_plain(order: Order) -> bool:
    """Whether the order is only a command, which needs no child around it."""
    node = order.node
    return (
        node.kind == "run"
        and order.purpose in ("work", "reconcile")
        and node.schema is None
        and node.scope is None
        and order.isolation == "none"
        and not (node.routes or node.check or node.produces or node.handoff or node.reads)
        and not (order.expects or order.sandbox or order.proof)
    )


def collect(folder: RunFolder, launch: int) -> Result | None:
    """The child's result. If it was killed first, a `lost` one that holds what it had spent."""
    from piton.execution.attempt.launch_files import Progress, read_record
    from piton.execution.outputs import output_file
    from piton.graph.results import Result

    if result := read_record(folder, launch, Result):
        return result
    import shutil

    # The child did not live to clear or mask these, so they may hold secrets.
    shutil.rmtree(folder.attempt(launch) / "scratch", ignore_errors=True)
    output_file(folder, launch).unlink(missing_ok=True)
    if progress := read_record(folder, launch, Progress):
        return Result("lost", changes=progress.changes, usage=progress.usage, model=progress.model)
    return None
