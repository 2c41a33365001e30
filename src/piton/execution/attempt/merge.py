"""The launch that brings an isolated node's work into the workspace."""

from piton.execution.order import Order
from piton.folder import RunFolder
from piton.graph.results import Result


def merge(order: Order, folder: RunFolder) -> Result:
    """The whole of a launch whose purpose is `merge`. A failure is in the result."""
    raise NotImplementedError
