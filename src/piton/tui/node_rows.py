"""The rows of the table of nodes."""

from collections import defaultdict
from typing import NamedTuple

from piton.control.views.display import is_open
from piton.control.views.run_reader import Status
from piton.kernel.views import NodeView


class NodeRow(NamedTuple):
    node: NodeView
    wave: int
    # The cost of all its rounds, or None if no round has a known cost.
    cost_usd: float | None
    # It is a finished repair, or an amendment removed it.
    removed: bool

    @property
    def attention(self) -> int:
        """How much it needs a look: a request most, then a running node, then a failure."""
        node = self.node
        if self.removed:
            return 0
        if is_open(node.request):
            return 3
        if node.status == "running" and node.launches:
            return 2
        return int(node.status == "failed" and not node.tolerated)

    def matches(self, search: str) -> bool:
        text = f"{self.node.id} {self.node.title} {self.node.status}".casefold()
        return all(word in text for word in search.casefold().split())


def node_rows(status: Status, history: list[NodeView]) -> list[NodeRow]:
    """By wave. An item, inner node or repair is listed under the node that holds it."""
    removed = {node.id: node for node in history if node.id not in status.nodes}
    costs = defaultdict[str, list[float]](list)
    for node in (*history, *status.nodes.values()):
        costs[node.id] += [] if node.cost_usd is None else [node.cost_usd]
    # A removed node's position is from an older revision, so it goes after its present siblings.
    places: dict[str | None, tuple[int, ...]] = {}
    rows = []
    nodes = (*status.nodes.values(), *sorted(removed.values(), key=lambda node: node.position))
    for number, node in enumerate(nodes):
        place = places[node.id] = (*places.get(node.parent, (node.wave,)), number)
        cost = sum(costs[node.id]) if costs[node.id] else None
        rows.append(NodeRow(node, place[0], cost, node.id in removed))
    return sorted(rows, key=lambda row: places[row.node.id])
